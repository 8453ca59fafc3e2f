"""What has been read from transcripts, by file identity and offset. All of it can be read again."""

import os
import sqlite3
import zlib
from array import array
from collections.abc import Iterable, Iterator
from hashlib import blake2b
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from remuster import __version__, harnesses
from remuster.core.evidence import Closing, Summary
from remuster.harnesses.history import History, Transcript
from remuster.sessions import shelf

T = TypeVar("T")
_SCHEMA = "CREATE TABLE IF NOT EXISTS readings (path BLOB, kind TEXT, value BLOB NOT NULL, PRIMARY KEY (path, kind))"
_BLOCK = 1 << 20
_LONGEST_LINE = 16 << 20
_ANCHOR = 256
_WRITTEN_EVERY = 200
_MOST_TOKENS = 1 << 40
Identity = tuple[str, int, int, float]


class _Summarised(Struct, frozen=True, array_like=True):
    identity: Identity
    summary: Summary


class Count(Struct, frozen=True, array_like=True):
    """One file, up to `offset`. `messages` are pairs of a message's hash and its tokens, as 64-bit integers.

    `anchor` is a checksum of the bytes before the offset, which tells a file that grew from one that was rewritten.
    `origins` are the messages that may be copies, by the conversation that would have the originals.
    """

    identity: Identity
    offset: int = 0
    anchor: int = 0
    messages: bytes = b""
    running_total: int = 0
    cost_usd: float | None = None
    origins: dict[str, set[int]] = field(default_factory=dict)

    def by_message(self) -> dict[int, int]:
        numbers = array("q", self.messages)
        return dict(zip(numbers[::2], numbers[1::2], strict=True))

    def without_copies(self, origin: str, original: "Count") -> "Count":
        copies = self.origins[origin] & original.by_message().keys()
        return replace(self, messages=_packed({k: v for k, v in self.by_message().items() if k not in copies}))


def _packed(messages: dict[int, int]) -> bytes:
    return array("q", (number for pair in messages.items() for number in pair)).tobytes()


def cache_path() -> Path:
    import platformdirs

    return platformdirs.user_cache_path("remuster") / "transcripts.db"


class Cache:
    def __init__(self) -> None:
        self._path = cache_path()
        self._db = shelf.connect(self._path, _SCHEMA, durable=False)
        self._unwritten: dict[tuple[bytes, str], bytes] = {}

    def summary(self, transcript: Transcript) -> Summary:
        identity = (__version__, transcript.inode, transcript.size, transcript.modified)
        known = self._get(transcript.path, _Summarised)
        if known and known.identity == identity:
            return known.summary
        try:
            summary = harnesses.cli(transcript.harness).history.summary(transcript.path)
        except OSError as error:
            return Summary(Closing.UNKNOWN, f"its transcript cannot be read: {error.strerror}")
        self._put(transcript.path, _Summarised(identity, summary))
        return summary

    def count(self, history: History, path: str) -> Count | None:
        """Reads only what is new. None if the file cannot be read."""
        try:
            stat = os.stat(path)
            identity = (__version__, stat.st_ino, stat.st_size, stat.st_mtime)
            known = self._get(path, Count)
            if known and known.identity == identity:
                return known
            fd = os.open(path, os.O_RDONLY | os.O_NONBLOCK)
            try:
                grew = known and known.identity[:2] == identity[:2] and known.identity[2] < stat.st_size
                if not (known and grew and known.anchor == _anchor(fd, known.offset)):
                    known = Count(identity)
                count = _count_on(history, fd, known, identity)
            finally:
                os.close(fd)
        except OSError:
            return None
        self._put(path, count)
        return count

    def _get(self, path: str, kind: type[T]) -> T | None:
        key = (os.fsencode(path), kind.__name__)
        try:
            rows = self._db.execute("SELECT value FROM readings WHERE path = ? AND kind = ?", key).fetchall()
            return msgspec.msgpack.decode(rows[0][0], type=kind) if rows else None
        except sqlite3.Error as error:
            self._failed(error)
        except (msgspec.MsgspecError, UnicodeDecodeError):
            pass
        return None

    def _put(self, path: str, value: object) -> None:
        self._unwritten[os.fsencode(path), type(value).__name__] = msgspec.msgpack.encode(value)
        if len(self._unwritten) >= _WRITTEN_EVERY:
            self._write()

    def _write(self) -> None:
        rows, self._unwritten = [(*key, value) for key, value in self._unwritten.items()], {}
        try:
            with self._db:
                self._db.executemany("REPLACE INTO readings VALUES (?, ?, ?)", rows)
        except sqlite3.Error as error:
            self._failed(error)

    def _failed(self, error: sqlite3.Error) -> None:
        if shelf.is_damage(error):
            self._db.close()
            shelf.discard(self._path, keep=False)
            self._db = shelf.connect(self._path, _SCHEMA, durable=False)

    def forget_deleted(self) -> None:
        """Titles are the user's words, and are not kept beyond their transcripts."""
        try:
            paths = self._db.execute("SELECT DISTINCT path FROM readings").fetchall()
            with self._db:
                gone = [row for row in paths if not os.path.exists(row[0])]
                self._db.executemany("DELETE FROM readings WHERE path = ?", gone)
        except sqlite3.Error as error:
            self._failed(error)

    def close(self) -> None:
        if self._unwritten:
            self._write()
            self.forget_deleted()
        self._db.close()


def _anchor(fd: int, offset: int) -> int:
    start = max(0, offset - _ANCHOR)
    return zlib.crc32(os.pread(fd, offset - start, start))


def _blocks(fd: int, offset: int, size: int) -> Iterator[tuple[bytes, int]]:
    """Whole lines in blocks, each with the offset to go on from. An unfinished last line does not move that on."""
    rest = b""
    while offset < size and (block := os.pread(fd, min(max(_BLOCK, len(rest)), size - offset), offset)):
        offset += len(block)
        whole, newline, after = block.rpartition(b"\n")
        if newline:
            yield rest + whole, offset - len(after)
            rest = after
        else:  # What is left of a line too long to hold fails to decode, and so counts for nothing.
            rest = rest + block if len(rest) + len(block) <= _LONGEST_LINE else b"?"
    yield rest, 0


def _marked_lines(block: bytes, marks: Iterable[bytes]) -> Iterator[bytes]:
    for mark in marks:
        at = block.find(mark)
        while at >= 0:
            end = block.find(b"\n", at)
            end = len(block) if end < 0 else end
            yield block[block.rfind(b"\n", 0, at) + 1 : end]
            at = block.find(mark, end)


def _count_on(history: History, fd: int, known: Count, identity: Identity) -> Count:
    messages, offset, total, cost = known.by_message(), known.offset, known.running_total, known.cost_usd
    for block, end in _blocks(fd, known.offset, identity[2]):
        offset = max(offset, end)
        for spent in filter(None, (history.spent(line) for line in _marked_lines(block, history.spending_marks))):
            cost = cost if spent.cost_usd is None else spent.cost_usd
            if spent.tokens is None or not 0 <= spent.tokens < _MOST_TOKENS:
                continue
            if spent.message is None:
                total = max(total, spent.tokens)
            else:  # A message takes one line for each of its blocks, and the count grows as it streams.
                key = int.from_bytes(blake2b(spent.message.encode(), digest_size=7).digest())
                messages[key] = max(messages.get(key, 0), spent.tokens)
                if spent.origin:
                    known.origins.setdefault(spent.origin, set()).add(key)
    return Count(identity, offset, _anchor(fd, offset), _packed(messages), total, cost, known.origins)


class Usage(Struct, frozen=True):
    """None where it is not known."""

    tokens: int | None = None
    cost_usd: float | None = None


def usage_of(conversations: Iterable[list[Count | None]]) -> Usage:
    """Each conversation is its own file's count and then its subagents'. No message is counted twice."""
    messages: dict[int, int] = {}
    unlisted, costs, known = 0, [], False
    for counts in conversations:
        if counts[0] is None:
            continue
        known = True
        costs += [] if counts[0].cost_usd is None else [counts[0].cost_usd]
        for count in filter(None, counts):
            own = count.by_message()
            unlisted += max(0, count.running_total - sum(own.values()))
            messages |= own | {key: max(own[key], messages[key]) for key in own.keys() & messages.keys()}
    return Usage(sum(messages.values()) + unlisted if known else None, round(sum(costs), 6) if costs else None)
