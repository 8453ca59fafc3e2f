"""Wakes agents that have mail. The wake-up is a short notice; the mail stays in the store."""

import asyncio
import contextlib
import os
import time
from dataclasses import dataclass

from remuster import harnesses
from remuster.api.bus import AwaitRing
from remuster.core import waking
from remuster.core.fleet import PLAIN
from remuster.core.process import Proc
from remuster.core.text import counted
from remuster.core.waking import Rings
from remuster.core.words import Activity, Role
from remuster.harnesses.base import Live
from remuster.harnesses.bell import Bell
from remuster.supervisor.acting.typist import type_line
from remuster.supervisor.bus.mail import Mail
from remuster.supervisor.observing.observer import Observer
from remuster.supervisor.observing.panes import Panes
from remuster.supervisor.serving.router import Call, Router
from remuster.supervisor.state.environments import Environments
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Present, Roster
from remuster.supervisor.waiting import spawn

_TYPED_PATIENCE = 20.0


@dataclass
class _Ringing:
    """Kept for one process and one cursor: a restart or a read starts afresh."""

    proc: Proc
    cursor: int
    rings: Rings
    mark: str = ""
    refused: int = 0


class Waker:
    def __init__(
        self, roster: Roster, observer: Observer, panes: Panes, environments: Environments, journal: Journal, mail: Mail
    ) -> None:
        self._roster = roster
        self._observer = observer
        self._environments = environments
        self._journal = journal
        self._mail = mail
        self._panes = panes
        self._waiters: dict[str, asyncio.Future[str | None]] = {}
        self._ringing: dict[str, _Ringing] = {}
        self._tending: set[str] = set()

    def serve(self, router: Router) -> None:
        router.on(AwaitRing, self._await_ring)

    async def run(self) -> None:
        self._mail.listeners.append(self._consider)
        self._roster.listeners.append(lambda agent: self._consider(agent.name))
        for name in self._roster.agents:
            self._consider(name)

    def can_wake(self, agent: Agent) -> bool:
        present, ringing = agent.present, self._current(agent)
        if present is None or (ringing and max(ringing.rings.lost, ringing.refused) >= waking.MOST_LOST):
            return False
        if present.harness == PLAIN:
            return _has_route(agent)
        # A busy CLI arms its waiting hook when its turn ends.
        hooked = agent.name in self._waiters or (agent.reading.activity is Activity.BUSY and not agent.found)
        return agent.reading.ready and (hooked or _bell(present).reachable(_live(present)))

    def gave_up(self, agent: Agent) -> bool:
        ringing = self._current(agent)
        return ringing is not None and ringing.rings.exhausted and agent.reading.activity is not Activity.BUSY

    async def nudge(self, agent: Agent, text: str, *, avoid_hook: bool = False) -> bool:
        """Says `text` to a CLI through its own routes. True means that a route took it, not that it was heard."""
        present = agent.present
        if present is None or present.harness == PLAIN:
            return False
        bell, live = _bell(present), _live(present)
        waiter = self._waiters.get(agent.name)
        if waiter and not waiter.done() and not (avoid_hook and bell.reachable(live)):
            waiter.set_result(text)
            return True
        if bell.needs_typing(live):
            return await type_line(self._panes, self._observer, agent, text)
        return await asyncio.to_thread(bell.ring, live, text, self._environments.clean)

    async def _await_ring(self, call: Call, request: AwaitRing) -> str | None:
        caller = await call.caller()
        agent = self._roster.agents.get(caller.name)
        if agent is None or caller.role is Role.EPHEMERAL:
            return None
        if (earlier := self._waiters.get(agent.name)) and not earlier.done():
            earlier.set_result(None)
        waiter: asyncio.Future[str | None] = asyncio.get_running_loop().create_future()
        self._waiters[agent.name] = waiter
        agent.changed.fire()
        self._mail.changed.fire()
        try:
            return await call.while_listening(waiter)
        finally:
            if self._waiters.get(agent.name) is waiter:
                del self._waiters[agent.name]

    def _current(self, agent: Agent) -> _Ringing | None:
        ringing, present = self._ringing.get(agent.name), agent.present
        same = (
            ringing and present and (ringing.proc, ringing.cursor) == (present.proc, self._mail.box(agent.name).cursor)
        )
        return ringing if same else None

    def _consider(self, name: str) -> None:
        agent = self._roster.agents.get(name)
        if agent and name in self._tending:
            agent.changed.fire()
        elif agent and self._mail.unread(name) and _has_route(agent):
            self._tending.add(name)
            spawn(self._tend(agent))

    async def _tend(self, agent: Agent) -> None:
        try:
            while self._mail.unread(agent.name) and _has_route(agent):
                pause = await self._attend(agent)
                if pause != 0:
                    await agent.changed.next(pause)
        finally:
            self._tending.discard(agent.name)

    async def _attend(self, agent: Agent) -> float | None:
        """Rings if a ring is due. Returns how long to wait, unless something changes, before looking again."""
        present, box, run = agent.present, self._mail.box(agent.name), agent.record.open_run
        if present is None or (run and run.ending):
            return None
        ringing = self._current(agent) or _Ringing(present.proc, box.cursor, self._after_reading(agent, present))
        self._ringing[agent.name] = ringing
        self._check_heard(agent, present, ringing)
        wait = waking.wait_before_ring(ringing.rings, _activity(agent), box.last, time.monotonic())
        if wait != 0:
            return 0.5 if ringing.rings.outstanding and _activity(agent) is Activity.IDLE else wait
        await self._observer.refresh([agent])  # A dialog or a wall may have come up since the last look.
        box = self._mail.box(agent.name)
        if not box.unread or waking.wait_before_ring(ringing.rings, _activity(agent), box.last, time.monotonic()) != 0:
            return 0
        mark = f"remuster {os.urandom(3).hex()}"
        if present.harness == PLAIN:
            text = _notice(mark, box.unread, "run `remuster receive`")
            taken = await type_line(self._panes, self._observer, agent, text)
        else:
            text = _notice(mark, box.unread, "call the remuster receive tool, or run `remuster receive`")
            taken = await self.nudge(agent, text, avoid_hook=ringing.rings.lost > 0)
        if not taken:  # A draft or a dialog is in the way, or the route is not up yet.
            ringing.refused = min(ringing.refused + 1, 30)
            return ringing.refused
        ringing.refused = 0
        ringing.rings, ringing.mark = waking.rung(ringing.rings, box.last, time.monotonic()), mark
        return 0

    def _after_reading(self, agent: Agent, present: Present) -> Rings:
        """One that is paging through its mail has been told of the rest, by `remaining_pending`."""
        earlier = self._ringing.get(agent.name)
        if earlier and earlier.proc == present.proc and earlier.rings.through > self._mail.box(agent.name).cursor:
            return Rings(earlier.rings.through, time.monotonic())
        return Rings()

    def _check_heard(self, agent: Agent, present: Present, ringing: _Ringing) -> None:
        before = ringing.rings
        if not before.outstanding:
            return
        heard, patience = False, _TYPED_PATIENCE  # Of a plain agent, only reading its mail shows that it has heard.
        if present.harness != PLAIN:
            patience = _bell(present).patience
            with contextlib.suppress(OSError):
                heard = _bell(present).heard(_live(present), ringing.mark)
        ringing.rings = waking.observed(before, _activity(agent), heard=heard, patience=patience, now=time.monotonic())
        if before.lost < ringing.rings.lost == waking.MOST_LOST:
            message = f"{agent.name} was rung {waking.MOST_LOST} times for its mail, and none was confirmed"
            self._journal.add("wake-unconfirmed", agent.name, message)


def _has_route(agent: Agent) -> bool:
    present = agent.present
    return present is not None and (present.harness != PLAIN or agent.spec.wake == "type")


def _activity(agent: Agent) -> Activity:
    """For a plain agent, the typist looks at the screen instead."""
    present = agent.present
    return Activity.IDLE if present and present.harness == PLAIN else agent.reading.activity


def _bell(present: Present) -> Bell:
    return harnesses.cli(present.harness).bell


def _live(present: Present) -> Live:
    return Live(present.proc, present.config_dir or "", present.conversation.id if present.conversation else None)


def _notice(mark: str, unread: int, how: str) -> str:
    return f"[{mark}] You have {counted(unread, 'unread message')}: {how} until remaining_pending is 0."
