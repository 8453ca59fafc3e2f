"""`task`."""

import click

from remuster.api.base import Request
from remuster.api.board import AddTask, ClaimTask, FinishTask, ListTasks, ReleaseTask, TaskRow
from remuster.cli import output
from remuster.cli.options import client, command, file_option, json_option
from remuster.core.text import one_line

task_id = click.argument("number", metavar="ID", type=click.IntRange(1, 2**53))


@click.group(
    "task", epilog="\b\nExample:\n  remuster task add 'Move the cart to the new schema'\n  remuster task claim 1"
)
@file_option
def task() -> None:
    """The fleet's task board. A claim is atomic, and outlives a revival."""


def _change(request: Request[TaskRow], as_json: bool) -> None:
    row = client().ask(request)
    if as_json:
        output.print_json(row)
    else:
        output.say(f"task {row.id} is {row.state}{f' by {row.agent}' if row.agent else ''}: {one_line(row.title, 100)}")


@command("add", "task add 'Move the cart to the new schema'", group=task, surplus="put the title in quotes")
@click.argument("title")
@json_option
def add(title: str, as_json: bool) -> None:
    """Put a task on the board."""
    _change(AddTask(title), as_json)


@command("claim", "task claim 3", group=task)
@task_id
@json_option
def claim(number: int, as_json: bool) -> None:
    """Take a task that no one holds."""
    _change(ClaimTask(number), as_json)


@command("release", "task release 3", group=task)
@task_id
@json_option
def release(number: int, as_json: bool) -> None:
    """Give a task back. The operator and leads may release anyone's."""
    _change(ReleaseTask(number), as_json)


@command("done", "task done 3", group=task)
@task_id
@json_option
def done(number: int, as_json: bool) -> None:
    """Mark a task as done."""
    _change(FinishTask(number), as_json)


@command("list", "task list --unfinished", group=task)
@click.option("--unfinished", is_flag=True, help="Leave out the tasks that are done.")
@json_option
def list_tasks(unfinished: bool, as_json: bool) -> None:
    """List the tasks. One whose holder is down, given up or walled is shown as stuck."""
    result = client().ask(ListTasks(unfinished))
    if as_json:
        output.print_json(result)
    elif result.tasks:
        rows: list[list[output.Cell]] = [
            [
                str(row.id),
                (f"stuck: {row.stuck_because}", "red") if row.stuck else row.state,
                row.agent or "-",
                row.title,
            ]
            for row in result.tasks
        ]
        output.table(["ID", "STATE", "AGENT", "TITLE"], rows)
    else:
        output.say("no tasks; `remuster task add TITLE` adds one")
