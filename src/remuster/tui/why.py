"""The panel about one agent: what it needs, and its story, newest first."""

from rich.text import Text

from remuster.api.conversations import RunStory, Story
from remuster.api.looking import AgentStatus
from remuster.core.clock import epoch_of, span
from remuster.core.errors import Refusal
from remuster.core.text import counted
from remuster.system.files import shown
from remuster.tui import ink


def _run(run: RunStory) -> list[Text]:
    began, ended = epoch_of(run.began_at), epoch_of(run.ended_at)
    lasted = f" after {span(ended - began)}" if began and ended else ""
    about = f"{lasted}: {run.evidence}" if run.ended_at else f", pid {run.pid}" if run.pid else ""
    told = [ink.line((f"{ink.clock(run.began_at)} ", ink.QUIET), ink.word(run.status), (about, ink.PLAIN))]
    return told + ([ink.line((f"  then: {run.decision}", ink.QUIET))] if run.decision else [])


def tell(row: AgentStatus, story: Story | Refusal | None) -> Text:
    told = [ink.line((f"! {need}", ink.BAD)) for need in row.needs]
    told += [ink.line((note, ink.WARN)) for note in row.notes]
    if isinstance(story, Refusal):
        told.append(ink.line((story.message, ink.QUIET)))
    elif story:
        told += [line for run in reversed(story.runs) for line in _run(run)]
        if story.earlier:
            told.append(ink.facts(f"and {counted(story.earlier, 'earlier run')}; `remuster why {row.name}` has more"))
        elif not story.runs:
            told.append(ink.line(("it has never run", ink.PLAIN)))
    revives = row.revives and row.revives.used and f"revived {row.revives.used} of {row.revives.limit} times"
    program = " ".join(filter(None, (row.harness, row.version)))
    told.append(
        ink.facts(row.role, program, row.dir and shown(row.dir), row.conversation and row.conversation[:8], revives)
    )
    return ink.lines(told)
