"""What is wrong with a fleet file, gathered so that it can all be reported at once."""

import os

from remuster.core.errors import Refusal
from remuster.core.text import one_line

_MOST_SHOWN = 100


class Problems:
    def __init__(self, file: str) -> None:
        self.file = file
        self._found: dict[tuple[int, str], None] = {}

    def add(self, line: int, message: str) -> None:
        self._found[line, message] = None

    def at(self, line: int) -> str:
        return f"{os.path.basename(self.file)}:{line}"

    def lines(self) -> list[str]:
        return [f"{self.at(line)}: {one_line(message, 400)}" for line, message in sorted(self._found)]

    def raise_if_any(self) -> None:
        if self._found:
            raise BadFleetFile(self.file, self.lines())


class BadFleetFile(Refusal):
    def __init__(self, file: str, problems: list[str]) -> None:
        more = [f"and {len(problems) - _MOST_SHOWN} more"] if len(problems) > _MOST_SHOWN else []
        super().__init__("bad-fleet-file", "\n  ".join([f"cannot load {file}:", *problems[:_MOST_SHOWN], *more]))
        self.problems = problems
