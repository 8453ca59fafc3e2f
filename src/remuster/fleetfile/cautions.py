"""What is valid in a fleet file but probably not meant, or not so on this machine."""

import os
from collections import defaultdict
from collections.abc import Mapping

from remuster.core.fleet import PLAIN, AgentSpec, Fleet
from remuster.core.words import Role
from remuster.system import git, programs


def find_program(spec: AgentSpec, fleet_file: str, program: str, search_path: str | None) -> str | None:
    """A relative path is tried from the agent's directory, and then from the fleet file's."""
    places = (spec.workdir, spec.dir, os.path.dirname(fleet_file))
    return next(filter(None, (programs.find(program, place, search_path) for place in places)), None)


def cautions(fleet: Fleet, env: Mapping[str, str], host: str | None) -> list[str]:
    """`host` is this machine's name in a cluster; other machines' agents are not looked at."""
    found = []
    trees: dict[str, list[str]] = defaultdict(list)
    for spec in fleet.agents.values():
        if spec.command is None or spec.host != host:
            continue
        if not os.path.isdir(spec.dir):
            found.append(f"{spec.name}: the directory {spec.dir} does not exist ({spec.origin})")
        elif spec.worktree and not git.top_level(spec.dir):
            found.append(f"{spec.name}: worktree needs a git repo, and {spec.dir} is none ({spec.origin})")
        elif spec.role is Role.MEMBER and (top := spec.workdir if spec.worktree else git.top_level(spec.dir)):
            trees[top].append(spec.name)
        if not find_program(spec, fleet.file, spec.command[0], spec.env.get("PATH", env.get("PATH"))):
            found.append(f"{spec.name}: the program {spec.command[0]} is not installed or not on PATH ({spec.origin})")
        if spec.harness != PLAIN and spec.resume_command:
            found.append(f"{spec.name}: resume_command is for plain agents; {spec.harness} is resumed by id")
        if spec.harness != PLAIN and spec.wake == "type":
            found.append(f"{spec.name}: wake is for plain agents; {spec.harness} is woken without typing")
        if spec.on_limit == "move" and len(spec.accounts) < 2:
            found.append(f"{spec.name}: on_limit is move, but it has no second account to move to ({spec.origin})")
    for top, names in trees.items():
        if len(names) > 1:
            found.append(f"{', '.join(names)} share the working tree {top}; `worktree: BRANCH` gives each its own")
    return found
