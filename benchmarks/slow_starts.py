"""How often a model is loaded before a verdict: the current rules, on simulated processes that take 5 s to start.

A call takes 60 ms, and each process has a speed of its own, by 2%. Beside the replicates' starts there is one
before the run, and one for each of the pilot's sets.

Usage: slow_starts.py [RUNS]
"""

import math
import statistics

from figures import figure
from python_work import runs_asked
from simulation import Machine, Noise, drifting, normal, runs, study

START, CALL, LUCK = 5.0, 0.06, 0.02
MACHINES = {
    "a quiet machine": normal(0.03),
    "drifting load": drifting(0.1),
    "a very busy machine": normal(0.35),
}


def with_starts(noise: Noise) -> Noise:
    """Add the time that each set's processes take to start, and their luck."""

    def started(machine: Machine) -> float:
        assert machine.slot
        state, is_first = machine.state, machine.slot.kind == "warmup"
        if is_first and not state.get("warming"):
            machine.now += START
            state["starts"] = state.get("starts", 1) + 1
            state.update({name: math.exp(machine.rng.gauss(0, LUCK)) for name in ("old", "new")})
        state["warming"] = is_first
        COUNTS[-1] = state["starts"]
        return state[machine.variant] * noise(machine)

    return started


COUNTS: list[float] = []


def simulated(count: int, ratio: float, noise: Noise) -> list[str]:
    """Return the verdicts, and leave each run's starts in COUNTS."""
    COUNTS[:], verdicts = [0], []
    for each in runs(
        count,
        study(resident=True),
        lambda name, _: CALL * (ratio if name == "old" else 1),
        with_starts(noise),
    ):
        verdicts.append(each.first["verdict"])
        COUNTS.append(0)
    COUNTS.pop()
    return verdicts


def main(count: int) -> None:
    for name, noise in MACHINES.items():
        verdicts = simulated(count, 2, noise)
        figure(
            f"A 2× difference found with at most 8 starts of each process, {name} (simulated)",
            100
            * sum(each == "faster" and starts <= 8 for each, starts in zip(verdicts, COUNTS, strict=True))
            / count,
            "%",
            detail=f"{count:,} runs; a mean of {statistics.fmean(COUNTS):.2f} starts, and at most {max(COUNTS):.0f}",
        )
    wrong = sum(each in ("faster", "slower") for each in simulated(count, 1, MACHINES["a very busy machine"]))
    figure(
        "Identical models called faster or slower there",
        100 * wrong / count,
        "%",
        at_most=1,
        detail=f"{wrong} of {count:,}",
    )


if __name__ == "__main__":
    main(runs_asked(1000))
