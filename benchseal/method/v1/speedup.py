"""One replicate's speedup, and what an interval of speedups allows one to say."""

import math
from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise
from typing import Literal, NamedTuple

import numpy as np

from benchseal.method.v1.signed_rank import hodges_lehmann

Better = Literal["lower", "higher"]
Verdict = Literal["faster", "slower", "equivalent", "inconclusive"]
ClaimStatus = Literal["holds", "refuted", "undecided"]


class Speedup(NamedTuple):
    """Above 1 when the variant is better. The bounds are None when there are too few blocks."""

    speedup: float
    low: float | None
    high: float | None
    mean_ratio: float
    blocks: int
    widened: float  # how far, on the log scale, each bound moved for the metric's resolution


def estimate(
    baseline: Sequence[float],
    variant: Sequence[float],
    *,
    better: Better,
    alpha: float,
    exact: bool = False,
    resolution: float | None = None,
) -> Speedup:
    """Compare positive values paired by block."""
    top, bottom = (baseline, variant) if better == "lower" else (variant, baseline)
    centre, low, high = hodges_lehmann(np.log(top) - np.log(bottom), alpha)
    widened = 0.0
    if not exact and (mostly_tied(top) or mostly_tied(bottom)):
        # Noise smaller than a step cannot average the rounding out: each side may be half a step off.
        step = resolution or infer_resolution(top, bottom)
        widened = -sum(math.log1p(-min(0.5, step / 2 / float(np.median(side)))) for side in (top, bottom))
    return Speedup(
        speedup=math.exp(centre),
        low=None if low is None else math.exp(low - widened),
        high=None if high is None else math.exp(high + widened),
        mean_ratio=math.fsum(top) / math.fsum(bottom),
        blocks=len(top),
        widened=widened,
    )


def mostly_tied(values: Sequence[float]) -> bool:
    return 2 * len(set(values)) <= len(values)


def infer_resolution(*sides: Sequence[float]) -> float:
    """The last decimal place in use, or a clock's tick where one side keeps hitting distant levels."""
    decimals = [Counter(Decimal(f"{value:.12g}") for value in side) for side in sides]
    place = min(int(value.normalize().as_tuple().exponent) for side in decimals for value in side)
    step = 10.0 ** min(place, 0)
    gaps = [
        (float(upper - lower), min(side[lower], side[upper]))
        for side in decimals
        for lower, upper in pairwise(sorted(side))
    ]
    smallest = min((gap for gap, _ in gaps), default=0.0)
    is_tick = any(gap < 1.5 * smallest and repeats > 1 for gap, repeats in gaps)
    return max(step, smallest) if is_tick else step


def judge(low: float, high: float, margin: float) -> Verdict:
    """The margin is symmetric in ratio, so swapping baseline and variant mirrors the verdict."""
    upper, lower = 1 + margin, 1 / (1 + margin)
    if low > upper:
        return "faster"
    if high < lower:
        return "slower"
    return "equivalent" if lower <= low and high <= upper else "inconclusive"


def judge_claim(low: float, high: float, threshold: float) -> ClaimStatus:
    slack = threshold * 1e-12  # an exact metric right on the line must not fall to rounding
    if low >= threshold - slack:
        return "holds"
    return "refuted" if high < threshold - slack else "undecided"
