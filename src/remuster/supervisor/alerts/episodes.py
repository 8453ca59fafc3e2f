"""From an agent's status to its episodes: the spells during which it needs a person, each of which is alerted once."""

from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from remuster.api.looking import AgentStatus
from remuster.core.clock import Stamp
from remuster.core.text import one_line
from remuster.core.words import Activity, Hosting, State

_PATIENCE = {"waiting": 60.0}


class Sign(Struct, frozen=True):
    """A need as it shows now. `key` tells it from an earlier one of its kind whose end nobody saw."""

    key: str
    message: str


class Episode(Struct, frozen=True):
    key: str
    since: Stamp
    alerted: bool = False


def signs(row: AgentStatus, hold: str | None) -> dict[str, Sign]:
    name, found = row.name, {}
    if row.activity is Activity.WAITING:
        message = f"{name} has been waiting for a person for a minute: {row.waiting_for}; `remuster attach {name}`"
        found["waiting"] = Sign(str(row.pid), message)
    if row.activity is Activity.WALLED:
        until = f" until {row.resets_at[:16].replace('T', ' ')}" if row.resets_at else ""
        found["walled"] = Sign(row.resets_at or "", f"{name} is walled: it is at a usage limit{until}")
    if row.blocked is not None:
        found["blocked"] = Sign(row.blocked, f"{name} is blocked: {one_line(row.blocked, 500)}")
    if row.state is State.GAVE_UP:
        last = f" ({row.last_exit.cause}: {row.last_exit.evidence})" if row.last_exit else ""
        found["gave-up"] = Sign("", f"{name} gave up{last}; `remuster start {name}` tries again")
    if row.state is State.HELD:
        found["held"] = Sign(hold or "", f"{name} is held: {one_line(hold or 'see `remuster status`', 500)}")
    if row.hosting is Hosting.STRANDED:
        found["stranded"] = Sign(str(row.pid), f"{name} is stranded; `remuster audit` says why")
    return found


def _may_go_on(kind: str, episode: Episode, row: AgentStatus) -> bool:
    """Whether an episode that does not show now has yet to be seen to end."""
    if row.state is State.UNKNOWN:
        return True
    if kind == "stranded":
        return row.hosting is Hosting.UNKNOWN
    if kind == "walled" and episode.key:  # Trying again, or a restart, meets the same limit until it resets.
        return row.activity is not Activity.IDLE
    return kind in ("waiting", "walled") and row.pid is not None and row.activity is Activity.UNKNOWN


def advance(
    before: Mapping[str, Episode], row: AgentStatus, hold: str | None, now: Stamp
) -> tuple[dict[str, Episode], dict[str, str]]:
    """The episodes that are open now, and the message of each that is to be alerted; both by kind."""
    episodes = {kind: episode for kind, episode in before.items() if _may_go_on(kind, episode, row)}
    due = {}
    for kind, sign in signs(row, hold).items():
        episode = before[kind] if kind in before and before[kind].key == sign.key else Episode(sign.key, now)
        if not episode.alerted and now.since(episode.since) >= _PATIENCE.get(kind, 0):
            episode, due[kind] = replace(episode, alerted=True), sign.message
        episodes[kind] = episode
    return episodes, due
