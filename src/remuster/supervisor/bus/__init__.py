"""The bus, the board and MCP."""

from remuster.supervisor.bus.mail import Mail
from remuster.supervisor.parts import Parts


def wire(parts: Parts) -> Mail:
    return Mail()
