"""Lockstep on Debian's static Lua, SQLite and zlib under the drifting load, beside hyperfine and pyperf.

Usage: lockstep.py [PART…] [RUNS], of the parts `time`, `power`, `identical` and `bias`.

The time for ±1% is that of a fixed count, scaled by the square of the error, so take the order of magnitude.
The rows on bias have no load.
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


def _pooled(result: Any, mode: str) -> tuple[float, float]:
    """The speedup, and the half-width of a 95% interval for the mean of its two replicates."""
    (row,) = result["comparisons"]
    if row["mode"] != mode:
        raise SystemExit(f"It was not measured in {mode}: {row['mode_reason']}")
    return row["speedup"], math.hypot(*map(_half, row["replicates"].values())) / 2


def bias(folder: Path, sized: Sized, runs: int) -> None:
    """With no load, so that the solo figure is worth comparing with."""
    real_work.compile_c(real_work.CHASE, folder / "chase")
    command, jobs = sized["sqlite"][0].split()
    like = [f"{command} {int(jobs) * 10 // 25}", f"{command} {int(jobs) * 11 // 25}"]
    unlike = ["./chase 16 20000", "./chase 8192 200"]
    (alone, alone_half), (together, together_half) = (
        _pooled(compare(folder, flag, "-r", str(each * runs), *like), mode)
        for flag, each, mode in (("--no-lockstep", 40, "solo"), ("--lockstep", 12, "lockstep"))
    )
    figure(
        "Lockstep's bias against a long solo run, like footprints",
        100 * abs(together / alone - 1),
        "%",
        at_most=0.5,
        detail=f"known to ± {math.hypot(alone_half, together_half):.2%}; lockstep {together:.4f}, solo "
        f"{alone:.4f}, over {24 * runs:,} and {80 * runs:,} blocks",
    )
    alone = compare(folder, "-r", str(5 * runs), *unlike)["comparisons"][0]
    rows = [compare(folder, "--lockstep", *unlike)["comparisons"][0] for _ in range(runs // 4)]
    together = [each for each in rows if each["mode"] == "lockstep"]
    missed = [each for each in together if not each["low"] <= alone["speedup"] <= each["high"]]
    off = statistics.fmean(each["speedup"] / alone["speedup"] - 1 for each in together) if together else 0
    rest = f" and the rest were {off:+.1%} off" if together else ""
    count(
        "A 16 KB against an 8 MB chase: the interval covers the solo figure, or it goes solo",
        len(rows) - len(missed),
        len(rows),
        detail=f"{len(rows) - len(together)} went solo{rest}; "
        f"solo {alone['speedup']:.3f} ± {_half(alone):.1%}",
    )


PARTS = {"time": machine_time, "power": power, "identical": identical, "bias": bias}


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
