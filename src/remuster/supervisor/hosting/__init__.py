"""The audit of where sessions are hosted, and rehosting."""

from remuster.core.transitions import Step
from remuster.supervisor.bus.board import Board
from remuster.supervisor.hosting.daemons import Daemons
from remuster.supervisor.hosting.detector import Detector
from remuster.supervisor.hosting.rehoster import Rehoster
from remuster.supervisor.hosting.report import Report
from remuster.supervisor.hosting.way_back import WayBack
from remuster.supervisor.parts import Parts


def wire(parts: Parts, board: Board) -> None:
    config, roster, auditor, journal = parts.config, parts.roster, parts.auditor, parts.journal
    auditor.drivers.append(board.drivers)
    daemons = Daemons(parts.preparer, parts.exits)
    way_back = WayBack(parts.preparer, parts.sign_ins, parts.usage)
    detector = Detector(config, roster, auditor, journal)
    rehoster = Rehoster(
        parts.store, config, roster, auditor, detector, way_back, daemons, parts.stopper, parts.lifecycle, journal
    )
    report = Report(roster, parts.observer, auditor, detector)
    parts.acts[Step.REHOST] = rehoster.rehost
    parts.scans.append(detector.scan)
    parts.view.annotators.append(report.annotate)
    parts.view.summarizers.append(report.summarize)
    rehoster.serve(parts.router)
    report.serve(parts.router)
