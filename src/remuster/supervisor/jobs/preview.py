"""What `up` would do, and what it warns of. This only looks."""

import asyncio
import os
import shlex
from collections import defaultdict
from collections.abc import Mapping

from remuster.api.jobs import WARNING, PreviewUp
from remuster.api.lifecycle import Outcome, Outcomes, Up, outcomes
from remuster.core import providers
from remuster.core.words import Role
from remuster.fleetfile.cautions import obstacles
from remuster.supervisor.commands import leads_then_members
from remuster.supervisor.config import Config
from remuster.supervisor.environments import Environments
from remuster.supervisor.jobs.strangers import Stranger, strangers
from remuster.supervisor.observer import Observer
from remuster.supervisor.roster import Agent, Roster
from remuster.supervisor.router import Call, Handler
from remuster.system import git


class Preview:
    def __init__(self, config: Config, roster: Roster, environments: Environments, observer: Observer) -> None:
        self._config = config
        self._roster = roster
        self._environments = environments
        self._observer = observer

    async def _shell(self, call: Call, env: Mapping[str, str] | None) -> Mapping[str, str] | None:
        """The caller's environment, where `up` would take it."""
        return env if (await call.caller()).role is Role.OPERATOR else None

    async def with_warnings(self, up: Handler[Up], call: Call, request: Up) -> Outcomes:
        result: Outcomes = await up(call, request)
        result.notes.extend(await self._warnings(await self._shell(call, request.env)))
        return result

    async def preview(self, call: Call, request: PreviewUp) -> Outcomes:
        if self._config.broken:
            raise self._config.broken
        for name in request.accept:
            self._roster.get(name, "accept")
        shell, agents = await self._shell(call, request.env), self._in_file()
        await self._observer.refresh(agents)
        env = shell or self._environments.operator
        foreseen = [self._foresee(agent, request, env) for group in leads_then_members(agents) for agent in group]
        return outcomes(foreseen, await self._warnings(shell))

    def _in_file(self) -> list[Agent]:
        return [agent for agent in self._roster.listed() if agent.name in self._config.fleet.agents]

    def _foresee(self, agent: Agent, request: PreviewUp, env: Mapping[str, str]) -> Outcome:
        name, spec, record = agent.name, agent.spec, agent.record
        if present := agent.present:
            pid = present.proc.pid
            return Outcome(name, True, "unchanged", f"{name} is running, and would be left as it is (pid {pid})", pid)
        if record.open_run:
            return Outcome(name, True, "unchanged", f"{name} cannot be seen just now, and would be left as it is")
        if spec.command is None:
            return Outcome(name, True, "skipped", f"{name} would be left to a person, in a tab labelled {spec.tab!r}")
        if found := obstacles(spec, self._config.fleet.file, env):
            return Outcome(name, False, "would-fail", f"{name} would not start: {'; '.join(found)}")
        known = None if request.fresh else record.conversation
        if known and known.spoken and known.harness == spec.harness:
            what = f"resume its conversation {known.id}"
        else:
            again = spec.resume_command if record.last_exit and not request.fresh else None
            what = f"start `{shlex.join(again or spec.command)}`"
        where = spec.workdir + (", a new worktree" if spec.worktree and not os.path.isdir(spec.workdir) else "")
        held = f"; unless it is still held: {record.hold}" if record.hold and name not in request.accept else ""
        return Outcome(name, True, "would-start", f"{name} would {what} in {where}{held}")

    async def _warnings(self, shell: Mapping[str, str] | None) -> list[str]:
        agents = self._in_file()
        found = providers.warnings([agent.spec for agent in agents], shell) if shell else []
        everyone = self._roster.agents.values()
        ours = [present.proc for agent in everyone if (present := agent.present)]
        ours += [run.keeper for agent in everyone if (run := agent.record.open_run) and run.keeper]
        others = await asyncio.to_thread(strangers, self._config.config_dirs(), ours)
        places = defaultdict(list)
        for agent in agents if others else ():
            if agent.spec.command is not None:
                places[os.path.realpath(agent.spec.workdir)].append(agent.name)
        for other in others:
            if names := places.get(other.dir) or places.get(git.top_level(other.dir) or ""):
                found.append(_intrusion(other, names))
        return [WARNING + warning for warning in found]


def _intrusion(other: Stranger, names: list[str]) -> str:
    said = f"a {other.cli.title} session that is not the fleet's (pid {other.proc.pid}) is already in {other.dir}, "
    said += f"the directory of {', '.join(names[:5])}"
    if other.session is None:
        return said
    return f"{said}; `remuster adopt {other.session.conversation} --as {names[0]}` takes it over if that is stopped"
