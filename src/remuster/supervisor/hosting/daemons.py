"""Ends a session that a CLI's daemon hosts. The daemon undoes a signal, so it is asked, and then watched."""

import asyncio

from remuster import harnesses
from remuster.core.errors import Refusal
from remuster.core.fleet import AgentSpec
from remuster.core.process import Proc
from remuster.core.record import Conversation
from remuster.supervisor.acting.preparer import Preparer
from remuster.supervisor.observing.exits import Exits
from remuster.system import programs

_MARGIN = 20.0


def _workers(conversation: Conversation, job: str) -> set[Proc]:
    sessions = harnesses.cli(conversation.harness).sessions(conversation.config_dir)
    return {session.proc for session in sessions if session.job == job and session.alive is not False}


class Daemons:
    def __init__(self, preparer: Preparer, exits: Exits) -> None:
        self._preparer = preparer
        self._exits = exits

    async def stop(self, spec: AgentSpec, conversation: Conversation, job: str) -> None:
        """Returns once no process has the job. Raises Refusal."""
        cli = harnesses.cli(conversation.harness)
        env = cli.under(conversation.config_dir, self._preparer.environment(spec, None))
        workers = await asyncio.to_thread(_workers, conversation, job)
        try:
            # Asked even if no worker is there now: that cancels the respawn of one that was killed.
            await asyncio.to_thread(cli.accounts.stop_job, job, env, self._preparer.cli_program(spec, cli))
        except programs.Failed as error:
            if workers:
                raise Refusal("not-confirmed", str(error)) from None
        workers |= await asyncio.to_thread(_workers, conversation, job)
        if not await self._exits.gone(workers, spec.stop_timeout + _MARGIN):
            raise Refusal("not-confirmed", f"{cli.accounts.daemon} did not end the job {job}")
