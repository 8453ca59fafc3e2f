"""This machine's part in a park: beginning it, stopping its agents, and calling it off."""

from remuster.api.lifecycle import Outcome
from remuster.core.rollcall import PARK
from remuster.core.words import SUPERVISOR
from remuster.store.writer import Store
from remuster.supervisor.bus.mail import Mail
from remuster.supervisor.commands import Commands, leads_then_members
from remuster.supervisor.lifecycle import Lifecycle, each
from remuster.supervisor.parking.ledger import Ledger
from remuster.supervisor.roster import Roster
from remuster.supervisor.router import Call


class LocalPark:
    def __init__(
        self, store: Store, roster: Roster, ledger: Ledger, lifecycle: Lifecycle, commands: Commands, mail: Mail
    ) -> None:
        self._store = store
        self._roster = roster
        self._ledger = ledger
        self._lifecycle = lifecycle
        self._commands = commands
        self._mail = mail

    def joinable(self) -> str | None:
        """The id of a park that is still being called, and that another `park` goes on with."""
        park = self._ledger.park
        return park.id if self._ledger.began() is not None and not park.ending else None

    def begin(self, park_id: str) -> None:
        if self.joinable() != park_id:
            self._ledger.begin(park_id)

    def is_cleared(self) -> bool:
        return self._ledger.park.cleared

    def note_clear(self, clear: bool) -> None:
        running = {agent.name for agent in self._roster.listed() if clear and not agent.record.at_rest}
        self._ledger.update(cleared=clear, running=self._ledger.park.running | running)

    async def stop(self, call: Call) -> list[Outcome]:
        """Members first and leads last."""
        agents = self._roster.listed()
        stopped = await self._commands.stop_all(call, None, agents)
        left = [agent.name for agent in agents if agent.found]
        return stopped + [Outcome(name, True, "skipped", f"{name} runs on, since a person started it") for name in left]

    async def withdraw(self) -> None:
        """So that an agent which has not read `PARK` yet never does."""
        for agent in self._roster.listed():
            await self._mail.withdraw(agent.name, SUPERVISOR, PARK)

    async def call_off(self, call: Call) -> list[Outcome]:
        """Starts again those that have been stopped since the park was clear."""
        owed = self._ledger.park.running
        down = [one for one in self._roster.listed() if one.name in owed and one.wanted and not one.found]
        groups = leads_then_members([one for one in down if not one.record.open_run or one.record.open_run.ending])
        started = [one for group in groups for one in await each(call, "starting", group, self._lifecycle.start)]
        self._ledger.end()
        await self._store.synced()
        return started
