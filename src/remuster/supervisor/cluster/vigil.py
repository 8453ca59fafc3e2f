"""Puts in the journal each time that another machine falls silent, and each time that it is back."""

from remuster.core.cluster import SILENT_AFTER
from remuster.core.text import counted
from remuster.supervisor.cluster.link import Link
from remuster.supervisor.cluster.peers import Peers
from remuster.supervisor.journal import Journal


class Vigil:
    def __init__(self, link: Link, peers: Peers, journal: Journal) -> None:
        self._link = link
        self._peers = peers
        self._journal = journal
        self._reporting: dict[str, bool] = {}

    async def scan(self) -> None:
        could_hear = self._link.connected_for >= SILENT_AFTER
        for host, heard in self._peers.heard.items():
            before, agents = self._reporting.get(host), heard.report.agents
            if heard.fresh:
                self._reporting[host] = True
                if before is False:
                    self._journal.add("host-back", None, f"{host} reports again", host=host)
            elif before and could_hear and agents and not heard.report.down:
                self._reporting[host] = False
                message = f"{host} has fallen silent, and its {counted(len(agents), 'agent')} cannot be seen"
                self._journal.add("host-silent", None, message, host=host)
