"""Reading a CLI's past conversations."""

from remuster.harnesses.history import History


class CodexHistory(History):
    pass
