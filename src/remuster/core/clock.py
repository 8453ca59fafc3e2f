"""Moments that survive a change of the wall clock, and durations as people write them."""

import re
from datetime import datetime

from msgspec import Struct

DURATION_PATTERN = r"^\s*(\d+(\.\d+)?|(\d+(\.\d+)?\s*(ms|s|m|h|d)\s*)+)\s*$"
_UNITS = {"ms": 0.001, "s": 1, "m": 60, "h": 3600, "d": 86400}
_LONGEST = 3650 * 86400.0


class Stamp(Struct, frozen=True):
    """A moment on both clocks. `uptime` counts from `boot`, through sleep, and cannot be set."""

    boot: str
    uptime: float
    wall: float

    def since(self, earlier: "Stamp") -> float:
        if self.boot == earlier.boot:
            return self.uptime - earlier.uptime
        # Across boots only the wall clock is left, but the moment is at least as old as this boot.
        return max(self.uptime, self.wall - earlier.wall)

    @property
    def booted_at(self) -> float:
        return self.wall - self.uptime


def iso(epoch: float) -> str:
    return datetime.fromtimestamp(epoch).astimezone().isoformat(timespec="milliseconds")


def iso_or_none(epoch: float | None) -> str | None:
    return None if epoch is None else iso(epoch)


def epoch_of(text: str | None) -> float | None:
    try:
        return datetime.fromisoformat(text or "").timestamp()
    except (ValueError, OverflowError):
        return None


def parse_duration(text: str) -> float:
    """Seconds in `500ms`, `10s`, `1h30m` or a bare number."""
    if len(text) > 40 or not re.match(DURATION_PATTERN, text):
        raise ValueError(f"{text!r} is not a duration; write it like 500ms, 10s, 5m, 24h or a number of seconds")
    parts = re.findall(r"(\d+(?:\.\d+)?)\s*(ms|s|m|h|d)?", text)
    return min(_LONGEST, sum(float(number) * _UNITS[unit or "s"] for number, unit in parts))


def span(seconds: float) -> str:
    """A duration in at most two units, for people."""
    whole = max(0, round(seconds))
    for big, size, small, part in (("d", 86400, "h", 3600), ("h", 3600, "m", 60), ("m", 60, "s", 1)):
        if whole >= size:
            rest = whole % size // part
            return f"{whole // size}{big}" + (f"{rest}{small}" if rest else "")
    return f"{whole}s"
