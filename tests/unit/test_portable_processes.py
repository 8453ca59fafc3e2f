"""The psutil implementation that macOS uses, held against real processes here."""

import os
import signal
import subprocess
import time

import pytest

from remuster.core.clock import Stamp
from remuster.core.record import Run
from remuster.keeper import runfile, wire
from remuster.supervisor import keepers
from remuster.system import processes
from remuster.system.home import Home, Owner
from remuster.system.processes import portable
from tests.rig.box import SLEEP, until


@pytest.fixture
def child(tmp_path):
    with open(tmp_path / "held", "w") as held, subprocess.Popen(SLEEP, stdout=held, start_new_session=True) as process:
        yield process
        process.kill()


@pytest.fixture
def as_on_macos(monkeypatch):
    monkeypatch.setattr(processes, "platform", portable)
    for name in ("boot_id", "exit_fd", "info", "pids", "started_at"):
        monkeypatch.setattr(processes, name, getattr(portable, name))


def test_a_process_is_identified_followed_and_signalled(as_on_macos, child, tmp_path):
    proc = processes.identify(child.pid)
    assert abs(processes.started_at(proc) - time.time()) < 60
    assert [row.proc.pid for row in processes.ancestry(child.pid)][:2] == [child.pid, os.getpid()]
    assert processes.command_line(child.pid) == SLEEP
    assert str(tmp_path / "held") in processes.open_files(child.pid)
    assert [row.session for row in processes.table() if row.proc == proc] == [child.pid]
    assert not processes.send_signal(type(proc)(proc.boot, proc.pid, proc.start + 1), signal.SIGKILL)
    assert processes.send_signal(proc, signal.SIGKILL)
    until(lambda: processes.alive(proc) is False)  # A zombie, since it has not been waited for.


def test_without_start_ticks_an_agent_is_identified_by_the_time_of_its_record(as_on_macos, child, tmp_path):
    home, proc = Home(tmp_path, Owner("shop", "")), processes.identify(child.pid)
    home.runs.mkdir()
    for name, at, expected in (("ours", processes.started_at(proc), proc), ("earlier", time.time() - 600, None)):
        fd = runfile.create(str(tmp_path), name)
        runfile.write(fd, runfile.BEGAN, {"pid": child.pid, "start": None, "at": at})
        os.close(fd)
        assert keepers.read(home, Run(name, "api", Stamp(proc.boot, 0, 0), "plain", "/", "api")).proc == expected


def test_the_keepers_json_is_ordinary_json():
    value = {"text": 'é \U0001f600 "\\\n', "numbers": [1, -2.5, 1e300], "truth": True, "nothing": None}
    assert wire.loads(wire.dumps(value).encode()) == value
    with pytest.raises(ValueError, match=r"not JSON|Expecting|Unterminated"):
        wire.loads(b'{"torn": ')
