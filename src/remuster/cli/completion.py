"""Shell completion."""

from remuster.client import Client
from remuster.core.errors import Refusal


def names(file: str | None) -> list[str]:
    try:
        fleet = Client(file).home().saved_fleet()
    except Refusal:
        return []
    return list(fleet.agents) if fleet else []
