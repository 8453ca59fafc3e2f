"""The first supervisor of a new boot: judges how the last one ended for each agent, and spaces out their return."""

import contextlib

from remuster.core import endings, transitions
from remuster.core.fleet import PLAIN
from remuster.core.words import Cause, Role
from remuster.store import records
from remuster.store.writer import Store
from remuster.supervisor import keepers
from remuster.supervisor.journal import Journal
from remuster.supervisor.judge import Judge
from remuster.supervisor.roster import Agent, Roster
from remuster.system import processes
from remuster.system.home import Home

_SPACING = {PLAIN: 0.02}
_CLI_SPACING = 0.5


class Reboot:
    def __init__(self, home: Home, store: Store, roster: Roster, judge: Judge, journal: Journal) -> None:
        self._home = home
        self._store = store
        self._roster = roster
        self._judge = judge
        self._journal = journal
        self._heartbeat = home.path / "heartbeat"

    async def beat(self) -> None:
        """Leaves the time of this boot's last sign of life, without the cost of a sync."""
        with contextlib.suppress(OSError):
            self._heartbeat.touch(0o600)

    def _last_seen(self) -> float:
        times = [0.0]
        with contextlib.suppress(OSError):
            times.append(self._heartbeat.stat().st_mtime)
        for agent in self._roster.agents.values():
            run = agent.record.run
            with contextlib.suppress(OSError):
                ended = run and (run.exit or (run.keeper and keepers.read(self._home, run).ending))
                times += [ended.at] if ended else []
        return max(times)

    async def catch_up(self) -> None:
        earlier = self._store.setting("boot", str)
        if earlier not in (None, processes.boot_id()):
            last_seen, delay = self._last_seen(), 0.0
            self._journal.add("reboot", None, "the machine has booted since the last supervisor ran")
            for agent in sorted(self._roster.agents.values(), key=lambda one: one.spec.role is not Role.LEAD):
                await self._bring_back(agent, earlier, last_seen, delay)
                delay += _SPACING.get(agent.spec.harness, _CLI_SPACING) if agent.record.start else 0
        self._store.set("boot", processes.boot_id())

    async def _bring_back(self, agent: Agent, boot: str | None, last_seen: float, delay: float) -> None:
        run, shutdown = agent.record.run, None
        if run and run.began.boot == processes.boot_id():
            return
        if run and run.exit is None:
            await self._judge.conclude(agent, last_seen)
        elif run and run.exit and run.began.boot == boot and not run.ending and agent.spec.command:
            shutdown = endings.as_shutdown(run.exit, last_seen)
        exits = (one.exit for one in records.runs(self._store.db, agent.name) if one.began.boot == boot and one.exit)
        signalled = [ended.at for ended in exits if endings.as_shutdown(ended, last_seen)]
        last = shutdown or agent.record.last_exit
        refund_from = min(signalled, default=None) if last and last.cause is Cause.SHUTDOWN else None
        self._roster.update(
            agent, transitions.after_reboot(agent.record, shutdown, refund_from, delay, processes.now())
        )
