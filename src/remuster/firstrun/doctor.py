"""Checks that this machine can run the fleet. It starts no agent and no supervisor, and fetches no secret."""

import os
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor

from remuster import harnesses
from remuster.core.errors import Refusal
from remuster.core.fleet import AgentSpec, Fleet
from remuster.core.text import counted
from remuster.firstrun import clis, machine
from remuster.firstrun.findings import Finding
from remuster.fleetfile import cautions
from remuster.fleetfile.load import load
from remuster.fleetfile.locate import locate
from remuster.harnesses import providers
from remuster.system.home import Home, home_for, home_of
from remuster.system.host import host_name


def _fleet(given: str | None) -> tuple[Fleet | None, Home | None, Finding]:
    try:
        file = locate(given)
    except Refusal as refusal:
        message, _, mend = refusal.message.partition("; ")
        return None, None, Finding("fleet file", "warn", message, mend or "run `remuster init`, or give -f PATH")
    try:
        fleet = load(file)
        message = f"{file} is good: the fleet {fleet.name} has {counted(len(fleet.agents), 'agent')}"
        return fleet, home_for(fleet), Finding("fleet file", "ok", message)
    except Refusal as refusal:
        home, mend = home_of(file), "mend the file, and try it with `remuster check`"
        return home.saved_fleet() if home else None, home, Finding("fleet file", "fail", refusal.message, mend)


def _agents(fleet: Fleet, specs: list[AgentSpec], shell: Mapping[str, str]) -> Iterator[Finding]:
    for spec in specs:
        for obstacle in cautions.obstacles(spec, fleet.file, shell):
            cli = harnesses.running(spec.command or ()) if obstacle.startswith("the program") else None
            mend = f"install it, as with {clis.install(cli)}" if cli else "put that right, or change the fleet file"
            yield Finding("agents", "fail", f"{spec.name}: {obstacle}", mend)
    for name, ref in dict.fromkeys(secret for spec in specs for secret in spec.secrets.items()):
        if (ref.env and not shell.get(ref.env)) or (ref.file and not os.access(ref.file, os.R_OK)):
            why = f"{ref.env} is not set in this shell" if ref.env else f"{ref.file} cannot be read"
            mend = "provide it before `remuster up`, or change its source in the fleet file"
            yield Finding("secrets", "fail" if ref.required else "warn", f"the secret {name}: {why}", mend)
    for warning in providers.warnings(specs, shell):
        message, _, mend = warning.partition("; ")
        yield Finding("environment", "warn", message, mend)
    troubles = cautions.receiver_cautions(fleet, shell)
    for trouble in troubles:
        message, _, mend = trouble.partition("; ")
        yield Finding("alerts", "warn", message, mend or "install it, or change the fleet file")
    if fleet.notify and not troubles:
        yield Finding("alerts", "ok", f"{counted(len(fleet.notify), 'receiver')} set up")


def _clis(uses: list[clis.Use]) -> Iterator[Finding]:
    with ThreadPoolExecutor(4) as pool:
        versions = pool.map(clis.version, {use.program: use for use in uses}.values())
        sign_ins = pool.map(clis.sign_in, {clis.sign_in_key(use): use for use in reversed(uses)}.values())
        yield from dict.fromkeys([*versions, *sign_ins])
    yield from clis.trust(uses)
    yield from clis.hooks(uses)


def examine(given: str | None, shell: Mapping[str, str]) -> Iterator[Finding]:
    """`given` is what -f gave, if anything."""
    fleet, home, about_file = _fleet(given)
    host = host_name() if fleet and fleet.cluster else None
    specs = [spec for spec in fleet.agents.values() if spec.command and spec.host == host] if fleet else []
    yield machine.program("tmux", "-V", needed=True)
    yield machine.program("git", "--version", needed=any(spec.worktree for spec in specs))
    yield machine.file_limits(len(specs))
    yield about_file
    if fleet:
        yield from _agents(fleet, specs, shell)
    uses = list(clis.uses(fleet, specs, shell) if fleet else clis.bare_uses(shell))
    if not fleet and not uses:
        yield Finding("agents", "warn", "no agent CLI is installed", " or ".join(map(clis.install, harnesses.CLIS)))
    yield from _clis(uses)
    if home:
        yield from machine.state(home)
