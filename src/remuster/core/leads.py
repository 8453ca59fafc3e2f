"""Which window is each lead's."""

from collections import defaultdict
from collections.abc import Iterable, Mapping

from msgspec import Struct

from remuster.core.process import Pane, PaneRef


class Seat(Struct, frozen=True):
    """A lead's window and its live panes, oldest first. `rivals` are other live windows with its label."""

    window: str
    panes: tuple[Pane, ...]
    rivals: tuple[str, ...]


def seats(
    tabs: Mapping[str, str],
    panes: Iterable[Pane],
    agents_panes: Mapping[PaneRef, str],
    running: frozenset[str],
    incumbents: Mapping[str, str],
) -> dict[str, Seat]:
    """The seat of each leader in `tabs` that has one.

    Any pane can rename a window, so one that holds an agent's pane is that agent's whatever its label, and seats it
    only if it is a lead that is `running`. Between other windows the incumbent stays, and else the oldest is taken.
    """
    windows: dict[str, list[Pane]] = defaultdict(list)
    taken: dict[str, str] = {}
    for pane in sorted(panes, key=lambda pane: (int(pane.window[1:]), int(pane.ref.id[1:]))):
        if pane.ref in agents_panes:
            taken[pane.window] = agents_panes[pane.ref]
        if not pane.dead:
            windows[pane.window].append(pane)
    labelled: dict[str, list[str]] = defaultdict(list)
    for window, live in windows.items():
        if window not in taken:
            labelled[live[0].label.casefold()].append(window)

    found = {}
    for name, tab in tabs.items():
        candidates = labelled.get(tab.casefold(), [])
        if name in running:
            own = [window for window, owner in taken.items() if owner == name and window in windows]
        else:
            own = [window for window in candidates if window == incumbents.get(name)] or candidates
        if own:
            found[name] = Seat(own[0], tuple(windows[own[0]]), tuple(one for one in candidates if one != own[0]))
    return found
