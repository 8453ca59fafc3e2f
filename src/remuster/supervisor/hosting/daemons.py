"""Ends a session that a CLI's daemon hosts. The daemon undoes a signal, so it is asked, and then watched."""

import asyncio

from remuster import harnesses
from remuster.core.errors import Refusal
from remuster.core.fleet import PLAIN
from remuster.core.reading import Session
from remuster.core.record import Conversation
from remuster.store.writer import Store
from remuster.supervisor.exits import Exits
from remuster.supervisor.preparer import Preparer
from remuster.supervisor.reviver import Act
from remuster.supervisor.roster import Agent
from remuster.system import programs

_MARGIN = 20.0


def _live(harness: str, config_dir: str) -> list[Session]:
    return [session for session in harnesses.cli(harness).sessions(config_dir) if session.alive is not False]


class Daemons:
    def __init__(self, store: Store, preparer: Preparer, exits: Exits, end: Act) -> None:
        self._store = store
        self._preparer = preparer
        self._exits = exits
        self._end = end

    async def end(self, agent: Agent) -> None:
        """The reviver's act of ending a run, which an adopted session may have in a daemon."""
        run, known = agent.record.open_run, agent.record.conversation
        if run and known and run.keeper is None and run.harness != PLAIN:
            sessions = await asyncio.to_thread(_live, run.harness, known.config_dir)
            job = next((session.job for session in sessions if session.proc == run.proc), None)
            if job:
                await self._store.synced()
                await self.stop(agent, known, job)
        await self._end(agent)

    async def stop(self, agent: Agent, conversation: Conversation, job: str) -> None:
        """Returns once no process has the job. Raises Refusal."""
        cli = harnesses.cli(conversation.harness)
        env = cli.under(conversation.config_dir, self._preparer.environment(agent.spec, None))

        async def workers() -> list[Session]:
            sessions = await asyncio.to_thread(_live, conversation.harness, conversation.config_dir)
            return [session for session in sessions if session.job == job]

        before = await workers()
        try:
            # Asked even if no worker is there now: that cancels the respawn of one that was killed.
            await asyncio.to_thread(cli.accounts.stop_job, job, env, self._preparer.cli_program(agent.spec, cli))
        except programs.Failed as error:
            if before:
                raise Refusal("not-confirmed", str(error)) from None
        procs = {session.proc for session in (*before, *await workers())}
        if not await self._exits.gone(procs, agent.spec.stop_timeout + _MARGIN):
            raise Refusal("not-confirmed", f"{cli.accounts.daemon} did not end the job {job}")
