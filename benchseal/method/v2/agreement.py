"""How often two servers give the same reply to the same request, beside how often one repeats its own.

Greedy decoding is not repeatable under batching, so a difference blames neither side, in either order.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.method.terms import Case, Replies, Study, Take, Why
from benchseal.method.v1.observations import CaseId, case_id

_ERRORS = 3  # standard errors by which two shares differ before it is worth a word


class Share(NamedTuple):
    same: int = 0
    compared: int = 0

    @property
    def value(self) -> float | None:
        return self.same / self.compared if self.compared else None

    def plus(self, ours: Replies, theirs: Replies) -> "Share":
        """A request that failed gave no reply, and counts against its variant elsewhere."""
        pairs = [
            one == other for one, other in zip(ours.digests, theirs.digests, strict=False) if one and other
        ]
        return Share(self.same + sum(pairs), self.compared + len(pairs))


class Agreement(NamedTuple):
    case: Case
    variant: str
    with_baseline: Share
    baseline_itself: Share

    def why(self, code: str) -> Why:
        """`figure` is the variant's share of `found` replies, and `other` the baseline's own."""
        return Why(
            code,
            who=self.variant,
            what=", ".join(f"{key}={value}" for key, value in case_id(self.case)),
            found=self.with_baseline.compared,
            figure=self.with_baseline.value,
            other=self.baseline_itself.value,
        )

    def row(self, baseline: str) -> dict[str, object]:
        """Under the result's keys."""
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
        across, own = self.with_baseline, self.baseline_itself
        if across.value is None or own.value is None:
            return False
        both = (across.same + own.same) / (across.compared + own.compared)
        error = math.sqrt(both * (1 - both) * (1 / across.compared + 1 / own.compared))
        return own.value - across.value > _ERRORS * error


def _agreements(study: Study, takes: Sequence[Take]) -> list[Agreement]:
    """Over every attempt: the inputs are frozen, so no retry erases a difference."""
    shares: dict[tuple[CaseId, str], Share] = {}
    for take in takes:
        first = {
            (case_id(each.case), each.seed): each
            for each in take.replies
            if each.variant == study.baseline and not each.repeated
        }
        for each in take.replies:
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


class Answers:
    def __init__(self, study: Study, takes: Sequence[Take]) -> None:
        self._study, self.found = study, _agreements(study, takes)

    def rows(self) -> list[dict[str, object]]:
        return [each.row(self._study.baseline) for each in self.found]

    def shortfall(self, variant: str) -> Why | None:
        """The variant's worst case, if that is below the campaign's bar."""
        own = [each for each in self.found if each.variant == variant]
        worst = min(own, key=lambda each: each.with_baseline.value or 0, default=None)
        if worst and (worst.with_baseline.value or 0) < (self._study.agree_at_least or 0):
            return worst.why("outputs-differ")
        return None

    def doubts(self) -> Iterator[Why]:
        for each in self.found:
            if each.is_worse_than_itself and not self.shortfall(each.variant):
                yield each.why("answers-differ")
