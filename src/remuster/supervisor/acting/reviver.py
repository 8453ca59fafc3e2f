"""The one place where agents are started and ended. Everything else only changes records, which wakes this."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping

from msgspec.structs import replace

from remuster.core import transitions
from remuster.core.errors import Refusal
from remuster.core.transitions import Step
from remuster.supervisor.observing.observer import Observer
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Roster
from remuster.supervisor.waiting import spawn
from remuster.system import processes

log = logging.getLogger(__name__)
Act = Callable[[Agent], Awaitable[None]]
_QUIET_TRIES = 6
_RETRY_AFTER = (0.2, 0.2, 0.2, 0.5, 1, 1, 1, 1, 2, 2, 2, 2, 5)


class Reviver:
    def __init__(self, roster: Roster, observer: Observer, journal: Journal, acts: Mapping[Step, Act]) -> None:
        self._roster = roster
        self._observer = observer
        self._journal = journal
        self._acts = acts
        self._tending: set[Agent] = set()
        self._tries: dict[str, int] = {}  # Steps taken since the agent last ran or rested.

    async def run(self) -> None:
        self._roster.listeners.append(self._wake)
        for agent in self._roster.agents.values():
            self._wake(agent)

    def _step(self, agent: Agent) -> Step:
        return transitions.next_step(agent.record, agent.presence, processes.now())

    def _wake(self, agent: Agent) -> None:
        run = agent.record.open_run
        if agent.record.at_rest or (run and run.proc and self._step(agent) is Step.REST):
            self._tries.pop(agent.name, None)
        if agent not in self._tending and (agent.record.start or self._step(agent) is not Step.REST):
            self._tending.add(agent)
            spawn(self._tend(agent))

    async def _tend(self, agent: Agent) -> None:
        try:
            while True:
                self._observer.look(agent)
                step, start = self._step(agent), agent.record.start
                if step is not Step.REST:
                    tries = self._tries[agent.name] = self._tries.get(agent.name, -1) + 1
                    await self._try(agent, step, tries)
                elif start and not agent.record.open_run:
                    # In short naps, because the loop's clock stands still while the machine sleeps.
                    await agent.changed.next(min(5, transitions.wait_left(start, processes.now())))
                else:
                    return
        finally:
            self._tending.discard(agent)

    async def _try(self, agent: Agent, step: Step, tries: int) -> None:
        start = agent.record.start
        try:
            await self._acts[step](agent)
            return
        except Refusal as refusal:
            trouble = refusal
        except OSError as error:
            trouble = Refusal("unknown", str(error))
        except Exception as error:
            log.exception("cannot %s %s", step.name.lower(), agent.name)
            trouble = Refusal("internal", f"remuster failed with {type(error).__name__}; see supervisor.log")

        if (
            step is Step.LAUNCH
            and start
            and agent.record.start == start
            and not transitions.outlasts(start, trouble.code)
        ):
            self._roster.update(agent, replace(agent.record, start=None))
        if trouble.code != "retry" or tries >= _QUIET_TRIES:
            if agent.trouble is None or agent.trouble.message != trouble.message:
                verb = "stop" if step in (Step.END, Step.SWEEP) else "start"
                self._journal.add("trouble", agent.name, f"cannot {verb} {agent.name}: {trouble}", code=trouble.code)
            self._roster.set_trouble(agent, trouble)
        before = agent.record
        await agent.changed.until(lambda: agent.record != before, _RETRY_AFTER[min(tries, len(_RETRY_AFTER) - 1)])
        await asyncio.sleep(0)
