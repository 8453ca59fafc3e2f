"""Accounts, usage limits and moves."""

from remuster.supervisor.bus.waker import Waker
from remuster.supervisor.limits.copies import Copies
from remuster.supervisor.limits.headless import Headless
from remuster.supervisor.limits.listing import Listing
from remuster.supervisor.limits.mover import Mover
from remuster.supervisor.limits.recoverer import Recoverer
from remuster.supervisor.parts import Parts


def wire(parts: Parts, waker: Waker) -> None:
    store, config, roster, usage, journal = parts.store, parts.config, parts.roster, parts.usage, parts.journal
    copies = Copies(store, roster)
    mover = Mover(
        store, config, roster, parts.observer, parts.sign_ins, parts.lifecycle, parts.auditor, usage, copies, journal
    )
    mover.serve(parts.router)
    Listing(store, config, roster, parts.observer, parts.preparer, parts.environments, usage).serve(parts.router)
    parts.launcher.before.append(Headless(roster, parts.sign_ins, usage, journal).put_off)
    parts.scans.append(copies.scan)
    recoverer = Recoverer(config, roster, parts.observer, parts.lifecycle, usage, mover, waker, journal)
    parts.view.annotators.append(recoverer.annotate)
    parts.tasks.append(recoverer.run)
    parts.scans.append(recoverer.scan)
