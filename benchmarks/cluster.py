"""Whole-fleet `status` over 10 hosts of 50 agents, against a local `status` of 500.

    scripts/isolated .venv/bin/python -m benchmarks.cluster

The hosts share this machine, each with its own home, supervisor and tmux server. It exits 1 over twice the time.
"""

import argparse
import contextlib
import sys

import psutil

from benchmarks.measuring import median_seconds, new_box
from tests.rig.box import SLEEP, until
from tests.rig.nats import Nats

TARGET = 2.0


def median_ms(work, runs):
    return 1000 * median_seconds(work, runs)


def measure_status(box, agents, runs):
    until(lambda: sum(row["state"] == "running" for row in box.agents().values()) == agents, 120)
    return median_ms(lambda: box.run("status"), runs)


def one_machine(agents, runs):
    with new_box() as box:
        box.fleet({f"a{number}": SLEEP for number in range(agents)})
        box.run("up", timeout=600)
        return measure_status(box, agents, runs)


def cluster(hosts, each, runs):
    with contextlib.ExitStack() as stack:
        nats = stack.enter_context(contextlib.closing(Nats()))
        boxes = [stack.enter_context(new_box()) for _ in range(hosts)]
        agents = {f"a{number}": {"command": SLEEP, "host": f"h{number // each}"} for number in range(hosts * each)}
        for number, box in enumerate(boxes):
            box.env["REMUSTER_HOST"] = f"h{number}"
            box.fleet(agents, cluster={"url": nats.url})
            box.run("up", timeout=600)
        first, far = boxes[0], f"a{hosts * each - 1}"
        status = measure_status(first, hosts * each, runs)
        print(f"status of one agent on another host: {median_ms(lambda: first.run('status', far), runs):.0f} ms")
        print(f"send to another host: {median_ms(lambda: first.run('send', far, 'hello'), runs):.0f} ms")
        print(f"send on this host: {median_ms(lambda: first.run('send', 'a0', 'hello'), runs):.0f} ms")
        supervisor = psutil.Process(first.supervisor())
        share, memory = supervisor.cpu_percent(20), supervisor.memory_info().rss / 2**20
        print(f"one idle supervisor: {share:.1f}% of a core, {memory:.0f} MiB")
        return status


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--hosts", type=int, default=10)
    parser.add_argument("--agents", type=int, default=50, help="on each host")
    parser.add_argument("--runs", type=int, default=21)
    options = parser.parse_args()
    total = options.hosts * options.agents
    local = one_machine(total, options.runs)
    whole = cluster(options.hosts, options.agents, options.runs)
    print(f"status of {total} on one machine: {local:.0f} ms")
    print(f"status of {options.hosts} hosts with {options.agents} each: {whole:.0f} ms")
    print(f"ratio: {whole / local:.2f} (target: at most {TARGET:g})")
    return whole / local > TARGET


if __name__ == "__main__":
    sys.exit(main())
