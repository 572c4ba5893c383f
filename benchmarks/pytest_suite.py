"""A suite of 24 tests with one 10% slower, under drifting load: `benchseal pytest` beside pytest-benchmark.

Usage: pytest_suite.py [RUNS [PEER_RUNS]]
"""

import json
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from drifting_load import drifting_load
from figures import count
from peers import quietly
from python_work import runs_asked, sealed

TESTS, SLOWER, SECONDS = 24, 13, 120
CULPRIT = f"test_suite.py::test_work[{SLOWER}]"
SUITE = f"""
import pytest
import library

@pytest.mark.parametrize("size", range({TESTS}))
def test_work(benchmark, size):
    assert benchmark(library.work, size) >= 0
"""
LIBRARY = """
STEPS = {steps}

def work(size):
    total = 0
    for step in range(STEPS[size]):
        total = step & 7
    return total
"""


def write_library(folder: Path, factor: float) -> None:
    """From a few microseconds a call to a few hundred."""
    steps = [round(100 * 1.22**size * (factor if size == SLOWER else 1)) for size in range(TESTS)]
    (folder / "library.py").write_text(LIBRARY.format(steps=steps))


def by_pytest_benchmark(folder: Path) -> set[str]:
    """The tests that `--benchmark-compare-fail=min:5%` would name."""
    sides = []
    for factor in (1, 1.1):
        write_library(folder, factor)
        quietly([sys.executable, "-B", "-m", "pytest", "-q", "--benchmark-json", "peer.json"], folder)
        rows = json.loads((folder / "peer.json").read_text("utf-8"))["benchmarks"]
        sides.append({row["fullname"]: row["stats"]["min"] for row in rows})
    return {name for name in sides[0] if sides[1][name] > 1.05 * sides[0][name]}


def main(folder: Path, runs: int, peer_runs: int) -> None:
    (folder / "test_suite.py").write_text(SUITE)
    (folder / ".gitignore").write_text("__pycache__\n.*\npeer.json\n")
    write_library(folder, 1)
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org", "-c", "commit.gpgsign=false"]
    for words in (["init", "-b", "main"], ["add", "."], ["commit", "-m", "Add the suite"]):
        subprocess.run([*git, *words], cwd=folder, check=True, capture_output=True)
    write_library(folder, 1.1)
    right, taken = 0, []
    with drifting_load():
        for _ in range(runs):
            began = time.perf_counter()
            result = sealed(
                folder, "pytest", "--python", sys.executable, "--rev", "main", "--rev", "WORKTREE"
            )
            taken.append(time.perf_counter() - began)
            verdicts = {each["case"]["test"]: each["verdict"] for each in result["comparisons"]}
            named = {test: each for test, each in verdicts.items() if each in ("faster", "slower")}
            right += named == {CULPRIT: "slower"} and taken[-1] <= SECONDS
            settled = sum(each == "equivalent" for each in verdicts.values())
            print(f"{named} and {settled} equivalent, in {taken[-1]:.0f} s", file=sys.stderr)
        peer = [by_pytest_benchmark(folder) for _ in range(peer_runs)]
    detail = f"in a median of {statistics.median(taken):.0f} s"
    if peer:
        detail += (
            f"; pytest-benchmark's minima at 5% name only it in {peer.count({CULPRIT})} of {len(peer)}, and "
            f"{statistics.fmean(len(each - {CULPRIT}) for each in peer):.1f} others a run"
        )
    name = f"One test 10% slower among {TESTS}, under drifting load: it and no other, within 2 minutes"
    count(name, right, runs, detail=detail)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), runs_asked(4), int(sys.argv[2]) if sys.argv[2:] else 1)
