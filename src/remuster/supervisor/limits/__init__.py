"""Accounts, usage limits and moves."""

from remuster.supervisor.parts import Parts


def wire(parts: Parts) -> None:
    pass
