"""`benchseal suite` at its defaults, on 50 benchmarks under the drifting load.

Usage: suites.py [--runs N] [--peer] [--rows planted,moved,one,figures] [TOOL...]

A tool is a module suite_TOOL.py, like suite_go.py. It has NAMES (as in results), BASELINE (the usual
method, in words), write(folder, padding, slower), own_figures(folder, count), and for --peer, peer_names.
"""

import argparse
import importlib
import json
import random
import statistics
import subprocess
import tempfile
import time
from pathlib import Path
from types import ModuleType
from typing import Any, NamedTuple

from drifting_load import drifting_load
from figures import figure
from peers import BENCHSEAL, quietly

PARTS = 10


class Outcome(NamedTuple):
    failed: bool
    named: set[str]  # the benchmarks that it calls faster or slower
    seconds: float  # without builds and links
    building: float
    result: Any


def run_suite(folder: Path) -> Outcome:
    began = time.monotonic()
    done = subprocess.run([BENCHSEAL, "suite", "--json"], cwd=folder, capture_output=True, check=False)
    seconds = time.monotonic() - began
    if done.returncode not in (0, 1):
        raise SystemExit(done.stderr.decode(errors="replace"))
    result = json.loads(done.stdout)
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


def measure(name: str, folder: Path, runs: int, rows: list[str], *, peer: bool) -> None:
    tool = importlib.import_module(f"suite_{name}")
    tool.write(folder, {})
    for words in (["init", "-qb", "main"], ["add", "-A"], ["commit", "-qm", "Start"]):
        quietly(["git", "-c", "user.name=bench", "-c", "user.email=bench@example.com", *words], folder)
    whole: list[Outcome] = []
    with drifting_load():
        if "planted" in rows:
            planted = changes(tool, folder, runs, PARTS, plant=True)
            right = sum(each.failed and each.named == {slower} for slower, each in planted)
            wrong = [(slower, sorted(each.named)) for slower, each in planted if each.named != {slower}]
            detail = f"{right} of {runs}, with all code moved too; otherwise {wrong}"
            figure(
                f"{name}: one benchmark 10% slower, and it alone named",
                100 * right / runs,
                "%",
                at_least=95,
                detail=detail,
            )
            whole += (each for _, each in planted)
        if "moved" in rows:
            harmless = [each for _, each in changes(tool, folder, runs, PARTS, plant=False)]
            failed = sum(each.failed for each in harmless)
            detail = f"{failed} of {runs}"
            figure(
                f"{name}: the gate fails code that only moved",
                100 * failed / runs,
                "%",
                at_most=2,
                detail=detail,
            )
            whole += harmless
        if whole:
            seconds = statistics.median(each.seconds for each in whole)
            detail = f"median of {len(whole)}, at most {max(each.seconds for each in whole):.0f} s; "
            detail += f"builds and links take {statistics.median(each.building for each in whole):.0f} s"
            figure(f"{name}: time for 50 benchmarks", seconds, " s", at_most=90, detail=detail)
            if "one" in rows:
                one = statistics.median(
                    each.seconds for _, each in changes(tool, folder, runs, 1, plant=False)
                )
                figure(f"{name}: time for one part of ten", one / seconds, at_most=0.2, detail=f"{one:.1f} s")
            if peer:
                began, draws = time.monotonic(), random.Random(0)
                named = tool.peer_names(folder, slower := draws.choice(tool.NAMES), moved(draws))
                theirs = time.monotonic() - began
                detail = (
                    f"which takes {theirs:.0f} s, {'names' if slower in named else 'misses'} the slower one, "
                )
                detail += f"and calls {len(set(named) - {slower})} others over 3% slower"
                figure(
                    f"{name}: time against `{tool.BASELINE}`", seconds / theirs, at_most=0.1, detail=detail
                )
    if "figures" in rows:
        tool.write(folder, dict.fromkeys(range(PARTS), 1))
        levels = run_suite(folder).result["measurements"]
        ours = {
            each["case"]["benchmark"]: each["median"]
            for each in levels
            if (each["variant"], each["metric"]) == ("WORKTREE", "time")
        }
        gaps = {each: abs(ours[each] / own - 1) for each, own in tool.own_figures(folder, 3).items()}
        worst = max(gaps, key=lambda each: gaps[each])
        missed = sum(gap > 0.1 for gap in gaps.values())
        detail = f"{worst}; median {statistics.median(gaps.values()):.1%}, {missed} over 10%"
        figure(
            f"{name}: largest gap to the tool's own figure", 100 * gaps[worst], "%", at_most=10, detail=detail
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tools", nargs="*", default=["go"])
    parser.add_argument("--runs", type=int, default=1, help="of each row")
    parser.add_argument("--rows", default="planted,one", help="of planted, moved, one and figures")
    parser.add_argument(
        "--peer", action="store_true", help="also run the usual method, which takes far longer"
    )
    options = parser.parse_args()
    for each in options.tools:
        with tempfile.TemporaryDirectory() as scratch:
            measure(each, Path(scratch), options.runs, options.rows.split(","), peer=options.peer)
