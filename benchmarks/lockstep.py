"""Lockstep on Debian's static Lua, SQLite and zlib under the drifting load, beside hyperfine and pyperf.

Usage: lockstep.py [PART…] [RUNS], of the parts `time`, `power` and `identical`.

The time for ±1% is that of a fixed count, scaled by the square of the error, so take the order of magnitude.
"""

import itertools
import math
import statistics
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import real_work
from drifting_load import drifting_load
from figures import count, figure
from peers import compare, hyperfine, quietly

MORE = 1.02
Sized = dict[str, list[str]]  # by program: a command of 50 ms, and one with 2% more work


def _half(row: Any) -> float:
    return math.log(row["high"] / row["low"]) / 2


def _measuring_seconds(result: Any) -> float:
    return sum(
        each["charged_seconds"] for each in result["attempts"] if each["phase"].startswith("measurement")
    )


def _pyperf_ratio(folder: Path, pair: list[str]) -> float:
    import pyperf

    means = []
    for command in pair:
        (folder / "peer.json").unlink(missing_ok=True)
        quietly(
            [sys.executable, "-m", "pyperf", "command", "-q", "-o", "peer.json", *command.split()], folder
        )
        means.append(pyperf.Benchmark.load(str(folder / "peer.json")).mean())
    return means[1] / means[0]


def _hyperfine_ratio(folder: Path, pair: list[str]) -> float:
    first, second = hyperfine(folder, *pair)
    return second["mean"] / first["mean"]


def _peer_seconds(
    ratio: Callable[[Path, list[str]], float], folder: Path, pair: list[str], runs: int
) -> float:
    """The peers give no interval for a ratio that drift cannot fool, so theirs is taken from their errors."""
    began = time.monotonic()
    squares = statistics.fmean(math.log(ratio(folder, pair) / MORE) ** 2 for _ in range(runs))
    return (time.monotonic() - began) / runs * 1.96**2 * squares / 0.01**2


def machine_time(folder: Path, sized: Sized, runs: int) -> None:
    """Compare the time that each tool needs for ±1%."""
    pair = sized["zlib"]
    with drifting_load():
        result = compare(folder, "--lockstep", "-r", "64", *pair)
        ours = _measuring_seconds(result) * (_half(result["comparisons"][0]) / 0.01) ** 2
        theirs = _peer_seconds(_hyperfine_ratio, folder, pair, max(2, runs // 3))
        pyperf = _peer_seconds(_pyperf_ratio, folder, pair, 2)
    figure(
        "Machine time for ±1% on 50 ms of zlib, against hyperfine",
        ours / theirs,
        detail=f"{ours:,.0f} s against {theirs:,.0f} s; pyperf {pyperf:,.0f} s",
    )


def _pairs(sized: Sized, runs: int) -> list[list[str]]:
    return list(itertools.islice(itertools.cycle(sized.values()), runs))


def power(folder: Path, sized: Sized, runs: int) -> None:
    flags = ("--lockstep", "--margin", "0.005", "--budget", "15")
    with drifting_load():
        rows = [compare(folder, *flags, *pair)["comparisons"][0] for pair in _pairs(sized, runs)]
    count(
        "2% more work, at a margin of 0.5%, found within 15 s",
        sum(each["verdict"] == "slower" for each in rows),
        runs,
        detail=f"{sum(each['mode'] == 'solo' for each in rows)} went solo",
    )


def identical(folder: Path, sized: Sized, runs: int) -> None:
    """Count false verdicts with no margin to hide behind, and the fewest blocks at the strict level."""
    with drifting_load():
        rows = [
            compare(folder, "--lockstep", "--margin", "0", "-r", "12", first, first)["comparisons"][0]
            for first, _ in _pairs(sized, runs)
        ]
    together = [each for each in rows if each["mode"] == "lockstep"]
    count(
        "Identical commands in lockstep, called different at a margin of 0",
        sum(each["verdict"] in ("faster", "slower") for each in together),
        len(together),
        detail=f"{runs - len(together)} more went solo",
    )


PARTS = {"time": machine_time, "power": power, "identical": identical}


def main(folder: Path, arguments: list[str]) -> None:
    sized: Sized = {}
    for name, command in real_work.build(folder).items():
        if name != "Python":
            jobs = real_work.jobs_for(folder, command, 0.05)
            sized[name] = [f"{command} {jobs}", f"{command} {round(jobs * MORE)}"]
    runs = next((int(each) for each in arguments if each.isdigit()), 9)
    for part in [each for each in arguments if not each.isdigit()] or PARTS:
        PARTS[part](folder, sized, runs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
