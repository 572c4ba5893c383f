"""Distribution-free estimates of location, with their confidence intervals.

The Hodges-Lehmann estimate is the median of all pairwise (Walsh) averages. Inverting Wilcoxon's
signed-rank test gives its interval, which assumes only that the values are independent and symmetric
about their centre. Random order within a block gives log-ratios that symmetry when nothing differs.
"""

import math
from collections.abc import Sequence
from functools import cache
from statistics import NormalDist
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
_EXACT_UP_TO = 200
_ENUMERATE_UP_TO = 20_000  # candidate averages


class Interval(NamedTuple):
    """An estimate with its bounds, which are None when there are too few values for the level."""

    centre: float
    low: float | None
    high: float | None


def minimum_blocks(alpha: float) -> int:
    """Return the fewest blocks for which all of them agreeing is rarer than `alpha`."""
    return math.ceil(math.log2(2 / alpha))


def hodges_lehmann(values: Sequence[float] | Floats, alpha: float) -> Interval:
    """Return the Hodges-Lehmann estimate, and an interval that misses with probability at most `alpha`."""
    halves = np.sort(np.asarray(values, dtype=np.float64)) / 2
    total = len(halves) * (len(halves) + 1) // 2
    middle = {(total - 1) // 2, total // 2}
    centre = sum(_walsh_average(halves, rank) for rank in middle) / len(middle)
    if len(halves) < minimum_blocks(alpha):
        return Interval(centre, None, None)
    cut = critical_value(len(halves), alpha)
    return Interval(centre, _walsh_average(halves, cut), _walsh_average(halves, total - 1 - cut))


@cache
def critical_value(count: int, alpha: float) -> int:
    """Return the largest c with P(W ≤ c) ≤ alpha/2, for the signed-rank statistic W of `count` values."""
    total = count * (count + 1) // 2
    if count > _EXACT_UP_TO:
        # W has lighter tails than the normal curve, so this errs towards wider intervals.
        spread = math.sqrt(total * (2 * count + 1) / 12)
        return math.floor(total / 2 + NormalDist().inv_cdf(alpha / 2) * spread - 0.5)
    chances = np.zeros(total + 1)
    chances[0] = 1
    for rank in range(1, count + 1):
        chances[rank:] = chances[rank:] + chances[:-rank]
        chances /= 2
    return int(np.searchsorted(np.cumsum(chances), alpha / 2, side="right")) - 1


def _walsh_average(halves: Floats, rank: int) -> float:
    """Return the `rank`-th smallest of halves[i] + halves[j] for i ≤ j, in linear memory.

    Row i of that triangle is sorted. Bisection narrows each row to a window [first, last) of
    candidates, until few enough are left to list.
    """
    rows = np.arange(len(halves))
    first, last = rows.copy(), np.full(len(halves), len(halves))
    while (widths := last - first).sum() > _ENUMERATE_UP_TO:
        live = widths > 0
        low = float((halves[live] + halves[first[live]]).min())
        high = float((halves[live] + halves[last[live] - 1]).max())
        if high - low <= 8 * np.spacing(max(abs(halves[0]), abs(halves[-1]))):
            return low  # all that is left is tied
        split = np.clip(np.searchsorted(halves, (low + high) / 2 - halves, side="right"), first, last)
        if (split - rows).sum() > rank:
            last = split
        else:
            first = split
    columns = np.arange(widths.sum()) + np.repeat(first - (np.cumsum(widths) - widths), widths)
    remaining = rank - int((first - rows).sum())
    return float(np.partition(np.repeat(halves, widths) + halves[columns], remaining)[remaining])


def median_interval(values: Sequence[float], alpha: float = 0.05) -> Interval:
    """Return the median, between the order statistics that the sign test gives."""
    ordered = np.sort(np.asarray(values, dtype=np.float64))
    count = len(ordered)
    steps = np.arange(1, count + 1)
    log_chances = np.concatenate([[0], np.cumsum(np.log((count + 1 - steps) / steps))]) - count * math.log(2)
    cut = int(np.searchsorted(np.cumsum(np.exp(log_chances)), alpha / 2, side="right")) - 1
    median = float(ordered[(count - 1) // 2] / 2 + ordered[count // 2] / 2)
    if cut < 0:
        return Interval(median, None, None)
    return Interval(median, float(ordered[cut]), float(ordered[count - 1 - cut]))
