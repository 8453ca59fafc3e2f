"""The duties that every area of the supervisor builds on. Only wiring code sees them all at once."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

from remuster.core.transitions import Step
from remuster.store.writer import Store
from remuster.supervisor.acting.judge import Judge
from remuster.supervisor.acting.launcher import Launcher
from remuster.supervisor.acting.preparer import Preparer
from remuster.supervisor.acting.reboot import Reboot
from remuster.supervisor.acting.reviver import Act, Reviver
from remuster.supervisor.acting.stopper import Stopper
from remuster.supervisor.observing.auditor import Auditor
from remuster.supervisor.observing.exits import Exits
from remuster.supervisor.observing.leads import Leads
from remuster.supervisor.observing.observer import Observer
from remuster.supervisor.observing.panes import Panes
from remuster.supervisor.observing.sign_ins import SignIns
from remuster.supervisor.observing.usage import Usage
from remuster.supervisor.serving.callers import Callers
from remuster.supervisor.serving.commands import Commands
from remuster.supervisor.serving.hooks import Hooks
from remuster.supervisor.serving.lifecycle import Lifecycle
from remuster.supervisor.serving.rolling import Rolling
from remuster.supervisor.serving.router import Router
from remuster.supervisor.serving.view import View
from remuster.supervisor.state.config import Config
from remuster.supervisor.state.environments import Environments
from remuster.supervisor.state.journal import Journal
from remuster.supervisor.state.roster import Agent, Roster
from remuster.system.home import Home

Work = Callable[[], Awaitable[object]]


@dataclass(frozen=True)
class Parts:
    """`acts` are the reviver's. `tasks` run for the supervisor's life and `scans` on every tick; with no supervisor,
    neither does. `farewells` run as it ends."""

    home: Home
    store: Store
    journal: Journal
    config: Config
    roster: Roster
    environments: Environments
    exits: Exits
    panes: Panes
    leads: Leads
    callers: Callers
    observer: Observer
    stopper: Stopper
    judge: Judge
    reboot: Reboot
    preparer: Preparer
    sign_ins: SignIns
    usage: Usage
    auditor: Auditor
    launcher: Launcher
    lifecycle: Lifecycle
    commands: Commands
    hooks: Hooks
    view: View
    router: Router
    acts: dict[Step, Act]
    tasks: list[Work] = field(default_factory=list)
    scans: list[Work] = field(default_factory=list)
    farewells: list[Work] = field(default_factory=list)


def build(home: Home, store: Store) -> Parts:
    journal = Journal(store)
    config = Config(home, journal, writable=store.writable)
    roster = Roster(store, config)
    environments = Environments(store, config)
    exits = Exits()
    panes = Panes(store, config, roster, environments)
    leads = Leads(store, config, roster, panes, journal)
    callers = Callers(home, roster, panes, leads)
    observer = Observer(home, roster, panes, exits, journal, supervising=store.writable)
    stopper = Stopper(store, roster, panes, exits, observer)
    judge = Judge(home, store, config, roster, observer, stopper, panes, journal)
    reboot = Reboot(home, store, roster, judge, journal)
    preparer = Preparer(home, config, environments)
    sign_ins = SignIns(preparer)
    usage = Usage(store, config, roster, sign_ins)
    auditor = Auditor(config, roster, panes, environments)
    launcher = Launcher(home, store, config, roster, environments, preparer, panes, exits, observer, journal, usage)
    lifecycle = Lifecycle(store, roster, observer, preparer)
    rolling = Rolling(store, roster, observer, preparer, lifecycle)
    commands = Commands(home, store, config, roster, environments, lifecycle, rolling, panes, exits)
    hooks = Hooks(roster, observer)
    view = View(home, store, config, roster, observer, panes, journal)
    router = Router()
    for duty in (launcher, commands, hooks, view):
        duty.serve(router)
    launcher.before.append(leads.make_way)
    hooks.listeners.append(usage.hear)
    view.annotators += [leads.annotate, usage.annotate, rolling.annotate]

    async def launch(agent: Agent) -> None:
        await stopper.dismiss(agent.record.run)
        await launcher.launch(agent)

    acts: dict[Step, Act] = {
        Step.CONCLUDE: judge.conclude,
        Step.END: stopper.end,
        Step.SWEEP: stopper.sweep,
        Step.LAUNCH: launch,
    }
    return Parts(
        home=home,
        store=store,
        journal=journal,
        config=config,
        roster=roster,
        environments=environments,
        exits=exits,
        panes=panes,
        leads=leads,
        callers=callers,
        observer=observer,
        stopper=stopper,
        judge=judge,
        reboot=reboot,
        preparer=preparer,
        sign_ins=sign_ins,
        usage=usage,
        auditor=auditor,
        launcher=launcher,
        lifecycle=lifecycle,
        commands=commands,
        hooks=hooks,
        view=view,
        router=router,
        acts=acts,
        tasks=[Reviver(roster, observer, journal, acts).run, rolling.run, commands.finish_stopping],
        scans=[reboot.beat, stopper.note_descendants, leads.relabel],
    )
