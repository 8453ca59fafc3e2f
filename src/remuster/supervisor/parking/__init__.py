"""Parking the fleet and bringing it up."""

from remuster.supervisor.bus.mail import Mail
from remuster.supervisor.parts import Parts


def wire(parts: Parts, mail: Mail) -> None:
    pass
