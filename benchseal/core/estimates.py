"""The estimators: one replicate's intervals on the log scale, for a typical block and for the means."""

import math
from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from benchseal.core.judgement import Verdict, verdict_of_bounds
from benchseal.core.lockstep_bias import TurnBias, turn_bias
from benchseal.core.observations import PLAIN, DetailedObservations, Pairs, SubjectKey
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.core.rank_statistics import Floats, Interval, hodges_lehmann, median_interval, minimum_blocks
from benchseal.core.sets import LayoutEffects, layout_effects, pairs_by_set
from benchseal.core.student import MeanEstimate, plain_mean
from benchseal.core.study import Bound, Scale
from benchseal.core.ties import infer_resolution, mostly_tied

_FEW = 8  # among fewer blocks, a single tie shows that the steps are coarse
_FEWEST_LEFT_OUT = 2  # sets, on each side of a median's interval
_FARTHEST = 300.0  # keeps a wild bound, and the ratio of two, finite


class LogInterval(NamedTuple):
    """An estimate of a log-ratio with its bounds, which are infinite when there are too few blocks."""

    centre: float
    low: float
    high: float

    @property
    def half(self) -> float:
        return (self.high - self.low) / 2

    def widened(self, amount: float) -> "LogInterval":
        """Move both bounds out by `amount`."""
        return LogInterval(self.centre, self.low - amount, self.high + amount)

    def extended(self, amount: float) -> "LogInterval":
        """Move one bound out by `amount`: the upper if that is positive, and else the lower."""
        return LogInterval(self.centre, self.low + min(amount, 0), self.high + max(amount, 0))

    def ratios(self) -> tuple[float, float | None, float | None]:
        """Return the estimate and its bounds as speedups. Infinite bounds become None."""
        centre, low, high = (math.exp(max(-_FARTHEST, min(each, _FARTHEST))) for each in self)
        return (centre, low, high) if math.isfinite(self.half) else (centre, None, None)


def verdict_of(interval: LogInterval, margin: float) -> Verdict:
    """Return the verdict that an interval allows, before any guard is asked."""
    _, low, high = interval.ratios()
    return verdict_of_bounds(low or 0, high or math.inf, margin)


def student_interval(spread: MeanEstimate, miss_rate: float) -> LogInterval:
    """Return Student's interval round a mean."""
    return LogInterval(spread.centre, spread.centre, spread.centre).widened(spread.reach(miss_rate))


def hull(intervals: Sequence[LogInterval]) -> LogInterval:
    """Return the interval that spans all the given ones, round the mean of their centres."""
    centres, lows, highs = zip(*intervals, strict=True)
    return LogInterval(sum(centres) / len(intervals), min(lows), max(highs))


def signed_rank_interval(logs: Floats, miss_rate: float) -> LogInterval:
    """Return the Hodges-Lehmann estimate and its interval, or Student's if ranks cannot reach the level."""
    if len(logs) < FEWEST_BLOCKS:
        return LogInterval(float(logs.mean()), -math.inf, math.inf)
    if len(logs) < minimum_blocks(2 * miss_rate):
        return student_interval(plain_mean(logs), miss_rate)
    centre, low, high = hodges_lehmann(logs, 2 * miss_rate)
    return LogInterval(centre, -math.inf if low is None else low, math.inf if high is None else high)


def sign_test_interval(logs: Floats, miss_rate: float) -> LogInterval:
    """Return the median with the sign test's interval, or the signed-rank one if the values are few.

    The sign test needs no symmetry. Now and then a process is slow throughout, and one variant's more often
    than another's. With few values, its bounds would be the extremes.
    """
    left_out = median_interval(range(len(logs)), 2 * miss_rate).low or 0
    centre, low, high = median_interval(logs.tolist(), 2 * miss_rate)
    if left_out < _FEWEST_LEFT_OUT or low is None or high is None:
        return signed_rank_interval(logs, miss_rate)
    return LogInterval(centre, low, high)


def mean_ratio_interval(pairs: Pairs, miss_rate: float) -> LogInterval:
    """Return the ratio of means with a delta-method interval. It knows only the stalls that were seen."""
    ours, theirs = float(pairs.our_means.mean()), float(pairs.their_means.mean())
    centre = math.log(ours) - math.log(theirs)
    if len(pairs.ours) < FEWEST_BLOCKS:
        return LogInterval(centre, -math.inf, math.inf)
    return student_interval(
        plain_mean(pairs.our_means / ours - pairs.their_means / theirs)._replace(centre=centre), miss_rate
    )


class Estimators(NamedTuple):
    """The intervals that a set of rules uses. Each takes the data, and how often it may miss on one side."""

    blocks: Callable[[Floats, float], LogInterval]  # of the log-ratios of blocks, or of sets of layouts
    processes: Callable[[Floats, float], LogInterval]  # of one log-ratio for each start of a process
    means: Callable[[Pairs, float], LogInterval]


# Released rules use these, so they never change.
RANK_ESTIMATORS = Estimators(signed_rank_interval, sign_test_interval, mean_ratio_interval)


def median_level(values: Sequence[float]) -> Interval:
    """Return a variant's own median with its interval, which for a few values is their range.

    Three values miss the median on one side one time in 8, so both replicates' ranges do one time in 64.
    """
    found = median_interval(values)
    if found.low is None and len(values) >= FEWEST_BLOCKS:
        return Interval(found.centre, min(values), max(values))
    return found


def _rounding(sides: Sequence[Sequence[float]], scale: Scale) -> float:
    """Return how far each bound must move out for values that were rounded to coarse steps.

    Noise smaller than a step cannot average the rounding out: each side may be half a step off.
    """
    tied = (mostly_tied(side) or len(set(side)) < len(side) < _FEW for side in sides)
    if scale.exact or not any(tied):
        return 0.0
    step = scale.resolution or infer_resolution(*sides)
    return -sum(math.log1p(-min(0.5, step / 2 / float(np.median(side)))) for side in sides)


class Speedup(NamedTuple):
    """One replicate's speedup, above 1 when the variant is better. With too few blocks it has no bounds."""

    speedup: float
    low: float | None
    high: float | None
    mean_ratio: float
    blocks: int
    widened: float  # how far, on the log scale, each bound moved for the metric's resolution


class Estimate(NamedTuple):
    """One comparison in one replicate. Both intervals allow for the `rounding` and the `turns`."""

    pairs: Pairs
    units: Pairs  # what the intervals are taken over: the blocks, or their sets
    typical: LogInterval
    means: LogInterval
    rounding: float
    miss_rate: float
    layouts: LayoutEffects | None
    turns: TurnBias | None  # in lockstep
    solo: Floats  # the log-ratios of the solo blocks
    as_built: Floats
    bounds: frozenset[Bound] = frozenset()  # the ways in which it is only a bound

    @property
    def fixed(self) -> float:
        """The part of the interval's half-width that does not shrink with more blocks."""
        return self.rounding + (self.turns.certain / 2 if self.turns else 0)

    def interval(self, statistic: str | None) -> LogInterval:
        """Return the interval that a claim on this statistic is judged by."""
        return self.means if statistic == "mean" else self.typical

    def speedup(self) -> Speedup:
        """Convert this estimate and its bounds from the log scale to a speedup."""
        return Speedup(*self.typical.ratios(), self.means.ratios()[0], len(self.pairs.ours), self.rounding)


def _extra_log_ratios(seen: DetailedObservations, kind: str, key: SubjectKey, variant: str) -> Floats:
    """Return the log-ratios of the solo or the as-built blocks."""
    ours, theirs = (
        seen.extra_blocks[kind].pairs(key, seen.baseline, variant) if kind in seen.extra_blocks else ([], [])
    )
    logs: Floats = (np.log(ours) - np.log(theirs)) * (1 if seen.subjects[key].better == "lower" else -1)
    return logs


def estimate_comparison(
    estimators: Estimators,
    seen: DetailedObservations,
    key: SubjectKey,
    variant: str,
    scale: Scale,
    miss_rate: float,
) -> Estimate | None:
    """Estimate a variant against the baseline in one replicate. Return None if they share no block."""
    sides, subject = seen.pairs(key, seen.baseline, variant), seen.subjects[key]
    if not sides[0] or subject.mixed:
        return None
    pairs, rounding = seen.paired(key, variant, scale), _rounding(sides, scale)
    known = seen.places.get(subject.trial_case)
    places = [known.get(block, PLAIN) for block in seen.blocks(key, variant)] if known else []
    whole = pairs_by_set(pairs, places)
    turns, as_built = turn_bias(pairs.logs, places), _extra_log_ratios(seen, "as-built", key, variant)
    by_process = whole is not pairs and places[0].layout is None
    by_median = by_process or (scale.has_outliers and whole is pairs)
    typical = estimators.processes if by_median else estimators.blocks
    allowance = turns.allowance if turns else 0
    return Estimate(
        pairs,
        whole,
        typical(whole.logs, miss_rate).widened(rounding + scale.tolerance).extended(allowance),
        estimators.means(whole, miss_rate).widened(rounding + scale.tolerance).extended(allowance),
        rounding,
        miss_rate,
        layout_effects(pairs.logs, places, whole.logs, as_built),
        turns,
        _extra_log_ratios(seen, "solo", key, variant),
        as_built,
        seen.speedup_bounds(key, variant),
    )
