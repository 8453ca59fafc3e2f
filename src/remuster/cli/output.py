"""Printing. Everything for a person passes through `printable`, so no one's text can drive the terminal."""

import contextlib
import sys
from collections.abc import Callable, Iterator, Sequence

from remuster.api.base import Progress
from remuster.api.lifecycle import Outcomes
from remuster.cli.terminal import wants_colours, width, write_line
from remuster.core.text import one_line, printable
from remuster.render import basics, fitting

Cell = basics.Cell


def print_json(value: object) -> None:
    write_line(basics.json_line(value), as_json=True)


def say(text: str = "", colour: str | None = None) -> None:
    write_line(basics.painted(printable(text), colour if colour and wants_colours() else None))


def warn(text: str) -> None:
    print(f"remuster: {printable(text)}", file=sys.stderr, flush=True)


def table(headings: Sequence[str], rows: Sequence[Sequence[Cell]]) -> None:
    write_line(fitting.table(headings, rows, colours=wants_colours(), width=width()))


@contextlib.contextmanager
def progress(as_json: bool) -> Iterator[Callable[[Progress], None] | None]:
    """For a command that waits on the supervisor: a bar on a terminal, and nothing anywhere else."""
    try:
        with _bar(as_json) as show:
            yield show
    except KeyboardInterrupt:
        warn("interrupted; what has begun is not called off, and `remuster status` shows how things stand")
        raise


@contextlib.contextmanager
def _bar(as_json: bool) -> Iterator[Callable[[Progress], None] | None]:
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
