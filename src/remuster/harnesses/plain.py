"""Any command. Nothing is known of it but that it runs."""

from remuster.core.fleet import PLAIN
from remuster.core.reading import Reading
from remuster.harnesses.base import Harness, Launch, Live, Order

_RUNNING = Reading(ready=True)


class Plain(Harness):
    name = PLAIN

    def launch(self, order: Order) -> Launch:
        return Launch(order.command, {"REMUSTER_PROMPT": order.message} if order.message else {})

    def read(self, live: Live) -> Reading:
        return _RUNNING
