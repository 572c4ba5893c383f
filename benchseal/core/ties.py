"""Recognising values that were rounded to coarse steps, and the size of those steps."""

from collections import Counter
from collections.abc import Sequence
from decimal import Decimal
from itertools import pairwise


def mostly_tied(values: Sequence[float]) -> bool:
    """Whether at least half of the values repeat another."""
    return 2 * len(set(values)) <= len(values)


def infer_resolution(*sides: Sequence[float]) -> float:
    """Infer the step: the last decimal place in use, or a clock's tick if a side keeps hitting levels."""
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
