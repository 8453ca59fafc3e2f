"""Counting what one transcript says was spent, from where the last count stopped."""

import os
import zlib
from array import array
from collections.abc import Iterable, Iterator

from msgspec import Struct, field
from msgspec.structs import replace

from remuster.harnesses.history import History

_BLOCK = 1 << 20
_LONGEST_LINE = 16 << 20
_ANCHOR = 256
_MOST_TOKENS = 1 << 40
Identity = tuple[str, int, int, float]  # remuster's version, and the file's inode, size and mtime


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


def count_on(history: History, fd: int, known: Count | None, identity: Identity) -> Count:
    """Begins again unless the file has only grown since `known`. Raises OSError."""
    from hashlib import blake2b  # It loads OpenSSL, which a listing with nothing new to count does without.

    grew = known and known.identity[:2] == identity[:2] and known.identity[2] < identity[2]
    if not (known and grew and known.anchor == _anchor(fd, known.offset)):
        known = Count(identity)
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
