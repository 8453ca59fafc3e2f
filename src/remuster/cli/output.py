"""Printing. Everything for a person passes through `printable`, so no one's text can drive the terminal."""

import contextlib
import os
import sys
from collections.abc import Callable, Iterator, Sequence

import click
import msgspec

from remuster.api.base import Progress
from remuster.api.lifecycle import Outcomes
from remuster.core.text import one_line, printable

Cell = str | tuple[str, str | None]  # text, or text and a colour


def _coloured(text: str, colour: str | None) -> str:
    return click.style(text, fg=colour) if colour and sys.stdout.isatty() and not os.environ.get("NO_COLOR") else text


def print_json(value: object) -> None:
    try:
        text = msgspec.json.encode(value).decode()
    except UnicodeEncodeError:  # A path or an argument that is not UTF-8.
        import json

        text = json.dumps(msgspec.to_builtins(value))
    if not text.isascii():  # JSON escapes the C0 controls, and leaves the C1 ones to act on a terminal.
        text = text.translate({code: f"\\u{code:04x}" for code in range(0x7F, 0xA0)})
    sys.stdout.flush()
    sys.stdout.buffer.write(text.encode() + b"\n")
    sys.stdout.buffer.flush()


def say(text: str = "", colour: str | None = None) -> None:
    print(_coloured(printable(text), colour), flush=True)


def warn(text: str) -> None:
    print(f"remuster: {printable(text)}", file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    """Plain padding: a table library takes longer over 500 rows than all the rest of `status`."""
    cells = [[(cell, None) if isinstance(cell, str) else cell for cell in row] for row in (headings, *rows)]
    texts = [[text if text.isprintable() else one_line(text) for text, _ in row] for row in cells]
    widths = [max(map(len, column)) for column in zip(*texts, strict=True)]
    widths[-1] = 0
    lines = (
        "  ".join(_coloured(text.ljust(width), cell[1]) for text, width, cell in zip(row, widths, styled, strict=True))
        for row, styled in zip(texts, cells, strict=True)
    )
    print("\n".join(line.rstrip() for line in lines), flush=True)


@contextlib.contextmanager
def progress(as_json: bool) -> Iterator[Callable[[Progress], None] | None]:
    """A bar on a terminal, and nothing anywhere else."""
    if as_json or not sys.stderr.isatty():
        yield None
        return
    from rich import progress as bars
    from rich.console import Console

    text = bars.TextColumn("{task.description}", markup=False)
    columns = (bars.SpinnerColumn(), text, bars.BarColumn(), bars.MofNCompleteColumn(), bars.TimeElapsedColumn())
    with bars.Progress(*columns, console=Console(stderr=True), transient=True) as bar:
        task = bar.add_task("working", total=None)
        yield lambda step: bar.update(task, description=one_line(step.text), completed=step.done, total=step.total)


def outcomes(result: Outcomes, as_json: bool) -> int:
    """Prints what became of each agent, and returns the exit status."""
    if as_json:
        print_json(result)
    elif lines := [outcome.message for outcome in result.agents if outcome.ok] + result.notes:
        say("\n".join(lines))
    elif not result.agents:
        say("nothing to do")
    for outcome in result.agents:
        if not outcome.ok:
            warn(outcome.message)
    return 0 if result.ok else 1
