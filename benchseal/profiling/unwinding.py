"""Giving profiles the callers that a few further profiles, unwound by DWARF, have found.

Most programs and the C library have no frame pointers, so perf's cheap stacks lack callers or skip some.
DWARF finds them, but copies the stack with each sample, which slows the program and loses samples on a busy
machine. So each function's time comes from the cheap profiles, and only its split among callers from DWARF.
"""

import contextlib
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable

from benchseal.attempt.deadline import OutOfTimeError
from benchseal.profiling.profilers import NANOSECOND, Profile
from benchseal.profiling.variant_runs import NoProfileError
from benchseal.readers.folded_stacks import Stack

_MOST_PROFILES, _ENOUGH_SAMPLES = 5, 300
_LEAST_UNWOUND = 0.9  # of a profile's time


def unwound_profile(take_profile: Callable[[], Profile], tick: float) -> Profile:
    """Add up the stacks that have a caller, from as many profiles as it takes to have enough.

    A shell's child keeps the shell's memory map in perf 6.1, which then fails about every other time to
    unwind from the C library. A profile that fails only ends the attempts.
    """
    total = Profile(Counter())
    with contextlib.suppress(NoProfileError, OutOfTimeError):
        for _ in range(_MOST_PROFILES):
            profile = take_profile()
            found = Counter({stack: weight for stack, weight in profile.stacks.items() if len(stack) > 1})
            total.stacks += found
            total.libraries |= profile.libraries
            is_enough = total.stacks.total() * NANOSECOND >= _ENOUGH_SAMPLES * tick
            if is_enough and found.total() >= _LEAST_UNWOUND * profile.stacks.total():
                break
    return total


def mean_depth(profiles: Iterable[Profile]) -> float:
    """Return the mean number of frames in a sample."""
    weighted = [(len(stack), weight) for each in profiles for stack, weight in each.stacks.items()]
    return sum(depth * weight for depth, weight in weighted) / (sum(weight for _, weight in weighted) or 1)


def with_callers(stacks: Counter[Stack], unwound: Counter[Stack]) -> Counter[Stack]:
    """Split each function's own time among its callers as `unwound` does. The times stay exactly the same."""
    by_function: dict[str, Counter[Stack]] = defaultdict(Counter)
    for stack, weight in unwound.items():
        by_function[stack[-1]][stack] = weight
    own: Counter[str] = Counter()
    result: Counter[Stack] = Counter()
    for stack, weight in stacks.items():
        if stack[-1] in by_function:
            own[stack[-1]] += weight
        else:
            result[stack] = weight
    for name, time_left in own.items():
        weight_left = by_function[name].total()
        for stack, weight in by_function[name].items():
            result[stack] = time_left * weight // weight_left
            time_left, weight_left = time_left - result[stack], weight_left - weight
    return +result
