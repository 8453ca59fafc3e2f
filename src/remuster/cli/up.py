"""`up`."""

import click

from remuster.api.lifecycle import Up
from remuster.cli import output
from remuster.cli.options import Duration, agent_names, client, command, json_option
from remuster.client import own_environment


@command("up", "up")
@click.option("--fresh", is_flag=True, help="Give each agent that is started a new conversation.")
@click.option(
    "--accept", multiple=True, metavar="NAME", shell_complete=agent_names, help="Take a held agent's new HEAD."
)
@click.option("--timeout", type=Duration(), help="How long each parked agent has to resume. Default: 2m.")
@json_option
def up(fresh: bool, accept: tuple[str, ...], timeout: float | None, as_json: bool) -> int:
    """Start the supervisor and every agent that is not running: leads first, then members."""
    with output.progress(as_json) as on_progress:
        result = client().ask(Up(fresh, accept, timeout, own_environment()), on_progress)
    return output.outcomes(result, as_json)
