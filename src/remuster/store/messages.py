"""Mail on disk.

A message is stored once, and delivered to each mailbox at that mailbox's next place. A mailbox's cursor is the last
place that was read, so counting and paging cost the same however much is stored.
"""

import sqlite3
from collections.abc import Iterable

from msgspec import Struct
from msgspec.structs import replace

from remuster.core.cluster import message_id

READ_KEPT = 10_000
READ_KEPT_FOR = 30 * 86400.0
_PRUNED_AT_ONCE = 2000
_COLUMNS = "m.key, m.id, m.sender, m.recipient, m.text, m.at"


class Stored(Struct, frozen=True):
    key: str
    id: int
    sender: str
    recipient: str
    text: str
    at: float


class Mailbox(Struct, frozen=True):
    last: int = 0
    cursor: int = 0

    @property
    def unread(self) -> int:
        return self.last - self.cursor


def mailboxes(db: sqlite3.Connection) -> dict[str, Mailbox]:
    return {owner: Mailbox(last, cursor) for owner, last, cursor in db.execute("SELECT * FROM mailboxes")}


def find(db: sqlite3.Connection, key: str) -> Stored | None:
    row = db.execute(f"SELECT {_COLUMNS} FROM messages m WHERE key = ?", (key,)).fetchone()
    return Stored(*row) if row else None


def next_number(db: sqlite3.Connection) -> int:
    row = db.execute("SELECT seq FROM sqlite_sequence WHERE name = 'messages'").fetchone()
    return int(row[0]) + 1 if row else 1


def insert(db: sqlite3.Connection, message: Stored, owners: Iterable[str]) -> dict[str, int]:
    """Returns its place in each mailbox."""
    sql = "INSERT INTO messages (key, id, sender, recipient, text, at) VALUES (?, ?, ?, ?, ?, ?)"
    seq = db.execute(
        sql, (message.key, message.id, message.sender, message.recipient, message.text, message.at)
    ).lastrowid
    places = {}
    for owner in owners:
        db.execute("INSERT INTO mailboxes VALUES (?, 1, 0) ON CONFLICT DO UPDATE SET last = last + 1", (owner,))
        places[owner] = db.execute("SELECT last FROM mailboxes WHERE owner = ?", (owner,)).fetchone()[0]
        db.execute("INSERT INTO deliveries VALUES (?, ?, ?)", (owner, places[owner], seq))
    return places


def places(db: sqlite3.Connection, key: str) -> dict[str, int]:
    sql = "SELECT owner, place FROM deliveries WHERE message = (SELECT seq FROM messages WHERE key = ?)"
    return dict(db.execute(sql, (key,)).fetchall())


def page(db: sqlite3.Connection, owner: str, after: int, limit: int) -> list[Stored]:
    sql = f"""SELECT {_COLUMNS} FROM deliveries d JOIN messages m ON m.seq = d.message
              WHERE d.owner = ? AND d.place > ? ORDER BY d.place LIMIT ?"""
    return [Stored(*row) for row in db.execute(sql, (owner, after, limit))]


def replace_unread(db: sqlite3.Connection, owner: str, text: str, instead: Stored, host: str | None) -> None:
    """Puts `instead` in the place of each unread message with its sender and this text. Places do not move."""
    unread = """SELECT d.place FROM deliveries d JOIN messages m ON m.seq = d.message
                WHERE d.owner = ?1 AND d.place > (SELECT cursor FROM mailboxes WHERE owner = ?1)
                AND m.sender = ?2 AND m.text = ?3"""
    for (place,) in db.execute(unread, (owner, instead.sender, text)).fetchall():
        seq = next_number(db)
        insert(db, replace(instead, key=f"{instead.key}:{place}", id=message_id(seq, host)), ())
        db.execute("UPDATE deliveries SET message = ? WHERE owner = ? AND place = ?", (seq, owner, place))


def advance(db: sqlite3.Connection, owner: str, through: int) -> None:
    db.execute("UPDATE mailboxes SET cursor = max(cursor, min(last, ?)) WHERE owner = ?", (through, owner))


def history(db: sqlite3.Connection, owner: str | None, limit: int | None) -> list[Stored]:
    """The newest `limit` of one mailbox or of all, oldest first."""
    if owner is None:
        rows = db.execute(f"SELECT {_COLUMNS} FROM messages m ORDER BY seq DESC LIMIT ?", (limit or -1,))
    else:
        sql = f"""SELECT {_COLUMNS} FROM deliveries d JOIN messages m ON m.seq = d.message
                  WHERE d.owner = ? ORDER BY d.place DESC LIMIT ?"""
        rows = db.execute(sql, (owner, limit or -1))
    return [Stored(*row) for row in rows][::-1]


def prunable(db: sqlite3.Connection, owner: str, box: Mailbox, now: float) -> list[tuple[int, int]]:
    """The places and messages at the start of a mailbox that have been read, and are too old or too many to keep."""
    sql = """SELECT d.place, d.message, m.at FROM deliveries d JOIN messages m ON m.seq = d.message
             WHERE d.owner = ? AND d.place <= ? ORDER BY d.place LIMIT ?"""
    found = []
    for place, message, at in db.execute(sql, (owner, box.cursor, _PRUNED_AT_ONCE)):
        if place > box.cursor - READ_KEPT and now - at < READ_KEPT_FOR:
            break
        found.append((place, message))
    return found


def prune(db: sqlite3.Connection, owner: str, doomed: list[tuple[int, int]]) -> None:
    db.execute("DELETE FROM deliveries WHERE owner = ? AND place <= ?", (owner, doomed[-1][0]))
    sql = """DELETE FROM messages WHERE seq = ?1 AND NOT EXISTS (SELECT 1 FROM deliveries WHERE message = ?1)
             AND NOT EXISTS (SELECT 1 FROM outbox WHERE message = ?1)"""
    db.executemany(sql, [(message,) for _, message in doomed])
