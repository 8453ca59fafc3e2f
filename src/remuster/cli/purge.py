"""`purge`."""

import os

import click

from remuster.cli import output
from remuster.cli.options import command, confirm, given_file, json_option, yes_option
from remuster.core.errors import Refusal
from remuster.core.text import printable
from remuster.firstrun import purge as purging
from remuster.fleetfile.locate import locate
from remuster.system.home import home_of


def _line(item: purging.Item, verb: str, kept: str | None) -> str:
    return f"keeping {item.path}: {kept}" if kept else f"{verb} {item.path} ({item.what})"


@command("purge", "purge --dry-run", "purge -f ~/deleted/remuster.yaml --yes")
@click.option("--dry-run", is_flag=True, help="List it, and remove nothing.")
@yes_option
@json_option
def purge(dry_run: bool, yes: bool, as_json: bool) -> None:
    """Remove what remuster has put on this machine for a fleet that is down.

    The fleet file, transcripts, branches and any worktree that holds work all stay.
    """
    file = locate(given_file())
    home = home_of(file)
    if home is None and not os.path.exists(file):
        raise Refusal("no-fleet-file", f"cannot purge {file}: there is no such file, and no fleet is known by it")
    up = purging.why_not_down(home) if home else None
    if home and up and not dry_run:
        raise purging.not_down(home, up)
    items = purging.items(home) if home else []
    kept = [item.kept for item in items]
    if home and not dry_run:
        if not yes:
            click.echo(printable("\n".join(_line(item, "to be removed:", item.kept) for item in items)), err=True)
        confirm(f"Purge the fleet {home.name}?", yes)
        kept = purging.remove(home, items)
    if as_json:
        rows = [
            {"kind": item.kind, "path": item.path, "removed": not (dry_run or why), "kept": why}
            for item, why in zip(items, kept, strict=True)
        ]
        output.print_json({"ok": True, "file": file, "dry_run": dry_run, "down": not up, "items": rows})
        return
    verb = "would remove" if dry_run else "removed"
    lines = [_line(item, verb, why) for item, why in zip(items, kept, strict=True)]
    output.say("\n".join(lines) or "nothing to purge: remuster keeps nothing for this fleet")
    if up:
        output.warn(f"the fleet must be taken down first: {up}")
