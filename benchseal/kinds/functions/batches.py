"""Choosing how many calls make one timed batch."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

_SECONDS = 1e-3  # well inside a scheduler's turn, so that most batches run without a break
_PARALLEL_SECONDS = 0.01  # for code on several cores, whose threads must all wake up first
_LEAST_SECONDS = 1e-4  # for which the limits on what is untimed give way
SHORT_SECONDS = 1e-5  # below this, reading the clock and waking the caches show in the figure
SHORT_CALL_SECONDS = 1e-7  # likewise for a call that is timed by itself, with the clock's cost taken off
_UNTIMED, _MOST_UNTIMED = 0.01, 0.1  # seconds a batch, for making arguments and copying answers
_BYTES, _MOST_BYTES = 2 << 20, 256 << 20  # of arguments and answers, which are all held until the clock stops
MOST_CALLS, _GROWTH, _ALIKE = 10**6, 30, 3
_SLOW_SECONDS = 0.02


class Cost(NamedTuple):
    """One call's timed seconds, its untimed seconds, and the bytes of its arguments and answer."""

    seconds: float
    untimed: float = 0.0
    size: int = 0


def calls_for(cost: Cost, *, is_parallel: bool = False) -> int:
    """Return the calls that make a batch long enough to time, within the limits on untimed work."""
    seconds, untimed, size = (max(each, 1e-10) for each in cost)
    easy = min((_PARALLEL_SECONDS if is_parallel else _SECONDS) / seconds, _UNTIMED / untimed, _BYTES / size)
    needed = min(_LEAST_SECONDS / seconds, _MOST_UNTIMED / untimed, _MOST_BYTES / size)
    return min(math.ceil(max(easy, needed)), MOST_CALLS)


def calibrate(run: Callable[[int], Cost], seconds: float, *, is_parallel: bool) -> int:
    """Find a batch's size by growing it. `run` takes so many calls, and one has taken `seconds`."""
    calls = 1
    if seconds > _SLOW_SECONDS:
        return calls
    while True:
        cost = Cost(*map(min, run(calls), run(calls), run(calls)))  # type: ignore[arg-type]
        if (wanted := calls_for(cost, is_parallel=is_parallel)) <= 2 * calls:
            return wanted
        calls = min(wanted, _GROWTH * calls)


def equalize_counts(wanted: Mapping[str, int]) -> dict[str, int]:
    """Give variants of like speed the same count, so that what a batch itself costs is the same for each."""
    counts, least = {}, 0
    for name in sorted(wanted, key=wanted.__getitem__):
        least = least if wanted[name] <= _ALIKE * least else wanted[name]
        counts[name] = least
    return counts
