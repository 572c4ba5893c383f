"""How often peak memory gets its default verdict, in seeded simulations of the real rules."""

import math
import random
import sys
from collections.abc import Callable

from figures import figure
from simulation import normal, runs, speedup, study

from benchseal.core.peak_memory import memory_changes

RUNS = int(sys.argv[1]) if sys.argv[1:] else 1000
DESIGN = study(exact_peak_memory=True)
# Slow commands whose times differ clearly, so that measuring stops after the fewest blocks.
SIMULATED = list(runs(RUNS, DESIGN, speedup(2, 2.0), normal(0.02)))


def percent_with_verdict(noise: Callable[[random.Random], float], growth: float) -> float:
    rng, found = random.Random(0), 0
    for run in SIMULATED:
        for trial in (each for attempt in run.attempts for each in attempt.trials):
            trial.peak_rss_bytes = round(100e6 * noise(rng) * (growth if trial.variant == "new" else 1))
        found += bool(memory_changes(DESIGN, run.plan.stopping, run.judgement))
    return 100 * found / RUNS


NOISES: dict[str, Callable[[random.Random], float]] = {
    "1% noise": lambda rng: math.exp(rng.gauss(0, 0.01)),
    "20% noise": lambda rng: math.exp(rng.gauss(0, 0.2)),
    "two modes, 2× apart": lambda rng: rng.choice((1, 2)),
}
for name, noise in NOISES.items():
    figure(
        f"Identical commands get a verdict on memory, {name}",
        percent_with_verdict(noise, 1),
        "%",
        at_most=0.5,
        detail=f"of {RUNS:,}; a true 1.2× is found {percent_with_verdict(noise, 1.2):.1f}%",
    )
