"""The board, in the fleet's own database."""

import sqlite3
from collections.abc import Callable

import msgspec

from remuster.core.tasks import Task, TaskState
from remuster.store.writer import Store

_decode = msgspec.json.Decoder(Task).decode


class LocalTasks:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._claimed = {task.id: task for task in self._all() if task.state is TaskState.CLAIMED}

    def _all(self) -> list[Task]:
        return [_decode(row[0]) for row in self._store.db.execute("SELECT task FROM tasks ORDER BY id")]

    async def all(self) -> list[Task]:
        return self._all()

    def claimed(self) -> list[Task]:
        return list(self._claimed.values())

    async def add(self, make: Callable[[int], Task]) -> Task:
        def work(db: sqlite3.Connection) -> Task:
            return _save(db, make(db.execute("SELECT coalesce(max(id), 0) + 1 FROM tasks").fetchone()[0]))

        return await self._store.transact(work)

    async def change(self, number: int, change: Callable[[Task], Task]) -> Task | None:
        def work(db: sqlite3.Connection) -> Task | None:
            row = (
                db.execute("SELECT task FROM tasks WHERE id = ?", (number,)).fetchone() if 0 < number < 2**63 else None
            )
            return _save(db, change(_decode(row[0]))) if row else None

        task = await self._store.transact(work)
        self._claimed.pop(number, None)
        if task and task.state is TaskState.CLAIMED:
            self._claimed[number] = task
        return task


def _save(db: sqlite3.Connection, task: Task) -> Task:
    sql = "INSERT INTO tasks VALUES (?, ?, 1) ON CONFLICT DO UPDATE SET task = excluded.task, version = version + 1"
    db.execute(sql, (task.id, msgspec.json.encode(task)))
    return task


class Versioned(msgspec.Struct, frozen=True):
    """`version` counts a task's changes, so that the newer of two machines' copies is known without a clock."""

    task: Task
    version: int


def copies(db: sqlite3.Connection) -> dict[int, Versioned]:
    return {row[0]: Versioned(_decode(row[1]), row[2]) for row in db.execute("SELECT id, task, version FROM tasks")}


def keep_copy(store: Store, copy: Versioned) -> None:
    sql = "REPLACE INTO tasks VALUES (?, ?, ?)"
    store.stage(("task", copy.task.id), sql, copy.task.id, msgspec.json.encode(copy.task), copy.version)
