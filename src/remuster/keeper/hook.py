"""What a CLI's hooks and status line run. It only nudges the supervisor, so a lost call is harmless."""

from __future__ import annotations

import os
import sys

from remuster.keeper import runfile, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TIMEOUT = 2.0
# Prompts and replies stay out of the supervisor.
_TOLD = ("session_id", "agent_id", "tool_name", "tool_use_id", "permission_mode", "rate_limits", "context_window")


def _tell(home: str, event: str, payload: dict[str, Any]) -> None:
    facts = {key: payload[key] for key in _TOLD if key in payload}
    try:
        wire.ask(home, "hook", _TIMEOUT, event=event, facts=facts)
    except (OSError, ValueError):
        pass


def _note_conversation(home: str, run: str, payload: dict[str, Any]) -> None:
    """On disk, because /clear changes the conversation whether or not a supervisor is listening."""
    try:
        fd = os.open(runfile.path(home, run) + ".notes", os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o600)
        os.write(fd, f"{os.environ.get('CLAUDE_PID', '0')} {payload.get('session_id')}\n".encode())
        os.fsync(fd)
    except OSError:
        pass


def _run_users_status_line(command: str, data: bytes) -> None:
    reader, writer = os.pipe()
    if os.fork() == 0:
        try:
            os.close(reader)
            with open(writer, "wb") as pipe:
                pipe.write(data)
        finally:
            os._exit(0)
    os.dup2(reader, 0)
    os.execv("/bin/sh", ["sh", "-c", command])


def main() -> None:
    home, mode, argument = [*sys.argv[1:], ""][:3]
    data = sys.stdin.buffer.read()
    try:
        payload = dict(wire.loads(data))
    except (ValueError, TypeError):
        payload = {}
    if mode == "status-line":
        _tell(home, "StatusLine", payload)
        if argument:
            _run_users_status_line(argument, data)
        return
    event = str(payload.get("hook_event_name"))
    if event == "SessionStart" and argument:
        _note_conversation(home, argument, payload)
    _tell(home, event, payload)
