"""Finding which functions' time changed, given blocks that each hold one profile of either variant.

A function's own time is compared block by block, in seconds and never as a share of its profile: a share
falls when another function grows. Load that stretches a whole profile is then noise like any other, and the
random order within a block keeps it from favouring a variant.
"""

import math
import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from benchseal.core.rank_statistics import Floats
from benchseal.core.student import plain_mean

Stacks = Mapping[tuple[str, ...], float]  # seconds, by call stack, outermost frame first
Presence = Literal["both", "appeared", "vanished"]
# The numbers of blocks at which profiling may stop, as it may once by the clock.
PROFILE_LOOKS = (3, 6, 10, 16, 25, 40, 64, 100)
_MISS = 0.01  # on either side, for all functions, looks and explanations together. 95% with room to spare
_SUSPECT_MISS = 0.03  # of one interval that is never reported, and only decides whether to go on
_LEAST_SHARE = 0.0025  # of the whole profile. A smaller function is not tested, nor a smaller change named
_LEAST_RATIO = 0.01  # of a function's own time: two copies of one binary can differ by less for good
_CANCELLED = 0.2  # the most of a change that is left where others are said to offset it
_FINE_SHARE = 0.01  # of the whole profile: a half-width that is not worth narrowing
_PLACED = re.compile(r"(.* \()([^()]*)(\))|(\[)([^\[\]]*)(\])")  # `parse (old.py)`, or unnamed code: `[old]`


class TimeShift(NamedTuple):
    """Mean seconds on either side, and the interval of their difference."""

    baseline: float
    variant: float
    low: float
    high: float

    @property
    def change(self) -> float:
        return self.variant - self.baseline


class FunctionShift(NamedTuple):
    """A function whose own time changed by more than noise."""

    name: str
    shift: TimeShift
    presence: Presence
    offset_by: list[str]  # functions whose opposite changes cancel this one, as inlining or renaming would


class ProfileDifference(NamedTuple):
    """How two variants' profiles differ."""

    total: TimeShift
    functions: list[FunctionShift]  # the largest change first
    unresolved: float  # the most by which a function that is not named may have changed
    settled: bool  # more blocks would hardly alter the answer
    promising: bool  # a function that is not named yet would come first


def compare_profiles(
    baseline: Sequence[Stacks], variant: Sequence[Stacks], tick: float, among: int
) -> ProfileDifference:
    """Find the functions whose own time changed.

    `tick` is the seconds that one sample stands for, or 0 for counts. The run has `among` explanations.
    """
    old, new = _own_times(baseline), _own_times(variant)
    zeros = np.zeros(len(baseline))
    totals = sum(old.values(), zeros), sum(new.values(), zeros)
    whole = max(float(each.mean()) for each in totals)
    least = _LEAST_SHARE * whole
    times = {name: (old.get(name, zeros), new.get(name, zeros)) for name in sorted({*old, *new})}
    tested = {name: pair for name, pair in times.items() if max(pair[0].mean(), pair[1].mean()) >= least}
    miss_rate = _MISS / ((len(tested) + 1) * (len(PROFILE_LOOKS) + 1) * among)
    shifts = {name: _shift(*pair, tick, miss_rate) for name, pair in tested.items()}

    def stands(shift: TimeShift) -> bool:
        floor = max(least, _LEAST_RATIO * shift.baseline if tick else 0)
        return (shift.low > 0 or shift.high < 0) and abs(shift.change) >= floor

    named = sorted((name for name in shifts if stands(shifts[name])), key=lambda n: -abs(shifts[n].change))
    before, after = _inclusive(baseline), _inclusive(variant)
    presence: dict[str, Presence] = {
        name: "appeared" if name not in before else "vanished" if name not in after else "both"
        for name in named
    }
    callers = _usual_callers([*baseline, *variant], before.keys() & after.keys())
    offsets: dict[str, list[str]] = {}
    for name in named:
        # What was inlined lay under this function, and what was renamed, beside it. Without frame pointers
        # a stack skips a caller, or has none.
        near = (name, callers[name], None)
        free = [n for n in named if presence[n] != "both" and n not in offsets and callers[n] in near]
        if name not in offsets and (others := _cancelling(shifts[name].change, free, shifts)):
            sums = (sum((tested[each][side] for each in (name, *others)), zeros) for side in (0, 1))
            net = _shift(next(sums), next(sums), tick, miss_rate)
            if not stands(net) and abs(net.change) < _CANCELLED * abs(shifts[name].change):
                offsets |= {name: others} | {each: [name] for each in others}
    largest = max((abs(shifts[name].change) for name in named if name not in offsets), default=0)
    widest = max(((shift.high - shift.low) / 2 for shift in shifts.values()), default=0)
    suspects = (_shift(*pair, tick, _SUSPECT_MISS) for name, pair in tested.items() if name not in presence)
    return ProfileDifference(
        _shift(*totals, tick, miss_rate),
        [FunctionShift(name, shifts[name], presence[name], offsets.get(name, [])) for name in named],
        max([least, tick, *(max(-each.low, each.high) for n, each in shifts.items() if n not in presence)]),
        widest <= max(_FINE_SHARE * whole, largest / 2),
        any(stands(each) and abs(each.change) > largest for each in suspects),
    )


def _own_times(profiles: Sequence[Stacks]) -> dict[str, Floats]:
    """Return each function's seconds in each block, without its callees'."""
    times: dict[str, Floats] = {}
    for block, stacks in enumerate(profiles):
        for stack, seconds in stacks.items():
            if stack[-1] not in times:
                times[stack[-1]] = np.zeros(len(profiles))
            times[stack[-1]][block] += seconds
    return times


def _inclusive(profiles: Sequence[Stacks]) -> dict[str, float]:
    """Return each function's mean seconds, with its callees'."""
    times: dict[str, float] = {}
    for stack, seconds in mean_profile(profiles).items():
        for name in dict.fromkeys(stack):
            times[name] = times.get(name, 0) + seconds
    return times


def _usual_callers(profiles: Sequence[Stacks], lasting: Collection[str]) -> dict[str, str | None]:
    """Find each function's nearest caller that both sides have, under which it spends the most time."""
    times: dict[tuple[str, str | None], float] = {}
    for (*above, name), seconds in mean_profile(profiles).items():
        caller = next((each for each in reversed(above) if each in lasting and each != name), None)
        times[name, caller] = times.get((name, caller), 0) + seconds
    return dict(sorted(times, key=lambda pair: times[pair]))


def mean_profile(profiles: Sequence[Stacks]) -> Stacks:
    """Average the profiles, stack by stack."""
    mean: dict[tuple[str, ...], float] = {}
    for stacks in profiles:
        for stack, seconds in stacks.items():
            mean[stack] = mean.get(stack, 0) + seconds / len(profiles)
    return mean


def _shift(old: Floats, new: Floats, tick: float, miss_rate: float) -> TimeShift:
    """Estimate a change in time. Counts can agree by chance, so their rounding sets the least variance."""
    spread = plain_mean(new - old)
    reach = spread._replace(variance=max(spread.variance, tick**2 / 3 / len(old))).reach(miss_rate)
    return TimeShift(float(old.mean()), float(new.mean()), spread.centre - reach, spread.centre + reach)


def _cancelling(change: float, names: Sequence[str], shifts: Mapping[str, TimeShift]) -> list[str]:
    """Return those of `names`, taken in order, that each bring a change nearer to none."""
    chosen = []
    direction = math.copysign(1, change)
    for name in names:
        if shifts[name].change * direction < 0 and abs(change + shifts[name].change) < abs(change):
            chosen.append(name)
            change += shifts[name].change
    return chosen


def align_file_names(
    baseline: Sequence[Stacks], variant: Sequence[Stacks]
) -> tuple[list[Stacks], list[Stacks]]:
    """Give `old.py` and `new.py` one name, if only one side has each and they share a function."""
    old, new = _by_file(baseline), _by_file(variant)
    least = _LEAST_SHARE * sum(mean_profile(baseline).values())
    shared = {
        (first, second): sum(min(seconds, new[second].get(name, 0)) for name, seconds in old[first].items())
        for first in sorted(old.keys() - new.keys())
        for second in sorted(new.keys() - old.keys())
    }
    labels: dict[str, str] = {}
    for pair in sorted(shared, key=lambda each: -shared[each]):
        if shared[pair] > least and labels.keys().isdisjoint(pair):
            labels |= dict.fromkeys(pair, " → ".join(pair))

    def renamed(frame: str) -> str:
        start, file, end = _parts(frame)
        return start + labels.get(file, file) + end

    def relabelled(stacks: Stacks) -> Stacks:
        return (
            {tuple(map(renamed, stack)): seconds for stack, seconds in stacks.items()} if labels else stacks
        )

    return list(map(relabelled, baseline)), list(map(relabelled, variant))


def _parts(frame: str) -> tuple[str, str, str]:
    """Split a frame into what comes before its file's name, that name, and the rest."""
    found = _PLACED.fullmatch(frame)
    if not found:
        return frame, "", ""
    return (found[1], found[2], found[3]) if found[1] else (found[4], found[5], found[6])


def _by_file(profiles: Sequence[Stacks]) -> dict[str, dict[str, float]]:
    """Return the inclusive seconds of each file's functions."""
    files: dict[str, dict[str, float]] = {}
    for frame, seconds in _inclusive(profiles).items():
        start, file, _ = _parts(frame)
        if file:
            files.setdefault(file, {})[start] = seconds
    return files
