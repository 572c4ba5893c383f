"""The rules for suites, simulated: 50 benchmarks whose code has all moved, under the drifting load.

A slice takes 10 ms, with 3% of noise and now and then a spike. Where its code lies changes every benchmark by
about 1%, and every fifth by 10% more at one of two offsets. Other slices are not run again here.
"""

import functools
import math
import random
import statistics
import sys

from figures import figure
from simulation import Machine, Simulated, drifting, simulate, spiky, study

from benchseal.core.study import Claim, Scale, SuitePlan, loss_bound

RUNS = int(sys.argv[1]) if sys.argv[1:] else 1000
BENCHMARKS, LIMIT = 50, 0.03


def run(seed: int, slower: int | None) -> tuple[Simulated, float]:
    """Return a run of the gate, and its seconds."""

    @functools.cache
    def placed(variant: str, case: int, layout: int | None) -> float:
        draws = random.Random(f"{seed}/{variant}/{case}/{layout}")
        return math.exp(draws.gauss(0, 0.01)) * (1.1 if case % 5 == 0 and draws.random() < 0.5 else 1)

    def seconds(variant: str, case: int) -> float:
        planted = 1.1 if (variant, case) == ("new", slower) else 1
        return 0.01 * planted * placed(variant, case, machine.slot.layout)

    load, spikes = drifting(0.03), spiky(0)

    def noise(machine: Machine) -> float:
        """A layout's slice is run three times, and the middle one counts. Real ones get more tries."""
        factors = [load(machine) * spikes(machine) for _ in range(1 if machine.slot.layout is None else 3)]
        machine.now += 0.01 * (sum(factors) - statistics.median(factors))
        return statistics.median(factors)

    machine = Machine(random.Random(seed), seconds, noise)
    plan = SuitePlan(rechecks=["layouts"] * BENCHMARKS, layouts=256)
    gate = [Claim("new", "wall", {}, no_worse_than=LIMIT, statistic="median")]
    scales = {"wall": Scale(has_outliers=True)}
    design = study(BENCHMARKS, gate, suite=plan, scales=scales, soft_limit=25, claim_limit=180)
    return simulate(design, machine), machine.now


def fails(found: Simulated) -> bool:
    """Whether `--fail-on unbounded` fails the gate."""
    claim = found.judgement.claims[0].keys
    is_bounded = claim["worst"] and 1 / claim["worst"] - 1 <= loss_bound(LIMIT)
    is_biased = any(row.reason.code == "carry-over" for row in found.judgement.comparisons)
    return (
        claim["blocked"]
        or claim["status"] == "refuted"
        or (claim["status"] != "holds" and (is_biased or not is_bounded))
    )


def named(found: Simulated) -> list[int]:
    return [
        place
        for place, row in enumerate(found.judgement.comparisons)
        if row.keys["verdict"] in ("faster", "slower")
    ]


def main() -> None:
    right = failed = 0
    times = []
    for seed in range(RUNS):
        found = run(seed, seed % BENCHMARKS)[0]
        right += fails(found) and named(found) == [seed % BENCHMARKS]
        found, seconds = run(RUNS + seed, None)
        failed += fails(found)
        times.append(seconds)
    name = "Simulated suite: one benchmark 10% slower, and it alone named"
    figure(name, 100 * right / RUNS, "%", at_least=95, detail=f"{right} of {RUNS}")
    detail = f"{failed} of {RUNS}, in a median of {statistics.median(times):.0f} s"
    figure(
        "Simulated suite: the gate fails code that only moved",
        100 * failed / RUNS,
        "%",
        at_most=2,
        detail=detail,
    )


if __name__ == "__main__":
    main()
