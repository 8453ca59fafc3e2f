"""The record of what each agent has been doing."""

from remuster.supervisor.parts import Parts
from remuster.supervisor.timeline.recorder import Recorder


def wire(parts: Parts) -> None:
    recorder = Recorder(parts.home, parts.store, parts.roster)
    recorder.serve(parts.router)
    parts.roster.listeners.append(recorder.note)
    parts.scans.append(recorder.tick)
