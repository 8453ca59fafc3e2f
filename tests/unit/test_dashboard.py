import asyncio

import pytest

from remuster.api.looking import AgentStatus
from remuster.api.timeline import Doing, Spell
from remuster.core.words import Activity, Hosting, Role, State
from remuster.store import database, spells
from remuster.store.writer import Store
from remuster.tui import glass, strip
from remuster.tui.views.fleet import need


@pytest.mark.parametrize(
    ("past", "drawn"),
    [
        ([], "          "),
        ([(-500, "busy")], "▆▆▆▆▆▆▆▆▆▆"),
        ([(20, "busy"), (40, "idle"), (50, "waiting"), (60, "walled"), (70, "unknown"), (80, "down")], "  ▆▆▂▓░ ··"),
        ([(0, "busy"), (31, "idle"), (35, "busy")], "▆▆▆▆▆▆▆▆▆▆"),
        ([(0, "busy"), (31, "waiting"), (35, "busy")], "▆▆▆▓▆▆▆▆▆▆"),
        ([(0, "busy"), (98.9, "idle")], "▆▆▆▆▆▆▆▆▆▂"),
    ],
)
def test_a_strip_shows_what_took_most_of_each_cell_and_favours_trouble(past, drawn):
    assert strip.draw([Spell(at, Doing(doing)) for at, doing in past], 99, 100, 10).plain == drawn


@pytest.mark.parametrize(
    ("fields", "word"),
    [
        ({}, None),
        ({"activity": Activity.WAITING}, "waiting"),
        ({"blocked": "no key"}, "blocked"),
        ({"activity": Activity.WALLED}, "walled"),
        ({"state": State.GAVE_UP}, "gave-up"),
        ({"state": State.HELD}, "held"),
        ({"deaf": True}, "deaf"),
        ({"hosting": Hosting.UNMANAGED}, "unmanaged"),
        ({"hosting": Hosting.STRANDED}, "stranded"),
        ({"needs": ["cannot start"]}, "trouble"),
    ],
)
def test_each_need_has_its_word(fields, word):
    fields = {"state": State.RUNNING} | fields
    assert need(AgentStatus(name="a", role=Role.MEMBER, harness="plain", tab="a", **fields)) == word


def test_a_screen_keeps_its_colours_and_nothing_else_that_a_terminal_acts_on():
    lines = glass.styled(("\x1b[31mred\x1b[0m \x1b]8;;http://x\x1b\\link\x1b]8;;\x1b\\\x0e\x07\x9b", "", "", "end", ""))
    assert [line.plain for line in lines] == ["red link", "", "end"]
    assert [(span.style.color.number, span.style.link) for span in lines[0].spans] == [(1, None)]


def test_spells_are_bounded_by_age_and_number_and_the_one_in_force_is_kept(tmp_path):
    async def kept(before):
        store = Store(database.open_to_write(tmp_path / "state.db"), writable=True)
        for at in range(1, spells.MOST_PER_AGENT + 101):
            spells.add(store, "api", Spell(at, Doing.BUSY))
        spells.add(store, "web", Spell(1, Doing.IDLE))
        spells.prune(store, "api", before)
        await store.synced()
        found = spells.earliest(store.db, "api"), spells.since(store.db, "web", before)
        store.db.close()
        return found

    assert asyncio.run(kept(5)) == (101, [Spell(1, Doing.IDLE)])
    assert asyncio.run(kept(500.5))[0] == 500
