"""A whole sealed `compare` of a 1.5× difference against hyperfine's whole run, both at their defaults."""

import json
import statistics
import tempfile
import time
from collections.abc import Sequence
from pathlib import Path

from drifting_load import drifting_load
from figures import figure
from peers import BENCHSEAL, quietly, seconds
from workload import STEPS, build, commands

# The quicker command's seconds, how many times to try, and the target.
QUIET = [(0.05, 3, 0.56), (1, 1, 0.94)]
LOADED = [(0.05, 3, 1.0), (1, 3, 1.2)]


def race(folder: Path, name: str, pair: Sequence[str], tries: int, target: float) -> None:
    ours, theirs, found = [], [], 0
    for _ in range(tries):
        began = time.perf_counter()
        result = json.loads(quietly([BENCHSEAL, "compare", "--json", *pair], folder))
        ours.append(time.perf_counter() - began)
        found += result["comparisons"][0]["verdict"] == "faster"
        theirs.append(seconds(["hyperfine", "--style", "none", *pair], folder))
    own, peer = statistics.median(ours), statistics.median(theirs)
    detail = f"{own:.1f} s against {peer:.1f} s; found in {found} of {tries}"
    figure(f"Whole `compare` of {name}, against hyperfine", own / peer, at_most=target, detail=detail)


def busy(folder: Path) -> None:
    build(folder)
    step = min(seconds([folder / "work", str(10 * STEPS)], folder) for _ in range(3)) / (10 * STEPS)
    for setting, period, rows in (("", 0, QUIET), (" under drifting load", 1, LOADED)):
        with drifting_load(period):
            for length, tries, target in rows:
                race(
                    folder,
                    f"{length:g} s of work{setting}",
                    commands(1.5, round(length / step)),
                    tries,
                    target,
                )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        busy(Path(scratch))
