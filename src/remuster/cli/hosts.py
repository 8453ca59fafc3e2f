"""`hosts`."""

import click

from remuster.api.cluster import Hosts, ReleaseHost
from remuster.cli import output
from remuster.cli.options import client, command, json_option
from remuster.core.clock import span


@command("hosts", "hosts", "hosts --release box2")
@click.option("--release", metavar="NAME", help="Free the name of a machine that is gone for good.")
@json_option
def hosts(release: str | None, as_json: bool) -> None:
    """List the machines of a cluster, as this one last heard from them."""
    if release is not None:
        done = client().ask(ReleaseHost(release))
        if as_json:
            output.print_json(done)
        else:
            output.say(done.message)
        return
    result = client().ask(Hosts())
    if as_json:
        output.print_json(result)
        return
    for problem in result.problems:
        output.say(f"! {problem}", "red")
    output.table(
        ["HOST", "STATE", "AGENTS", "LAST REPORT", "FLEET FILE", "VERSION", "MAIL QUEUED"],
        [
            [
                row.name,
                row.state,
                str(row.agents),
                "-" if row.report_age_s is None or row.state == "here" else f"{span(row.report_age_s)} ago",
                {True: "same", False: "differs", None: "-"}[row.same_file],
                row.version or "-",
                str(row.queued_mail or "-"),
            ]
            for row in result.hosts
        ],
    )
