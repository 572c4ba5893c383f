"""How many blocks a question needs, and how many a budget allows."""

import math
import statistics
from collections.abc import Sequence

ALPHA = 0.05
PREFERRED_BLOCKS = 20
MOST_BLOCKS = 5000  # that the pilot will choose; a campaign may ask for more
_EFFICIENCY = 3 / math.pi  # of the signed-rank test against the t test, under normal noise
_FINEST_HALF_WIDTH = 0.002


def alpha_for(comparisons: int) -> float:
    """Each comparison's share of the run's 5% (Bonferroni)."""
    return ALPHA / max(1, comparisons)


def minimum_blocks(alpha: float) -> int:
    """The fewest blocks for which all of them agreeing is rarer than `alpha`."""
    return math.ceil(math.log2(2 / alpha))


def noise(log_ratios: Sequence[float]) -> float:
    """A cautious standard deviation of a few log-ratios, which one spike does not dominate."""
    if len(log_ratios) < 2:
        return 0.0
    centre = statistics.median(log_ratios)
    robust = 1.4826 * statistics.median(abs(value - centre) for value in log_ratios)
    spread = min(statistics.stdev(log_ratios), 1.5 * robust) if robust else statistics.stdev(log_ratios)
    return spread * (1 + 1 / math.sqrt(2 * (len(log_ratios) - 1)))  # plus one standard error


def target_half_width(margin: float, claim_gaps: Sequence[float] = ()) -> float:
    """Half the margin, or less when a claim lies close to the pilot's estimate. All on the log scale.

    A claim's gap is itself a rough figure, so it can tighten the target by half at most.
    """
    base = math.log1p(margin) / 2
    tightest = min((abs(gap) / 2 for gap in claim_gaps), default=base)
    return max(min(base, tightest), base / 2, _FINEST_HALF_WIDTH)


def half_width(spread: float, blocks: int, alpha: float) -> float:
    """The interval's expected half-width on the log scale."""
    return statistics.NormalDist().inv_cdf(1 - alpha / 2) * spread / math.sqrt(blocks * _EFFICIENCY)


def blocks_needed(spread: float, target: float, alpha: float) -> int:
    return math.ceil((half_width(spread, 1, alpha) / target) ** 2) + 2  # small samples need a little more


def fit_blocks(wanted: Sequence[int], costs: Sequence[float], seconds: float) -> list[int]:
    """Cap every case's blocks at the highest common limit whose cost fits in `seconds`."""
    low, high = 0, max(wanted)
    while low < high:
        cap = (low + high + 1) // 2
        if sum(min(blocks, cap) * cost for blocks, cost in zip(wanted, costs, strict=True)) <= seconds:
            low = cap
        else:
            high = cap - 1
    return [min(blocks, low) for blocks in wanted]
