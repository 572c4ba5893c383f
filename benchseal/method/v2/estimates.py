"""One replicate's intervals, on the log scale: for a typical block, and for the ratio of means."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchseal.method.terms import Scale
from benchseal.method.v1.observations import Key
from benchseal.method.v1.signed_rank import Floats, Interval, hodges_lehmann, median_interval
from benchseal.method.v1.sizing import minimum_blocks
from benchseal.method.v1.speedup import Speedup, Verdict, infer_resolution, judge, mostly_tied
from benchseal.method.v2 import lockstep, student, units
from benchseal.method.v2.levels import FEWEST_BLOCKS
from benchseal.method.v2.observations import PLAIN, Pairs, Witnessed

_FEW = 8  # among fewer blocks, a single tie shows that the steps are coarse
_FEWEST_LEFT_OUT = 2  # sets, on each side of a median's interval
_FARTHEST = 300.0  # keeps a wild bound, and the ratio of two, finite


class Band(NamedTuple):
    """With too few blocks, the bounds are infinite."""

    centre: float
    low: float
    high: float

    @property
    def half(self) -> float:
        return (self.high - self.low) / 2

    def widened(self, amount: float) -> "Band":
        return Band(self.centre, self.low - amount, self.high + amount)

    def extended(self, amount: float) -> "Band":
        """On the side that the amount's sign gives."""
        return Band(self.centre, self.low + min(amount, 0), self.high + max(amount, 0))

    def ratios(self) -> tuple[float, float | None, float | None]:
        centre, low, high = (math.exp(max(-_FARTHEST, min(each, _FARTHEST))) for each in self)
        return (centre, low, high) if math.isfinite(self.half) else (centre, None, None)


def verdict_of(band: Band, margin: float) -> Verdict:
    _, low, high = band.ratios()
    return judge(low or 0, high or math.inf, margin)


def around(spread: student.Spread, miss: float) -> Band:
    return Band(spread.centre, spread.centre, spread.centre).widened(spread.reach(miss))


def hull(bands: Sequence[Band]) -> Band:
    centres, lows, highs = zip(*bands, strict=True)
    return Band(sum(centres) / len(bands), min(lows), max(highs))


def typical(logs: Floats, miss: float) -> Band:
    """Hodges-Lehmann with the signed-rank interval, or Student's where ranks cannot reach the level."""
    if len(logs) < FEWEST_BLOCKS:
        return Band(float(logs.mean()), -math.inf, math.inf)
    if len(logs) < minimum_blocks(2 * miss):
        return around(student.mean(logs), miss)
    centre, low, high = hodges_lehmann(logs, 2 * miss)
    return Band(centre, -math.inf if low is None else low, math.inf if high is None else high)


def of_processes(logs: Floats, miss: float) -> Band:
    """The median with the sign test's interval, which needs no symmetry: now and then a process is slow
    throughout, and one variant's more often than another's. With few, its bounds would be the extremes."""
    left_out = median_interval(range(len(logs)), 2 * miss).low or 0
    centre, low, high = median_interval(logs.tolist(), 2 * miss)
    if left_out < _FEWEST_LEFT_OUT or low is None or high is None:
        return typical(logs, miss)
    return Band(centre, low, high)


def of_means(pairs: Pairs, miss: float) -> Band:
    """By the delta method. It knows only of the stalls that were seen."""
    ours, theirs = float(pairs.our_means.mean()), float(pairs.their_means.mean())
    centre = math.log(ours) - math.log(theirs)
    if len(pairs.ours) < FEWEST_BLOCKS:
        return Band(centre, -math.inf, math.inf)
    return around(
        student.mean(pairs.our_means / ours - pairs.their_means / theirs)._replace(centre=centre), miss
    )


def level(values: Sequence[float]) -> Interval:
    """A variant's own median. Three values miss it on one side one time in 8, so the hull does one in 64."""
    found = median_interval(values)
    if found.low is None and len(values) >= FEWEST_BLOCKS:
        return Interval(found.centre, min(values), max(values))
    return found


def _rounding(sides: Sequence[Sequence[float]], scale: Scale) -> float:
    """Noise smaller than a step cannot average the rounding out: each side may be half a step off."""
    tied = (mostly_tied(side) or len(set(side)) < len(side) < _FEW for side in sides)
    if scale.exact or not any(tied):
        return 0.0
    step = scale.resolution or infer_resolution(*sides)
    return -sum(math.log1p(-min(0.5, step / 2 / float(np.median(side)))) for side in sides)


class Estimate(NamedTuple):
    """One comparison in one replicate. Both bands include the `rounding`, and what the `turns` leave open."""

    pairs: Pairs
    units: Pairs  # what the intervals are taken over: the blocks, or their sets
    typical: Band
    means: Band
    rounding: float
    miss: float
    layouts: units.Layouts | None
    turns: lockstep.Turns | None  # in lockstep
    solo: Floats  # the log-ratios of the solo blocks
    as_built: Floats

    @property
    def fixed(self) -> float:
        """The part of the half-width that more blocks take nothing off."""
        return self.rounding + (self.turns.certain / 2 if self.turns else 0)

    def band(self, statistic: str | None) -> Band:
        return self.means if statistic == "mean" else self.typical

    def speedup(self) -> Speedup:
        return Speedup(*self.typical.ratios(), self.means.ratios()[0], len(self.pairs.ours), self.rounding)


def _aside(seen: Witnessed, kind: str, key: Key, variant: str) -> Floats:
    ours, theirs = seen.asides[kind].pairs(key, seen.baseline, variant) if kind in seen.asides else ([], [])
    logs: Floats = (np.log(ours) - np.log(theirs)) * (1 if seen.subjects[key].better == "lower" else -1)
    return logs


def estimate(seen: Witnessed, key: Key, variant: str, scale: Scale, miss: float) -> Estimate | None:
    """None when there is nothing to compare."""
    sides, subject = seen.pairs(key, seen.baseline, variant), seen.subjects[key]
    if not sides[0] or subject.mixed:
        return None
    pairs, rounding = seen.paired(key, variant, scale), _rounding(sides, scale)
    known = seen.places.get(subject.trial_case)
    places = [known.get(block, PLAIN) for block in seen.blocks(key, variant)] if known else []
    whole = units.of(pairs, places)
    turns, as_built = lockstep.turns(pairs.logs, places), _aside(seen, "as-built", key, variant)
    by_process = whole is not pairs and places[0].layout is None
    allowance = turns.allowance if turns else 0
    return Estimate(
        pairs,
        whole,
        (of_processes if by_process else typical)(whole.logs, miss).widened(rounding).extended(allowance),
        of_means(whole, miss).widened(rounding).extended(allowance),
        rounding,
        miss,
        units.by_layout(pairs.logs, places, whole.logs, as_built),
        turns,
        _aside(seen, "solo", key, variant),
        as_built,
    )
