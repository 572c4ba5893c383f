"""`benchseal suite` at its defaults, on 50 benchmarks in ten parts, under the drifting load.

Usage: suites.py [--runs N] [--rows ROW,…] TOOL. The rows are:

planted   The code of all parts moves, and one benchmark does a tenth more work.
moved     The code of all parts moves.
one       The code of one part moves.
figures   With no load, the figures of one part against those of the tool's own run.
peer      The usual method, on a planted change in one part.

Times leave out building and linking layouts, which are given beside them. The peer needs benchstat on PATH
for Go, and for Google Benchmark its compare.py, from Debian's libbenchmark-tools or at $COMPARE_PY.

A tool is a module suite_TOOL.py, like suite_go.py. It has NAMES (as in results), BASELINE (the usual
method, in words), write, own_figures and peer_names.
"""

import argparse
import importlib
import json
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from drifting_load import drifting_load
from figures import count, figure
from peers import BENCHSEAL, quietly

PARTS, _PEER_PART = 10, "part1"  # the one that the tool itself measures


class Outcome(NamedTuple):
    failed: bool
    named: set[str]  # the benchmarks that it calls faster or slower
    seconds: float  # without builds and links
    building: float
    result: Any


def run_suite(folder: Path, *flags: str) -> Outcome:
    began = time.monotonic()
    done = subprocess.run(
        [BENCHSEAL, "suite", "--json", *flags], cwd=folder, capture_output=True, check=False
    )
    seconds = time.monotonic() - began
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr.decode(errors="replace"))
    result = json.loads(done.stdout)
    print(f"{seconds:.0f} s: {result['summary']}", file=sys.stderr)
    statuses = (
        json.loads(path.read_text()) for path in Path(result["path"]).glob("data/*/phase-status.json")
    )
    commands = (command for status in statuses for command in status["commands"])
    building = sum(each["seconds"] for each in commands if each["name"].endswith(("build", "relinking")))
    named = {
        row["case"]["benchmark"] for row in result["comparisons"] if row["verdict"] in ("faster", "slower")
    }
    return Outcome(bool(done.returncode), named, seconds - building, building, result)


def moved(draws: random.Random, parts: int = PARTS) -> dict[int, int]:
    return {part: draws.randint(1, 12) for part in draws.sample(range(PARTS), parts)}


def changes(
    tool: ModuleType, folder: Path, runs: int, parts: int, *, plant: bool
) -> list[tuple[str | None, Outcome]]:
    """Run the gate on changes that move the code of some parts, and may make one benchmark slower."""
    found = []
    for run in range(runs):
        draws = random.Random(f"{run}/{parts}/{plant}")
        slower = draws.choice(tool.NAMES) if plant else None
        tool.write(folder, moved(draws, parts), slower)
        found.append((slower, run_suite(folder)))
    return found


def report_verdicts(name: str, tool: ModuleType, folder: Path, runs: int, rows: list[str]) -> list[Outcome]:
    """Report the rows in which all parts change, and return their runs."""
    whole: list[Outcome] = []
    if "planted" in rows:
        planted = changes(tool, folder, runs, PARTS, plant=True)
        right = sum(each.failed and each.named == {slower} for slower, each in planted)
        wrong = [f"{slower}: {sorted(each.named)}" for slower, each in planted if each.named != {slower}]
        count(f"{name}: one benchmark 10% slower, and it alone named", right, runs, detail="; ".join(wrong))
        whole += (each for _, each in planted)
    if "moved" in rows:
        harmless = [each for _, each in changes(tool, folder, runs, PARTS, plant=False)]
        count(f"{name}: the gate fails code that only moved", sum(each.failed for each in harmless), runs)
        whole += harmless
    return whole


def report_times(name: str, whole: list[Outcome], one: list[Outcome]) -> float:
    """Report the time of the whole suite and that of one part, and return the first."""
    seconds = statistics.median(each.seconds for each in whole)
    detail = ", ".join(f"{each.seconds:.0f} s, and {each.building:.0f} s to build and link" for each in whole)
    figure(f"{name}: time for 50 benchmarks", seconds, " s", at_most=90, detail=detail)
    if one:
        part = statistics.median(each.seconds for each in one)
        figure(f"{name}: time for one part of ten", part / seconds, at_most=0.2, detail=f"{part:.1f} s")
    return seconds


def report_peer(name: str, tool: ModuleType, folder: Path, ours: float | None) -> None:
    """Run the usual method on one part. Its flags fix its time, so the whole would take ten times that."""
    draws = random.Random(0)
    slower = draws.choice([each for each in tool.NAMES if _PEER_PART in each])
    tool.own_figures(folder, 1, [_PEER_PART])  # so that it has built its dependencies
    began = time.monotonic()
    named = tool.peer_names(folder, slower, moved(draws), [_PEER_PART])
    theirs = PARTS * (time.monotonic() - began)
    detail = f"from one part of ten, in which it {'names' if slower in named else 'misses'} the slower one, "
    detail += f"and calls {len(set(named) - {slower})} of 4 others over 3% slower"
    figure(f"{name}: time of `{tool.BASELINE}`", theirs, " s", detail=detail)
    if ours:
        figure(f"{name}: time against `{tool.BASELINE}`", ours / theirs, at_most=0.1)


def report_figures(name: str, tool: ModuleType, folder: Path) -> None:
    tool.write(folder, {1: 1})
    levels = run_suite(folder, "-k", _PEER_PART).result
    ours = {
        each["case"]["benchmark"]: each["median"]
        for each in levels["measurements"]
        if (each["variant"], each["metric"]) == ("WORKTREE", "time")
    }
    theirs = tool.own_figures(folder, 3, [_PEER_PART])
    gaps = {each: ours[each] / own - 1 for each, own in theirs.items()}
    worst = max(gaps, key=lambda each: abs(gaps[each]))
    detail = f"{worst}; the median of {len(gaps)} is {statistics.median(gaps.values()):+.1%}, "
    detail += f"and {sum(abs(gap) > 0.1 for gap in gaps.values())} are over 10%"
    title = f"{name}: largest gap to the tool's own figure"
    figure(title, 100 * abs(gaps[worst]), "%", at_most=10, detail=detail)


def measure(name: str, folder: Path, runs: int, rows: list[str]) -> None:
    tool = importlib.import_module(f"suite_{name}")
    tool.write(folder, {})
    for words in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Start"]):
        quietly(["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", *words], folder)
    with drifting_load():
        whole = report_verdicts(name, tool, folder, runs, rows)
        one = [each for _, each in changes(tool, folder, runs if "one" in rows else 0, 1, plant=False)]
        seconds = report_times(name, whole, one) if whole else None
        if "peer" in rows:
            report_peer(name, tool, folder, seconds)
    if "figures" in rows:
        report_figures(name, tool, folder)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", choices=["go", "google_benchmark", "criterion", "vitest"])
    parser.add_argument("--runs", type=int, default=1, help="of each row")
    parser.add_argument("--rows", default="planted,moved,one,figures,peer")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(options.tool, Path(scratch), options.runs, options.rows.split(","))
