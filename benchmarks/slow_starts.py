"""How often a model is loaded before a verdict: the current rules, on processes that take 5 s to start.

It is a simulation. A call takes 60 ms, and each process has a speed of its own, by 2%. Beside the
replicates' starts there is one before the run, and one for each of the pilot's sets.

Usage: slow_starts.py [RUNS]
"""

import math
import random
import statistics

from figures import figure
from python_work import runs_asked
from simulation import Machine, Noise, drifting, normal, simulate, speedup, study

START, CALL, LUCK = 5.0, 0.06, 0.02
MACHINES = {"3% noise": normal(0.03), "drifting load": drifting(0.1), "35% noise": normal(0.35)}


def with_starts(noise: Noise) -> Noise:
    """Add the time that each set's processes take to start, and their luck, and count the starts."""

    def started(machine: Machine) -> float:
        state, is_warmup = machine.state, bool(machine.slot and machine.slot.kind == "warmup")
        if is_warmup and not state.get("was_warmup"):
            machine.now += START
            state["starts"] = state.get("starts", 1) + 1
            state.update({name: math.exp(machine.rng.gauss(0, LUCK)) for name in ("old", "new")})
        state["was_warmup"] = is_warmup
        return state[machine.variant] * noise(machine)

    return started


def one_run(seed: int, factor: float, noise: Noise) -> tuple[object, float]:
    """Return a run's verdict, and how often each variant was started."""
    machine = Machine(random.Random(seed), speedup(factor, factor * CALL), with_starts(noise))
    return simulate(study(resident=True), machine).first["verdict"], machine.state["starts"]


def main(count: int) -> None:
    for name, noise in MACHINES.items():
        found = [one_run(seed, 2, noise) for seed in range(count)]
        starts = [each for _, each in found]
        figure(
            f"A 2× difference found with at most 8 starts of each process, simulated with {name}",
            100 * sum(verdict == "faster" and each <= 8 for verdict, each in found) / count,
            "%",
            detail=f"{count:,} runs; {statistics.fmean(starts):.2f} starts a run, at most {max(starts):.0f}",
        )
    wrong = sum(one_run(seed, 1, normal(0.35))[0] in ("faster", "slower") for seed in range(count))
    name = "Identical models called faster or slower, simulated with 35% noise"
    figure(name, 100 * wrong / count, "%", at_most=1, detail=f"{wrong} of {count:,}")


if __name__ == "__main__":
    main(runs_asked(1000))
