"""Telling the operator who needs them."""

from remuster.supervisor.parts import Parts


def wire(parts: Parts) -> None:
    pass
