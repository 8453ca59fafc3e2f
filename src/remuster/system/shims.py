"""Scripts at stable paths in the state folder. Live agents call them, so they outlast a reinstall of the package."""

import os
import shlex
import sys
from pathlib import Path

import remuster
from remuster.system import files
from remuster.system.home import STATE_VARIABLE, Home

_PACKAGE_PARENT = str(Path(remuster.__file__).parent.parent)


def light_program(module: str, *arguments: str) -> tuple[str, ...]:
    """The argv for one of the programs in `remuster.keeper`, without the start-up cost of site-packages."""
    code = f"import sys;sys.path.append(sys.argv.pop(1));from remuster.keeper.{module} import main;main()"
    return (sys.executable, "-I", "-S", "-c", code, _PACKAGE_PARENT, *arguments)


def remuster_program(*arguments: str) -> tuple[str, ...]:
    # -E and -P: an agent's PYTHONPATH, or a folder named remuster where it stands, must not decide what runs.
    return (sys.executable, "-E", "-P", "-m", "remuster", *arguments)


def write_all(home: Home) -> None:
    state = f"export {STATE_VARIABLE}={shlex.quote(str(home.path.parent.parent))}\n"
    # A keeper has its tmux server's environment, which need not say what this machine is called.
    host = f"export REMUSTER_HOST={shlex.quote(os.environ.get('REMUSTER_HOST', ''))}\n"
    start = remuster_program("-f", home.file, "supervise", "--detach")
    ensure = remuster_program("-f", home.file, "mcp", "--connect-only")
    scripts = {
        home.bin / "remuster": f'{state}exec {shlex.join(remuster_program())} "$@"',
        home.libexec / "start-supervisor": f"{state}{host}exec {shlex.join(start)}",
        home.libexec / "ensure-supervisor": f"{state}{host}exec {shlex.join(ensure)}",
        home.libexec / "hook": f'exec {shlex.join(light_program("hook", str(home.path)))} "$@"',
        home.libexec / "relay": f'exec {shlex.join(light_program("relay", str(home.path)))} "$@"',
    }
    for path, body in scripts.items():
        files.write_if_changed(path, f"#!/bin/sh\n{body}\n".encode(), 0o700)
