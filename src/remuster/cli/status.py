"""`status` and `wait`."""

import time
from collections import Counter

import click

from remuster.api.looking import AgentStatus, FleetStatus, Status
from remuster.cli import output
from remuster.cli.options import Duration, agent_names, client, command, json_option
from remuster.core.clock import epoch_of, span
from remuster.core.errors import Refusal
from remuster.core.text import counted, one_line, short_number
from remuster.core.words import Activity, State

_COLOURS = {
    State.RUNNING: "green",
    State.PARKED: "cyan",
    State.STARTING: "yellow",
    State.REVIVING: "yellow",
    State.UNKNOWN: "yellow",
    State.GAVE_UP: "red",
    State.HELD: "red",
    Activity.WAITING: "red",
    Activity.WALLED: "magenta",
}
UNSUPERVISED = "NOTHING IS SUPERVISING this fleet, so no agent is revived; `remuster up` starts a supervisor"


def _last_exit(row: AgentStatus, now: float) -> str:
    last = row.last_exit
    if last is None:
        return "-"
    return f"{last.cause} {span(now - (epoch_of(last.at) or now))} ago: {last.evidence}"


def _table(rows: list[AgentStatus]) -> None:
    now = time.time()
    columns: dict[str, list[output.Cell]] = {
        "NAME": [(row.name, "red" if row.needs else None) for row in rows],
        "HOST": [row.host or "-" for row in rows],
        "ROLE": [row.role if row.role == "lead" else "-" for row in rows],
        "STATE": [(row.state, _COLOURS.get(row.state)) for row in rows],
        "ACTIVITY": [(row.activity, _COLOURS.get(row.activity)) if row.pid else "-" for row in rows],
        "PID": [str(row.pid or "-") for row in rows],
        "UP": ["-" if row.uptime_s is None else span(row.uptime_s) for row in rows],
        "ACCOUNT": [row.account or "-" for row in rows],
        "MAIL": [str(row.unread or "-") for row in rows],
        "REVIVES": [f"{row.revives.used}/{row.revives.limit}" if row.revives else "-" for row in rows],
        "STDERR": [short_number(row.stderr_bytes) for row in rows],
        "LAST EXIT": [_last_exit(row, now) for row in rows],
    }
    for optional in ("HOST", "ROLE", "ACCOUNT", "MAIL"):
        if all(cell == "-" for cell in columns[optional]):
            del columns[optional]
    output.table(list(columns), list(zip(*columns.values(), strict=True)))


def _details(row: AgentStatus) -> None:
    facts = {
        "harness": f"{row.harness} {row.version or ''}",
        "directory": row.dir,
        "tab": row.tab,
        "conversation": row.conversation,
        "hosting": row.hosting if row.pid else None,
        "rehost": row.rehost,
        "resets at": row.resets_at,
    }
    output.say("\n" + "\n".join(f"{name:<13} {value}" for name, value in facts.items() if value))


def _short(status: FleetStatus) -> str:
    states = Counter(row.activity if row.activity is Activity.BUSY else row.state for row in status.agents)
    parts = [f"{count} {word}" for word, count in states.items()] or ["no agents"]
    if needing := [row.name for row in status.agents if row.needs]:
        more = f" +{len(needing) - 3}" if len(needing) > 3 else ""
        parts.append(f"needs you: {' '.join(needing[:3])}{more}")
    parts += [counted(len(status.problems), "problem")] if status.problems else []
    parts += ["UNSUPERVISED"] if status.supervisor is None else []
    return one_line(f"{status.fleet}: {', '.join(parts)}")


def _print(status: FleetStatus, *, one: bool) -> None:
    for problem in status.problems:
        output.say(f"! {problem}", "red")
    needs = [f"! {row.name}: {need}" for row in status.agents for need in row.needs]
    if needs:
        output.say("\n".join(needs), "red")
    if needs or status.problems:
        output.say()
    if status.agents:
        _table(status.agents)
    else:
        output.say(f"{status.fleet}: no agents to show")
    if one and status.agents:
        _details(status.agents[0])
    notes = [f"{row.name}: {note}" for row in status.agents for note in row.notes]
    notes += [f"the hosting of {counted(status.unknown, 'session')} is unknown"] if status.unknown else []
    if notes:
        output.say("\n" + "\n".join(notes))


@command("status", "status", "status api --json")
@click.argument("name", required=False, shell_complete=agent_names)
@click.option("--running", is_flag=True, help="Only agents that have a live process.")
@click.option("--short", is_flag=True, help="One line, for a tmux status bar.")
@json_option
def status(name: str | None, running: bool, short: bool, as_json: bool) -> None:
    """Show each agent's state, with whoever needs a person first. Never starts a supervisor."""
    result = client().ask(Status(name, running))
    if as_json:
        output.print_json(result)
    elif short:
        output.say(_short(result))
        return
    else:
        _print(result, one=name is not None)
    if result.supervisor is None:
        output.warn(UNSUPERVISED)


@command("wait", "wait api --until idle --timeout 10m")
@click.argument("name", shell_complete=agent_names)
@click.option(
    "--until",
    required=True,
    multiple=True,
    type=click.Choice(list(dict.fromkeys(word.value for word in (*State, *Activity)))),
    help="A state or an activity. Given more than once, any of them.",
)
@click.option("--timeout", type=Duration(), help="Give up after this long, with exit status 1.")
@json_option
def wait(name: str, until: tuple[str, ...], timeout: float | None, as_json: bool) -> None:
    """Wait for an agent to reach a state or an activity."""
    fleet, began = client(), time.monotonic()
    while True:
        result = fleet.ask(Status(name))
        row = result.agents[0]
        if row.state in until or (row.pid and row.activity in until):
            break
        if timeout is not None and time.monotonic() - began >= timeout:
            now = f"{row.state} and {row.activity}" if row.pid else row.state
            raise Refusal("timeout", f"{name} was not {' or '.join(until)} within {span(timeout)}; it is {now}")
        time.sleep(0.1 if result.supervisor else 0.5)
    if as_json:
        output.print_json(row)
