"""All that remuster knows of each agent CLI. A new harness is a package here and an entry in `CLIS`."""

import os
from collections.abc import Sequence

from remuster.core.fleet import PLAIN
from remuster.harnesses.base import Cli, Harness
from remuster.harnesses.claude import Claude
from remuster.harnesses.codex import Codex
from remuster.harnesses.plain import Plain

CLIS: tuple[Cli, ...] = (Claude(), Codex())
_ALL: dict[str, Harness] = {harness.name: harness for harness in (*CLIS, Plain())}


def get(name: str) -> Harness:
    return _ALL[name]


def cli(name: str) -> Cli:
    """The harness of a conversation or an account, which is never the plain one."""
    return next(harness for harness in CLIS if harness.name == name)


def name_for(program: str) -> str:
    return next((harness.name for harness in CLIS if os.path.basename(program) in harness.programs), PLAIN)


def running(argv: Sequence[str]) -> Cli | None:
    """The CLI that a process with this command line is."""
    return next((harness for harness in CLIS if harness.is_program(argv)), None)
