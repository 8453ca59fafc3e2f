import json
import subprocess
import sys
from pathlib import Path


def drill(*arguments):
    argv = ["unshare", "--mount", sys.executable, "-m", "drill", *arguments]
    done = subprocess.run(argv, cwd=Path(__file__).parents[2], capture_output=True, text=True)
    assert done.stdout, done.stderr
    return json.loads(done.stdout), done


def test_a_short_drill_breaks_no_invariant(namespaces):
    report, done = drill("--faults", "40")
    assert (report["violations"], report["faults"], done.returncode) == ([], 40, 0), done.stderr
    assert min(report["work"][kind] for kind in ("starts", "messages", "claims")) > 0


def test_the_drill_catches_a_supervisor_that_leaves_orphans(namespaces):
    report, done = drill("--without", "orphans")
    assert done.returncode == 1
    assert "has two holders" in str(report["violations"])
