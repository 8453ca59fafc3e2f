"""Reading a CLI's past conversations."""

from remuster.harnesses.history import History


class ClaudeHistory(History):
    pass
