"""The supervisor's life: take the lock, catch up with what happened, then serve and scan until told to end."""

import asyncio
import contextlib
import gc
import logging
import os
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import msgspec

from remuster import __version__
from remuster.core.errors import Refusal
from remuster.store import database
from remuster.store.writer import Store
from remuster.supervisor.acting.salvage import Salvage
from remuster.supervisor.parts import Parts, Work
from remuster.supervisor.serving.server import Server
from remuster.supervisor.waiting import spawn
from remuster.supervisor.wiring import assemble
from remuster.system import capacity, processes, shims
from remuster.system.home import Home

log = logging.getLogger(__name__)
SCAN_EVERY = 5.0
_LOCK_WAIT = 1.0


def supervise(home: Home, operator_env: dict[str, str] | None) -> None:
    """Raises Refusal if this fleet has a supervisor, or cannot have one."""
    deadline = time.monotonic() + _LOCK_WAIT  # One that is ending, or a look at the lock, holds it for a moment.
    while (lock := home.lock()) is None:
        if time.monotonic() > deadline:
            raise Refusal("already-supervised", f"cannot supervise {home.name}: it has a supervisor already")
        time.sleep(0.02)
    os.chdir("/")
    capacity.raise_file_limit()
    runner = asyncio.Runner()
    runner.run(_run(home, lock, operator_env))


def _replace_database(home: Home, error: Exception) -> None:
    aside = database.replace_corrupt(home.database)
    log.error("the database was corrupt (%s) and has been set aside as %s", error, aside)


def _open(home: Home) -> Parts:
    try:
        return assemble(home, Store(database.open_to_write(home.database), writable=True))
    except (database.Corrupt, msgspec.DecodeError) as error:
        _replace_database(home, error)
        return assemble(home, Store(database.open_to_write(home.database), writable=True))


async def _run(home: Home, lock: int, operator_env: dict[str, str] | None) -> None:
    loop = asyncio.get_running_loop()
    loop.set_default_executor(ThreadPoolExecutor(32))
    parts = _open(home)
    store = parts.store
    shims.write_all(home)

    def on_corruption(error: Exception) -> None:
        """Begins again as this same process, since what it holds in memory may have come from damaged pages."""
        _replace_database(home, error)
        detach = ["--detach"] if "--detach" in sys.argv else []
        os.execv(sys.executable, shims.remuster_program("-f", home.file, "supervise", *detach))

    store.on_corruption = on_corruption
    server = Server(home, parts.router, parts.callers, parts.config.refresh, on_corruption)
    salvage = Salvage(home, parts.config, parts.roster, parts.panes, parts.journal)
    parts.view.summarizers.append(salvage.summarize)
    finished = parts.commands.finished

    def on_request_to_end() -> None:
        home.supervised.unlink(missing_ok=True)
        finished.set()

    for number in (signal.SIGTERM, signal.SIGINT):
        loop.add_signal_handler(number, on_request_to_end)
    loop.add_signal_handler(signal.SIGHUP, finished.set)
    loop.add_signal_handler(signal.SIGUSR1, lambda: spawn(server.listen()))
    with contextlib.suppress(OSError):  # With the disk full, it still supervises.
        os.pwrite(lock, msgspec.json.encode(processes.myself()).ljust(200), 0)
        home.supervised.touch(0o600)

    if operator_env is not None:
        parts.environments.take(operator_env)
    parts.journal.add("supervisor-started", None, f"the supervisor started (pid {os.getpid()}, remuster {__version__})")
    await parts.reboot.catch_up()
    await salvage.take_back()
    parts.launcher.clear_stale_files()
    await server.listen()
    for agent in parts.roster.agents.values():
        parts.observer.look(agent)
    for task in parts.tasks:
        spawn(_keep_running(task))
    spawn(_scan(parts, server))
    gc.freeze()
    log.info("supervising %s (pid %d)", home.name, os.getpid())

    await finished.wait()
    server.close()
    for farewell in parts.farewells:
        await farewell()
    parts.journal.add("supervisor-ended", None, "the supervisor ended")
    await parts.reboot.beat()
    store.commit()
    await asyncio.sleep(0.02)  # The reply to whoever asked for this is on its way out.
    store.commit()
    store.db.close()
    logging.shutdown()
    # At once: another turn of the loop would use the closed database, and a thread may be waiting on a frozen tmux.
    os._exit(0)


async def _keep_running(task: Work) -> None:
    while True:
        try:
            await task()
            return
        except Exception:
            log.exception("a duty failed, and is started again")
            await asyncio.sleep(SCAN_EVERY)


async def _scan(parts: Parts, server: Server) -> None:
    """Sleeps between scans rather than keeping a schedule, so ticks that were missed are dropped."""

    async def observe() -> None:
        parts.config.refresh()
        await parts.panes.scan()
        for agent in list(parts.roster.agents.values()):
            parts.observer.look(agent)

    while True:
        for step in (server.listen, observe, *parts.scans):
            try:
                await step()
            except Exception:
                log.exception("a scan failed")
        await asyncio.sleep(SCAN_EVERY)
