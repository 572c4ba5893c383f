"""Wrong answers under a load that comes and goes: benchseal, hyperfine and pyperf on the same commands.

All cores are busy and idle by turns, about a second each. Every tool gets the same number of runs.
"""

import contextlib
import math
import os
import statistics
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

from figures import figure
from peers import compare, hyperfine, quietly
from workload import build, commands

from benchseal.process import Command, Supervisor

COMPARISONS = int(os.environ.get("COMPARISONS", "100"))
RUNS = "32"
LOAD = """
import random, time
turns, until = random.Random(0), {start}
while True:
    until += turns.uniform(0.8, 1.2)
    while time.time() < until: pass
    until += turns.uniform(0.8, 1.2)
    time.sleep(max(0, until - time.time()))
"""


@contextlib.contextmanager
def drifting_load() -> Iterator[None]:
    code = LOAD.format(start=time.time())
    with contextlib.ExitStack() as stack:
        for _ in range(os.cpu_count() or 1):
            stack.enter_context(Supervisor()).start(Command([sys.executable, "-S", "-c", code]))
        yield


def hyperfine_ratio(folder: Path, pair: list[str]) -> tuple[float, bool]:
    """Its ratio of means, and whether the "±" that it prints leaves out 1."""
    first, second = hyperfine(folder, "-w", "1", "-r", RUNS, *pair)
    ratio = first["mean"] / second["mean"]
    spread = ratio * math.hypot(first["stddev"] / first["mean"], second["stddev"] / second["mean"])
    return ratio, abs(ratio - 1) > spread


def pyperf_differs(folder: Path, pair: list[str]) -> bool:
    """`pyperf command` on each, then `compare_to` with the same 2% margin."""
    pyperf = [sys.executable, "-m", "pyperf"]
    for name, command in zip(("one.json", "two.json"), pair, strict=True):
        (folder / name).unlink(missing_ok=True)
        quietly(
            [
                *pyperf,
                "command",
                "-q",
                "-p",
                "2",
                "-n",
                str(int(RUNS) // 2),
                "-l",
                "1",
                "-o",
                name,
                *command.split(),
            ],
            folder,
        )
    verdict = quietly([*pyperf, "compare_to", "--min-speed", "2", "one.json", "two.json"], folder)
    return b"faster" in verdict or b"slower" in verdict


def main(folder: Path) -> None:
    build(folder)
    same, different = commands(1.0), commands(1.1)
    with drifting_load():
        wrong = {"benchseal": 0, "hyperfine": 0, "hyperfine, by 2%": 0, "pyperf": 0}
        for _ in range(COMPARISONS):
            wrong["benchseal"] += compare(folder, "-r", RUNS, *same)["comparisons"][0]["verdict"] in (
                "faster",
                "slower",
            )
            ratio, clear = hyperfine_ratio(folder, same)
            wrong["hyperfine"] += clear
            wrong["hyperfine, by 2%"] += abs(math.log(ratio)) > math.log(1.02)
            wrong["pyperf"] += pyperf_differs(folder, same)
        rate = {tool: 100 * count / COMPARISONS for tool, count in wrong.items()}
        detail = (
            f"of {COMPARISONS}; hyperfine names a winner by over 2% in {rate['hyperfine, by 2%']:.0f}%, "
            "and beyond its ± in "
            f"{rate['hyperfine']:.0f}%; pyperf calls {rate['pyperf']:.0f}% significant and over 2%"
        )
        figure(
            "Identical commands under drifting load, called faster or slower",
            rate["benchseal"],
            "%",
            at_most=1,
            detail=detail,
        )

        ours, theirs, covered, wins = [], [], 0, 0
        for _ in range(COMPARISONS // 2):
            found = compare(folder, "-r", RUNS, *different)["comparisons"][0]
            ours.append(abs(found["speedup"] / 1.1 - 1))
            covered += found["low"] <= 1.1 <= found["high"]
            wins += found["verdict"] == "faster"
            theirs.append(abs(hyperfine_ratio(folder, different)[0] / 1.1 - 1))
    error, peer = statistics.median(ours), statistics.median(theirs)
    figure(
        "A 10% difference under that load: median error, against hyperfine's",
        error / peer,
        at_most=0.2,
        detail=f"{error:.1%} against {peer:.1%}, over {len(ours)} comparisons",
    )
    figure(
        "Its interval covers the truth",
        100 * covered / len(ours),
        "%",
        at_least=95,
        detail=f"{covered} of {len(ours)}; the difference is found in {wins}",
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch))
