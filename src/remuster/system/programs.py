"""Running other programs, always with a time limit."""

import contextlib
import os
import shutil
import signal
import subprocess
from collections.abc import Mapping, Sequence

from msgspec import Struct


class Failed(Exception):
    """The program could not be run, or did not finish in time. The message never holds its output."""


class Output(Struct, frozen=True):
    status: int
    stdout: bytes
    stderr: bytes

    @property
    def text(self) -> str:
        return self.stdout.decode(errors="replace")

    @property
    def complaint(self) -> str:
        lines = self.stderr.decode(errors="replace").strip().splitlines()
        return lines[-1] if lines else f"status {self.status}"


def run(
    argv: Sequence[str],
    *,
    timeout: float,
    env: Mapping[str, str] | None = None,
    cwd: str | None = None,
    stdin: bytes | None = None,
) -> Output:
    name = os.path.basename(argv[0])
    try:
        process = subprocess.Popen(
            argv,
            env=env,
            cwd=cwd,
            stdin=subprocess.DEVNULL if stdin is None else subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            start_new_session=True,
        )
    except OSError as error:
        raise Failed(f"{name} cannot be run: {error.strerror}") from None
    with process:
        try:
            stdout, stderr = process.communicate(stdin, timeout=timeout)
        except subprocess.TimeoutExpired:
            # The group is ours for certain: its leader has not been reaped yet.
            with contextlib.suppress(OSError):
                os.killpg(process.pid, signal.SIGKILL)
            raise Failed(f"{name} did not finish within {timeout:g}s") from None
    return Output(process.returncode, stdout, stderr)


def find(program: str, directory: str, search_path: str | None) -> str | None:
    """The file that a shell in `directory` would run."""
    if "/" in program:
        return shutil.which(os.path.join(directory, program))
    folders = (os.path.join(directory, folder) for folder in (search_path or os.defpath).split(os.pathsep))
    return shutil.which(program, path=os.pathsep.join(folders))
