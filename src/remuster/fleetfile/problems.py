"""What is wrong with a fleet file, gathered so that it can all be reported at once."""

import os

from remuster.core.errors import Refusal
from remuster.core.text import one_line

_MOST_SHOWN = 100
_MOST_SOUGHT = 1000


def quoted(text: str) -> str:
    """A piece of the file for a message. A URL may hold a token, so only its scheme is shown."""
    scheme, is_url, _ = text.partition("://")
    return repr(f"{scheme[:20]}://…" if is_url else text[:60])


class Problems:
    def __init__(self, file: str) -> None:
        self.file = file
        self._found: dict[tuple[int, str], None] = {}

    def add(self, line: int, message: str) -> None:
        """Raises BadFleetFile once there are more than anyone would read."""
        self._found[line, message] = None
        if len(self._found) == _MOST_SOUGHT:
            self.raise_if_any()

    def at(self, line: int) -> str:
        return f"{os.path.basename(self.file)}:{line}"

    def lines(self) -> list[str]:
        return [f"{self.at(line)}: {one_line(message, 400)}" for line, message in sorted(self._found)]

    def raise_if_any(self) -> None:
        if self._found:
            raise BadFleetFile(self.file, self.lines())


class BadFleetFile(Refusal):
    def __init__(self, file: str, problems: list[str]) -> None:
        rest = f"{'at least ' if len(problems) == _MOST_SOUGHT else ''}{len(problems) - _MOST_SHOWN}"
        more = [f"and {rest} more"] if len(problems) > _MOST_SHOWN else []
        super().__init__("bad-fleet-file", "\n  ".join([f"cannot load {file}:", *problems[:_MOST_SHOWN], *more]))
        self.problems = problems
