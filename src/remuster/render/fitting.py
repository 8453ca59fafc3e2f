"""A table on a terminal that may be too narrow for it. Nothing is cut."""

from collections.abc import Sequence

from remuster.core.text import one_line
from remuster.render import basics
from remuster.render.basics import Cell

_NARROWEST = 30  # For a column of wrapped text.


def _text(cell: Cell) -> str:
    return one_line(cell if isinstance(cell, str) else cell[0])


def _wrapped(text: str, width: int) -> list[str]:
    import textwrap

    return textwrap.wrap(text, max(width, 1), break_long_words=False, break_on_hyphens=False) or [""]


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]], *, colours: bool, width: int | None) -> str:
    """The last column is wrapped, and columns that have no room go under their row. With no `width`, all fit."""
    if width is None:
        return basics.table(headings, rows, colours=colours)
    texts = [list(map(_text, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(headings, *texts, strict=True)]
    widths[-1] = min(widths[-1], _NARROWEST)
    while len(widths) > 1 and sum(widths) + 2 * (len(widths) - 1) > width:
        widths.pop()
    kept, indent = len(widths), sum(one + 2 for one in widths[:-1])
    firsts: list[list[Cell]] = []
    unders = []
    for row, text in zip(rows, texts, strict=True):
        last = row[kept - 1]
        first, *rest = _wrapped(text[kept - 1], width - indent)
        firsts.append([*row[: kept - 1], (first, None if isinstance(last, str) else last[1])])
        left = "; ".join(f"{headings[at].lower()}: {text[at]}" for at in range(kept, len(text)) if text[at] != "-")
        unders.append(
            [" " * indent + line for line in rest] + [f"  {line}" for line in _wrapped(left, width - 2) if line]
        )
    heading, *lines = basics.table(headings[:kept], firsts, colours=colours).split("\n")
    return "\n".join([heading, *("\n".join([line, *under]) for line, under in zip(lines, unders, strict=True))])
