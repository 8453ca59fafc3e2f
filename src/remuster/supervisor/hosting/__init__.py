"""The audit of where sessions are hosted, and rehosting."""

from remuster.supervisor.parts import Parts


def wire(parts: Parts) -> None:
    pass
