"""Decide from readings over time whether memory leaks. Pure functions."""

from collections.abc import Iterator

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from benchseal.monitor.records import Growth
from benchseal.text import duration, number

Floats = NDArray[np.float64]

_LEAST_SAMPLES = 20
_WARM_UP_SHARE = 0.2
_LEAST_RISE_MB = 2
_LEAST_RISE_SHARE = 0.002
_LEAST_STEP_SHARE = 0.1  # of the whole rise, in each of its three steps; an even rise has a third
# With this much of a steady rise in its middle step, it went on for over half of the run.
_LATE_STEP_SHARE = 0.25
# In a brief run, allocators and caches alone add tens of MiB, slowly. A leak must be larger, or quicker.
_BRIEF_SECONDS = 300
_BRIEF_RISE_MB = (8, 32)
_BRIEF_MB_PER_SECOND = 1
_GONE_SHARE = 0.1  # of its peak: with less memory than this, the program has ended


def memory_growth(column: str, seconds: Floats, megabytes: Floats) -> Growth:
    """Return the Theil-Sen slope of memory after warm-up, and whether it looks like a leak.

    A program gives back what it leaked when it ends, and clean-up may go on after that. So a rise that
    ends in a lasting fall is also judged without that fall.
    """
    known = ~np.isnan(megabytes)
    seconds, megabytes = seconds[known], megabytes[known]
    findings = []
    for end in _releases(megabytes):
        found, tail = _trend(column, seconds[:end], megabytes[:end]), seconds[-1] - seconds[end - 1]
        leak, reason = found.leak, f"{found.reason} The last {duration(tail)}, when memory fell, is left out."
        if 2 * end < len(megabytes):  # it may have been a first stage, such as a build
            is_gone = megabytes[-1] <= _GONE_SHARE * megabytes.max()
            if leak is False or (leak is None and not is_gone):
                continue
            leak, reason = None, f"{reason} That is most of the run, so monitor the first part alone."
        findings.append(found.model_copy(update={"leak": leak, "reason": reason}))
    findings.append(_trend(column, seconds, megabytes))
    return min(findings, key=lambda finding: (True, None, False).index(finding.leak))


def _releases(megabytes: Floats) -> Iterator[int]:
    """Yield the number of readings before each lasting fall of memory that ends a rise."""
    total = len(megabytes)
    if total < _LEAST_SAMPLES:
        return
    level = np.median(sliding_window_view(np.pad(megabytes, 2, mode="edge"), 5), axis=1)
    least = max(_LEAST_RISE_MB, 6 * _jitter(megabytes))
    # The top is sought from several points on, since an early spike may be higher than a later leak.
    for start in (total * 3 // 4, total // 2, int(total * _WARM_UP_SHARE), 0):
        top = level[start:].max()
        fall = top - level[-1]
        if fall < max(least, _LEAST_RISE_SHARE * top) or (start == 0 and level[-1] > _GONE_SHARE * top):
            continue
        end = int(np.flatnonzero(level >= top - 0.05 * fall)[-1]) + 1
        recovery = (level[end:] - np.minimum.accumulate(level[end:])).max()
        if recovery < fall / 4 and top - level[int(end * _WARM_UP_SHARE) : end].min() >= _LEAST_RISE_MB:
            yield end


def _jitter(megabytes: Floats) -> float:
    return float(np.median(np.abs(np.diff(megabytes))))


def _trend(column: str, seconds: Floats, megabytes: Floats) -> Growth:
    """Judge whether one stretch of readings leaks.

    A leak raises the floor that memory returns to, and goes on raising it. So the run after warm-up is cut
    into quarters, and each one's lower quartile must top the one before. A single step, a plateau, a spike
    and a collector's sawtooth all fail that test, though each may have a slope. A plateau clears a rise
    only if it lasts about as long, since a leak stops too when the program is idle.
    """
    total = len(megabytes)
    skip = int(total * _WARM_UP_SHARE)
    seconds, megabytes = seconds[skip:], megabytes[skip:]
    rate = _slope(seconds, megabytes) if total >= 3 else None
    if total < _LEAST_SAMPLES or rate is None:
        reason = f"Telling a leak takes {_LEAST_SAMPLES} readings of memory, and there are {total}."
        return Growth(column=column, mb_per_hour=rate, leak=None, reason=reason)
    floors = [float(np.sort(part)[len(part) // 4]) for part in np.array_split(megabytes, 4)]
    rise = floors[-1] - floors[0]
    path = " → ".join(number(floor, 4) for floor in floors)
    # About four standard errors of the difference between two quartiles, from sample-to-sample jitter.
    noise = 8 * _jitter(megabytes) / (len(megabytes) / 4) ** 0.5
    steps = np.diff(floors)
    rising = steps >= _LEAST_STEP_SHARE * rise
    between = 0.75 * (seconds[-1] - seconds[0])  # from the first quarter to the last
    is_slight = between < _BRIEF_SECONDS and rise < np.clip(between * _BRIEF_MB_PER_SECOND, *_BRIEF_RISE_MB)
    leak: bool | None
    if rise < max(_LEAST_RISE_MB, _LEAST_RISE_SHARE * floors[0], noise):
        leak, reason = False, f"After warm-up, memory did not rise by enough to count: {path} MiB."
    elif rising.all():
        leak = None if is_slight else True
        reason = f"After warm-up, memory rose in every quarter: {path} MiB. "
        reason += (
            "That is too little, in too short a run, to tell from a cache that is filling. Run for longer."
            if is_slight
            else "A cache that is still filling looks the same, but levels off in a longer run."
        )
    elif rising[-1] and floors[-1] - max(floors[:-1]) >= _LEAST_RISE_MB:  # not just back to an earlier level
        leak, reason = None, f"Memory rose at the end, but not throughout: {path} MiB. Run for longer."
    elif rising[0] and steps[1] >= _LATE_STEP_SHARE * rise and steps[2] > -_LATE_STEP_SHARE * rise:
        leak = None
        reason = (
            f"Memory rose for most of the run, and was level for too short a time to tell: {path} MiB. "
            "Run for longer, and keep the program at work."
        )
    else:
        leak, reason = False, f"After warm-up, memory rose and then levelled off: {path} MiB."
        half = len(seconds) // 2
        rate = _slope(seconds[half:], megabytes[half:])  # of the plateau, not of the rise that has ended
    return Growth(column=column, mb_per_hour=rate, leak=leak, reason=reason)


def _slope(seconds: Floats, megabytes: Floats) -> float | None:
    """Return the slope in MiB an hour.

    It is taken over the medians of at most 200 stretches, since the number of pairs grows as the square.
    """
    parts = min(200, len(seconds))
    x, y = (np.array([np.median(p) for p in np.array_split(v, parts)]) for v in (seconds, megabytes))
    run, rise = x[:, None] - x, y[:, None] - y
    later = run > 0
    return round(3600 * float(np.median(rise[later] / run[later])), 3) if later.any() else None
