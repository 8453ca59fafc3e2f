"""Shell completion."""

import contextlib
import sqlite3

import click
from click.shell_completion import get_completion_class

from remuster.cli.options import command
from remuster.core.errors import Refusal
from remuster.fleetfile.locate import locate
from remuster.store import database, records
from remuster.system.home import home_of


@command("completion", "completion fish > ~/.config/fish/completions/remuster.fish")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def completion(ctx: click.Context, shell: str) -> None:
    """Print the script that completes commands, options and agents' names.

    In ~/.bashrc, or after compinit in ~/.zshrc, write: eval "$(remuster completion SHELL)"
    """
    kind = get_completion_class(shell)
    assert kind is not None
    print(kind(ctx.find_root().command, {}, "remuster", "_REMUSTER_COMPLETE").source())


def names(file: str | None) -> list[str]:
    """From the files alone, so that a supervisor which hangs cannot hang a shell."""
    from remuster.fleetfile.load import load

    try:
        file = locate(file)
    except Refusal:
        return []
    home = home_of(file)
    try:
        found = list(load(file).agents)
    except Refusal:
        found = list(saved.agents) if home and (saved := home.saved_fleet()) else []
    if home:
        with (
            contextlib.suppress(Refusal, database.Corrupt, sqlite3.Error),
            contextlib.closing(database.open_to_read(home.database)) as db,
        ):
            found += [record.name for record in records.all_records(db) if record.spec or not record.at_rest]
    return list(dict.fromkeys(found))
