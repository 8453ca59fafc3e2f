"""Accounts, usage limits and moves."""

from remuster.supervisor.bus.waker import Waker
from remuster.supervisor.parts import Parts


def wire(parts: Parts, waker: Waker) -> None:
    pass
