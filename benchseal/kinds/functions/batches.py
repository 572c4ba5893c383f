"""Choosing how many calls make one timed batch."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

_SECONDS = 1e-3  # well inside a scheduler's turn, so that most batches run without a break
_LEAST_SECONDS = 1e-4  # for which the limits on what is untimed give way
SHORT_SECONDS = 1e-5  # below this, reading the clock and waking the caches show in the figure
_UNTIMED, _MOST_UNTIMED = 0.01, 0.1  # seconds a batch, for making arguments and copying answers
_BYTES, _MOST_BYTES = 2 << 20, 256 << 20  # of arguments and answers, which are all held until the clock stops
MOST_CALLS, _GROWTH, _ALIKE = 10**6, 30, 3
_SLOW_SECONDS = 0.02


class Cost(NamedTuple):
    """One call's timed seconds, its untimed seconds, and the bytes of its arguments and answer."""

    seconds: float
    untimed: float = 0.0
    size: int = 0


def calls_for(cost: Cost) -> int:
    """Return the calls that make a batch long enough to time, within the limits on untimed work."""
    seconds, untimed, size = (max(each, 1e-10) for each in cost)
    easy = min(_SECONDS / seconds, _UNTIMED / untimed, _BYTES / size)
    needed = min(_LEAST_SECONDS / seconds, _MOST_UNTIMED / untimed, _MOST_BYTES / size)
    return min(math.ceil(max(easy, needed)), MOST_CALLS)


def calibrate(run: Callable[[int], Cost]) -> int:
    """Find a batch's size by growing it.

    `run` takes a batch of that many calls. The first may compile, and is not looked at.
    """
    calls = 1
    run(calls)
    while True:
        cost = run(calls)
        if cost.seconds * calls < _SLOW_SECONDS or calls > 1:
            cost = Cost(*map(min, cost, run(calls), run(calls)))  # type: ignore[arg-type]
        if (wanted := calls_for(cost)) <= 2 * calls:
            return wanted
        calls = min(wanted, _GROWTH * calls)


def equalize_counts(wanted: Mapping[str, int]) -> dict[str, int]:
    """Give variants of like speed the same count, so that what a batch itself costs is the same for each."""
    counts, least = {}, 0
    for name in sorted(wanted, key=wanted.__getitem__):
        least = least if wanted[name] <= _ALIKE * least else wanted[name]
        counts[name] = least
    return counts
