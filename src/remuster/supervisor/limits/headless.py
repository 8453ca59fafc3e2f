"""A CLI that runs one prompt does not wait at a wall: it fails. That is no crash, and spends no revive."""

import asyncio
import time

from msgspec.structs import replace

from remuster import harnesses
from remuster.core import walls
from remuster.core.fleet import PLAIN
from remuster.core.reading import Wall
from remuster.core.record import Conversation, Reason, Start
from remuster.supervisor.observing.sign_ins import SignIns
from remuster.supervisor.observing.usage import Usage
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Roster
from remuster.system import processes


def _last_wall(known: Conversation) -> Wall | None:
    cli = harnesses.cli(known.harness)
    transcript = cli.transcript(known.config_dir, known.id)
    return cli.accounts.last_answer(transcript).wall if transcript else None


class Headless:
    def __init__(self, roster: Roster, sign_ins: SignIns, usage: Usage, journal: Journal) -> None:
        self._sign_ins = sign_ins
        self._roster = roster
        self._usage = usage
        self._journal = journal

    async def put_off(self, agent: Agent) -> None:
        """Before a launch: turns the revival of a run that ended at a wall into a start after the reset."""
        spec, start, run, known = agent.spec, agent.record.start, agent.record.run, agent.record.conversation
        if not (start and start.reason is Reason.REVIVAL and run and known) or spec.harness == PLAIN:
            return
        if not harnesses.cli(spec.harness).is_headless(spec.command or ()):
            return
        wall = await asyncio.to_thread(_last_wall, known)
        if wall is None or wall.at < run.began.wall or agent.record.start != start:
            return
        self._usage.note_wall(known.config_dir, wall, agent.name)
        account, until = None, walls.stands_until(wall)
        if spec.on_limit == "move":
            names, _ = await self._sign_ins.usable(spec, spec.accounts)
            best = next(iter(self._usage.ranked(names, agent.name)), None)
            if best and best.dir != known.config_dir:
                account, until = self._usage.chose(best, agent.name), self._usage.free_at(best) or time.time()
        if agent.record.start != start:
            return
        if account is None and wall.resets_at is None:
            hold = f"it ended at a usage limit with no known reset; `remuster start {agent.name}` tries again"
            self._roster.update(agent, replace(agent.record, start=None, hold=hold))
            return
        opening = walls.MOVED if account else walls.RESET
        later = Start(Reason.WALL, processes.now(), max(0, until - time.time()), opening=opening, account=account)
        self._roster.update(agent, replace(agent.record, start=later))
        message = (
            f"{agent.name} ended at a usage limit, and starts again on {walls.when(until)}, at no cost to its budget"
        )
        self._journal.add("limit-wait", agent.name, message)
