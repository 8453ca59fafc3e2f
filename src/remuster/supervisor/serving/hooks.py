"""Hook calls from the CLIs. Each is only a reason to look again, so a lost or repeated one is harmless."""

from collections.abc import Callable

from remuster.api.keeper import Hook
from remuster.core.words import Role
from remuster.supervisor.observing.observer import Observer
from remuster.supervisor.serving.router import Call, Router
from remuster.supervisor.state.roster import Agent, Roster


class Hooks:
    """`listeners` hear the hooks of agents' own sessions, and none of a CLI nested in one."""

    def __init__(self, roster: Roster, observer: Observer) -> None:
        self._roster = roster
        self._observer = observer
        self.listeners: list[Callable[[Agent, Hook], None]] = []

    def serve(self, router: Router) -> None:
        router.on(Hook, self._hook)

    async def _hook(self, call: Call, request: Hook) -> None:
        caller = await call.caller()
        agent = self._roster.agents.get(caller.name)
        if agent is None or caller.role is Role.EPHEMERAL:
            return
        for listener in self.listeners:
            listener(agent, request)
        if request.event != "PreToolUse":
            self._observer.look_soon(agent)
