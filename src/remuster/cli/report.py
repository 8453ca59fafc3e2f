"""`report` and `archive-state`: what an agent runs."""

import os
import re

import click

from remuster.api.base import Request
from remuster.api.parking import ArchiveState, ReportBlocked, Reported, ReportParked, ReportResumed
from remuster.cli import output
from remuster.cli.options import agent_names, client, command, file_option, json_option
from remuster.client import own_environment

for_option = click.option(
    "--for", "name", metavar="NAME", shell_complete=agent_names, help="Report for an agent that is down."
)


def _carry_out(request: Request[Reported], as_json: bool) -> None:
    result = client().ask(request)
    if as_json:
        output.print_json(result)
        return
    output.say(result.message)
    for warning in result.warnings:
        output.warn(f"warning: {warning}")


@click.group("report", epilog='\b\nExample:\n  remuster report parked --next "Run the migration tests"')
@file_option
def report() -> None:
    """Report that you are parked, resumed or blocked. Each sends the lead, or else the operator, one line."""


@command("parked", 'report parked --next "Run the migration tests"', group=report)
@click.option("--next", "next_action", required=True, help="The one action that a successor takes first.")
@click.option("--blocked", help="What blocks you, in one sentence. It is written to BLOCKED.md too.")
@click.option("--stopped-at", help="Rewrite the `Stopped at:` line of STATE.md.")
@for_option
@json_option
def parked(next_action: str, blocked: str | None, stopped_at: str | None, name: str | None, as_json: bool) -> None:
    """Write .planning/PARK.md and check it against git. Refuses a dirty tree, and a merge or rebase under way."""
    _carry_out(ReportParked(next_action, blocked, stopped_at, name, own_environment()), as_json)


@command("resumed", "report resumed", group=report)
@json_option
def resumed(as_json: bool) -> None:
    """Check HEAD against PARK.md once more, and say that you are back."""
    _carry_out(ReportResumed(), as_json)


@command("blocked", 'report blocked "The staging key has expired"', "report blocked --clear", group=report)
@click.argument("text", required=False)
@click.option("--clear", is_flag=True, help="The block has gone: remove BLOCKED.md.")
@for_option
@json_option
def blocked(text: str | None, clear: bool, name: str | None, as_json: bool) -> None:
    """Write .planning/BLOCKED.md, which `status`, `roll` and `up` then show."""
    _carry_out(ReportBlocked(text, clear, name), as_json)


@command("archive-state", "archive-state 40-180")
@click.argument("lines", metavar="FROM-TO")
@json_option
def archive_state(lines: str, as_json: bool) -> None:
    """Move lines of .planning/STATE.md, byte for byte, to .planning/state-archive/, and leave a pointer."""
    match = re.fullmatch(r"\s*([0-9]{1,9})\s*-\s*([0-9]{1,9})\s*", lines)
    if match is None:
        raise click.UsageError(f"{lines!r} is not a range of lines; write it like 40-180")
    _carry_out(ArchiveState(int(match[1]), int(match[2]), os.getcwd()), as_json)
