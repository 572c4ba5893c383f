"""How often one replicate's interval may miss, on one side.

The reported interval is the hull of two independent ones, so it misses only when both do: with the
square of this probability.
"""

import math

from benchseal.core.plan import StoppingRule
from benchseal.core.study import Study

_OVER_ALL_LOOKS = 0.10
_AT_ONE_LOOK = 0.07  # its square keeps the false verdicts on both sides together under 1%
_FIXED, _FIXED_FROM = 0.025, 6  # a count of this many blocks or more keeps the level of rules 1


def allowed_miss_rate(study: Study, stopping: StoppingRule | None, comparisons: int, blocks: int) -> float:
    """Return how often one replicate's interval may miss on one side.

    The looks share their allowance evenly (Bonferroni), which assumes nothing of how they relate. A run
    with a tenth of the usual error rate is judged like one with ten times the comparisons.
    """
    sharing = max(1, comparisons, stopping.comparisons if stopping else 0) / study.error_share
    if stopping and study.blocks and stopping.set_blocks > 1:
        return _at_fixed_count(stopping.looks[-1], sharing)
    if stopping and not study.blocks:
        return min(_AT_ONE_LOOK, _OVER_ALL_LOOKS / len(stopping.looks)) / math.sqrt(sharing)
    return _at_fixed_count(study.blocks or blocks, sharing)


def _at_fixed_count(units: int, comparisons: float) -> float:
    """Return the miss rate for a fixed number of blocks or sets."""
    return _FIXED / comparisons if units >= _FIXED_FROM else _AT_ONE_LOOK / math.sqrt(comparisons)
