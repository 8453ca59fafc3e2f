"""Waking a CLI through its own routes."""

from remuster.harnesses.bell import Bell


class CodexBell(Bell):
    pass
