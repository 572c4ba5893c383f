"""Whether figures taken in lockstep are those that the commands would give alone. All on the log scale."""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from benchseal.method.v1.signed_rank import Floats
from benchseal.method.v2 import student
from benchseal.method.v2.levels import FEWEST_BLOCKS
from benchseal.method.v2.observations import Place

_SUSPECTED, _CERTAIN = 0.025, 0.001  # on each side: how often chance alone passes for a gap
_LEAST_BIAS = 0.005
_TESTED_FROM = 8  # blocks


class Turns(NamedTuple):
    """How the ratio moves from short turns to long ones.

    Each turn begins by winning back the caches, so the bias falls as turns grow. If it falls in proportion,
    what is left in the estimate is as large as the gap.
    """

    gap: float = 0.0
    spread: student.Spread | None = None  # None with too few blocks to tell the gap from chance

    @property
    def allowance(self) -> float:
        """What the interval is widened by: the whole gap, unless chance could well have made it."""
        chance = self.spread.reach(_SUSPECTED) if self.spread else 0
        return abs(self.gap) * (1 if abs(self.gap) >= chance else (self.gap / chance) ** 4)

    @property
    def certain(self) -> float:
        """The gap, if it is no chance."""
        return abs(self.gap) if self.spread and abs(self.gap) > self.spread.reach(_CERTAIN) else 0.0

    def matters(self, margin: float) -> bool:
        return self.certain > max(margin / 2, _LEAST_BIAS)


def turns(logs: Floats, places: Sequence[Place]) -> Turns | None:
    """None unless the blocks ran in lockstep. The blocks of a set have one length, and count as one."""
    if not (places and places[0].turn):
        return None
    steps: dict[float | None, dict[int, list[float]]] = {}
    for index, (place, log) in enumerate(zip(places, logs.tolist(), strict=True)):
        steps.setdefault(place.turn, {}).setdefault(index if place.set is None else place.set, []).append(log)
    groups = [np.array([statistics.fmean(each) for each in group.values()]) for group in steps.values()]
    if len(groups) != 2:
        return Turns()
    if min(map(len, groups)) < 2 or len(logs) < _TESTED_FROM:
        return Turns(float(groups[0].mean() - groups[1].mean()) if places[0].set is None else 0)
    gap = student.weighted_sum([(1, student.trimmed_mean(groups[0])), (-1, student.trimmed_mean(groups[1]))])
    return Turns(gap.centre, gap)


class Check(NamedTuple):
    """The solo blocks, against those in lockstep on the same programs."""

    blocks: int
    centre: float
    gap: float
    reach: float  # of chance


def check(solo: Floats, together: Floats, comparisons: int) -> Check | None:
    if not (len(solo) and len(together)):
        return None
    if min(len(solo), len(together)) < FEWEST_BLOCKS:
        return Check(len(solo), float(solo.mean()), float(solo.mean() - together.mean()), math.inf)
    alone, paired = student.trimmed_mean(solo), student.trimmed_mean(together)
    # A few solo blocks may agree by chance, but they are never truly steadier than those in lockstep.
    alone = alone._replace(variance=max(alone.variance, paired.variance * len(together) / len(solo)))
    gap = student.weighted_sum([(1, alone), (-1, paired)])
    return Check(len(solo), alone.centre, gap.centre, gap.reach(_CERTAIN / math.sqrt(max(1, comparisons))))
