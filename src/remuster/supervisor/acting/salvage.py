"""After the database was lost: takes back the agents that are still running, from their keepers."""

import contextlib

from msgspec.structs import replace

from remuster import harnesses
from remuster.api.looking import FleetStatus
from remuster.core.fleet import PLAIN
from remuster.core.process import Proc
from remuster.core.record import Run
from remuster.store import database
from remuster.supervisor.observing.panes import Panes
from remuster.supervisor.state.config import Config
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Roster
from remuster.system import keepers, lineage, processes
from remuster.system.home import Home


class Salvage:
    def __init__(self, home: Home, config: Config, roster: Roster, panes: Panes, journal: Journal) -> None:
        self._home = home
        self._config = config
        self._roster = roster
        self._panes = panes
        self._journal = journal
        self._aside = database.set_aside_before(home.database)

    def summarize(self, status: FleetStatus) -> None:
        status.problems += [
            f"the database was corrupt, and mail, tasks or history may be lost. It is kept as {path}; "
            "delete that to clear this notice"
            for path in self._aside
            if path.exists()
        ]

    async def take_back(self) -> None:
        """A keeper's command line names its agent and its run, and its record names the agent's process."""
        runs = (agent.record.open_run for agent in self._roster.agents.values())
        unrecorded = {path.name for path in self._home.runs.iterdir() if "." not in path.name}
        unrecorded -= {run.id for run in runs if run}
        if not unrecorded:
            return
        await self._panes.scan()
        for row in processes.table():
            argv = processes.command_line(row.proc.pid)
            if lineage.keeper_home(argv) == str(self._home.path) and argv[-1] in unrecorded:
                agent = self._roster.agents.get(argv[-2])
                if agent and not (agent.record.run and agent.record.run.id == argv[-1]):
                    self._take(agent, argv[-1], row.proc)

    def _take(self, agent: Agent, run_id: str, keeper: Proc) -> None:
        spec = agent.spec
        pane = next((ref for ref in self._panes.by_ref if ref.pid == keeper.pid), None)
        run = Run(run_id, agent.name, processes.now(), spec.harness, spec.workdir, spec.tab, keeper=keeper, pane=pane)
        if proc := keepers.read(self._home, run).proc:
            run = replace(run, proc=proc, config_dir=self._config_dir(agent, proc), counts_stderr=spec.count_stderr)
            self._roster.update(agent, replace(agent.record, run=run, pane=pane, start=None))
            self._journal.add("salvaged", agent.name, f"{agent.name} was found running (pid {proc.pid}) and taken back")

    def _config_dir(self, agent: Agent, proc: Proc) -> str | None:
        if agent.spec.harness == PLAIN:
            return None
        cli = harnesses.cli(agent.spec.harness)
        holder = cli.session_process(proc)
        for owner, directory in self._config.config_dirs():
            with contextlib.suppress(OSError):
                if owner is cli and any(session.proc == holder for session in cli.sessions(directory)):
                    return directory
        return cli.config_dir(agent.spec.env, agent.spec.workdir)
