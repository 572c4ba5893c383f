"""A whole sealed `compare` of a 1.5× difference against hyperfine's whole run, both at their defaults."""

import contextlib
import json
import statistics
import tempfile
import time
from pathlib import Path

from drifting_load import drifting_load
from figures import figure
from peers import BENCHSEAL, quietly, seconds
from workload import STEPS, build, commands

# The quicker command's seconds, how many times to try, and the target.
QUIET = [(0.05, 5, 1.0), (1, 3, 1.2), (10, 1, 1.2)]
LOADED = [(0.05, 5, 1.0), (1, 3, 1.2)]


def main(folder: Path) -> None:
    build(folder)
    step = min(seconds([folder / "work", str(10 * STEPS)], folder) for _ in range(3)) / (10 * STEPS)
    for setting, load, sizes in (
        ("", contextlib.nullcontext, QUIET),
        (" under drifting load", drifting_load, LOADED),
    ):
        for length, tries, target in sizes:
            pair, ours, theirs, found = commands(1.5, round(length / step)), [], [], 0
            with load():
                for _ in range(tries):
                    began = time.perf_counter()
                    result = json.loads(quietly([BENCHSEAL, "compare", "--json", *pair], folder))
                    ours.append(time.perf_counter() - began)
                    found += result["comparisons"][0]["verdict"] == "faster"
                    theirs.append(seconds(["hyperfine", "--style", "none", *pair], folder))
            own, peer = statistics.median(ours), statistics.median(theirs)
            figure(
                f"Whole `compare` of {length:g} s commands{setting}, against hyperfine",
                own / peer,
                at_most=target,
                detail=f"medians of {tries}: {own:.1f} s against {peer:.1f} s; found in {found}",
            )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
