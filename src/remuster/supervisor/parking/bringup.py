"""Runs a bring-up: the leads first, and then the members one at a time."""

import asyncio
import os
from collections.abc import Collection, Sequence

from msgspec import Struct, field
from msgspec.structs import replace

from remuster.api.base import Progress
from remuster.api.lifecycle import Outcome, Outcomes, outcomes
from remuster.api.looking import FleetStatus
from remuster.api.parking import Block
from remuster.api.sites import Order
from remuster.core.words import Role
from remuster.store.writer import Store
from remuster.supervisor.parking.bringer import Bringer
from remuster.supervisor.parking.local_bringup import LISTENING
from remuster.supervisor.parking.local_roll import TakeRoll
from remuster.supervisor.parking.undertaking import Undertaking
from remuster.supervisor.serving.router import Call
from remuster.supervisor.state.config import Config
from remuster.system import processes

RESUME_WITHIN = 120.0
# The first supervisor of a boot may have been started by an `up`, whose options and environment are on their way.
_WAIT_FOR_UP = 1.5
_WAITED_FOR = ("resumed", "unconfirmed", LISTENING)  # Any other result is worth another try.


class _Job(Struct, frozen=True, omit_defaults=True):
    order: Order
    names: tuple[str, ...]
    done: bool = False
    outcomes: dict[str, Outcome] = field(default_factory=dict)


def block_notes(blocks: list[Block]) -> list[str]:
    return [f"! {block.name} is blocked: {block.text}" for block in blocks]


class BringUp:
    def __init__(self, store: Store, config: Config, take_roll: TakeRoll, bringer: Bringer) -> None:
        self._store = store
        self._config = config
        self._take_roll = take_roll
        self._bringer = bringer
        self._job = store.setting("bring-up", _Job) or _Job(Order("", False, RESUME_WITHIN), (), done=True)
        self._waiting: str | None = None
        self._undertaking = Undertaking(self._work)

    @property
    def under_way(self) -> bool:
        return not self._job.done

    @property
    def unattended(self) -> bool:
        return self._job.order.unattended

    def _keep(self, job: _Job) -> None:
        self._job = job
        self._store.set("bring-up", job)

    def begin(
        self,
        only: Sequence[str] | None,
        *,
        fresh: bool = False,
        timeout: float | None = None,
        caller: str | None = None,
    ) -> None:
        """Brings up the whole fleet, or after a reboot `only` some. One that is under way is amended, and goes on."""
        names = only or (*self._config.fleet.agents, *self._bringer.names())
        earlier = self._job if self.under_way else _Job(Order(os.urandom(8).hex(), False, RESUME_WITHIN), ())
        order = earlier.order
        timeout = order.timeout if timeout is None else timeout
        order = Order(order.id, fresh or order.fresh, timeout, caller, unattended=only is not None)
        settled = {name: one for name, one in earlier.outcomes.items() if one.result in _WAITED_FOR and only is None}
        self._keep(_Job(order, tuple(dict.fromkeys((*names, *earlier.names))), outcomes=settled))
        self._undertaking.start()

    def carry_on(self) -> None:
        if self.under_way:
            self._undertaking.start()

    def drop(self, why: str, names: Collection[str] | None = None) -> None:
        """Leaves these agents out, or all that have not had their turn."""
        if not self.under_way:
            return
        for name in self._left(self._job.names):
            if names is None or name in names:
                self._settle(Outcome(name, False, "skipped", f"{name} was not brought up: {why}"))
        if names is None:
            self._keep(replace(self._job, done=True))
            self._undertaking.cancel()
        else:
            self._undertaking.start()

    async def follow(self, call: Call) -> Outcomes:
        await self._undertaking.follow(call)
        return outcomes(list(self._job.outcomes.values()), block_notes((await self._take_roll(True)).blocked))

    def _left(self, names: Sequence[str]) -> list[str]:
        return [name for name in names if name not in self._job.outcomes]

    def _settle(self, outcome: Outcome) -> None:
        self._keep(replace(self._job, outcomes=self._job.outcomes | {outcome.name: outcome}))

    def summarize(self, status: FleetStatus) -> None:
        if self.under_way and self._waiting:
            status.problems.append(f"after its reboot, this machine is {self._waiting}; `remuster up` brings up all")

    def _wait(self, text: str | None) -> None:
        self._waiting = text

    def _tell(self, text: str) -> None:
        self._undertaking.send(Progress(text, len(self._job.outcomes), len(self._job.names)))

    async def _work(self) -> None:
        if self._job.order.unattended:
            await asyncio.sleep(_WAIT_FOR_UP)
        await self._store.synced()
        job, began, specs = self._job, processes.now(), self._config.fleet.agents
        leads = [name for name in job.names if name in specs and specs[name].role is Role.LEAD]
        for name in self._left(leads):
            if outcome := await self._bringer.check(name, job.order):
                self._settle(outcome)
        if not await self._hold_behind(leads):
            await self._bringer.release_behind(job.order)
            self._tell("waiting for the leads' watch")
            blocks = (await self._take_roll(True)).blocked
            await asyncio.gather(*(self._bring(name, blocks) for name in self._left(leads)))
        if not await self._hold_behind(leads):  # A lead is also held if its own check, on resuming, fails.
            await self._bring_members()
        for name in leads:
            if self._job.outcomes[name].result == LISTENING:
                self._tell(f"waiting for {name} to resume")
                left = job.order.timeout - processes.now().since(began)
                self._settle(await self._bringer.confirm(name, job.order, max(0, left)))
        self._keep(replace(self._job, done=True))
        await self._store.synced()

    async def _hold_behind(self, leads: list[str]) -> bool:
        held = [name for name in leads if name in self._job.outcomes and self._job.outcomes[name].result == "held"]
        for name in self._left(self._job.names) if held else ():
            self._settle(await self._bringer.hold_behind(name, held))
        return bool(held)

    async def _bring_members(self) -> None:
        order = self._job.order
        if order.unattended:
            await self._bringer.await_other_leads(order, self._wait)
        plain = [name for name in self._left(self._job.names) if not await self._bringer.must_resume(name, order)]
        await asyncio.gather(*(self._bring(name, []) for name in plain))
        for name in self._left(self._job.names):
            self._tell(f"bringing up {name}")
            self._settle(await self._bringer.check(name, order) or await self._bringer.bring(name, order, []))

    async def _bring(self, name: str, blocks: list[Block]) -> None:
        self._settle(await self._bringer.bring(name, self._job.order, blocks))
