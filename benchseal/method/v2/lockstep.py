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
    the ratio alone lies as far beyond the estimate as the gap, and in its direction.
    """

    gap: float = 0.0
    spread: student.Spread | None = None  # None with too few blocks to tell the gap from chance

    @property
    def allowance(self) -> float:
        """How far one bound is moved out: by the whole gap, unless chance could well have made it."""
        chance = self.spread.reach(_SUSPECTED) if self.spread else 0
        return self.gap * (1 if abs(self.gap) >= chance else (self.gap / chance) ** 4)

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
    steps: dict[float, dict[int, list[float]]] = {}
    for index, (place, log) in enumerate(zip(places, logs.tolist(), strict=True)):
        step = index if place.set is None else place.set
        steps.setdefault(place.turn or 0, {}).setdefault(step, []).append(log)
    if len(steps) != 2:
        return Turns()
    short, long = (np.array([*map(statistics.fmean, steps[turn].values())]) for turn in sorted(steps))
    if min(len(short), len(long)) < 2 or len(logs) < _TESTED_FROM:
        return Turns(float(long.mean() - short.mean()) if places[0].set is None else 0)
    gap = student.weighted_sum([(1, student.trimmed_mean(long)), (-1, student.trimmed_mean(short))])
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
