"""Conversations: watching sessions, adopting them, and telling an agent's story."""

from remuster.api.conversations import Adopt, Why
from remuster.supervisor.conversations.adopter import Adopter
from remuster.supervisor.conversations.teller import Teller
from remuster.supervisor.conversations.watcher import Watcher
from remuster.supervisor.parts import Parts


def wire(parts: Parts) -> None:
    watcher = Watcher(parts.config, parts.environments, parts.panes, parts.exits, parts.reboot)
    parts.scans.append(watcher.scan)
    parts.launcher.before.insert(0, watcher.before_launch)
    adopter = Adopter(
        parts.store,
        parts.config,
        parts.roster,
        parts.environments,
        parts.preparer,
        parts.observer,
        parts.journal,
        parts.router,
    )
    parts.router.on(Adopt, adopter.adopt)
    parts.router.on(Why, Teller(parts.store, parts.config, parts.roster, parts.observer, parts.view).why)
