"""An agent's spells, drawn as one line of cells."""

import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from rich.text import Text

from remuster.api.timeline import KEPT_FOR, Doing, Spell
from remuster.tui import ink

SPANS = (60.0, 300.0, 900.0, 3600.0, 3 * 3600.0, 12 * 3600.0, KEPT_FOR)
_LONGEST_UNASKED = 3 * 3600.0
MARKS: dict[Doing, ink.Cell] = {
    Doing.BUSY: ("▆", ink.GOOD),
    Doing.IDLE: ("▂", ink.CALM),
    Doing.WAITING: ("▓", ink.WARN),
    Doing.WALLED: ("░", ink.LIMIT),
    Doing.RUNNING: ("▄", ink.NOTE),
    Doing.DOWN: ("·", ink.BAD),
    Doing.UNKNOWN: (" ", ink.PLAIN),
}
_WEIGHTS = {Doing.WAITING: 4, Doing.WALLED: 4, Doing.DOWN: 4}  # Trouble shows even where it is the lesser part.


def span_for(age: float) -> float:
    """The shortest span that holds a young fleet's whole past."""
    return next(span for span in SPANS if span >= min(age, _LONGEST_UNASKED))


def cells(spells: Sequence[Spell], now: float, span: float, width: int) -> list[Doing]:
    """Each cell shows what took most of its time, and the last what stands now.

    The cells' edges are fixed moments, so that the past does not flicker as the strip moves on.
    """
    step = span / width
    start = (math.floor(now / step) + 1 - width) * step
    shares: list[dict[Doing, float]] = [defaultdict(float) for _ in range(width)]
    for spell, end in zip(spells, [*(later.at for later in spells[1:]), now], strict=False):
        first, last = (spell.at - start) / step, (min(end, now) - start) / step
        for at in range(max(0, math.floor(first)), min(width, math.ceil(last))):
            shares[at][spell.doing] += (min(last, at + 1) - max(first, at)) * _WEIGHTS.get(spell.doing, 1)
    drawn = [max(share, key=share.__getitem__, default=Doing.UNKNOWN) for share in shares]
    return [*drawn[:-1], spells[-1].doing] if spells else drawn


def draw(spells: Sequence[Spell], now: float, span: float, width: int) -> Text:
    text = Text()
    for doing, run in itertools.groupby(cells(spells, now, span, width)):
        mark, style = MARKS[doing]
        text.append(mark * len(list(run)), style)
    return text


def legend() -> Text:
    known = (item for item in MARKS.items() if item[0] is not Doing.UNKNOWN)
    return Text("  ").join(ink.line(mark, (f" {doing}", ink.QUIET)) for doing, mark in known)
