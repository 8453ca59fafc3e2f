"""Whether a session that is about to be ended for good could be resumed as its agent."""

import asyncio

from msgspec.structs import replace

from remuster import harnesses
from remuster.core.errors import Refusal
from remuster.core.record import Conversation, Reason, Start
from remuster.supervisor.acting.preparer import Preparer
from remuster.supervisor.observing.auditor import Finding
from remuster.supervisor.observing.sign_ins import SignIns
from remuster.supervisor.observing.usage import Usage
from remuster.supervisor.state.roster import Agent
from remuster.system import processes


def obstacle(agent: Agent | None, finding: Finding, others: list[Finding]) -> str | None:
    """What rules a rehost out whoever asks, as far as the roster shows. `others` are all of the agent's sessions."""
    if agent is None or not agent.listed:
        return "it drives an open task and is no agent's; `remuster adopt` makes it one's"
    name, run, known = agent.name, agent.record.open_run, agent.record.conversation
    if agent.found:
        return "a person started it, and remuster ends only what it launched or adopted"
    if finding.conversation is None or finding.proc is None:
        return "it has no conversation to resume"
    if known is None or known.id not in finding.ids:
        return f"it drives an open task of {name}'s, but is not {name}'s conversation; see `remuster adopt`"
    if finding.conversation.harness != agent.spec.harness and agent.spec.command:
        return f"{name} runs {agent.spec.harness}"
    if run and run.ready and not finding.own and not (finding.continues and run.keeper is None):
        return f"{name} is running the same conversation; end one of the two"
    if any(other.proc != finding.proc and not other.own and known.id in other.ids for other in others):
        return "another process holds the same conversation; end one of the two"
    accounts = harnesses.cli(finding.conversation.harness).accounts
    if finding.job and not accounts.stops_jobs:
        return f"{accounts.daemon} serves other sessions too, and cannot be asked to end one"
    return None


def resumable(conversations: list[Conversation]) -> Conversation | None:
    """The first that has a transcript. One that a daemon took over has none under its new id until its next turn."""
    spoken = (one for one in conversations if harnesses.cli(one.harness).transcript(one.config_dir, one.id))
    return next((replace(one, spoken=True) for one in spoken), None)


class WayBack:
    def __init__(self, preparer: Preparer, sign_ins: SignIns, usage: Usage) -> None:
        self._sign_ins = sign_ins
        self._preparer = preparer
        self._usage = usage

    async def check(self, agent: Agent, finding: Finding) -> str | None:
        """Command, directory, transcript, sign-in and folder trust. Returns the account. Raises Refusal."""
        start = Start(Reason.REHOST, processes.now())
        self._preparer.program(agent, start)
        try:
            known = await asyncio.to_thread(
                resumable, [one for one in (finding.conversation, finding.continues) if one]
            )
        except OSError as error:
            raise Refusal("unknown", f"its transcript cannot be looked for: {error}") from None
        if known is None:
            raise Refusal("missing-transcript", "it has no transcript, so there is nothing to resume")
        account = await self._usage.account_for(agent, start)
        secrets, _ = await self._preparer.fetch_secrets(agent, start)
        await self._sign_ins.check(agent.spec, account, secrets.keys())
        return account
