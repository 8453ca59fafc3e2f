"""What has been read from transcripts, by file identity and offset. All of it can be read again."""

import os
import sqlite3
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct

from remuster import __version__, harnesses
from remuster.core.evidence import Closing, Summary
from remuster.harnesses.history import History, Transcript
from remuster.sessions import shelf
from remuster.sessions.counts import Count, Identity, count_on

T = TypeVar("T")
_SCHEMA = "CREATE TABLE IF NOT EXISTS readings (path BLOB, kind TEXT, value BLOB NOT NULL, PRIMARY KEY (path, kind))"
_WRITTEN_EVERY = 200


class _Summarised(Struct, frozen=True, array_like=True):
    identity: Identity
    summary: Summary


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
                count = count_on(history, fd, known, identity)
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
