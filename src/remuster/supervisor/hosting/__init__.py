"""The audit of where sessions are hosted, and rehosting."""

from remuster.supervisor.bus.board import Board
from remuster.supervisor.parts import Parts


def wire(parts: Parts, board: Board) -> None:
    pass
