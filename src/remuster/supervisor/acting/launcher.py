"""Starts a run: makes a pane with a keeper in it, and hands that keeper the launch.

A run exists from the moment that its keeper's identity is on disk, and the keeper learns what to start only after
that. So a supervisor that dies at any point leaves either a run to adopt or a keeper that is given nothing.
"""

import asyncio
import os
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from pathlib import Path

from msgspec.structs import replace

from remuster import harnesses
from remuster.api.keeper import Ended, Launching, Started, TakeLaunch
from remuster.core import transitions
from remuster.core.errors import Refusal
from remuster.core.fleet import PLAIN
from remuster.core.process import PaneRef, Proc
from remuster.core.record import Reason, Run, Start
from remuster.core.words import Activity
from remuster.store.writer import Store
from remuster.supervisor.acting.preparer import Prepared, Preparer
from remuster.supervisor.observing.exits import Exits
from remuster.supervisor.observing.observer import Observer
from remuster.supervisor.observing.panes import Panes
from remuster.supervisor.observing.usage import Usage
from remuster.supervisor.serving.router import Call, Router
from remuster.supervisor.state.config import Config
from remuster.supervisor.state.environments import Environments
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Roster
from remuster.supervisor.waiting import spawn
from remuster.system import files, keepers, processes, shims
from remuster.system.home import Home
from remuster.system.tmux import Window, session_name

_KEEPER_WAIT = 60.0
_GATE_HELD = 15.0


@dataclass
class _Offer:
    agent: Agent
    start: Start
    prepared: Prepared
    pane: asyncio.Task[PaneRef]
    taken: bool = False


class Launcher:
    """Each of `before` runs ahead of every launch, and may refuse it, put it off, or withdraw the wish for it."""

    def __init__(
        self,
        home: Home,
        store: Store,
        config: Config,
        roster: Roster,
        environments: Environments,
        preparer: Preparer,
        panes: Panes,
        exits: Exits,
        observer: Observer,
        journal: Journal,
        usage: Usage,
    ) -> None:
        self._usage = usage
        self._home = home
        self._store = store
        self._config = config
        self._roster = roster
        self._environments = environments
        self._preparer = preparer
        self._panes = panes
        self._exits = exits
        self._observer = observer
        self._journal = journal
        self._offers: dict[str, _Offer] = {}
        self._agents_by_run: dict[str, Agent] = {}
        # A CLI takes a core and a hundred megabytes to start, so only a few start at a time.
        self._gate = asyncio.Semaphore(max(4, os.cpu_count() or 1))
        self.before: list[Callable[[Agent], Awaitable[None]]] = []

    def serve(self, router: Router) -> None:
        router.on(TakeLaunch, self._take)
        router.on(Started, self._started)
        router.on(Ended, self._ended)

    async def launch(self, agent: Agent) -> None:
        """Returns once a keeper has the launch, or the wish for it has changed. Raises Refusal."""
        if agent.spec.harness == PLAIN:
            await self._launch(agent)
            return
        await self._gate.acquire()
        try:
            await self._launch(agent)
        finally:
            spawn(self._open_gate(agent))

    async def _open_gate(self, agent: Agent) -> None:
        def settled() -> bool:
            run = agent.record.open_run
            return run is None or run.ready or agent.reading.activity is Activity.WAITING

        await agent.changed.until(settled, _GATE_HELD)
        self._gate.release()

    async def _launch(self, agent: Agent) -> None:
        for step in self.before:
            await step(agent)
        if self._store.trouble:  # No keeper would be given its launch.
            await self._store.synced()
        start, spec = agent.record.start, agent.spec
        if start is None or transitions.wait_left(start, processes.now()) > 0:
            return
        try:
            prepared = await self._preparer.prepare(agent, start, await self._usage.account_for(agent, start))
        except Refusal as refusal:
            if start.reason is not Reason.MOVE or agent.record.start != start:
                raise
            self._roster.update(agent, transitions.move_failed(agent.record, start, refusal.message, processes.now()))
            return
        if agent.record.start != start:
            return
        keeper = shims.light_program("keep", str(self._home.path), agent.name, prepared.run)
        window = Window(spec.workspace or self._config.fleet.name, spec.tab, keeper, agent.record.pane)
        offer = self._offers[prepared.run] = _Offer(
            agent, start, prepared, asyncio.create_task(self._panes.open(window))
        )
        try:
            pane = await offer.pane
            self._roster.update(agent, replace(agent.record, pane=pane))
            proc = processes.identify(pane.pid)
            if proc and not self._exits.watch(proc, agent.changed.fire):
                asyncio.get_running_loop().call_later(1, agent.changed.fire)
            await agent.changed.until(lambda: offer.taken or not (proc and self._exits.alive(proc)), _KEEPER_WAIT)
        finally:
            del self._offers[prepared.run]
        if not offer.taken and agent.record.start == start:
            raise agent.trouble or Refusal(
                "keeper", f"its keeper did not start; `remuster peek {agent.name}` may say why"
            )

    async def _take(self, call: Call, request: TakeLaunch) -> Launching:
        offer = self._offers.get(request.run)
        pane = await asyncio.shield(offer.pane) if offer else None
        keeper = processes.identify(call.pid or 0)
        if not (offer and pane and keeper) or keeper.pid != pane.pid or request.run not in self._offers or offer.taken:
            raise Refusal("withdrawn", "this launch is no longer wanted")
        agent, prepared = offer.agent, offer.prepared
        if agent.record.start != offer.start or agent.record.open_run:
            raise Refusal("withdrawn", "this launch is no longer wanted")
        try:
            self._require_own(agent, prepared)
            for path, content in prepared.files.items():
                files.write_atomically(Path(path), content, sync=False)
        except (Refusal, OSError) as error:
            trouble = error if isinstance(error, Refusal) else Refusal("cannot-write", f"{error.strerror}")
            self._roster.set_trouble(agent, trouble)
            raise trouble from None
        offer.taken = True
        self._record(offer, keeper, pane)
        await self._store.synced()
        return prepared.launching

    def _require_own(self, agent: Agent, prepared: Prepared) -> None:
        """A CLI that is still starting has no record yet, so the roster is asked too."""
        wanted = prepared.conversation
        for other in self._roster.agents.values() if wanted else ():
            held = other.record.conversation
            if wanted and held and held.id == wanted.id and other is not agent and other.record.open_run:
                raise Refusal("conversation-held", f"its conversation {wanted.id} is {other.name}'s, which is running")

    def _record(self, offer: _Offer, keeper: Proc, pane: PaneRef) -> None:
        agent, prepared, spec = offer.agent, offer.prepared, offer.prepared.spec
        run = Run(
            id=prepared.run,
            agent=agent.name,
            began=processes.now(),
            harness=spec.harness,
            dir=spec.workdir,
            tab=spec.tab,
            start=offer.start,
            keeper=keeper,
            pane=pane,
            tmux=session_name(spec.workspace or self._config.fleet.name),
            config_dir=prepared.config_dir,
            conversations=(prepared.conversation.id,) if prepared.conversation else (),
            fingerprint=spec.fingerprint,
            stop_timeout=spec.stop_timeout,
            counts_stderr=spec.count_stderr,
            missing=prepared.missing,
        )
        record = replace(
            agent.record,
            conversation=prepared.conversation,
            account=prepared.account,
            secrets_seen=prepared.secrets_seen,
            carried=prepared.carried,
        )
        self._environments.remember(agent.name, prepared.launching.inherited)
        agent.presence, agent.found, agent.trouble = transitions.Presence.ALIVE, None, None
        self._roster.update(agent, transitions.launched(record, run, self._config.fleet.revives))
        self._agents_by_run[run.id] = agent
        if spec.harness != PLAIN and not harnesses.cli(spec.harness).reports_version:
            spawn(self._learn_version(agent, run, prepared))

    async def _learn_version(self, agent: Agent, run: Run, prepared: Prepared) -> None:
        cli, spec = harnesses.cli(run.harness), prepared.spec
        command = (prepared.launching.program, *(spec.command or ())[1:])
        version = await asyncio.to_thread(
            cli.installed_version, command, self._preparer.environment(spec, None), run.dir
        )
        if (now := agent.record.open_run) and now.id == run.id:
            self._roster.update_run(agent, version=version)

    def _agent_of(self, run: str) -> Agent | None:
        """An agent whose open run this is. Only a run that began under an earlier supervisor needs the search."""
        hinted = self._agents_by_run.get(run)
        candidates = [hinted] if hinted else self._roster.agents.values()
        return next((one for one in candidates if one.record.open_run and one.record.open_run.id == run), None)

    async def _started(self, call: Call, request: Started) -> None:
        if agent := self._agent_of(request.run):
            self._observer.look(agent)
            run = agent.record.open_run
            if run and run.start and run.proc:
                revived = run.start.reason in ("revival", "reboot")
                message = (
                    f"{agent.name} {'revived' if revived else 'started'} as pid {run.proc.pid} ({run.start.reason})"
                )
                self._journal.add("revived" if revived else "started", agent.name, message, pid=run.proc.pid)

    async def _ended(self, call: Call, request: Ended) -> None:
        agent = self._agent_of(request.run)
        self._agents_by_run.pop(request.run, None)
        run = agent.record.open_run if agent else None
        if agent and run and run.keeper and run.keeper.pid == call.pid:
            self._environments.handed_back(agent.name, request.inherited)
            self._observer.reported(agent, request.run)

    def clear_stale_files(self) -> None:
        """Those of runs that a supervisor closed, or never opened, just before it died."""
        runs = (agent.record.open_run for agent in self._roster.agents.values())
        stale = {path.name.lstrip(".").partition(".")[0] for path in self._home.runs.iterdir()}
        for run in stale - {run.id for run in runs if run}:
            keepers.clear(self._home, run)
