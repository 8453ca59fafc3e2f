"""What a CLI's hooks and status line run. It only nudges the supervisor, so a lost call is harmless."""

from __future__ import annotations

import os
import sys
import time

from remuster.keeper import runfile, wire

TYPE_CHECKING = False
if TYPE_CHECKING:
    from typing import Any

_TIMEOUT = 5.0
_COMMAND_TOLD = 2000
# Prompts and replies stay out of the supervisor.
_TOLD = ("session_id", "agent_id", "tool_name", "tool_use_id", "rate_limits", "context_window")


def _tell(home: str, event: str, payload: dict[str, Any]) -> None:
    facts = {key: payload[key] for key in _TOLD if key in payload}
    if isinstance(arguments := payload.get("tool_input"), dict) and payload.get("tool_name") == "Bash":
        facts["command"] = str(arguments.get("command"))[:_COMMAND_TOLD]  # To know a subagent's shell by.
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


def _await_ring(home: str, run: str) -> None:
    """Waits inside the CLI for as long as that lives. Exit status 2 wakes it with what is on stderr."""
    import fcntl

    lock = os.open(runfile.path(home, run) + ".notes", os.O_RDONLY | os.O_CREAT, 0o600)
    for tries_left in reversed(range(5)):  # It is armed after every turn, and one is enough.
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
            break
        except BlockingIOError:
            if not tries_left:
                return
            time.sleep(0.1)
    parent = os.getppid()
    while os.getppid() == parent:
        try:
            connection = wire.Connection(home, None)
            try:
                notice = connection.ask("bell")
            finally:
                connection.close()
        except (OSError, ValueError):
            time.sleep(0.5)
            continue
        if notice:
            print(notice, file=sys.stderr)
        sys.exit(2 if notice else 0)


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
    if mode == "bell":
        _await_ring(home, argument)
        return
    event = str(payload.get("hook_event_name"))
    if event == "SessionStart" and argument:
        _note_conversation(home, argument, payload)
    _tell(home, event, payload)
