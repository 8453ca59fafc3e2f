"""One fleet on several machines. Each supervisor goes on minding its own agents, and this stands in front of it."""

from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

from remuster.api.accounts import Move
from remuster.api.base import Request
from remuster.api.bus import CheckLive, ReadHistory
from remuster.api.cluster import AwaitRead, Hosts, ReleaseHost
from remuster.api.conversations import Why
from remuster.api.hosting import Audit, Rehost
from remuster.api.jobs import Remove
from remuster.api.lifecycle import Down, Greet, Restart, Start, Stop, Up
from remuster.api.looking import Events, Locate, Status
from remuster.api.parking import ReportBlocked, ReportParked
from remuster.api.timeline import ReadTimelines
from remuster.store.tasks import LocalTasks
from remuster.supervisor.bus import Bus
from remuster.supervisor.cluster.board import SharedTasks
from remuster.supervisor.cluster.courier import Courier
from remuster.supervisor.cluster.dispatch import Dispatch
from remuster.supervisor.cluster.errands import Answerer, Asker, RemoteCall
from remuster.supervisor.cluster.link import Link
from remuster.supervisor.cluster.membership import Membership
from remuster.supervisor.cluster.overview import Overview, without_problems
from remuster.supervisor.cluster.peers import Peers
from remuster.supervisor.cluster.reporter import Reporter
from remuster.supervisor.cluster.surveys import Surveys
from remuster.supervisor.cluster.vigil import Vigil
from remuster.supervisor.parking import Parking
from remuster.supervisor.parts import Parts
from remuster.supervisor.serving.router import Call, Handler
from remuster.supervisor.waiting import spawn

Q = TypeVar("Q", bound=Request[Any])
Wrapper = Callable[[Handler[Q], Call, Q], Awaitable[Any]]

# These go to the machine of the agent that they name. None carries a command line or a secret.
_FOR_ONE_AGENT: dict[type[Request[Any]], str] = {
    CheckLive: "check",
    Events: "list the events of",
    Move: "move",
    ReadHistory: "show the mail of",
    Rehost: "rehost",
    ReportBlocked: "report for",
    ReportParked: "park for",
    Why: "explain",
}
_FOR_SEVERAL: tuple[type[Any], ...] = (Start, Stop, Restart, Remove)


def wire(parts: Parts, bus: Bus, parking: Parking, *, running: bool) -> None:
    """`running` is true where the supervisor has started its tasks already."""
    store, config, roster, router = parts.store, parts.config, parts.roster, parts.router
    link = Link(parts.home, config, parts.environments, parts.journal, supervising=store.writable)
    peers = Peers(store, config, roster)
    reporter = Reporter(config, roster, parts.view)
    asker, answerer = Asker(link), Answerer(config, router, reporter.publish)
    membership = Membership(link, peers, reporter, roster, parts.commands, router)
    courier = Courier(store, link, peers, asker, bus.mail)
    overview = Overview(store, config, parts.view, link, peers, asker)
    dispatch = Dispatch(config, roster, link, peers, asker)
    surveys = Surveys(link, peers, asker)
    tasks = SharedTasks(store, link)

    def in_front(request: type[Q], wrapper: Wrapper[Q]) -> None:
        async def choose(inner: Handler[Q], call: Call, one: Q) -> Any:
            alone = isinstance(call, RemoteCall) or config.host is None
            return await (inner(call, one) if alone else wrapper(inner, call, one))

        router.around(request, choose)

    router.around(Status, without_problems)
    in_front(Up, membership.up)
    in_front(Down, membership.down)
    in_front(Greet, membership.greet)
    in_front(ReleaseHost, membership.release)
    in_front(Status, overview.status)
    in_front(Hosts, overview.hosts)
    in_front(Locate, overview.locate)
    in_front(Audit, surveys.audit)
    in_front(ReadTimelines, surveys.timelines)
    for request, verb in _FOR_ONE_AGENT.items():
        in_front(request, dispatch.to_its_host(verb))
    in_front(Why, overview.why)
    for several in _FOR_SEVERAL:
        in_front(several, dispatch.to_their_hosts)
    in_front(Stop, parking.orders.stop)
    router.on(AwaitRead, courier.await_read)
    answerer.allowed |= {
        Status,
        Audit,
        ReadTimelines,
        AwaitRead,
        *_FOR_ONE_AGENT,
        *_FOR_SEVERAL,
        *parking.site.serve(router),
    }

    link.arrivals += [membership.claim, peers.follow, tasks.restore, answerer.listen, reporter.publish]
    link.duties += [reporter.run, courier.send, courier.receive, tasks.follow]
    link.visits.append(peers.catch_up)
    peers.released.append(courier.give_up_on)
    parts.launcher.before.append(membership.before_launch)
    parts.scans.append(Vigil(store, roster, link, peers, parts.journal).scan)
    parts.farewells.append(membership.farewell)
    for listeners in (roster.listeners, bus.mail.listeners, parts.journal.listeners):
        listeners.append(reporter.note_change)

    def follow_file() -> None:
        if config.host and not bus.mail.abroad:
            bus.mail.abroad, parking.others.reach = courier, surveys
            roster.elsewhere = peers.host_of
            bus.board.keep_in(tasks.reloaded())
        elif bus.mail.abroad and not config.host:
            bus.mail.abroad = parking.others.reach = roster.elsewhere = None
            bus.board.keep_in(LocalTasks(store))

    follow_file()
    config.listeners.append(follow_file)
    if running:
        spawn(link.run())
    else:
        parts.tasks.append(link.run)
