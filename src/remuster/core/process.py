"""Processes and panes, as values."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator

from msgspec import Struct


class Proc(Struct, frozen=True):
    """A process's identity. A pid alone is none: it is reused, within a boot and across boots."""

    boot: str
    pid: int
    start: int


class ProcInfo(Struct, frozen=True):
    """A row of the process table."""

    proc: Proc
    parent: int
    session: int
    name: str
    stopped: bool = False


class PaneRef(Struct, frozen=True):
    """Names a pane for good. Pane ids start again with each server, and a respawn changes `pid`."""

    socket: str
    server: Proc
    id: str
    pid: int


class Pane(Struct, frozen=True):
    """A pane as one scan saw it."""

    ref: PaneRef
    session: str
    window: str
    label: str
    title: str
    dead: bool


class Screen(Struct, frozen=True):
    """A pane's visible lines, with their styles. Never stored."""

    lines: tuple[str, ...]
    cursor_x: int
    cursor_y: int
    in_mode: bool


class Family:
    """One reading of the process table, as a tree."""

    def __init__(self, table: Iterable[ProcInfo]) -> None:
        self.rows = {row.proc.pid: row for row in table}
        self._children: dict[int, list[ProcInfo]] = defaultdict(list)
        self._sessions: dict[int, list[Proc]] = defaultdict(list)
        for row in self.rows.values():
            self._sessions[row.session].append(row.proc)
            self._children[row.parent].append(row)

    def row(self, proc: Proc) -> ProcInfo | None:
        row = self.rows.get(proc.pid)
        return row if row and row.proc == proc else None

    def line(self, row: ProcInfo) -> Iterator[ProcInfo]:
        """The process and its ancestors, nearest first."""
        seen = set()
        while row.proc not in seen:
            seen.add(row.proc)
            yield row
            row = self.rows.get(row.parent, row)

    def in_session(self, leader: int) -> list[Proc]:
        return self._sessions.get(leader, [])

    def tree(self, roots: Iterable[Proc], spared: Callable[[ProcInfo], bool] = lambda _: False) -> list[Proc]:
        """The living roots and all below them, oldest first, without the spared and what runs under those."""
        queue = [row for root in roots if (row := self.row(root))]
        found: set[Proc] = set()
        while queue:
            row = queue.pop()
            if row.proc not in found and not spared(row):
                found.add(row.proc)
                # The table is not read in an instant: a child older than its parent had an earlier holder of the pid.
                queue += [child for child in self._children[row.proc.pid] if child.proc.start >= row.proc.start]
        return sorted(found, key=lambda proc: (proc.start, proc.pid))
