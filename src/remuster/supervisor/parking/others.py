"""The other machines of a cluster, in a park. Each verifies its own files and git; a silent one is unresolved.

A fleet on one machine has no `reach`, and then there is no one to ask.
"""

import asyncio
from collections.abc import Collection
from typing import Protocol, TypeVar

from remuster.api.base import Request
from remuster.api.lifecycle import Outcome
from remuster.api.parking import RollCall, RollEntry
from remuster.api.sites import AskStanding, CallOff, JoinPark, NoteClear, Standing, StopParked
from remuster.core.errors import Refusal
from remuster.core.words import Role
from remuster.supervisor.parking.ledger import Ledger
from remuster.supervisor.parking.local_roll import LocalRoll
from remuster.supervisor.state.config import Config
from remuster.supervisor.state.roster import Roster

R = TypeVar("R")


class Reach(Protocol):
    def agents(self) -> dict[str, list[str]]:
        """Each other machine that has agents, and their names."""

    def onlookers(self) -> list[str]:
        """The other machines that are there and have no agents. Such a one may be running the park."""

    def host_of(self, name: str) -> str | None: ...

    async def ask_each(self, requests: dict[str, Request[R]]) -> dict[str, R | Refusal]: ...


class Others:
    def __init__(self, config: Config, roster: Roster, ledger: Ledger, local_roll: LocalRoll) -> None:
        self._config = config
        self._roster = roster
        self._ledger = ledger
        self._local_roll = local_roll
        self.reach: Reach | None = None

    def agents(self) -> dict[str, list[str]]:
        return self.reach.agents() if self.reach else {}

    def host_of(self, name: str) -> str | None:
        return self.reach.host_of(name) if self.reach else None

    @property
    def have_all_agents(self) -> bool:
        """Then this machine keeps no record of a park, since no bring-up would ever end it."""
        return bool(self.agents()) and not self._roster.listed()

    def leads(self) -> list[str]:
        specs = self._config.fleet.agents.values()
        return [spec.name for spec in specs if spec.role is Role.LEAD and self.host_of(spec.name)]

    async def ask(self, request: Request[R], hosts: Collection[str] | None = None) -> dict[str, R | Refusal]:
        hosts = self.agents() if hosts is None else hosts
        return await self.reach.ask_each(dict.fromkeys(hosts, request)) if self.reach and hosts else {}

    async def standings(self) -> list[Standing]:
        """Of those that answer."""
        return [one for one in (await self.ask(AskStanding(True))).values() if not isinstance(one, Refusal)]

    async def take_roll(self, quick: bool, park: str | None = None) -> RollCall:
        """The whole fleet's. With `park`, only a machine that is in that park counts."""
        if self.reach is None:
            return await self._local_roll.take(quick)
        here, answers = await asyncio.gather(self._local_roll.take(quick), self.ask(AskStanding(quick)))
        standings = [one for one in answers.values() if not isinstance(one, Refusal)]
        own = self._ledger.park.id if self._ledger.park.open else None
        park = park or own or next((one.park for one in standings if one.park), None)
        entries = here.agents + [one for host in answers for one in self._entries(host, answers[host], park)]
        places = {name: place for place, name in enumerate(self._config.fleet.agents)}
        entries.sort(key=lambda entry: places.get(entry.name, len(places)))
        rolls = [here, *(one.roll for one in standings)]
        began = next((roll.began_at for roll in rolls if roll.began_at), None)
        clear = began is not None and all(entry.verdict == "parked" for entry in entries)
        return RollCall(clear, entries, [block for roll in rolls for block in roll.blocked], began)

    def _entries(self, host: str, answer: Standing | Refusal, park: str | None) -> list[RollEntry]:
        specs = self._config.fleet.agents.values()
        members = [spec.name for spec in specs if spec.host == host and spec.park]
        if isinstance(answer, Refusal):
            return [RollEntry(name, "unresolved", answer.message) for name in members or self.agents().get(host, [])]
        found = {entry.name: entry for entry in answer.roll.agents}
        missing = f"the fleet file on {host} does not have it in the roll-call"
        entries = [*found.values(), *(RollEntry(name, "unresolved", missing) for name in members if name not in found)]
        if answer.park in (park, None):
            return entries
        return [RollEntry(entry.name, "unresolved", f"its machine, {host}, is in another park") for entry in entries]

    async def join(self, park: str, token: str, joined: frozenset[str]) -> frozenset[str]:
        """Has those that have not yet done so begin the park and ask their agents. Returns all that now have."""
        answers = await self.ask(JoinPark(park, token), self.agents().keys() - joined)
        return joined | {host for host, answer in answers.items() if not isinstance(answer, Refusal)}

    async def note_clear(self, park: str) -> None:
        for host, answer in (await self.ask(NoteClear(park))).items():
            if isinstance(answer, Refusal):
                raise Refusal(answer.code, f"cannot tell {host} that the park is clear: {answer}")

    async def stop(self, park: str, *, leads: bool) -> list[Outcome]:
        return self._outcomes(await self.ask(StopParked(park, leads)), "stop", leads=leads)

    async def call_off(self, *, with_leads: bool) -> list[Outcome]:
        """On the machines that have a lead or no agent at all, or on the rest."""
        leading = {self.host_of(name) for name in self.leads()}
        hosts = [host for host in self.agents() if (host in leading) is with_leads]
        hosts += self.reach.onlookers() if self.reach and with_leads else []
        return self._outcomes(await self.ask(CallOff(), hosts), "call the park off for")

    def _outcomes(
        self, answers: dict[str, list[Outcome] | Refusal], verb: str, *, leads: bool | None = None
    ) -> list[Outcome]:
        found, is_lead = [], set(self.leads()).__contains__
        for host, answer in answers.items():
            if isinstance(answer, Refusal):
                names = [name for name in self.agents().get(host, ()) if leads in (None, is_lead(name))]
                found += [Outcome(name, False, "unconfirmed", f"cannot {verb} {name}: {answer}") for name in names]
            else:
                found += answer
        return found
