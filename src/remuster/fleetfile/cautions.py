"""What is valid in a fleet file but probably not meant, or not so on this machine."""

import os
import re
from collections import defaultdict
from collections.abc import Iterator, Mapping

from remuster import harnesses
from remuster.core.fleet import PLAIN, AgentSpec, Fleet
from remuster.core.words import Role
from remuster.system import delivery, git, programs


def find_program(spec: AgentSpec, fleet_file: str, program: str, search_path: str | None) -> str | None:
    """A relative path is tried from the agent's directory, and then from the fleet file's."""
    places = (spec.workdir, spec.dir, os.path.dirname(fleet_file))
    return next(filter(None, (programs.find(program, place, search_path) for place in places)), None)


def obstacles(spec: AgentSpec, fleet_file: str, env: Mapping[str, str]) -> list[str]:
    """What would keep an agent that has a command from starting on this machine."""
    assert spec.command is not None
    found = []
    if not os.path.isdir(spec.dir):
        found.append(f"the directory {spec.dir} does not exist")
    elif spec.worktree and not git.top_level(spec.dir):
        found.append(f"worktree needs a git repo, and {spec.dir} is none")
    if not find_program(spec, fleet_file, spec.command[0], spec.env.get("PATH", env.get("PATH"))):
        found.append(f"the program {spec.command[0]} is not installed or not on PATH")
    return [f"{obstacle} ({spec.origin})" for obstacle in found]


def _oddities(spec: AgentSpec) -> Iterator[str]:
    program, *words = spec.command or ("",)
    if re.match(r"\w+=", program):
        yield "no shell runs its command, so a variable goes under `env:`"
    if sign := next((word for word in words if word in ("&&", "||", "|", ">", ">>", "2>&1")), None):
        yield f"no shell runs its command, so {sign} is an argument like any other; write `[sh, -c, '...']`"
    if "$" in spec.dir and not os.path.isdir(spec.dir):
        yield "variables in dir are not expanded; write ~ for your home"
    if spec.worktree and git.top_level(spec.dir) not in (None, os.path.realpath(spec.dir)):
        yield "dir is not the top of its repo, so its worktree is made inside the repo and it runs at the top of that"
    usual = harnesses.name_for(spec.command[0]) if spec.command else PLAIN
    if PLAIN not in (usual, spec.harness) and usual != spec.harness:
        yield f"its program is {usual}, and its harness is {spec.harness}; give it `harness: {usual}`"
    if spec.harness != PLAIN and spec.resume_command:
        yield f"resume_command is for plain agents; {spec.harness} is resumed by id"
    if spec.harness != PLAIN and spec.wake == "type":
        yield f"wake is for plain agents; {spec.harness} is woken without typing"
    if spec.on_limit == "move" and len(spec.accounts) < 2:
        yield "on_limit is move, but it has no second account to move to"


def receiver_cautions(fleet: Fleet, env: Mapping[str, str]) -> list[str]:
    found = []
    for number, receiver in enumerate(fleet.notify, 1):
        if receiver.command is None:
            found += [] if delivery.has_apprise() else [f"notify entry {number}: {delivery.NO_APPRISE}"]
        elif not programs.find(receiver.command[0], os.path.dirname(fleet.file), env.get("PATH")):
            found.append(f"notify entry {number}: the program {receiver.command[0]} is not installed or not on PATH")
    return found


def cautions(fleet: Fleet, env: Mapping[str, str], host: str | None) -> list[str]:
    """`host` is this machine's name in a cluster; other machines' agents are not looked at."""
    found = []
    trees: dict[str, list[str]] = defaultdict(list)
    for spec in fleet.agents.values():
        if spec.command is None or spec.host != host:
            continue
        found += [f"{spec.name}: {obstacle}" for obstacle in obstacles(spec, fleet.file, env)]
        found += [f"{spec.name}: {oddity} ({spec.origin})" for oddity in _oddities(spec)]
        if spec.role is Role.MEMBER and os.path.isdir(spec.dir) and (top := git.top_level(spec.dir)):
            trees[os.path.realpath(spec.workdir) if spec.worktree else top].append(spec.name)
    for top, names in trees.items():
        if len(names) > 1:
            found.append(f"{', '.join(names)} share the working tree {top}; `worktree: BRANCH` gives each its own")
    return found + receiver_cautions(fleet, env)
