"""The least measuring on which a claim may hold.

No guard can see a stall that never happened. One that hits a trial in six is missed by 6 trials one time in
three, and by 30 one time in 240.
"""

import math
from typing import NamedTuple

from benchseal.core.plan import StoppingRule
from benchseal.core.study import Case, Study, covers
from benchseal.core.trials import Trial


class ClaimFloor(NamedTuple):
    """A claim needs this many trials of each variant over both replicates, or this many seconds in all."""

    trials: int
    seconds: float

    def binds(self, study: Study, stopping: StoppingRule | None) -> bool:
        """Whether the floor applies to a run. It does not if the user fixed the count, or capped it lower."""
        if stopping is None or study.blocks or not study.claims_need_floor:
            return False
        return 2 * stopping.looks[-1] * stopping.set_blocks >= self.trials

    def for_study(self, study: Study) -> "ClaimFloor":
        """Return the floor of one run. Shards share its seconds, as a whole run's cases do."""
        return self._replace(seconds=self.seconds / study.shard.count) if study.shard else self

    def is_met(self, trials: int, seconds: float) -> bool:
        """Whether this much measuring, in the whole run, is enough."""
        return trials >= self.trials or seconds >= self.seconds

    def for_replicate(self, block_seconds: float) -> "ClaimFloor":
        """Return a floor for each replicate, such that any two which meet it meet the run's together.

        Only one of the two figures can be halved. It is the one that is reached first at this pace.
        """
        if block_seconds * self.trials > self.seconds:
            return ClaimFloor(self.trials, self.seconds / 2)
        return ClaimFloor(math.ceil(self.trials / 2), self.seconds)

    def expected_blocks(self, block_seconds: float) -> int:
        """Return the blocks that a replicate takes to do its share, at this pace."""
        return math.ceil(min(self.trials, self.seconds / block_seconds) / 2)


CLAIM_FLOOR = ClaimFloor(30, 60.0)  # that of rules 3


def can_stall(study: Study, metric: str) -> bool:
    """Whether a metric can differ from trial to trial, as an exact count cannot."""
    return metric not in study.scales or not study.scales[metric].exact


def has_floored_claim(study: Study, case: Case) -> bool:
    """Whether a claim that needs the floor may cover a case. The output can add keys, such as `benchmark`."""
    return any(
        can_stall(study, claim.metric)
        and covers({key: values for key, values in claim.cases.items() if key in case}, case)
        for claim in study.claims
    )


def measuring_seconds(first: Trial, last: Trial) -> float:
    """Return the time from the start of one trial to the end of a later one."""
    return (last.start or 0) + (last.wall or 0) - (first.start or 0)
