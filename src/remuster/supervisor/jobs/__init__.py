"""Agents that `remuster run` makes, and what `up` would do."""

from remuster.api.jobs import PreviewUp, Remove, RunJob
from remuster.api.lifecycle import Up
from remuster.supervisor.jobs.agents import Jobs
from remuster.supervisor.jobs.preview import Preview
from remuster.supervisor.parking.local_bringup import LocalBringUp
from remuster.supervisor.parts import Parts


def wire(parts: Parts, bring_up: LocalBringUp) -> None:
    router = parts.router
    jobs = Jobs(parts.store, parts.config, parts.roster, parts.lifecycle, parts.panes, parts.journal, router)
    preview = Preview(parts.config, parts.roster, parts.environments, parts.observer, bring_up)
    router.on(RunJob, jobs.run)
    router.on(Remove, jobs.remove)
    router.on(PreviewUp, preview.preview)
    router.around(Up, preview.with_warnings)
