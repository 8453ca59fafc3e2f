"""Conversations: watching sessions, adopting and resuming them, and telling their story."""

from remuster.supervisor.parts import Parts


def wire(parts: Parts) -> None:
    pass
