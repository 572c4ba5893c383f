"""Backfilling generated histories of 100 real builds under the drifting load, beside `asv run`.

    python backfill.py [HISTORIES [PEER_HISTORIES [FIRST_SEED]]]

Each history has two 5% steps in a command of 50 ms, and every other commit moves the hot code. Both tools run
at their defaults. asv measures every commit, and its steps are those that `asv publish` lists as regressions,
with its threshold lowered from 5% to benchseal's margin. Builds, relinks and checkouts are taken off
benchseal's time, and nothing off asv's. The rate is in backfill_simulated.py.
"""

import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from bisection import ASV, MARGIN, asv_project, ours, rounds_for, write_history
from drifting_load import drifting_load
from figures import count, figure

COMMITS = 100


def by_benchseal(folder: Path, commits: list[str]) -> tuple[set[str], float, float]:
    """The steps that it names, its seconds, and those with builds aside."""
    found, seconds, aside = ours(folder, "backfill", f"{commits[0]}..main")
    steps = [step for series in found["series"] for step in series["steps"]]
    print(f"{found['summary']} {len(found['runs'])} runs, {seconds:.0f} s", file=sys.stderr)
    return {step["culprit"] or f"{step['parent']}..{step['commit']}" for step in steps}, seconds, aside


def by_asv(folder: Path) -> tuple[set[str], float]:
    home, began = asv_project(folder, regressions_thresholds={".*": MARGIN}), time.perf_counter()
    for words in (["machine", "--yes"], ["run", "ALL"], ["publish"]):
        env = {**os.environ, "HOME": str(home)}  # where it describes the machine
        subprocess.run([ASV, *words], cwd=home, env=env, capture_output=True, check=True)
    seconds = time.perf_counter() - began
    commit_of = json.loads((home / "html" / "index.json").read_text())["revision_to_hash"]
    rows = json.loads((home / "html" / "regressions.json").read_text())["regressions"]
    jumps = [jump for row in rows for jump in row[-1]]  # a jump at one commit has no revision before it
    return {commit_of[str(new)] if old is None else f"{old}..{new}" for old, new, *_ in jumps}, seconds


def main(scratch: Path, histories: int = 1, peer_histories: int = 0, first_seed: int = 0) -> None:
    rounds, own, peer = rounds_for(scratch, 0.05), [], []
    with drifting_load():
        for number in range(max(histories, peer_histories)):
            draws, folder = random.Random(first_seed + number), scratch / str(number)
            places = draws.sample(range(1, COMMITS), 2)
            commits = write_history(folder, rounds, COMMITS, places, draws)
            planted = {commits[place] for place in places}
            if number < histories:
                own.append((planted, *by_benchseal(folder, commits)))
            if number < peer_histories:
                peer.append((planted, *by_asv(folder)))
    for tool, answers in {"benchseal backfill": own, "asv run": peer}.items():
        if answers:
            right = sum(len(planted & named) for planted, named, *_ in answers)
            others = sum(len(named - planted) for planted, named, *_ in answers)
            count(
                f"Two 5% steps in 100 commits, both placed exactly and no other named: {tool}",
                sum(planted == named for planted, named, *_ in answers),
                len(answers),
                detail=f"{right} of {2 * len(answers)} steps placed, {others} others named; "
                f"{statistics.mean(each[2] for each in answers):.0f} s with builds",
            )
    if own:
        seconds = [aside for *_, aside in own]
        detail = f"the longest of {len(own)}; mean {statistics.mean(seconds):.0f} s"
        figure(
            "Time to backfill those 100 commits, builds aside", max(seconds), " s", at_most=300, detail=detail
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as temporary:
        main(Path(temporary), *map(int, sys.argv[1:]))
