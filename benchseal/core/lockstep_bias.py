"""Testing whether log-ratios taken in lockstep are those that the commands would give alone."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchseal.core.observations import BlockSetting
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.core.rank_statistics import Floats
from benchseal.core.student import MeanEstimate, trimmed_mean, weighted_sum

_SUSPECTED, _CERTAIN = 0.025, 0.001  # on each side: how often chance alone passes for a gap
_LEAST_BIAS = 0.005
_TESTED_FROM = 8  # blocks


class TurnBias(NamedTuple):
    """How the ratio moves from short turns to long ones.

    Each turn begins by winning back the caches, so the bias falls as turns grow. If it falls in proportion,
    the ratio alone lies as far beyond the estimate as the gap, and in its direction.
    """

    gap: float = 0.0
    spread: MeanEstimate | None = None  # None with too few blocks to tell the gap from chance

    @property
    def allowance(self) -> float:
        """How far one bound is moved out: by the whole gap, unless chance could well have made it."""
        chance = self.spread.reach(_SUSPECTED) if self.spread else 0
        return self.gap * (1 if abs(self.gap) >= chance else (self.gap / chance) ** 4)

    @property
    def certain(self) -> float:
        """The size of the gap if chance cannot explain it, and else 0."""
        return abs(self.gap) if self.spread and abs(self.gap) > self.spread.reach(_CERTAIN) else 0.0

    def matters(self, margin: float) -> bool:
        """Whether the bias is certain, and large enough to give up lockstep."""
        return self.certain > max(margin / 2, _LEAST_BIAS)


def turn_bias(logs: Floats, places: Sequence[BlockSetting]) -> TurnBias | None:
    """Compare the blocks with short turns and long ones. Return None unless they ran in lockstep.

    The blocks of a set have one length of turn, and count as one.
    """
    if not (places and places[0].turn):
        return None
    steps: dict[float, dict[int, list[float]]] = {}
    for index, (place, log) in enumerate(zip(places, logs.tolist(), strict=True)):
        step = index if place.set is None else place.set
        steps.setdefault(place.turn or 0, {}).setdefault(step, []).append(log)
    if len(steps) != 2:
        return TurnBias()
    short, long = (np.array([*map(statistics.fmean, steps[turn].values())]) for turn in sorted(steps))
    if min(len(short), len(long)) < 2 or len(logs) < _TESTED_FROM:
        return TurnBias(float(long.mean() - short.mean()) if places[0].set is None else 0)
    gap = weighted_sum([(1, trimmed_mean(long)), (-1, trimmed_mean(short))])
    return TurnBias(gap.centre, gap)


class SoloCheck(NamedTuple):
    """How the solo blocks differ from those in lockstep on the same programs."""

    blocks: int
    centre: float
    gap: float
    reach: float  # of chance


def solo_check(solo: Floats, together: Floats, comparisons: int) -> SoloCheck | None:
    """Compare the solo blocks' log-ratios with those in lockstep. Return None if either kind is missing."""
    if not (len(solo) and len(together)):
        return None
    if min(len(solo), len(together)) < FEWEST_BLOCKS:
        return SoloCheck(len(solo), float(solo.mean()), float(solo.mean() - together.mean()), math.inf)
    alone, paired = trimmed_mean(solo), trimmed_mean(together)
    # A few solo blocks may agree by chance, but they are never truly steadier than those in lockstep.
    alone = alone._replace(variance=max(alone.variance, paired.variance * len(together) / len(solo)))
    gap = weighted_sum([(1, alone), (-1, paired)])
    return SoloCheck(
        len(solo), alone.centre, gap.centre, gap.reach(_CERTAIN / math.sqrt(max(1, comparisons)))
    )
