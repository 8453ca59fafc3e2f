"""This machine's part in a park or a bring-up that another machine runs."""

from typing import Any

from remuster.api import sites
from remuster.api.base import Request
from remuster.api.lifecycle import Outcome
from remuster.core import roles
from remuster.core.errors import Refusal
from remuster.store.writer import Store
from remuster.supervisor.parking.bringup import BringUp
from remuster.supervisor.parking.ledger import Ledger
from remuster.supervisor.parking.local_bringup import LocalBringUp
from remuster.supervisor.parking.local_park import LocalPark
from remuster.supervisor.parking.local_roll import LocalRoll
from remuster.supervisor.parking.parker import Parker
from remuster.supervisor.serving.router import Call, Handler, Router


class Site:
    def __init__(
        self,
        store: Store,
        ledger: Ledger,
        roll: LocalRoll,
        park: LocalPark,
        here: LocalBringUp,
        parker: Parker,
        bring_up: BringUp,
    ) -> None:
        self._store = store
        self._ledger = ledger
        self._roll = roll
        self._park = park
        self._here = here
        self._parker = parker
        self._bring_up = bring_up

    def serve(self, router: Router) -> list[type[Request[Any]]]:
        """Returns the requests that it now answers."""
        handlers: dict[type[Request[Any]], Handler[Any]] = {
            sites.AskStanding: self._standing,
            sites.JoinPark: self._join,
            sites.NoteClear: self._note_clear,
            sites.StopParked: self._stop,
            sites.CallOff: self._call_off,
            sites.MakeWay: self._make_way,
            sites.ReleaseBehind: self._release,
            sites.MustResume: self._must_resume,
            sites.CheckTree: lambda call, one: self._here.check(one.name, one.order),
            sites.HoldBehind: self._hold,
            sites.BringAgent: self._bring,
            sites.ConfirmLead: lambda call, one: self._here.confirm(one.name, one.order, one.within),
        }
        for request, handler in handlers.items():
            router.on(request, handler)
            router.around(request, self._guard)
        return list(handlers)

    async def _guard(self, inner: Handler[Any], call: Call, request: Request[Any]) -> object:
        """The other machine goes on as soon as it has the answer, so what that reports is on disk first."""
        roles.require_commander(await call.caller(), "run a park")
        result = await inner(call, request)
        if not request.looks:
            await self._store.synced()
        return result

    async def _standing(self, call: Call, request: sites.AskStanding) -> sites.Standing:
        roll, park = await self._roll.take(request.quick), self._ledger.park
        return sites.Standing(
            roll=roll,
            park=park.id if park.open else None,
            joinable=self._park.joinable() is not None,
            cleared=park.open and park.cleared,
            parked=self._here.is_parked(),
            leads_out=self._here.leads_out(),
            leads_deaf=self._here.leads_deaf(),
        )

    def _drop(self, why: str) -> None:
        self._parker.drop(why)
        self._bring_up.drop(why)

    async def _join(self, call: Call, request: sites.JoinPark) -> None:
        self._drop("a later `remuster park` on another machine took over")
        self._park.begin(request.park)
        await self._park.ask(request.park, request.token)

    def _require(self, park: str) -> None:
        if self._park.joinable() != park:
            raise Refusal("park-ended", "its machine is no longer in this park")

    async def _note_clear(self, call: Call, request: sites.NoteClear) -> None:
        self._require(request.park)
        self._park.note_clear(True)

    async def _stop(self, call: Call, request: sites.StopParked) -> list[Outcome]:
        self._require(request.park)
        return await self._park.stop(call, leads=request.leads)

    async def _call_off(self, call: Call, request: sites.CallOff) -> list[Outcome]:
        self._drop("it was cancelled")
        return await self._park.call_off(call)

    async def _make_way(self, call: Call, request: sites.MakeWay) -> None:
        why = "`remuster up` on another machine has taken over"
        self._parker.drop(why)
        if self._bring_up.unattended:
            self._bring_up.drop(why)
        for name in request.accept:
            if self._here.is_owed(name):
                self._here.accept(name)

    async def _release(self, call: Call, request: sites.ReleaseBehind) -> None:
        self._here.release_behind()

    async def _must_resume(self, call: Call, request: sites.MustResume) -> bool:
        return self._here.must_resume(request.name, request.order)

    async def _hold(self, call: Call, request: sites.HoldBehind) -> Outcome:
        if not self._here.is_owed(request.name):
            return _left(request.name)
        return self._here.hold_behind(request.name, request.leads)

    async def _bring(self, call: Call, request: sites.BringAgent) -> Outcome:
        if not self._here.is_owed(request.name) and not self._here.must_resume(request.name, request.order):
            return _left(request.name)
        return await self._here.bring(request.name, request.order, request.blocks)


def _left(name: str) -> Outcome:
    return Outcome(name, True, "unchanged", f"{name} is left as it is")
