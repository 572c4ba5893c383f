"""How often the monitor's verdict on a leak is wrong, over seeded simulations of memory with known shapes.

Each run has 40 to 120 readings over 15 s to an hour, jitter of up to 1 MiB, and a rise of 50 to 500 MiB.
A leak is missed if it is called "none seen". A healthy run is a false alarm if it is called a leak, and
"unknown" is counted beside that, since `--fail-on-leak` fails it too.
"""

import argparse
from collections import Counter
from collections.abc import Callable

import numpy as np
from figures import figure

from benchseal.monitor.leak_detection import Floats, memory_growth

# From the share of the run that has passed, and a random number from 0 to 1, to the share of the rise.
Shape = Callable[[Floats, float], Floats]

LEAKS: dict[str, Shape] = {
    "a steady leak": lambda time, _: time,
    "a leak that rests for the last 5% to 45% of the run": lambda time, x: np.minimum(
        time / (0.55 + 0.4 * x), 1
    ),
}
HEALTHY: dict[str, Shape] = {
    "level memory": lambda time, _: 0 * time,
    "loading for 5% to 45% of the run": lambda time, x: np.minimum(time / (0.05 + 0.4 * x), 1),
    "a cache with a time constant of 2% to 14% of the run": lambda time, x: (
        1 - np.exp(-time / (0.02 + 0.12 * x))
    ),
    "one step in the first 60% of the run": lambda time, x: 1.0 * (time > 0.6 * x),
    "a sawtooth of 5 to 20 periods": lambda time, x: time * (5 + 15 * x) % 1,
}


def verdicts(shape: Shape, runs: int) -> Counter[bool | None]:
    """Count the verdicts on simulated runs of one shape."""
    random, found = np.random.default_rng(0), Counter[bool | None]()
    for _ in range(runs):
        time = np.linspace(0, 1, random.integers(40, 121))
        memory = 100 + random.uniform(50, 500) * shape(time, random.random())
        memory += random.normal(0, random.random(), len(time))
        found[memory_growth("m", time * 15 * 240 ** random.random(), memory).leak] += 1
    return found


def main(runs: int) -> None:
    for shapes, wrong, title in (
        (LEAKS, False, "Monitor's misses of"),
        (HEALTHY, True, "Monitor's false alarms on"),
    ):
        for name, shape in shapes.items():
            found = verdicts(shape, runs)
            detail = f"{runs:,} simulations; unknown in {found[None] / runs:.1%}"
            figure(f"{title} {name}", 100 * found[wrong] / runs, "%", detail=detail)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=1000, help="simulations of each shape")
    main(parser.parse_args().runs)
