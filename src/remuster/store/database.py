"""Opening a fleet's database without ever harming one that cannot be used."""

import contextlib
import os
import sqlite3
import time
from pathlib import Path

from remuster.core.errors import Refusal
from remuster.store.migrations import STEPS


class Corrupt(Exception):
    pass


def _is_corruption(error: sqlite3.Error) -> bool:
    return error.sqlite_errorcode & 0xFF in (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB)


def _connect(path: Path, query: str) -> sqlite3.Connection:
    return sqlite3.connect(f"{path.as_uri()}?{query}", uri=True, isolation_level=None, timeout=5)


def _version(connection: sqlite3.Connection, path: Path) -> int:
    version = int(connection.execute("PRAGMA user_version").fetchone()[0])
    if version > len(STEPS):
        raise Refusal(
            "newer-database",
            f"cannot open {path}: it was written by a newer remuster (format {version}, and this one reads up to "
            f"{len(STEPS)}). It has not been touched; upgrade remuster",
        )
    return version


def _migrate(connection: sqlite3.Connection, version: int) -> None:
    for number, step in enumerate(STEPS[version:], version + 1):
        connection.executescript(f"BEGIN; {step}; PRAGMA user_version = {number}; COMMIT;")


def open_to_read(path: Path) -> sqlite3.Connection:
    """A database that does not exist reads as an empty one, and an older one as it would be after migration."""
    version = 0
    try:
        if path.exists():
            connection = _connect(path, "mode=ro")
            try:
                version = _version(connection, path)
                if version == len(STEPS):
                    return connection
            except BaseException:
                connection.close()
                raise
        copy = sqlite3.connect(":memory:", isolation_level=None)
        if path.exists():
            with contextlib.closing(connection):
                connection.backup(copy)
    except sqlite3.Error as error:
        if _is_corruption(error):
            raise Corrupt(str(error)) from None
        raise Refusal("database", f"cannot read {path}: {error}") from None
    _migrate(copy, version)
    return copy


def check(connection: sqlite3.Connection) -> None:
    """Raises Corrupt unless every page can be read."""
    try:
        verdict = connection.execute("PRAGMA quick_check(1)").fetchone()[0]
    except sqlite3.Error as error:
        if _is_corruption(error):
            raise Corrupt(str(error)) from None
        raise
    if verdict != "ok":
        raise Corrupt(" ".join(verdict.split()))


def open_to_write(path: Path) -> sqlite3.Connection:
    # Looked at read-only first: closing a connection that can write folds the log into the file.
    with contextlib.closing(open_to_read(path)) as trial:
        check(trial)
    os.close(os.open(path, os.O_CREAT | os.O_RDWR, 0o600))
    connection = _connect(path, "mode=rw")
    connection.execute("PRAGMA journal_mode = WAL")
    connection.execute("PRAGMA synchronous = FULL")
    connection.execute("PRAGMA fullfsync = ON")  # On macOS, fsync alone stops short of the disk.
    _migrate(connection, _version(connection, path))
    return connection


def set_aside(path: Path) -> Path:
    """Moves a corrupt database and its log out of the way, whole."""
    aside = path.with_name(f"{path.name}.corrupt-{time.strftime('%Y%m%d-%H%M%S')}-{os.urandom(2).hex()}")
    for suffix in ("-wal", "-shm", ""):
        with contextlib.suppress(FileNotFoundError):
            os.rename(f"{path}{suffix}", f"{aside}{suffix}")
    return aside
