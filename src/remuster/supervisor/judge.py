"""Closes a run that has ended: gathers the facts, has `core` judge them, and writes the verdict down."""

import asyncio
import os
import time

from msgspec.structs import replace

from remuster import harnesses
from remuster.core import endings, transitions
from remuster.core.errors import Refusal
from remuster.core.fleet import PLAIN
from remuster.core.process import Proc
from remuster.core.reading import Remains
from remuster.core.record import Conversation, Exit, Reason, Run
from remuster.harnesses.base import Live
from remuster.store import records
from remuster.store.writer import Store
from remuster.supervisor import keepers
from remuster.supervisor.config import Config
from remuster.supervisor.journal import Journal
from remuster.supervisor.observer import Observer
from remuster.supervisor.panes import Panes
from remuster.supervisor.roster import Agent, Roster
from remuster.supervisor.stopper import Stopper
from remuster.supervisor.waiting import spawn
from remuster.system import processes
from remuster.system.home import Home
from remuster.system.tmux import TmuxError


class Judge:
    def __init__(
        self,
        home: Home,
        store: Store,
        config: Config,
        roster: Roster,
        observer: Observer,
        stopper: Stopper,
        panes: Panes,
        journal: Journal,
    ) -> None:
        self._home = home
        self._store = store
        self._config = config
        self._roster = roster
        self._observer = observer
        self._stopper = stopper
        self._panes = panes
        self._journal = journal

    async def conclude(self, agent: Agent, boot_last_seen: float | None = None) -> None:
        """`boot_last_seen` is given for a run of an earlier boot. Raises Refusal if the run never began."""
        run = agent.record.open_run
        assert run is not None
        rebooted = run.began.boot != processes.boot_id()
        kept = keepers.read(self._home, run) if run.keeper else None
        ending = kept.ending if kept else None
        if kept and not rebooted and ((ending and ending.exec_errno) or not (kept.began or run.proc)):
            await self._never_ran(agent, run, ending.exec_errno if ending else None)
            return

        remains = self._remains(agent, run)
        just_killed = ending is None and self._observer.saw_alive(run)
        alone = rebooted or bool(ending and ending.alone)
        orphans = await self._stopper.left_by(run, alone=alone, keeper_just_killed=just_killed)
        seen = None if kept else await self._seen_ending(run, remains, rebooted)

        assert agent.record.run is not None
        asked = agent.record.run.ending  # Read after the waits above, during which a stop may have come.
        ended = seen if seen and not asked else endings.judge_kept(ending, asked, rebooted, time.time())
        if boot_last_seen is not None:
            ended = ended if ending else replace(ended, at=max(boot_last_seen, run.began.wall))
            ended = endings.as_shutdown(ended, max(boot_last_seen, ended.at)) or ended
        self._write(agent, ended, remains, orphans, kept.stderr_bytes if kept and run.counts_stderr else None)
        if self._store.writable:
            spawn(self._clear(run))
            if not agent.record.sweep:
                await self._stopper.dismiss(run)

    def _write(
        self, agent: Agent, ended: Exit, remains: Remains, orphans: tuple[Proc, ...], stderr: int | None
    ) -> None:
        record, run = agent.record, agent.record.run
        assert run is not None
        run = replace(run, stderr_bytes=stderr)
        if remains.conversation and run.config_dir:
            known = record.conversation
            spoken = bool(known and known.id == remains.conversation and known.spoken)
            record = replace(
                record, conversation=Conversation(remains.conversation, run.harness, run.config_dir, spoken)
            )
            run = replace(run, conversations=tuple(dict.fromkeys((*run.conversations, remains.conversation))))
        record = transitions.concluded(
            replace(record, run=run),
            ended,
            mid_turn=remains.mid_turn,
            orphans=orphans,
            restart=agent.spec.restart if agent.spec.command else "never",
            budget=self._config.fleet.revives,
            now=processes.now(),
        )
        self._roster.update(agent, record)
        self._observer.forget(run)
        self._observer.look(agent)
        decision = record.run.decision if record.run else ""
        facts = {"cause": ended.cause, "code": ended.code, "signal": ended.signal}
        self._journal.add("ended", agent.name, f"{agent.name} {ended.cause}: {ended.evidence}; {decision}", **facts)
        if record.gave_up:
            self._journal.add(
                "gave-up", agent.name, f"{agent.name} {decision}; `remuster start {agent.name}` tries again"
            )

    def _remains(self, agent: Agent, run: Run) -> Remains:
        if run.harness == PLAIN or run.proc is None or run.config_dir is None:
            return Remains()
        known = agent.record.conversation
        live = Live(run.proc, run.config_dir, known.id if known else None)
        return harnesses.cli(run.harness).remains(live, keepers.notes(self._home, run))

    async def _seen_ending(self, run: Run, remains: Remains, rebooted: bool) -> Exit:
        pane_open, server_lost = None, False
        if run.pane and not rebooted:
            await asyncio.sleep(0.5)  # tmux closes the pane, and then itself, a moment after the process ends.
            server_lost = processes.alive(run.pane.server) is False
            if not server_lost:
                try:
                    _, panes = await asyncio.to_thread(self._panes.tmux(run.pane.socket).scan, run.pane.server)
                    pane_open = any(pane.ref == run.pane for pane in panes)
                except TmuxError:
                    pane_open = None
        left = remains.record_left and (bool(pane_open) or not harnesses.cli(run.harness).leaves_record_on_hangup)
        return endings.judge_seen(
            record_left=left, pane_open=pane_open, server_lost=server_lost, rebooted=rebooted, now=time.time()
        )

    async def _never_ran(self, agent: Agent, run: Run, errno: int | None) -> None:
        if self._store.writable:
            await self._stopper.dismiss(run)
            spawn(self._clear(run))
        retry = errno is None or (run.start is not None and run.start.reason is not Reason.ASKED)
        self._roster.update(agent, transitions.never_ran(agent.record, retry=retry))
        records.forget_run(self._store, run)
        self._observer.forget(run)
        if errno is None:
            raise Refusal("retry", "its keeper ended before the agent began")
        program = agent.spec.command[0] if agent.spec.command else "its program"
        raise Refusal("missing-program", f"{program} cannot be run: {os.strerror(errno)} ({agent.spec.origin})")

    async def _clear(self, run: Run) -> None:
        """The keeper's record goes only once the verdict on it is safe."""
        while True:
            try:
                await self._store.synced()
            except Refusal:
                await asyncio.sleep(5)
            else:
                keepers.clear(self._home, run.id)
                return
