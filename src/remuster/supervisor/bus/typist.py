"""`wake: type`: announces mail to a plain agent by typing, where nothing suggests that typing would do harm."""

import asyncio
import re

from remuster.core.process import Family, Screen
from remuster.supervisor.panes import Panes
from remuster.supervisor.roster import Present
from remuster.system import processes
from remuster.system.tmux import TmuxError, plain_text

_STILL_FOR = 0.7
_SHELL = re.compile(r"-?(ba|da|z|k|c|tc|fi|a)?sh")
_PROMPT = re.compile(r"[\s│|]*([\w-]{0,24} ?(>{1,3}|[›❯»]))?\s*")
_QUESTION = re.compile(r"\[y/n\]|\(y/n\)|\(y\)es|yes/no|to confirm|password|passphrase|\?\s*$", re.IGNORECASE)


def at_empty_prompt(screen: Screen) -> bool:
    """The cursor is on a blank line or just after a bare prompt, and no question stands on or above that line."""
    lines = [plain_text(line) for line in screen.lines[: screen.cursor_y + 1]]
    if screen.in_mode or len(lines) <= screen.cursor_y:
        return False
    line = lines[-1].rstrip(" │|")
    recent = [text for text in lines if text.strip()][-2:]
    return bool(_PROMPT.fullmatch(line)) and screen.cursor_x <= len(line) + 1 and not any(map(_QUESTION.search, recent))


def _is_bare_shell(present: Present) -> bool:
    """Whether a shell that takes commands is all that would read the keys."""
    try:
        newest = Family(processes.table()).tree([present.proc])[-1:]
    except OSError:
        return True
    for proc in {present.proc, *newest}:
        argv = processes.command_line(proc.pid)
        if not argv or (_SHELL.fullmatch(argv[0].rpartition("/")[2]) and all(word[:1] == "-" for word in argv[1:])):
            return True
    return False


class Typist:
    def __init__(self, panes: Panes) -> None:
        self._panes = panes

    async def type(self, present: Present, line: str) -> bool:
        if present.pane is None:
            return False
        first = await self._panes.read(present.pane)
        if first is None or not at_empty_prompt(first):
            return False
        await asyncio.sleep(_STILL_FOR)
        if _is_bare_shell(present) or await self._panes.read(present.pane) != first:
            return False
        try:
            await asyncio.to_thread(self._panes.tmux(present.pane.socket).type, present.pane, line)
        except TmuxError:
            return False
        return True
