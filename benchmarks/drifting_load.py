"""Wrong answers under a load that comes and goes: benchseal, hyperfine and pyperf on the same commands.

All cores are busy and idle by turns. Turns of a second are the worst case for a tool that runs one command
after the other, so a quiet machine is here too. All run at their defaults.

Usage: drifting_load.py [TRIES [identical|different]]. pyperf, which is slower, gets a third as many tries.
"""

import contextlib
import functools
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from figures import count, figure
from peers import compare, hyperfine, quietly
from workload import STEPS, build, commands

from benchseal.process import Command, Supervisor

TRIES = 6
PERIODS = {"a quiet machine": 0, "the drifting load": 1}  # the seconds of a turn
LOAD = """
import random, time
turns, until = random.Random(0), {start}
while True:
    until += {period} * turns.uniform(0.8, 1.2)
    while time.time() < until: pass
    until += {period} * turns.uniform(0.8, 1.2)
    time.sleep(max(0, until - time.time()))
"""


@contextlib.contextmanager
def drifting_load(period: float = 1) -> Iterator[None]:
    code = LOAD.format(start=time.time(), period=period)
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1) if period else ():
            stack.enter_context(Supervisor()).start(Command([sys.executable, "-S", "-c", code]))
        yield


def hyperfine_ratio(folder: Path, pair: list[str]) -> tuple[float, bool]:
    """Its ratio of means, and whether the "±" that it prints leaves out 1."""
    first, second = hyperfine(folder, *pair)
    ratio = first["mean"] / second["mean"]
    spread = ratio * math.hypot(first["stddev"] / first["mean"], second["stddev"] / second["mean"])
    return ratio, abs(ratio - 1) > spread


def pyperf_differs(folder: Path, pair: list[str]) -> bool:
    """`pyperf command` on each, then `compare_to` with the same 2% margin."""
    pyperf = [sys.executable, "-m", "pyperf"]
    for name, command in zip(("one.json", "two.json"), pair, strict=True):
        (folder / name).unlink(missing_ok=True)
        quietly([*pyperf, "command", "-q", "-o", name, *command.split()], folder)
    verdict = quietly([*pyperf, "compare_to", "--min-speed", "2", "one.json", "two.json"], folder)
    return b"faster" in verdict or b"slower" in verdict


def identical(folder: Path, name: str, tries: int) -> None:
    same = commands(1.0)
    ours = sum(
        compare(folder, *same)["comparisons"][0]["verdict"] in ("faster", "slower") for _ in range(tries)
    )
    ratios, clear = zip(*(hyperfine_ratio(folder, same) for _ in range(tries)), strict=True)
    apart, slow_tries = sum(abs(math.log(each)) > math.log(1.02) for each in ratios), max(1, tries // 3)
    theirs = sum(pyperf_differs(folder, same) for _ in range(slow_tries))
    count(
        f"Identical commands called faster or slower, {name}",
        ours,
        tries,
        detail=f"hyperfine names a winner by over 2% in {apart}, and beyond its ± in "
        f"{sum(clear)}; pyperf calls {theirs} of {slow_tries} significant and over 2%",
    )


def true_ratio(folder: Path) -> float:
    """A tenth more work is less than a tenth more time, since starting takes the same."""
    start, whole = hyperfine(folder, "-w", "3", "-r", "50", "./work 0", f"./work {STEPS}")
    return 1.1 - 0.1 * start["median"] / whole["median"]


def different(truth: float, folder: Path, name: str, tries: int) -> None:
    pair = commands(1.1)
    rows = [compare(folder, *pair)["comparisons"][0] for _ in range(tries)]
    error = statistics.median(abs(each["speedup"] / truth - 1) for each in rows)
    peer = statistics.median(abs(hyperfine_ratio(folder, pair)[0] / truth - 1) for _ in range(tries))
    figure(
        f"Median error of a 10% difference, against hyperfine's, {name}",
        error / peer,
        at_most=0.2 if PERIODS[name] == 1 else None,
        detail=f"{error:.2%} against {peer:.2%}; found in "
        f"{sum(each['verdict'] == 'faster' for each in rows)} of {tries}, "
        f"and {truth:.4f} covered in {sum(each['low'] <= truth <= each['high'] for each in rows)}",
    )


def main(folder: Path, tries: int, only: list[str]) -> None:
    build(folder)
    parts = {"identical": identical, "different": functools.partial(different, true_ratio(folder))}
    for name, period in PERIODS.items():
        with drifting_load(period):
            for part in only or parts:
                parts[part](folder, name, tries)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), int(sys.argv[1]) if sys.argv[1:] else TRIES, sys.argv[2:])
