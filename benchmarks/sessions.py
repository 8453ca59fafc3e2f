"""Times `remuster sessions` over 5,000 transcripts that total 2 GB, against one plain read of them all.

Each figure is taken with the transcripts on disk alone, as after a reboot, and again with them in the page cache.
"""

import json
import os
import random
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from datetime import UTC, datetime
from pathlib import Path

TRANSCRIPTS, TOTAL_BYTES, PROJECTS, NEWEST = 5000, 2_000_000_000, 50, 50
REMUSTER = str(Path(sys.executable).with_name("remuster"))
LISTING = ("sessions", "--limit", str(NEWEST), "--json")


def turn(number: int, at: float) -> bytes:
    """About 20 kB, most of it a tool's result."""
    common = {"timestamp": datetime.fromtimestamp(at, UTC).isoformat(), "version": "2.1.358", "cwd": "/work/shop"}
    usage = {"input_tokens": 90, "output_tokens": 10}
    result = [{"type": "tool_result", "content": "a line of a file, as a tool returns it\n" * 450}]
    lines = (
        {"type": "user", "message": {"content": f"step {number}"}, **common},
        {"type": "assistant", "message": {"id": f"msg_{number}", "content": "word " * 200, "usage": usage}, **common},
        {"type": "user", "message": {"content": result}, **common},
        {"type": "last-prompt", "lastPrompt": f"step {number}"},
    )
    return "".join(json.dumps(line) + "\n" for line in lines).encode()


def make(home: Path) -> list[Path]:
    """Sizes are log-normal, as real ones roughly are: most are small, and a few run to tens of megabytes."""
    chance, now, paths = random.Random(1), time.time(), []
    weights = [chance.lognormvariate(0, 1.3) for _ in range(TRANSCRIPTS)]
    turns_in_all = TOTAL_BYTES / len(turn(0, now)) / sum(weights)
    earlier = [turn(number, now - 400 * 86400) for number in range(round(max(weights) * turns_in_all))]
    for index, weight in enumerate(weights):
        at = now - 60 - index * 600
        path = home / f".claude/projects/-work-{index % PROJECTS}/{uuid.UUID(int=chance.getrandbits(128))}.jsonl"
        path.parent.mkdir(parents=True, exist_ok=True)
        with path.open("wb") as file:
            file.writelines(earlier[: max(0, round(weight * turns_in_all) - 1)])
            file.write(turn(-1, at) + (b'{"type":"cost-state","totalCostUSD":1.5}\n' if index % 10 else b""))
        os.utime(path, (at, at))
        paths.append(path)
    os.sync()
    return paths


def evict(paths: list[Path]) -> None:
    for path in paths:
        with path.open("rb") as file:
            os.posix_fadvise(file.fileno(), 0, 0, os.POSIX_FADV_DONTNEED)


def plain_read(paths: list[Path]) -> float:
    began = time.perf_counter()
    for path in paths:
        with path.open("rb", buffering=0) as file:
            while file.read(1 << 20):
                pass
    return time.perf_counter() - began


def remuster(home: Path, *arguments: str) -> tuple[float, float, bytes]:
    """Seconds, peak MiB and output. A small launcher takes the peak, since a child inherits its parent's."""
    launcher = (
        "import os,sys,time;t=time.perf_counter();p=os.posix_spawn(sys.argv[1],sys.argv[1:],os.environ);"
        "_,s,u=os.wait4(p,0);print(time.perf_counter()-t,u.ru_maxrss/1024,file=sys.stderr);sys.exit(s!=0)"
    )
    argv = [sys.executable, "-I", "-S", "-c", launcher, REMUSTER, *arguments]
    done = subprocess.run(argv, env={"HOME": str(home)}, cwd=home, capture_output=True, check=True)
    seconds, peak = map(float, done.stderr.split())
    return seconds, peak, done.stdout


def in_process(home: Path) -> float:
    code = (
        "import statistics,timeit;from remuster.client.conversations import Choice,listing;"
        f"print(statistics.median(timeit.repeat(lambda:listing(None,Choice(),{NEWEST}),number=1,repeat=9)))"
    )
    return float(subprocess.check_output([sys.executable, "-c", code], env={"HOME": str(home)}, cwd=home))


def measure(home: Path, paths: list[Path], *, cold: bool) -> None:
    reads, firsts, repeats = [], [], []
    plain_read(paths)
    for _ in range(3):
        shutil.rmtree(home / ".cache", ignore_errors=True)
        evict(paths if cold else [])
        firsts.append(remuster(home, *LISTING))
        repeats += [remuster(home, *LISTING) for _ in range(3)]
        evict(paths if cold else [])
        reads.append(plain_read(paths))
    assert [row["id"] for row in json.loads(repeats[-1][2])["sessions"]] == [path.stem for path in paths[:NEWEST]]
    read = statistics.median(reads)
    print(f"{'on disk' if cold else 'in the page cache'}: one plain read takes {read:.2f} s")
    for name, runs in ((f"first listing of the newest {NEWEST}", firsts), ("repeat", repeats)):
        seconds, peak = statistics.median(run[0] for run in runs), max(run[1] for run in runs)
        print(f"  {name:<32}{seconds:6.3f} s  {seconds / read:6.1%} of the read  {peak:4.0f} MiB")


def sessions(quick):
    with tempfile.TemporaryDirectory() as folder:
        home = Path(folder)
        paths = make(home)
        print(f"{len(paths)} transcripts, {sum(path.stat().st_size for path in paths) / 1e9:.2f} GB; medians")
        if hasattr(os, "posix_fadvise"):
            measure(home, paths, cold=True)
        measure(home, paths, cold=False)
        for name in () if quick else ("first listing of all", "repeat"):
            seconds, peak, _ = remuster(home, "sessions", "--json")
            print(f"  {name:<32}{seconds:6.3f} s  {peak:24.0f} MiB")
        print(f"a repeat within a running process, as in the dashboard: {in_process(home):.3f} s")
        print(
            f"start-up alone (--version): {statistics.median(remuster(home, '--version')[0] for _ in range(9)):.3f} s"
        )
