"""The first supervisor of a new boot: judges how the last one ended for each agent, and spaces out their return."""

import asyncio
import contextlib

from msgspec.structs import replace

from remuster.api.looking import Event
from remuster.core import endings, transitions
from remuster.core.fleet import PLAIN
from remuster.core.record import Run
from remuster.core.words import Cause, Role
from remuster.sessions import fleets
from remuster.store import records
from remuster.store.writer import Store
from remuster.supervisor.acting.judge import Judge
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Roster
from remuster.supervisor.waiting import Shared, spawn
from remuster.system import processes, service
from remuster.system.boots import Boot, Boots
from remuster.system.home import Home

# Leaves time for the command that started this supervisor to bring the operator's environment.
_FIRST_AFTER = 1.0
_SPACING = {PLAIN: 0.02}
_CLI_SPACING = 0.5
_ASK_AFTER = 0.05  # Lets a revival go first, and agents that end together share one question.


class Reboot:
    def __init__(self, home: Home, store: Store, roster: Roster, judge: Judge, journal: Journal) -> None:
        self._home = home
        self._store = store
        self._roster = roster
        self._judge = judge
        self._journal = journal
        self._boots = Boots()
        self._is_stopping = Shared(self._ask_system)
        if store.writable:
            journal.listeners.append(self._on_event)

    async def beat(self) -> None:
        """Leaves the time of the last sign of life, this boot's and this fleet's, without the cost of a sync."""
        self._boots.beat()
        with contextlib.suppress(OSError):
            (self._home.path / "heartbeat").touch(0o600)

    def _on_event(self, event: Event) -> None:
        agent = self._roster.agents.get(event.agent or "") if event.kind == "ended" else None
        run = agent.record.run if agent else None
        if run and run.exit and run.exit.cause is not Cause.STOPPED and run.began.boot == processes.boot_id():
            spawn(self.note_ending(run.exit.at))

    async def note_ending(self, at: float) -> None:
        """A keeper cannot see a signal that its agent catches, but the system may say that it is going down."""
        if await self._is_stopping():
            await asyncio.to_thread(self._boots.note_stopping, at)

    async def _ask_system(self) -> bool:
        await asyncio.sleep(_ASK_AFTER)
        return await asyncio.to_thread(service.system_is_stopping)

    async def catch_up(self) -> None:
        earlier = self._store.setting("boot", str)
        if earlier not in (None, processes.boot_id()):
            agents = sorted(self._roster.agents.values(), key=lambda one: one.spec.role is not Role.LEAD)
            runs = [agent.record.run for agent in agents if agent.record.run]
            boots, delay = fleets.last_seen(self._home, runs, self._boots.earlier()), _FIRST_AFTER
            self._journal.add("reboot", None, "the machine has booted since the last supervisor ran")
            for agent in agents:
                await self._bring_back(agent, earlier, boots, delay)
                delay += _SPACING.get(agent.spec.harness, _CLI_SPACING) if agent.record.start else 0
        self._store.set("boot", processes.boot_id())

    async def _bring_back(self, agent: Agent, last_boot: str | None, boots: dict[str, Boot], delay: float) -> None:
        run, caught = agent.record.run, []
        if run and run.began.boot == processes.boot_id():
            return
        if run and run.exit is None:
            await self._judge.conclude(agent, boots[run.began.boot])
        before = agent.record
        if before.run and before.run.began.boot == last_boot:
            caught = self._caught(before.run, boots[before.run.began.boot])
        for one in caught[:-1]:
            records.save_run(self._store, one)
        last, refund_from = caught[-1].exit if caught else None, caught[1].began.wall if caught[1:] else None
        record = transitions.after_reboot(before, last, refund_from, delay, processes.now())
        if record.run and record.start and agent.spec.command is None:
            run = replace(record.run, decision="left down: it has no command to be started with")
            record = replace(record, run=run, start=None)
        self._roster.update(agent, record)
        refunded = len(before.revives) - len(record.revives)
        if last and (refunded or last != before.last_exit):
            message = f"{agent.name} ended as the system went down; revives refunded: {refunded}"
            self._journal.add("shutdown", agent.name, message, refunded=refunded)

    def _caught(self, last: Run, boot: Boot) -> list[Run]:
        earlier = records.runs(self._store.db, last.agent)
        runs = [run for run in earlier if run.began.boot == last.began.boot and run.id != last.id]
        return endings.caught_by_shutdown([*runs, last], boot.last_seen, boot.stopping_at)
