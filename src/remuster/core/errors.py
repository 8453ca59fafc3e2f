"""The one kind of error that reaches a user."""

from collections.abc import Iterable

USAGE_CODES = frozenset({"usage", "bad-fleet-file", "no-fleet-file"})


class Refusal(Exception):
    """Says what cannot be done, why, and what to do. `code` is stable, for scripts."""

    def __init__(self, code: str, message: str) -> None:
        super().__init__(message)
        self.code = code
        self.message = message

    @property
    def exit_status(self) -> int:
        return 2 if self.code in USAGE_CODES else 1


def nearest(word: str, choices: Iterable[str], cutoff: float = 0.6) -> str | None:
    import difflib  # Every command imports this module, and few make a mistake.

    matches = difflib.get_close_matches(word[:100].lower(), list(choices), n=1, cutoff=cutoff)
    return matches[0] if matches else None


def did_you_mean(word: str, choices: Iterable[str]) -> str:
    match = nearest(word, choices)
    return f"; did you mean {match}?" if match else ""
