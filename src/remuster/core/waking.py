"""When to ring an agent that has unread mail."""

from msgspec import Struct
from msgspec.structs import replace

from remuster.core.words import Activity

MOST_LOST = 3
MOST_REMINDERS = 2
REMIND_AFTER = 60.0
_QUIET_AFTER = 30.0


class Rings(Struct, frozen=True):
    """The rings given to one process since it last read its mail. Times are on a monotonic clock."""

    through: int = 0  # The newest message that it has been rung for.
    at: float = 0.0
    outstanding: bool = False
    idle_since: float | None = None
    in_a_row: int = 0
    lost: int = 0
    reminders: int = 0

    @property
    def exhausted(self) -> bool:
        return self.lost >= MOST_LOST or (self.reminders >= MOST_REMINDERS and not self.outstanding)


def observed(rings: Rings, activity: Activity, *, heard: bool, patience: float, now: float) -> Rings:
    """A notice waits behind a turn or a dialog, so only time spent idle counts toward its being lost."""
    if not rings.outstanding:
        return rings
    if heard:
        return replace(rings, outstanding=False, idle_since=None, lost=0)
    if activity is not Activity.IDLE:
        return replace(rings, idle_since=None)
    if rings.idle_since is None:
        return replace(rings, idle_since=now)
    if now - rings.idle_since < patience:
        return rings
    return replace(rings, outstanding=False, idle_since=None, lost=rings.lost + 1)


def wait_before_ring(rings: Rings, activity: Activity, newest: int, now: float) -> float | None:
    """Seconds until the next ring is due; None if none is, as things stand."""
    if rings.outstanding or activity not in (Activity.IDLE, Activity.BUSY):
        return None
    if rings.through == 0:
        return 0
    if activity is Activity.BUSY:  # It has been told, and reads the rest with what it was told of.
        return None
    if newest > rings.through:
        return max(0, rings.at + min(2.0 ** (rings.in_a_row - 1), _QUIET_AFTER) - now)
    if rings.exhausted:
        return None
    return 0 if rings.lost else max(0, rings.at + REMIND_AFTER - now)


def rung(rings: Rings, newest: int, now: float) -> Rings:
    news = newest > rings.through
    return Rings(
        through=newest,
        at=now,
        outstanding=True,
        in_a_row=min(rings.in_a_row, 8) + 1 if now - rings.at < 2 * _QUIET_AFTER else 1,
        lost=min(rings.lost, MOST_LOST - 1) if news else rings.lost,
        reminders=0 if news else rings.reminders + (not rings.lost),
    )
