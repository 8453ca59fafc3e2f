"""Writes a spell whenever an agent changes what it is doing, and marks the time that no one watched."""

import time

from remuster.api.timeline import KEPT_FOR, Doing, ReadTimelines, Spell, Timelines
from remuster.core.transitions import Presence
from remuster.core.words import Activity
from remuster.store import spells
from remuster.store.writer import Store
from remuster.supervisor.serving.router import Call, Router
from remuster.supervisor.state.roster import Agent, Roster
from remuster.system.home import Home

_LAPSE = 60.0  # Between two scans, this long means that the machine slept or the supervisor was suspended.
_PRUNE_EVERY = 100
_INSTANT = 0.001


def doing(agent: Agent) -> Doing:
    if agent.present:
        activity = agent.reading.activity
        return Doing.RUNNING if activity is Activity.UNKNOWN else Doing(activity.value)
    return Doing.UNKNOWN if agent.record.open_run and agent.presence is Presence.UNKNOWN else Doing.DOWN


def _last_heartbeat(home: Home) -> float:
    try:
        return (home.path / "heartbeat").stat().st_mtime
    except OSError:
        return 0.0


class Recorder:
    """Nothing is noted before the first scan: until then, an agent that has not been looked at would pass for down."""

    def __init__(self, home: Home, store: Store, roster: Roster) -> None:
        self._store = store
        self._roster = roster
        self._watched_until = _last_heartbeat(home)
        self._watching = False
        self._latest: dict[str, Spell] = {}
        self._written: dict[str, int] = {}

    def serve(self, router: Router) -> None:
        router.on(ReadTimelines, self._read)

    async def tick(self) -> None:
        now = time.time()
        if not self._watching:
            self._latest = spells.latest(self._store.db)
        if not self._watching or not 0 <= now - self._watched_until <= _LAPSE:
            self._resume(now)
        self._watched_until = now

    def _resume(self, now: float) -> None:
        for name, last in list(self._latest.items()):
            if name not in self._roster.agents:
                spells.forget(self._store, name)
                del self._latest[name]
            elif last.at > now:  # The clock was set back.
                spells.forget(self._store, name, after=now - 1)
                del self._latest[name]
            else:
                self._add(name, Doing.UNKNOWN, min(self._watched_until, now))
        self._watching, self._watched_until = True, now
        for agent in self._roster.agents.values():
            self.note(agent)

    def note(self, agent: Agent) -> None:
        if not self._watching:
            return
        now = time.time()
        if now - self._watched_until > _LAPSE:
            self._resume(now)
        elif agent.record.run or agent.found or agent.name in self._latest:  # One that has never run has no past.
            self._add(agent.name, doing(agent), now)

    def _add(self, name: str, what: Doing, at: float) -> None:
        last = self._latest.get(name)
        if last and last.doing is what:
            return
        spell = self._latest[name] = Spell(max(at, last.at + _INSTANT) if last else at, what)
        spells.add(self._store, name, spell)
        written = self._written[name] = self._written.get(name, 0) + 1
        if written % _PRUNE_EVERY == 1:
            spells.prune(self._store, name, time.time() - KEPT_FOR)

    async def _read(self, call: Call, request: ReadTimelines) -> Timelines:
        if not self._store.trouble:
            await self._store.synced()
        now, db = time.time(), self._store.db
        agents = {name: spells.since(db, name, now - request.seconds) for name in request.names}
        if not self._watching:
            for past in filter(None, agents.values()):
                past.append(Spell(max(self._watched_until, past[-1].at), Doing.UNKNOWN))
        began = min(filter(None, (spells.earliest(db, name) for name in agents)), default=None)
        return Timelines(now, began, agents)
