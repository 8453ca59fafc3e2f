"""Answers a request that only looks, from the database and the processes, when no supervisor runs."""

import asyncio
import contextlib
import os
import sqlite3
from typing import TypeVar

import msgspec

from remuster.api.base import Request
from remuster.core.errors import Refusal
from remuster.core.roles import Caller
from remuster.core.transitions import Presence
from remuster.store import database
from remuster.store.writer import Store
from remuster.supervisor.parts import Parts
from remuster.supervisor.serving.callers import Callers
from remuster.supervisor.serving.router import Call
from remuster.supervisor.wiring import assemble
from remuster.system import processes
from remuster.system.home import Home

R = TypeVar("R")


class _OwnCall(Call):
    def __init__(self, callers: Callers, thread: str | None) -> None:
        self._thread = thread
        self._callers = callers
        self.pid = os.getpid()

    async def caller(self) -> Caller:
        return await self._callers.identify(processes.ancestry(os.getpid()), self._thread)

    def send(self, item: object) -> None:
        """Looking is quick, and has no progress to tell."""


def answer(home: Home, request: Request[R]) -> R:
    try:
        with contextlib.closing(database.open_to_read(home.database)) as db:
            return asyncio.run(_answer(home, Store(db, writable=False), request))
    except (database.Corrupt, sqlite3.Error, msgspec.DecodeError) as error:
        if isinstance(error, sqlite3.Error) and not database.is_corruption(error):
            raise Refusal("database", f"cannot read {home.database}: {error}") from None
        raise Refusal(
            "corrupt-database",
            f"cannot read {home.database}: it is corrupt ({error}). `remuster reload` sets it aside, keeps what can "
            "be read, and takes back the agents that are running",
        ) from None


async def _answer(home: Home, store: Store, request: Request[R]) -> R:
    parts = assemble(home, store)
    await _observe(parts)
    return await parts.router.answer(_OwnCall(parts.callers, request.thread), request)


async def _observe(parts: Parts) -> None:
    """Judges endings as the next supervisor will, in memory alone."""
    await parts.reboot.catch_up()
    if parts.panes.server or parts.roster.leads():
        await parts.panes.scan()
    for agent in parts.roster.agents.values():
        parts.observer.look(agent)
        if agent.record.open_run and agent.presence is Presence.ENDED:
            with contextlib.suppress(Refusal, OSError):
                await parts.judge.conclude(agent)
        await parts.observer.name_dialog(agent)
