"""How often two servers give the same reply to the same request, beside how often one repeats its own.

Greedy decoding is not repeatable under batching, so a difference blames neither side, in either order.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.core.judgement import Reason
from benchseal.core.study import Case, CaseId, Study, case_id
from benchseal.core.trials import ReplicateAttempt, Replies

_ERRORS = 3  # standard errors by which two shares differ before it is worth a word


class Share(NamedTuple):
    """How many of the compared replies were the same."""

    same: int = 0
    compared: int = 0

    @property
    def value(self) -> float | None:
        return self.same / self.compared if self.compared else None

    def plus(self, ours: Replies, theirs: Replies) -> "Share":
        """Add the replies to one seed. A failed request gave none, and is counted elsewhere."""
        pairs = [
            one == other for one, other in zip(ours.digests, theirs.digests, strict=False) if one and other
        ]
        return Share(self.same + sum(pairs), self.compared + len(pairs))


class Agreement(NamedTuple):
    """A variant's agreement with the baseline on one case, and the baseline's with itself."""

    case: Case
    variant: str
    with_baseline: Share
    baseline_itself: Share

    def reason(self, code: str) -> Reason:
        """Return a reason: `figure` is the variant's share of `found` replies, `other` the baseline's."""
        return Reason(
            code,
            who=self.variant,
            what=", ".join(f"{key}={value}" for key, value in case_id(self.case)),
            found=self.with_baseline.compared,
            figure=self.with_baseline.value,
            other=self.baseline_itself.value,
        )

    def row(self, baseline: str) -> dict[str, object]:
        """Return the figures under the result's keys."""
        return {
            "case": self.case,
            "variant": self.variant,
            "baseline": baseline,
            "share": self.with_baseline.value,
            "same": self.with_baseline.same,
            "compared": self.with_baseline.compared,
            "baseline_share": self.baseline_itself.value,
            "baseline_same": self.baseline_itself.same,
            "baseline_compared": self.baseline_itself.compared,
        }

    @property
    def is_worse_than_itself(self) -> bool:
        """Whether the baseline agrees with the variant clearly less often than with itself."""
        across, own = self.with_baseline, self.baseline_itself
        if across.value is None or own.value is None:
            return False
        both = (across.same + own.same) / (across.compared + own.compared)
        error = math.sqrt(both * (1 - both) * (1 / across.compared + 1 / own.compared))
        return own.value - across.value > _ERRORS * error


def _agreements(study: Study, attempts: Sequence[ReplicateAttempt]) -> list[Agreement]:
    """Count the agreement over every attempt: the inputs are frozen, so no retry erases a difference."""
    shares: dict[tuple[CaseId, str], Share] = {}
    for attempt in attempts:
        first = {
            (case_id(each.case), each.seed): each
            for each in attempt.replies
            if each.variant == study.baseline and not each.repeated
        }
        for each in attempt.replies:
            identity = case_id(each.case)
            if (reference := first.get((identity, each.seed))) and reference is not each:
                who = (identity, each.variant)
                shares[who] = shares.get(who, Share()).plus(reference, each)
    return [
        Agreement(case, variant, found, shares.get((case_id(case), study.baseline), Share()))
        for case in study.cases
        for variant in study.variants
        if variant != study.baseline and (found := shares.get((case_id(case), variant), Share())).compared
    ]


class ReplyAgreement:
    """The agreement of every variant's replies, and what follows from it."""

    def __init__(self, study: Study, attempts: Sequence[ReplicateAttempt]) -> None:
        self._study, self.found = study, _agreements(study, attempts)

    def rows(self) -> list[dict[str, object]]:
        return [each.row(self._study.baseline) for each in self.found]

    def shortfall(self, variant: str) -> Reason | None:
        """Return a reason if the variant's worst case is below the campaign's bar."""
        own = [each for each in self.found if each.variant == variant]
        worst = min(own, key=lambda each: each.with_baseline.value or 0, default=None)
        if worst and (worst.with_baseline.value or 0) < (self._study.agree_at_least or 0):
            return worst.reason("outputs-differ")
        return None

    def warnings(self) -> Iterator[Reason]:
        """Warn of each case that keeps to the bar, yet differs more than the baseline from itself."""
        for each in self.found:
            if each.is_worse_than_itself and not self.shortfall(each.variant):
                yield each.reason("answers-differ")
