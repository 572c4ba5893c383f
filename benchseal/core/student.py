"""Means with Student's t intervals, for where ranks cannot reach the level or strata must be combined."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from benchseal.core.rank_statistics import Floats

_MOST_FREEDOM = 200  # more would narrow an interval by about 1%
_TRIMMED_ONE_IN = 8  # at either end


class MeanEstimate(NamedTuple):
    """An estimate with its squared standard error and its degrees of freedom."""

    centre: float
    variance: float
    freedom: float

    def reach(self, miss_rate: float) -> float:
        """Return the distance beyond which the truth lies with probability `miss_rate`, on one side."""
        return t_quantile(miss_rate, min(int(self.freedom), _MOST_FREEDOM)) * math.sqrt(self.variance)


def plain_mean(values: Floats) -> MeanEstimate:
    """Estimate the mean of at least two values."""
    return MeanEstimate(float(values.mean()), float(values.var(ddof=1)) / len(values), len(values) - 1)


def trimmed_mean(values: Floats) -> MeanEstimate:
    """Estimate the trimmed mean with Yuen's (1974) standard error, which a spike neither moves nor widens."""
    ordered, cut = np.sort(values), len(values) // _TRIMMED_ONE_IN
    kept = ordered[cut : len(ordered) - cut]
    squares = float(np.clip(ordered, kept[0], kept[-1]).var()) * len(ordered)
    return MeanEstimate(float(kept.mean()), squares / (len(kept) * (len(kept) - 1)), len(kept) - 1)


def weighted_sum(parts: Sequence[tuple[float, MeanEstimate]]) -> MeanEstimate:
    """Combine independent estimates into their weighted sum, with Welch's degrees of freedom."""
    variance = sum(weight**2 * part.variance for weight, part in parts)
    inverse = sum((weight**2 * part.variance / (variance or 1)) ** 2 / part.freedom for weight, part in parts)
    centre = sum(weight * part.centre for weight, part in parts)
    return MeanEstimate(centre, variance, 1 / inverse + 1e-6 if inverse else 1)


@lru_cache(maxsize=4096)
def t_quantile(miss_rate: float, freedom: int) -> float:
    """Return the t that is exceeded with probability `miss_rate`."""
    low, high = 0.0, math.pi / 2
    for _ in range(52):
        angle = (low + high) / 2
        low, high = (
            (angle, high) if _central_probability(angle, freedom) < 1 - 2 * miss_rate else (low, angle)
        )
    return math.sqrt(freedom) * math.tan(high)


def _central_probability(angle: float, freedom: int) -> float:
    """Return P(|T| < √freedom · tan(angle)), by its finite series."""
    cosine, odd = math.cos(angle), freedom % 2
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
