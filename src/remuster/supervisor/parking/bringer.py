"""Takes each step of a bring-up to the machine of the agent that it is for."""

import asyncio
import time
from collections.abc import Callable, Sequence
from typing import TypeVar

from remuster.api.base import Request
from remuster.api.lifecycle import Outcome
from remuster.api.parking import Block
from remuster.api.sites import (
    AskStanding,
    BringAgent,
    CheckTree,
    ConfirmLead,
    HoldBehind,
    MakeWay,
    MustResume,
    Order,
    ReleaseBehind,
)
from remuster.core.errors import Refusal
from remuster.supervisor.parking.local_bringup import LocalBringUp
from remuster.supervisor.parking.others import Others

R = TypeVar("R")
_ASK_EVERY = 1.0


class Bringer:
    def __init__(self, here: LocalBringUp, others: Others) -> None:
        self._here = here
        self._others = others

    def names(self) -> list[str]:
        """Those to bring up besides the fleet file's. Another machine leaves alone any that it owes no start."""
        return [*self._here.owed(), *(name for names in self._others.agents().values() for name in names)]

    async def make_way(self, accept: Sequence[str]) -> None:
        for name in accept:
            if not self._others.host_of(name):
                self._here.accept(name)
        await self._others.ask(MakeWay(tuple(accept)))

    async def _ask(self, host: str, request: Request[R]) -> R | Refusal:
        return (await self._others.ask(request, [host]))[host]

    async def _outcome(self, host: str, name: str, request: Request[R]) -> R | Outcome:
        answer = await self._ask(host, request)
        if not isinstance(answer, Refusal):
            return answer
        if name in self._others.leads():
            then = "`remuster up` goes on once it is back, and `remuster park --cancel` does without it"
            return Outcome(name, False, "held", f"the lead {name} cannot be brought up: {answer}; {then}")
        return Outcome(name, False, "unreachable", f"cannot bring up {name}: {answer}; run `remuster up` on {host}")

    async def check(self, name: str, order: Order) -> Outcome | None:
        if host := self._others.host_of(name):
            return await self._outcome(host, name, CheckTree(name, order))
        return await self._here.check(name, order)

    async def must_resume(self, name: str, order: Order) -> bool:
        """One whose machine does not say is asked about again, with those whose trees are checked."""
        if host := self._others.host_of(name):
            return await self._ask(host, MustResume(name, order)) is not False
        return self._here.must_resume(name, order)

    async def hold_behind(self, name: str, leads: list[str]) -> Outcome:
        if host := self._others.host_of(name):
            return await self._outcome(host, name, HoldBehind(name, leads))
        return self._here.hold_behind(name, leads)

    async def release_behind(self, order: Order) -> None:
        self._here.release_behind()
        if not order.unattended:
            await self._others.ask(ReleaseBehind())

    async def bring(self, name: str, order: Order, blocks: list[Block]) -> Outcome:
        if host := self._others.host_of(name):
            return await self._outcome(host, name, BringAgent(name, order, blocks))
        return await self._here.bring(name, order, blocks)

    async def confirm(self, name: str, order: Order, within: float) -> Outcome:
        if host := self._others.host_of(name):
            return await self._outcome(host, name, ConfirmLead(name, order, within))
        return await self._here.confirm(name, order, within)

    async def await_other_leads(self, order: Order, tell: Callable[[str | None], None]) -> None:
        """After a reboot, a machine brings up only its own agents: the others may have yet to reboot."""
        deadline = float("inf")
        try:
            while hosts := {host for name in self._others.leads() if (host := self._others.host_of(name))}:
                answers = (await self._others.ask(AskStanding(True), hosts)).values()
                standings = [one for one in answers if not isinstance(one, Refusal)]
                if len(standings) == len(hosts) and not any(one.leads_out for one in standings):
                    deadline = min(deadline, time.monotonic() + order.timeout)
                    if time.monotonic() > deadline or not any(one.leads_deaf for one in standings):
                        return
                tell(f"waiting for the leads on {', '.join(sorted(hosts))}")
                await asyncio.sleep(_ASK_EVERY)
        finally:
            tell(None)
