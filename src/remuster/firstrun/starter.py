"""Writes a first fleet file."""

import itertools
import json
import os
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Any

from remuster import harnesses
from remuster.core.errors import Refusal
from remuster.core.fleet import Fleet
from remuster.core.words import RESERVED_NAMES
from remuster.fleetfile.agents import name_for
from remuster.fleetfile.load import parse
from remuster.harnesses import providers
from remuster.harnesses.base import Cli
from remuster.system import files, git, programs
from remuster.system.home import known_homes

Keys = dict[str, Any]
_NOT_TEXT = frozenset({"null", "true", "false", "yes", "no", "on", "off"})
_REMARKS = {
    "command": "add flags as you would type them",
    "secrets": "taken from your shell by `up` and never stored; {file: PATH} or {command: [...]} outlasts a reboot",
    "pass_env": "passed on from your shell by `up`; put a value under `env:` to keep it through a reboot",
}
_MORE = """\
  # search:
  #   dir: {dir}
  #   worktree: feature/search     # a git worktree of its own, on this branch
  #   prompt: Work through TODO.md

# notify: [ntfy://your-topic]      # be told when an agent needs you
"""


def unique(name: str, taken: Collection[str]) -> str:
    folded = {other.casefold() for other in (*taken, *RESERVED_NAMES)}
    numbered = (f"{name[:58]}-{number}" for number in itertools.count(2))
    return next(one for one in itertools.chain([name], numbered) if one.casefold() not in folded)


def is_line(text: str) -> bool:
    """Whether a fleet file can hold this as a path or a label."""
    return bool(text) and not re.search("[\x00-\x1f\x7f-\x9f\ud800-\udfff]", text)


def written_path(path: str, file: str) -> str:
    """Relative where it is under the fleet file's folder."""
    relative = os.path.relpath(path, os.path.dirname(file))
    if relative.partition("/")[0] == "..":
        return files.shown(path)
    return f"./{relative}" if relative.startswith("~") else relative


def _flow(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_flow(key)}: {_flow(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(map(_flow, value)) + "]"
    if re.fullmatch(r"\.|(--?[^\W\d]|[^\W\d]|~/|\.?/)[\w./=-]*", value) and value.lower() not in _NOT_TEXT:
        return str(value)
    quoted = json.dumps(value, ensure_ascii=False)
    return "".join(char if char.isprintable() else f"\\U{ord(char):08x}" for char in quoted)


def _block(keys: Keys, indent: str) -> list[str]:
    lines = []
    for key, value in keys.items():
        lines += [f"{indent}# {_REMARKS[key]}"] if key in _REMARKS and indent == "  " else []
        if key == "secrets":
            lines += [f"{indent}{key}:", *(f"{indent}  {name}: {_flow(ref)}" for name, ref in value.items())]
        else:
            lines.append(f"{indent}{key}: {_flow(value)}")
    return lines


def _render(name: str, socket: str | None, defaults: Keys, agents: Mapping[str, Keys]) -> str:
    lines = ["# A remuster fleet. `remuster check` checks this file, and `remuster up` starts the agents."]
    lines += [f"name: {_flow(name)}"]
    lines += (
        ["", "# The tmux server that your sessions are in.", f"tmux: {_flow({'socket': socket})}"] if socket else []
    )
    lines += ["", "defaults:", *_block(defaults, "  ")] if defaults else []
    lines += ["", "agents:"]
    for agent, keys in agents.items():
        one_line = len(keys) == 1
        lines += [f"  {_flow(agent)}: {_flow(keys)}"] if one_line else [f"  {_flow(agent)}:", *_block(keys, "    ")]
    return "\n".join([*lines, _MORE.format(dir=_flow(next(iter(agents.values()))["dir"]))])


def provider_keys(cli: Cli, env: Mapping[str, str]) -> Keys:
    """References to the shell's provider settings, and never their values."""
    names = [name for name in cli.provider_settings(env) if name != cli.config_variable]
    keys = {
        "secrets": {name: {"env": name} for name in names if providers.is_credential(name)},
        "pass_env": [name for name in names if not providers.is_credential(name)],
    }
    return {key: value for key, value in keys.items() if value}


def config_keys(cli: Cli, config_dir: str) -> Keys:
    """Written out, because after a reboot no shell is there to say where the conversations are."""
    return {"env": {cli.config_variable: config_dir}} if is_line(config_dir) else {}


def refuse_to_overwrite(file: str) -> None:
    if os.path.lexists(file):
        raise Refusal("exists", f"cannot write {file}: it is there already; edit it, or choose another with -f PATH")


def write(file: str, defaults: Keys, agents: Mapping[str, Keys], socket: str | None = None, mode: int = 0o666) -> Fleet:
    taken = [home.name for home in known_homes() if home.file != file]
    name = unique(name_for(os.path.dirname(file), "fleet"), taken)
    text = _render(name, socket, defaults, agents).encode()
    fleet = parse(text, file)
    try:
        fd = os.open(file, os.O_WRONLY | os.O_CREAT | os.O_EXCL, mode)
    except OSError as error:
        raise Refusal("cannot-write", f"cannot write {file}: {error.strerror}") from None
    try:
        with open(fd, "wb") as stream:
            stream.write(text)
    except OSError as error:
        os.unlink(file)  # Half a file would be in the way of the next try.
        raise Refusal("cannot-write", f"cannot write {file}: {error.strerror}") from None
    return fleet


def installed(env: Mapping[str, str]) -> list[Cli]:
    return [cli for cli in harnesses.CLIS if programs.find(cli.programs[0], "/", env.get("PATH"))]


def _repos(directory: str) -> Sequence[str]:
    below = (os.path.join(directory, name) for name in sorted(os.listdir(directory)) if not name.startswith("."))
    found = [path for path in (directory, *below) if git.is_top(path) and is_line(path)]
    return list({os.path.realpath(path): path for path in reversed(found)}.values())[::-1]


def from_repos(file: str, directory: str, env: Mapping[str, str]) -> tuple[Fleet, list[str]]:
    """An agent for each git repo at and just below `directory`, or one for the directory itself; and notes on it."""
    clis, repos, notes = installed(env), _repos(directory), []
    cli = (clis or harnesses.CLIS)[0]
    if not clis:
        notes.append(f"no agent CLI is installed yet; install {cli.title}, or change `command` to another program")
    notes += [f"{other.title} is installed too: give an agent `command: [{other.programs[0]}]`" for other in clis[1:]]
    notes += [] if repos else ["there is no git repo here or just below, so the one agent runs in this directory"]
    defaults: Keys = {"command": [cli.programs[0]]} | provider_keys(cli, env)
    if env.get(cli.config_variable):
        defaults |= config_keys(cli, cli.config_dir(env, directory))
    agents: dict[str, Keys] = {}
    for repo in repos or [directory]:
        agents[unique(name_for(repo), agents)] = {"dir": written_path(repo, file)}
    return write(file, defaults, agents), notes
