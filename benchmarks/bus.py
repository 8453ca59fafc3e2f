"""Synced sends from 16 clients, the delay to a watcher under that load, and a store of a million messages."""

import contextlib
import multiprocessing
import sqlite3
import statistics
import time

from benchmarks.managers import child
from benchmarks.measuring import median_seconds, new_box, seconds, shown, table
from remuster.keeper import wire
from remuster.store import messages

CLIENTS = 16
TEXT = "A line of about the length that agents send to each other. " * 3


def _blast(home, number, begin, end):
    connection, sent = wire.Connection(home, 60), 0
    time.sleep(max(0, begin - time.monotonic()))
    while time.monotonic() < end:
        connection.ask("send", to=f"a{number}", text=TEXT, key=f"{number}.{sent}")
        sent += 1
    return sent


def _delays(home, begin, end):
    sender, watcher, delays = wire.Connection(home, 60), wire.Connection(home, 60), []
    watcher.request("watch")
    time.sleep(max(0, begin - time.monotonic()))
    while time.monotonic() < end:
        began = time.perf_counter()
        sender.request("send", to="operator", text=TEXT, key=f"probe.{len(delays)}")
        watcher.line()
        delays.append(time.perf_counter() - began)
        sender.line()
        time.sleep(0.005)
    return delays


def throughput(duration):
    with new_box() as box, multiprocessing.Pool(CLIENTS) as pool:
        box.fleet({f"a{number}": child(number) for number in range(CLIENTS)})
        box.run("up")
        home, begin = str(box.state), time.monotonic() + 1
        blasts = pool.starmap_async(_blast, [(home, number, begin, begin + duration) for number in range(CLIENTS)], 1)
        delays = _delays(home, begin, begin + duration)
        sent = sum(blasts.get())
        assert sum(row["unread"] for row in box.agents().values()) == sent
    p50, p99 = (statistics.quantiles(delays, n=100)[at] for at in (49, 98))
    rows = [["Synced messages a second", f"{sent / duration:,.0f}"]]
    rows.append(["Send to watcher under that load, median and 99th percentile", f"{shown(p50)}, {shown(p99)}"])
    table([f"{CLIENTS} clients", ""], rows)


def _stored(count):
    with new_box() as box:
        box.fleet({f"a{number}": child(number) for number in range(9)})
        box.run("reload")
        box.run("down")
        with contextlib.closing(sqlite3.connect(box.state / "state.db")) as db, db:
            for number in range(count):
                owner = "operator" if number % 10 == 9 else f"a{number % 10}"
                messages.insert(
                    db, messages.Stored(f"k{number:08}", number + 1, "a0", owner, TEXT, time.time()), [owner]
                )
        start = seconds(lambda: box.run("reload"))
        connection, keys = wire.Connection(str(box.state), 60), iter(range(1000))
        receive = median_seconds(
            lambda: connection.ask("receive.confirm", through=connection.ask("receive")["through"]), 300
        )
        send = median_seconds(lambda: connection.ask("send", to="a1", text=TEXT, key=str(next(keys))), 300)
        return [f"{count:,}", *map(shown, (receive, send, median_seconds(lambda: box.run("status"), 7), start))]


def bus(quick):
    throughput(3 if quick else 15)
    counts = (100_000,) if quick else (100_000, 1_000_000)
    table(["Stored messages", "receive, a page", "send", "`status`", "Supervisor start"], [_stored(n) for n in counts])
