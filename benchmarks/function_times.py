"""`benchseal timeit` beside `timeit` and pyperf: the time that it reports, and the time that it takes.

Usage: function_times.py [RUNS]
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

from figures import figure
from peers import seconds
from python_work import repeats_of_timeit, runs_asked, sealed, steps_for

from benchseal.text import duration

SETUP = "x = 0.5"


def statement(steps: int) -> str:
    return "\n".join(["y = x * x"] * steps)


def ours(folder: Path, *statements: str) -> dict:
    names = [word for place in range(len(statements)) for word in ("--name", str(place))]
    return sealed(folder, "timeit", "--python", sys.executable, "-s", SETUP, *names, *statements)


def reported(folder: Path, runs: int) -> None:
    lengths = {name: statement(steps_for(folder, each)) for name, each in (("100 ns", 1e-7), ("2 µs", 2e-6))}
    rows: dict[str, list[tuple[float, float, float]]] = {name: [] for name in lengths}
    for _ in range(runs):
        for name, level in zip(lengths, ours(folder, *lengths.values())["measurements"], strict=True):
            repeats = repeats_of_timeit(folder, SETUP, lengths[name])
            rows[name].append((level["median"], min(repeats), statistics.median(repeats)))
    for name, found in rows.items():
        own, best, middle = map(statistics.median, zip(*found, strict=True))
        figure(
            f"Time reported for a {name} statement: distance from `timeit`'s",
            100 * abs(own / best - 1),
            "%",
            at_most=10,
            detail=f"{duration(own)} against {duration(best)}, the best of repeats whose median is "
            f"{duration(middle)}; medians of {runs}",
        )


def whole(folder: Path, runs: int) -> None:
    steps = steps_for(folder, 1e-6)
    pair, taken, found = [statement(2 * steps), statement(steps)], [], 0
    for _ in range(runs):
        began = time.perf_counter()
        found += ours(folder, *pair)["comparisons"][0]["verdict"] == "faster"
        taken.append(time.perf_counter() - began)
    peer = sum(
        seconds([sys.executable, "-m", "pyperf", "timeit", "-s", SETUP, each], folder) for each in pair
    )
    own = statistics.median(taken)
    figure(
        "Whole sealed `timeit` of a 2× difference, against pyperf",
        own / peer,
        at_most=0.2,
        detail=f"{own:.1f} s against {peer:.1f} s; found in {found} of {runs}",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        reported(Path(scratch), runs_asked(3))
        whole(Path(scratch), runs_asked(3))
