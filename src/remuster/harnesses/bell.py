"""Waking a CLI through its own routes."""


class Bell:
    pass
