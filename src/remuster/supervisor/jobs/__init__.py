"""Agents that `remuster run` makes, and what `up` would do."""

from remuster.supervisor.parts import Parts


def wire(parts: Parts) -> None:
    pass
