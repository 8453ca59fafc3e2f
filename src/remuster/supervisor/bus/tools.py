"""Hands a relay's connection to the MCP server, whose tools make the same requests as the commands do."""

import asyncio
import gc
import importlib
from collections.abc import Callable, Mapping
from typing import Any, TypeVar

from remuster import harnesses
from remuster.api.base import Request
from remuster.api.bus import ServeMcp
from remuster.api.keeper import Hook
from remuster.core.errors import Refusal
from remuster.core.fleet import PLAIN
from remuster.core.roles import Caller
from remuster.core.words import Role
from remuster.supervisor.serving.callers import Callers
from remuster.supervisor.serving.router import Call, Router
from remuster.supervisor.serving.server import Connection
from remuster.supervisor.state.roster import Agent

R = TypeVar("R")


class _ToolCall(Call):
    """One tool call. A subagent shares its parent's relay, so the connection alone does not say who makes it."""

    def __init__(
        self, connection: Connection, router: Router, by_subagent: Callable[[str], bool], before: Callable[[], None]
    ) -> None:
        self._connection = connection
        self._router = router
        self._by_subagent = by_subagent
        self._before = before
        self.pid = connection.pid

    @property
    def gone(self) -> bool:
        return self._connection.gone

    async def caller(self) -> Caller:
        caller = await self._connection.caller()
        return Caller(caller.name, Role.EPHEMERAL) if self._by_subagent(caller.name) else caller

    def send(self, item: object) -> None:
        """A model has no use for progress."""

    async def ask(self, request: Request[R]) -> R:
        self._before()
        return await self._router.answer(self, request)


async def _load_sdk() -> None:
    """It takes a second, and more memory than all the rest of the supervisor, so that waits until it is wanted."""
    gc.disable()  # Importing makes no garbage, and looking for some takes a sixth of the time.
    try:
        await asyncio.to_thread(importlib.import_module, "remuster.mcp.server")
    finally:
        gc.enable()


class Tools:
    def __init__(self, router: Router, callers: Callers, before: Callable[[], None]) -> None:
        self._router = router
        self._callers = callers
        self._before = before

    def serve(self, router: Router) -> None:
        router.on(ServeMcp, self._serve)

    async def get_ready(self, agent: Agent) -> None:
        """Before a launch. Codex sends its first prompt without the tools of a server that is slow to answer."""
        if agent.spec.harness != PLAIN and not harnesses.cli(agent.spec.harness).waits_for_tools:
            await _load_sdk()

    def note_call(self, agent: Agent, hook: Hook) -> None:
        if hook.event == "PreToolUse":
            mark = hook.facts.get("command") or hook.facts.get("tool_use_id") or ""
            self._callers.note_tool_call(agent.name, str(mark), by_subagent=bool(hook.facts.get("agent_id")))

    def _by_subagent(self, name: str, meta: Mapping[str, Any]) -> bool:
        if call_id := meta.get("claudecode/toolUseId"):
            return self._callers.is_subagent_call(name, str(call_id))
        turn = meta.get("x-codex-turn-metadata")
        return isinstance(turn, dict) and (
            turn.get("thread_source") == "subagent" or bool(turn.get("parent_thread_id"))
        )

    async def _serve(self, call: Call, request: ServeMcp) -> None:
        if not isinstance(call, Connection):
            raise Refusal("bad-request", "cannot serve MCP on anything but the supervisor's socket")
        connection = call
        await connection.caller()
        await _load_sdk()
        from remuster.mcp.server import serve

        def asker(meta: Mapping[str, Any]) -> _ToolCall:
            return _ToolCall(connection, self._router, lambda name: self._by_subagent(name, meta), self._before)

        connection.send("ready")
        await serve(connection.reader, connection.writer, asker)
        raise ConnectionResetError
