"""Intervals of Student's kind, for where ranks cannot reach the level or strata must be combined."""

import math
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import numpy as np

from benchseal.method.v1.signed_rank import Floats

_MOST_FREEDOM = 200  # more would narrow an interval by about 1%
_TRIMMED_ONE_IN = 8  # at either end


class Spread(NamedTuple):
    """An estimate with its squared standard error."""

    centre: float
    variance: float
    freedom: float

    def reach(self, miss: float) -> float:
        """How far the truth lies above the centre with probability `miss`, and likewise below."""
        return quantile(miss, min(int(self.freedom), _MOST_FREEDOM)) * math.sqrt(self.variance)


def mean(values: Floats) -> Spread:
    """Of at least two values."""
    return Spread(float(values.mean()), float(values.var(ddof=1)) / len(values), len(values) - 1)


def trimmed_mean(values: Floats) -> Spread:
    """With Yuen's (1974) standard error, so that a spike neither moves it nor widens it."""
    ordered, cut = np.sort(values), len(values) // _TRIMMED_ONE_IN
    kept = ordered[cut : len(ordered) - cut]
    squares = float(np.clip(ordered, kept[0], kept[-1]).var()) * len(ordered)
    return Spread(float(kept.mean()), squares / (len(kept) * (len(kept) - 1)), len(kept) - 1)


def weighted_sum(parts: Sequence[tuple[float, Spread]]) -> Spread:
    """Of independent estimates, with Welch's degrees of freedom."""
    variance = sum(weight**2 * part.variance for weight, part in parts)
    inverse = sum((weight**2 * part.variance / (variance or 1)) ** 2 / part.freedom for weight, part in parts)
    centre = sum(weight * part.centre for weight, part in parts)
    return Spread(centre, variance, 1 / inverse + 1e-6 if inverse else 1)


@lru_cache(maxsize=4096)
def quantile(miss: float, freedom: int) -> float:
    """The t that is exceeded with probability `miss`."""
    low, high = 0.0, math.pi / 2
    for _ in range(52):
        angle = (low + high) / 2
        low, high = (angle, high) if _within(angle, freedom) < 1 - 2 * miss else (low, angle)
    return math.sqrt(freedom) * math.tan(high)


def _within(angle: float, freedom: int) -> float:
    """P(|T| < √freedom · tan(angle)), by its finite series."""
    cosine, odd = math.cos(angle), freedom % 2
    term, total = cosine if odd else 1.0, 0.0
    for power in range(odd, freedom - 1, 2):
        total += term
        term *= cosine * cosine * (power + 1) / (power + 2)
    return (angle + math.sin(angle) * total) * 2 / math.pi if odd else math.sin(angle) * total
