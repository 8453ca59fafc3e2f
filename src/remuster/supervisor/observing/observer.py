"""Looks at agents: whether each one's process is there, and what its CLI says that it is doing. It acts on nothing."""

import asyncio
import time
from collections.abc import Callable, Iterable

from msgspec.structs import replace

from remuster import harnesses
from remuster.core import walls
from remuster.core.fleet import PLAIN
from remuster.core.reading import Reading
from remuster.core.record import Conversation, Run
from remuster.core.transitions import Presence
from remuster.core.words import Activity, Role
from remuster.harnesses.base import Cli, Live
from remuster.supervisor.observing.exits import Exits
from remuster.supervisor.observing.panes import Panes
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Present, Roster
from remuster.supervisor.waiting import spawn
from remuster.system import keepers, processes
from remuster.system.home import Home
from remuster.system.tmux import plain_text

# How long a keeper whose agent has gone may take to report, and to write the ending at all.
_REPORT_WAIT, _ENDING_WAIT = 3.0, 30.0
_SLOW_START = 30.0
_AFTER_HOOK = (0.05, 0.25, 1.0)  # A CLI updates its files a moment after its hook has run.
_NOTHING = Reading()


class Observer:
    def __init__(
        self, home: Home, roster: Roster, panes: Panes, exits: Exits, journal: Journal, *, supervising: bool
    ) -> None:
        self._home = home
        self._roster = roster
        self._panes = panes
        self._exits = exits
        self._journal = journal
        self._supervising = supervising
        self._reported: set[str] = set()
        self._dying: dict[str, float] = {}
        self._dialogs: dict[str, str] = {}
        self._following: set[str] = set()
        self._on_exit: dict[str, Callable[[], None]] = {}

    def reported(self, agent: Agent, run: str) -> None:
        """Its keeper says that the ending is on disk."""
        self._reported.add(run)
        self.look(agent)

    def forget(self, run: Run) -> None:
        self._reported.discard(run.id)
        for by_run in (self._dying, self._dialogs, self._on_exit):
            by_run.pop(run.id, None)

    def is_dying(self, agent: Agent) -> bool:
        """Its process has gone and the ending has not been judged yet."""
        run = agent.record.open_run
        return run is not None and (run.id in self._dying or agent.presence is Presence.ENDED)

    def look(self, agent: Agent) -> None:
        run = agent.record.open_run
        presence = self._presence(agent, run) if run else Presence.ENDED
        if presence is not agent.presence:
            agent.presence = presence
            self._roster.announce(agent)
        present = agent.present
        self._roster.set_reading(agent, self._read(agent, present) if present else _NOTHING)
        if present and (run := agent.record.open_run):
            self._learn(agent, run, agent.reading)

    def look_soon(self, agent: Agent) -> None:
        self.look(agent)
        for delay in _AFTER_HOOK:
            asyncio.get_running_loop().call_later(delay, self.look, agent)

    async def refresh(self, agents: Iterable[Agent], *, patience: float = 2.0) -> None:
        """Looks now, with a new scan of the panes where one is needed and tmux answers in time."""
        agents = list(agents)
        if any(self._needs_pane(agent) for agent in agents):
            await asyncio.wait([spawn(self._panes.scan())], timeout=patience)
        for agent in agents:
            self.look(agent)

    def _needs_pane(self, agent: Agent) -> bool:
        run = agent.record.open_run
        harness = harnesses.get(run.harness) if run else None
        return (isinstance(harness, Cli) and harness.reads_title) or agent.spec.role is Role.LEAD

    def _presence(self, agent: Agent, run: Run) -> Presence:
        if run.proc is None and run.keeper:
            try:
                if proc := keepers.read(self._home, run).proc:
                    self._roster.update_run(agent, proc=proc)
                    run = replace(run, proc=proc)
            except OSError:
                return Presence.UNKNOWN
        on_exit = self._on_exit.setdefault(run.id, lambda: self.look(agent))
        alive = []
        for proc in filter(None, (run.keeper, run.proc)):
            if self._supervising:
                self._exits.watch(proc, on_exit)
            alive.append(self._exits.alive(proc))
        if alive[0] is False or run.id in self._reported:
            return Presence.ENDED
        if None in alive:
            return Presence.UNKNOWN
        return Presence.ALIVE if alive[-1] else self._while_keeper_finishes(agent, run)

    def _while_keeper_finishes(self, agent: Agent, run: Run) -> Presence:
        if run.id not in self._dying:
            self._dying[run.id] = time.monotonic()
            asyncio.get_running_loop().call_later(_REPORT_WAIT + 0.1, self.look, agent)
        waited = time.monotonic() - self._dying[run.id]
        if self._supervising and waited < _REPORT_WAIT:
            return Presence.UNKNOWN
        try:
            written = keepers.read(self._home, run).ending is not None
        except OSError:
            return Presence.UNKNOWN
        return Presence.ENDED if written or waited > _ENDING_WAIT else Presence.UNKNOWN

    def _read(self, agent: Agent, present: Present) -> Reading:
        pane = self._panes.by_ref.get(present.pane) if present.pane and self._panes.fresh else None
        known = present.conversation
        live = Live(
            present.proc,
            present.config_dir or "",
            known.id if known else None,
            bool(known and known.spoken),
            pane.title if pane else None,
        )
        reading = walls.own(harnesses.get(present.harness).read(live), agent.record.carried)
        run = agent.record.open_run
        if run and not run.ready and not reading.ready and (dialog := self._dialogs.get(run.id)):
            return replace(reading, activity=Activity.WAITING, waiting_for=dialog)
        return reading

    def _learn(self, agent: Agent, run: Run, reading: Reading) -> None:
        if reading.conversation and run.config_dir:
            known = agent.record.conversation
            same = known is not None and known.id == reading.conversation
            spoken = reading.spoken or bool(known and same and known.spoken)
            conversation = Conversation(reading.conversation, run.harness, run.config_dir, spoken)
            self._roster.update(agent, replace(agent.record, conversation=conversation))
            if reading.conversation not in run.conversations:
                self._roster.update_run(agent, conversations=(*run.conversations, reading.conversation))
            if known and not same:
                message = f"{agent.name} went on in the conversation {reading.conversation}"
                self._journal.add("conversation", agent.name, message, conversation=reading.conversation)
        if reading.version and reading.version != run.version:
            self._roster.update_run(agent, version=reading.version)
        if reading.ready and not run.ready:
            self._roster.update_run(agent, ready=True)
        elif not run.ready and run.harness != PLAIN and self._supervising and run.id not in self._following:
            self._following.add(run.id)
            spawn(self._follow_start(agent, run))

    async def _follow_start(self, agent: Agent, run: Run) -> None:
        """Until a CLI is at its prompt there is no record and no hook, so it is polled."""
        try:
            while (now := agent.record.open_run) and now.id == run.id and not now.ready:
                age = processes.now().since(run.began)
                await asyncio.sleep(0.05 if age < 3 else 0.25 if age < _SLOW_START else 1)
                await self.refresh([agent])
                if age > 0.7:
                    await self.name_dialog(agent)
        finally:
            self._following.discard(run.id)

    async def name_dialog(self, agent: Agent) -> None:
        """The one use of a screen: to say which dialog holds up a CLI that has not got to its prompt."""
        run = agent.record.open_run
        if run is None or run.ready or run.pane is None or run.harness == PLAIN:
            return
        screen = await self._panes.read(run.pane)
        if screen is None or agent.record.open_run is None:
            return
        dialog = harnesses.cli(run.harness).dialog("\n".join(map(plain_text, screen.lines)))
        if dialog is None and processes.now().since(run.began) > _SLOW_START:
            dialog = "something on its screen: it has not got to its prompt"
        if dialog:
            self._dialogs[run.id] = dialog
        else:
            self._dialogs.pop(run.id, None)
        self.look(agent)
