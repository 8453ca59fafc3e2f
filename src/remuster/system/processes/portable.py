"""Processes through psutil, for macOS."""

import contextlib
import errno
import functools
import os
import select
import struct
import sys
import time
from collections.abc import Callable, Iterator

import psutil

from remuster.core.process import Proc, ProcInfo

_SOL_LOCAL, _LOCAL_PEERPID = 0, 2


@contextlib.contextmanager
def _as_os_error() -> Iterator[None]:
    try:
        yield
    except psutil.NoSuchProcess:
        raise ProcessLookupError from None
    except psutil.Error:
        raise PermissionError from None


@functools.cache
def boot_id() -> str:
    """The boot time moves with the wall clock, and launchd's recorded start does not.

    It has one source only: a fallback would give one boot two ids, under which every live process reads as gone.
    """
    return f"first-process-{_start(psutil.Process(1))}"


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_MONOTONIC)  # On macOS this clock runs through sleep.


def pids() -> list[int]:
    return [pid for pid in psutil.pids() if pid > 0]


def _start(process: psutil.Process) -> int:
    """Milliseconds as the kernel recorded them. The public `create_time` adjusts for clock changes since import."""
    return round(float(process._proc.create_time(monotonic=True)) * 1000)  # type: ignore[attr-defined, unused-ignore]


def info(pid: int) -> ProcInfo | None:
    """None if there is no such process. Raises OSError if that cannot be told."""
    try:
        with _as_os_error():
            process = psutil.Process(pid)
            with process.oneshot():
                status = process.status()
                if status == psutil.STATUS_ZOMBIE:
                    return None
                proc = Proc(boot_id(), pid, _start(process))
                return ProcInfo(proc, process.ppid(), os.getsid(pid), process.name(), status == psutil.STATUS_STOPPED)
    except ProcessLookupError:
        return None


def started_at(proc: Proc) -> float:
    return proc.start / 1000 + (psutil.boot_time() if sys.platform == "linux" else 0)


def command_line(pid: int) -> list[str]:
    with _as_os_error():
        return psutil.Process(pid).cmdline()


def open_files(pid: int) -> list[str]:
    with _as_os_error():
        return [file.path for file in psutil.Process(pid).open_files()]


def exit_fd(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    if sys.platform == "darwin":
        with contextlib.closing(select.kqueue()) as queue:
            queue.control([select.kevent(pid, select.KQ_FILTER_PROC, select.KQ_EV_ADD, select.KQ_NOTE_EXIT)], 0)
            return os.dup(queue.fileno())
    else:
        raise OSError(errno.ENOSYS, "exits cannot be watched here")


@contextlib.contextmanager
def signaller(pid: int) -> Iterator[Callable[[int], None]]:
    yield functools.partial(os.kill, pid)


def peer_pid(getsockopt: Callable[[int, int, int], bytes]) -> int:
    return int(struct.unpack("i", getsockopt(_SOL_LOCAL, _LOCAL_PEERPID, 4))[0])
