"""Parking the fleet and bringing it up.

`Parker` and `BringUp` coordinate: they decide that all is clear, and keep the order. They know agents by name, and
reach them through `LocalRoll`, `LocalPark` and `LocalBringUp`, which do all that needs an agent's own machine. In a
cluster, `Others` and `Bringer` ask the same of each other machine, where its `Site` answers.
"""

from dataclasses import dataclass

from remuster.supervisor.bus.listeners import Listeners
from remuster.supervisor.bus.mail import Mail
from remuster.supervisor.parking.blocks import Blocks
from remuster.supervisor.parking.bringer import Bringer
from remuster.supervisor.parking.bringup import BringUp
from remuster.supervisor.parking.ledger import Ledger
from remuster.supervisor.parking.local_bringup import LocalBringUp
from remuster.supervisor.parking.local_park import LocalPark
from remuster.supervisor.parking.local_roll import LocalRoll
from remuster.supervisor.parking.orders import Orders
from remuster.supervisor.parking.others import Others
from remuster.supervisor.parking.parker import Parker
from remuster.supervisor.parking.reports import Reports
from remuster.supervisor.parking.site import Site
from remuster.supervisor.parking.trees import Trees
from remuster.supervisor.parts import Parts


@dataclass(frozen=True)
class Parking:
    orders: Orders
    others: Others
    site: Site
    here: LocalBringUp


def wire(parts: Parts, mail: Mail, listeners: Listeners) -> Parking:
    store, config, roster, journal = parts.store, parts.config, parts.roster, parts.journal
    trees = Trees()
    ledger = Ledger(parts.home, store, config, roster, trees, journal)
    blocks = Blocks(store, roster, trees, journal)
    local_roll = LocalRoll(roster, parts.observer, ledger, trees, blocks)
    local_park = LocalPark(store, roster, ledger, parts.lifecycle, parts.commands, local_roll, mail, journal)
    local_bring_up = LocalBringUp(roster, parts.observer, ledger, trees, parts.lifecycle, mail, listeners)
    reports = Reports(
        store,
        config,
        roster,
        parts.observer,
        parts.preparer,
        parts.environments,
        ledger,
        trees,
        local_roll,
        blocks,
        mail,
    )

    others = Others(config, roster, ledger, local_roll)
    bringer = Bringer(local_bring_up, others)
    bring_up = BringUp(store, config, others.take_roll, bringer)
    parker = Parker(store, local_park, others, bring_up, mail, journal)
    orders = Orders(roster, parts.commands, ledger, others, local_bring_up, bringer, parker, bring_up)

    reports.serve(parts.router)
    orders.serve(parts.router)
    parts.launcher.before.append(orders.make_way)
    parts.view.annotators += [ledger.annotate, blocks.annotate]
    parts.view.summarizers.append(bring_up.summarize)
    parts.tasks.append(orders.carry_on)
    parts.scans.extend([blocks.scan, local_roll.scan])
    site = Site(store, ledger, local_roll, local_park, local_bring_up, parker, bring_up)
    return Parking(orders, others, site, local_bring_up)
