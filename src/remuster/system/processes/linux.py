"""Processes through /proc and pidfds. psutil's start times move with the wall clock, and start ticks do not."""

import contextlib
import errno
import functools
import os
import signal
import socket
import struct
import sys
import time
from collections.abc import Callable, Iterator

from remuster.core.process import Proc, ProcInfo

assert sys.platform == "linux"

_TICKS = os.sysconf("SC_CLK_TCK")


@functools.cache
def boot_id() -> str:
    with open("/proc/sys/kernel/random/boot_id") as file:
        return file.read().strip()


def uptime() -> float:
    return time.clock_gettime(time.CLOCK_BOOTTIME)


def pids() -> list[int]:
    return [int(name) for name in os.listdir("/proc") if name.isdigit()]


def info(pid: int) -> ProcInfo | None:
    """None if there is no such process. Raises OSError if that cannot be told."""
    try:
        fd = os.open(f"/proc/{pid}/stat", os.O_RDONLY)
        try:
            stat = os.read(fd, 2048)
        finally:
            os.close(fd)
    except (FileNotFoundError, ProcessLookupError):
        return None
    head, _, tail = stat.rpartition(b")")
    fields = tail.split(None, 20)
    if len(fields) < 20:
        raise OSError(errno.EIO, "unreadable process status")
    # A leader whose threads are still ending shows as a zombie while they hold its files and locks.
    if fields[0] in b"ZX" and int(fields[17]) <= 1:
        return None
    name = head.partition(b"(")[2].decode(errors="replace")
    return ProcInfo(Proc(boot_id(), pid, int(fields[19])), int(fields[1]), int(fields[3]), name, fields[0] == b"T")


def started_at(proc: Proc) -> float:
    return time.time() - uptime() + proc.start / _TICKS


def command_line(pid: int) -> list[str]:
    with open(f"/proc/{pid}/cmdline", "rb") as file:
        data = file.read()
    return data.rstrip(b"\0").decode(errors="replace").split("\0") if data else []


def open_files(pid: int) -> list[str]:
    paths = []
    for fd in os.listdir(f"/proc/{pid}/fd"):
        with contextlib.suppress(FileNotFoundError):
            paths.append(os.readlink(f"/proc/{pid}/fd/{fd}"))
    return paths


def exit_fd(pid: int) -> int:
    """A descriptor that becomes readable when the process ends."""
    if not hasattr(os, "pidfd_open"):
        raise OSError(errno.ENOSYS, "this Python has no pidfd_open")
    return os.pidfd_open(pid)


@contextlib.contextmanager
def signaller(pid: int) -> Iterator[Callable[[int], None]]:
    """Pins the pid, so that it cannot pass to another process between a check and the signal."""
    try:
        fd = exit_fd(pid)
    except OSError as error:
        if error.errno not in (errno.ENOSYS, errno.EPERM):  # an old kernel, or a container's system call filter
            raise
        yield functools.partial(os.kill, pid)
        return
    try:
        yield functools.partial(signal.pidfd_send_signal, fd)
    finally:
        os.close(fd)


def peer_pid(getsockopt: Callable[[int, int, int], bytes]) -> int:
    return int(struct.unpack("3i", getsockopt(socket.SOL_SOCKET, socket.SO_PEERCRED, 12))[0])
