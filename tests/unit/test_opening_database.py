"""The database opens however far the first supervisor has got with making it."""

import contextlib
import itertools
import sys

import pytest

from remuster.store import database
from remuster.store.migrations import STEPS


def read_interrupted(path, at):
    """Has the database made just before the reader's line number `at`. Returns whether the reader got that far."""
    lines = itertools.count()

    def trace(frame, event, _):
        if frame.f_code is not database.open_to_read.__code__:
            return None
        if event == "line" and next(lines) == at:
            database.open_to_write(path).close()
        return trace

    before = sys.gettrace()
    sys.settrace(trace)
    try:
        reader = database.open_to_read(path)
    finally:
        sys.settrace(before)
    with contextlib.closing(reader):
        assert reader.execute("PRAGMA user_version").fetchone() == (len(STEPS),)
        assert reader.execute("SELECT * FROM agents").fetchall() == []
    return next(lines) > at


@pytest.mark.parametrize("empty_file", [False, True], ids=["no file yet", "no tables yet"])
def test_a_database_made_at_any_point_of_a_read_opens_whole(tmp_path, empty_file):
    for at in itertools.count():
        path = tmp_path / f"{at}.db"
        if empty_file:
            path.touch()
        if not read_interrupted(path, at):
            break
    assert at > 5


def test_making_a_database_writes_no_rollback_journal_that_a_kill_could_leave(tmp_path):
    (tmp_path / "state.db-journal").symlink_to(tmp_path / "no such directory/journal")
    with contextlib.closing(database.open_to_write(tmp_path / "state.db")) as db:
        assert db.execute("PRAGMA journal_mode").fetchone() == ("wal",)
