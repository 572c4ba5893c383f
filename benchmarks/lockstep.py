"""Lockstep on real programs, beside method 2 solo, hyperfine and pyperf.

Usage: lockstep.py [PART…] [RUNS], of the parts `time`, `power`, `identical` and `bias`.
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
from figures import figure
from peers import compare, hyperfine, quietly

MORE = 1.02
Sized = dict[tuple[str, float], list[str]]  # by program and seconds: a command, and one with 2% more work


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
    """From a fixed count, scaled by the square of the half-width."""
    for (name, seconds), pair in sized.items():
        needed, count = {}, "64" if seconds < 0.2 else "16"
        with drifting_load():
            for flag in ("--lockstep", "--no-lockstep"):
                result = compare(folder, flag, "-r", count, *pair)
                (row,) = result["comparisons"]
                needed[row["mode"]] = _measuring_seconds(result) * (_half(row) / 0.01) ** 2
            if (name, seconds) == ("zlib", 0.05):
                needed["hyperfine"] = _peer_seconds(_hyperfine_ratio, folder, pair, max(2, runs // 4))
                needed["pyperf"] = _peer_seconds(_pyperf_ratio, folder, pair, max(2, runs // 7))
        figure(
            f"Machine time for ±1% under drifting load, {name} at {seconds:g} s, against solo",
            needed.get("lockstep", needed["solo"]) / needed["solo"],
            at_most=None if name == "Python" else 1 / 25,
            detail=", ".join(f"{tool} {each:,.0f} s" for tool, each in needed.items()),
        )


def _quick_native(sized: Sized, runs: int) -> list[list[str]]:
    pairs = [pair for (name, seconds), pair in sized.items() if seconds < 0.2 and name != "Python"]
    return list(itertools.islice(itertools.cycle(pairs), runs))


def power(folder: Path, sized: Sized, runs: int) -> None:
    flags = ("--margin", "0.005", "--budget", "15")
    with drifting_load():
        rows = [
            compare(folder, "--lockstep", *flags, *pair)["comparisons"][0]
            for pair in _quick_native(sized, runs)
        ]
        solo = [compare(folder, *flags, *pair)["comparisons"][0] for pair in _quick_native(sized, runs // 5)]
    figure(
        "2% more work under that load, margin 0.5%, within 15 s: found",
        100 * sum(each["verdict"] == "slower" for each in rows) / runs,
        "%",
        at_least=90,
        detail=f"of {runs}, of which {sum(each['mode'] == 'solo' for each in rows)} went solo; without "
        "lockstep "
        f"{sum(each['verdict'] == 'slower' for each in solo)} of {len(solo)}",
    )


def identical(folder: Path, sized: Sized, runs: int) -> None:
    """With no margin to hide behind, and the fewest blocks that keep the strict level."""
    runs *= 3
    with drifting_load():
        rows = [
            compare(folder, "--lockstep", "--margin", "0", "-r", "12", first, first)["comparisons"][0]
            for first, _ in _quick_native(sized, runs)
        ]
    together = [each for each in rows if each["mode"] == "lockstep"]
    figure(
        "Identical commands in lockstep, called different at a margin of 0",
        100 * sum(each["verdict"] in ("faster", "slower") for each in together) / len(together),
        "%",
        at_most=1,
        detail=f"of {len(together)}; {runs - len(together)} more went solo",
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
    command, jobs = sized["sqlite", 0.05][0].split()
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
    figure(
        "A 16 KB against an 8 MB chase: the interval covers the solo figure, or it goes solo",
        100 * (1 - len(missed) / len(rows)),
        "%",
        at_least=95,
        detail=f"of {len(rows)}, of which {len(rows) - len(together)} went solo{rest}; "
        f"solo {alone['speedup']:.3f} ± {_half(alone):.1%}",
    )


PARTS = {"time": machine_time, "power": power, "identical": identical, "bias": bias}


def main(folder: Path, arguments: list[str]) -> None:
    sized: Sized = {}
    for name, command in real_work.build(folder).items():
        quick = real_work.jobs_for(folder, command, 0.05)
        for seconds, jobs in [(0.05, quick), (0.5, 10 * quick)][: 1 if name == "Python" else 2]:
            sized[name, seconds] = [f"{command} {jobs}", f"{command} {round(jobs * MORE)}"]
    runs = next((int(each) for each in arguments if each.isdigit()), 12)
    for part in [each for each in arguments if not each.isdigit()] or PARTS:
        PARTS[part](folder, sized, runs)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        main(Path(scratch), sys.argv[1:])
