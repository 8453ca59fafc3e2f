"""Reading a CLI's past conversations."""

import os
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator

from msgspec import Struct

from remuster.core.evidence import Closing, Summary
from remuster.core.text import one_line

HEAD = 2 << 20
TITLE_WIDTH = 120
TORN = "a line at the end of its transcript is torn, or not in a known shape"


class Transcript(Struct, frozen=True, gc=False):
    conversation: str
    harness: str
    config_dir: str
    path: str
    inode: int
    size: int
    modified: float


class Spent(Struct, frozen=True, gc=False):
    """What one line says was spent. With no `message`, `tokens` is a running total; `cost_usd` always is.

    `origin` is another conversation that the line may have been copied from.
    """

    message: str | None = None
    tokens: int | None = None
    cost_usd: float | None = None
    origin: str | None = None


class History(ABC):
    """`spending_marks` pick out the lines that are worth decoding for `spent`."""

    harness: str
    spending_marks: tuple[bytes, ...]

    def transcripts(self, config_dir: str, on_problem: Callable[[str], None]) -> Iterator[Transcript]:
        for conversation, entry in self._files(config_dir, on_problem):
            try:
                stat = entry.stat()
            except OSError:
                try:
                    stat = entry.stat(follow_symlinks=False)
                except OSError:
                    continue
            yield Transcript(
                conversation, self.harness, config_dir, entry.path, stat.st_ino, stat.st_size, stat.st_mtime
            )

    def summary(self, path: str) -> Summary:
        """From the head and the tail alone. Raises OSError."""
        return self._summary(path) if os.path.getsize(path) else Summary(Closing.UNKNOWN, "its transcript is empty")

    def subagent_files(self, path: str) -> list[str]:
        """Those that the CLI keeps beside the transcript, as opposed to among its conversations."""
        return []

    @abstractmethod
    def _files(self, config_dir: str, on_problem: Callable[[str], None]) -> Iterator[tuple[str, os.DirEntry[str]]]: ...

    @abstractmethod
    def _summary(self, path: str) -> Summary: ...

    @abstractmethod
    def spent(self, line: bytes) -> Spent | None:
        """None for a line that says nothing of it, or cannot be read."""

    @abstractmethod
    def resume_arguments(self, conversation: str) -> tuple[str, ...]:
        """What reopens a conversation in the terminal, outside any fleet."""


def folder_entries(folder: str, on_problem: Callable[[str], None]) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as entries:
            return list(entries)
    except (FileNotFoundError, NotADirectoryError):
        return []
    except OSError as error:
        on_problem(f"cannot list {folder}: {error.strerror}")
        return []


def head_lines(path: str) -> Iterator[bytes]:
    """The lines within the first `HEAD` bytes. The last may be cut short."""
    with open(os.open(path, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=1 << 14) as file:
        left = HEAD
        while left > 0 and (line := file.readline(left)):
            left -= len(line)
            yield line


def as_title(text: str | None) -> str | None:
    return one_line(text[: 8 * TITLE_WIDTH], TITLE_WIDTH) or None if text else None
