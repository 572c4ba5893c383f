"""Giving profiles the callers that one further profile, unwound by DWARF, has found.

Most programs and the C library have no frame pointers, so perf's cheap stacks lack callers or skip some.
DWARF finds them, but copies the stack with each sample, which slows the program and loses samples on a busy
machine. So each function's time comes from the cheap profiles, and only its split among callers from DWARF.
"""

from collections import Counter, defaultdict
from collections.abc import Iterable

from benchseal.profiling.profilers import Profile
from benchseal.readers.folded_stacks import Stack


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
