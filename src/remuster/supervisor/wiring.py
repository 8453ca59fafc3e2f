"""Puts the supervisor together, area by area."""

from remuster.store.writer import Store
from remuster.supervisor import alerts, bus, conversations, hosting, jobs, limits, parking, timeline
from remuster.supervisor.parts import Parts, build
from remuster.system.home import Home


def assemble(home: Home, store: Store) -> Parts:
    parts = build(home, store)
    buses = bus.wire(parts)
    conversations.wire(parts)
    limits.wire(parts, buses.waker)
    hosting.wire(parts, buses.board)
    parking.wire(parts, buses.mail)
    jobs.wire(parts)
    alerts.wire(parts)
    timeline.wire(parts)
    return parts
