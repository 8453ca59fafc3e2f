"""The bus and what stands on it: mail, listeners, waking, the board and MCP."""

from dataclasses import dataclass

from remuster.store.tasks import LocalTasks
from remuster.supervisor.bus.board import Board
from remuster.supervisor.bus.desk import Desk
from remuster.supervisor.bus.listeners import Listeners
from remuster.supervisor.bus.mail import Mail
from remuster.supervisor.bus.tools import Tools
from remuster.supervisor.bus.waker import Waker
from remuster.supervisor.parts import Parts


@dataclass(frozen=True)
class Bus:
    mail: Mail
    listeners: Listeners
    waker: Waker
    board: Board


def wire(parts: Parts) -> Bus:
    mail = Mail(parts.store, parts.config, parts.roster)
    waker = Waker(parts.roster, parts.observer, parts.panes, parts.environments, parts.journal, mail)
    listeners = Listeners(parts.store, parts.roster, parts.observer, mail, waker)
    board = Board(LocalTasks(parts.store), parts.config, parts.roster, parts.observer, parts.router, parts.journal)
    tools = Tools(parts.router, parts.callers, parts.config.refresh)
    for duty in (Desk(mail), listeners, waker, board, tools):
        duty.serve(parts.router)
    parts.launcher.before.append(tools.get_ready)
    parts.hooks.listeners.append(tools.note_call)
    parts.view.annotators.append(listeners.annotate)
    parts.tasks.extend([waker.run, mail.prune_for_ever])
    return Bus(mail, listeners, waker, board)
