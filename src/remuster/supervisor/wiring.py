"""Puts the supervisor together, area by area."""

from remuster.api.cluster import Hosts, ReleaseHost
from remuster.core.errors import Refusal
from remuster.store.writer import Store
from remuster.supervisor import alerts, bus, conversations, hosting, jobs, limits, parking, timeline
from remuster.supervisor.parts import Parts, build
from remuster.supervisor.serving.router import Call
from remuster.system.home import Home


def assemble(home: Home, store: Store) -> Parts:
    parts = build(home, store)
    buses = bus.wire(parts)
    conversations.wire(parts)
    limits.wire(parts, buses.waker)
    hosting.wire(parts, buses.board)
    parks = parking.wire(parts, buses.mail, buses.listeners)
    jobs.wire(parts, parks.here)
    alerts.wire(parts)
    timeline.wire(parts)
    _wire_cluster(parts, buses, parks)
    return parts


def _wire_cluster(parts: Parts, buses: bus.Bus, parks: parking.Parking) -> None:
    """Comes last, to stand in front of every other area. An edit may add `cluster:` to a fleet that is running."""
    wired = False

    def wire(*, running: bool) -> None:
        nonlocal wired
        if parts.config.fleet.cluster and not wired:
            from remuster.supervisor import cluster

            cluster.wire(parts, buses, parks, running=running)
            wired = True

    async def refuse(call: Call, request: Hosts | ReleaseHost) -> None:
        raise Refusal("no-cluster", "cannot look at other machines: the fleet file has no `cluster:` section")

    parts.router.on(Hosts, refuse)
    parts.router.on(ReleaseHost, refuse)
    wire(running=False)
    parts.config.listeners.append(lambda: wire(running=True))
