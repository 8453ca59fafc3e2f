"""Telling the operator who needs them."""

from remuster.supervisor.alerts.lookout import Lookout
from remuster.supervisor.alerts.outbox import Outbox
from remuster.supervisor.parts import Parts


def wire(parts: Parts) -> None:
    if not parts.store.writable:
        return
    outbox = Outbox(parts.store, parts.config, parts.environments, parts.journal)
    lookout = Lookout(parts.store, parts.config, parts.roster, parts.view, parts.journal, outbox)
    parts.roster.listeners.append(lookout.on_change)
    parts.journal.listeners.append(lookout.on_event)
    parts.farewells.append(outbox.flush)
    parts.view.summarizers.append(outbox.summarize)
    parts.tasks.extend([lookout.run, outbox.run])
    parts.scans.append(lookout.scan)
