"""Gets walled agents going again: by a move, or after the reset where the CLI has not gone on by itself.

What is due is worked out from the transcript each time, and each step is harmless to repeat, so a step is written down
after it is taken: a supervisor that dies in between leaves it to be taken again, and never to be forgotten.
"""

import asyncio
import time

from msgspec.structs import replace

from remuster.api.looking import AgentStatus
from remuster.core import walls
from remuster.core.clock import iso_or_none, span
from remuster.core.errors import Refusal
from remuster.core.reading import Reading, Wall
from remuster.core.record import Reason, Recovery, Start
from remuster.core.walls import Remedy
from remuster.core.words import Activity
from remuster.supervisor.bus.waker import Waker
from remuster.supervisor.limits.mover import Mover
from remuster.supervisor.observing.observer import Observer
from remuster.supervisor.observing.usage import Usage
from remuster.supervisor.serving.lifecycle import Lifecycle
from remuster.supervisor.state.config import Config
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Roster
from remuster.supervisor.waiting import spawn
from remuster.system import processes

_AT_A_TIME = 3
_TURN_HELD = 20.0
_LOOK_AGAIN = 30.0
_ROUTE_TRIES = 5  # A CLI that has just started opens its routes a moment after it reaches its prompt.


class Recoverer:
    def __init__(
        self,
        config: Config,
        roster: Roster,
        observer: Observer,
        lifecycle: Lifecycle,
        usage: Usage,
        mover: Mover,
        waker: Waker,
        journal: Journal,
    ) -> None:
        self._config = config
        self._roster = roster
        self._observer = observer
        self._lifecycle = lifecycle
        self._usage = usage
        self._mover = mover
        self._waker = waker
        self._journal = journal
        self._turns = asyncio.Semaphore(_AT_A_TIME)
        self._tending: set[str] = set()
        self._obstacles: dict[str, tuple[str, float]] = {}

    async def run(self) -> None:
        self._roster.listeners.append(self._consider)

    async def scan(self) -> None:
        for agent in list(self._roster.agents.values()):
            self._consider(agent)

    def _consider(self, agent: Agent) -> None:
        if agent.name in self._tending or not (agent.record.recovery or agent.reading.wall):
            return
        self._tending.add(agent.name)  # Also keeps the changes below from calling this again.
        try:
            self._review(agent)
        finally:
            self._tending.discard(agent.name)
        if self._may_move(agent) or self._remedy(agent) is not Remedy.WAIT:
            self._tending.add(agent.name)
            spawn(self._tend(agent))

    def _review(self, agent: Agent) -> None:
        recovery, reading, name = agent.record.recovery, agent.reading, agent.name
        if recovery is None:
            return
        if walls.is_over(recovery, reading) or (agent.record.at_rest and not agent.found):
            self._roster.update(agent, replace(agent.record, recovery=None))
            if walls.made_progress(recovery, reading):
                self._journal.add("recovered", name, f"{name} is past its usage limit, and has had a reply")
        elif not recovery.failure and (why := walls.failure(recovery, reading, processes.now())):
            self._note(agent, replace(recovery, failure=why))

    def _note(self, agent: Agent, recovery: Recovery) -> None:
        self._roster.update(agent, replace(agent.record, recovery=recovery))
        if why := recovery.failure:
            self._journal.add("recovery-failed", agent.name, f"{agent.name} is not past its usage limit: {why}")

    def _is_steady(self, agent: Agent) -> bool:
        run = agent.record.open_run
        return agent.reading.activity is Activity.WALLED and not (run and run.ending) and agent.record.stray is None

    def _remedy(self, agent: Agent) -> Remedy:
        steady = self._is_steady(agent)
        return walls.remedy(agent.reading, agent.record.recovery, processes.now()) if steady else Remedy.WAIT

    def _moves(self, agent: Agent) -> bool:
        return agent.spec.on_limit == "move" and not agent.found and not self._usage.is_pinned(agent)

    def _may_move(self, agent: Agent) -> bool:
        wall, undone = agent.reading.wall, agent.record.failed_move
        if not (wall and self._is_steady(agent) and self._moves(agent)) or time.time() >= walls.stands_until(wall):
            return False
        if undone and processes.now().since(undone.at) < walls.AGAIN_AFTER:
            return False
        _, met_at = self._obstacles.get(agent.name, ("", None))
        return (met_at is None or time.monotonic() - met_at > _LOOK_AGAIN) and bool(self._mover.others(agent))

    async def _tend(self, agent: Agent) -> None:
        try:
            async with self._turns:
                await self._observer.refresh([agent])
                reading, remedy = agent.reading, self._remedy(agent)
                if reading.wall and self._may_move(agent):
                    await self._move(agent, reading, reading.wall)
                elif reading.wall and remedy is not Remedy.WAIT:
                    await self._go_on(agent, reading, reading.wall, remedy)
        finally:
            self._tending.discard(agent.name)
        self._review(agent)

    async def _move(self, agent: Agent, reading: Reading, wall: Wall) -> None:
        earlier = agent.record.run
        try:
            await self._mover.require_in_reach(agent)
            target = await self._mover.best_other(agent)
            if not self._is_steady(agent):
                return
            start = await self._mover.begin(agent, target, earlier)
        except Refusal as refusal:
            if self._obstacles.get(agent.name, ("", 0))[0] != refusal.message:
                self._journal.add("move-failed", agent.name, f"cannot move {agent.name}: {refusal}")
            self._obstacles[agent.name] = (refusal.message, time.monotonic())
            return
        self._obstacles.pop(agent.name, None)
        self._note(agent, Recovery(wall.at, processes.now(), True, reading.conversation, wall.resets_at))
        await asyncio.wait([spawn(self._mover.confirm(agent, start, earlier))], timeout=_TURN_HELD)

    async def _go_on(self, agent: Agent, reading: Reading, wall: Wall, remedy: Remedy) -> None:
        recovery = Recovery(wall.at, processes.now(), False, reading.conversation, wall.resets_at)
        try:
            if not await (self._resume(agent) if remedy is Remedy.RESUME else self._wake(agent)):
                return
        except Refusal as refusal:
            self._note(agent, replace(recovery, failure=refusal.message))
            return
        self._note(agent, recovery)
        how = "resumed, from behind the limit's menu" if remedy is Remedy.RESUME else "woken"
        message = f"{agent.name} had not gone on {span(walls.GRACE)} after its limit's reset, and was {how}"
        self._journal.add("limit-reset", agent.name, message, remedy=remedy.name.lower())
        await self._mover.await_answer(agent, wall.at, _TURN_HELD)

    async def _wake(self, agent: Agent) -> bool:
        """False if it has gone on, or been stopped, meanwhile. Raises Refusal."""
        for _ in range(_ROUTE_TRIES):
            if not self._is_steady(agent):
                return False
            if await self._waker.nudge(agent, walls.RESET):
                return True
            await asyncio.sleep(1)
        raise Refusal("not-confirmed", "its CLI took no wake-up")

    async def _resume(self, agent: Agent) -> bool:
        """As `_wake`."""
        try:
            await self._mover.require_in_reach(agent)
            if not self._is_steady(agent):
                return False
            await self._lifecycle.ask_restart(agent, Start(Reason.WALL, processes.now(), opening=walls.RESET))
        except Refusal as refusal:
            raise Refusal(refusal.code, f"it is behind the limit's menu, and cannot be resumed: {refusal}") from None
        return True

    def annotate(self, agent: Agent, row: AgentStatus) -> None:
        reading, recovery, now = agent.reading, agent.record.recovery, processes.now()
        undone, attach = agent.record.failed_move, f"`remuster attach {agent.name}`"
        wall = reading.wall if reading.activity is Activity.WALLED else None
        if wall:
            resets_at = self._first_reset(agent, wall)
            row.resets_at = iso_or_none(resets_at)
            row.needs.append(_outlook(wall, resets_at, now.wall, attach))
            if self._moves(agent) and agent.name in self._obstacles and self._mover.others(agent):
                row.needs.append(f"cannot move: {self._obstacles[agent.name][0]}")
            elif agent.spec.on_limit == "move" and self._usage.is_pinned(agent):
                row.notes.append("it is not moved, since the token in its environment would go with it")
        if undone and now.since(undone.at) < walls.AGAIN_AFTER:
            (row.needs if wall else row.notes).append(f"its move to {undone.account} failed: {undone.why}")
        pending = recovery if recovery and row.pid and not walls.is_over(recovery, reading) else None
        if pending and (why := walls.failure(pending, reading, now)):
            row.needs.append(f"its recovery from a usage limit failed, so it needs a person: {why}; {attach}")

    def _first_reset(self, agent: Agent, wall: Wall) -> float | None:
        accounts = self._config.fleet.accounts
        dirs = [accounts[name].dir for name in agent.spec.accounts if name in accounts] if self._moves(agent) else []
        standing = (self._usage.of(config_dir).standing_wall(time.time()) for config_dir in dirs)
        return min((one.resets_at for one in (wall, *standing) if one and one.resets_at), default=None)


def _outlook(wall: Wall, resets_at: float | None, now: float, attach: str) -> str:
    if resets_at is None:
        return f"walled, with no known reset, so it needs a person; {attach}"
    if resets_at <= now:
        return f"walled ({wall.kind}); the limit reset {span(now - resets_at)} ago"
    whose = "the limit" if resets_at == wall.resets_at else "the first of its other accounts"
    return f"walled ({wall.kind}); {whose} resets in {span(resets_at - now)}, on {walls.when(resets_at)}"
