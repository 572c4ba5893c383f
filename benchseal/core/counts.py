"""Judging counts, such as allocations. Zero is a fine count, so these are compared without logarithms.

Noise only ever adds to a count, as when the runtime allocates during a trial. So a variant's count is the
least that it showed, and it differs from another's only if that least is beyond the other's usual count.
A goodput of zero is judged here too. Its noise goes both ways, so every one of its values must be beyond.
"""

import math
import statistics
from collections.abc import Collection, Iterable, Sequence
from typing import Any, NamedTuple

from benchseal.core.judgement import Reason, Verdict, verdict_of_bounds
from benchseal.core.observations import Observations, SubjectKey
from benchseal.core.study import Better, Study

_ENOUGH = 6  # values, among which the median is the usual count. Among fewer, the greatest is


class CountRatio(NamedTuple):
    """A speedup in a count, with its bounds. Any of them is 0 or infinite where one side's count is zero."""

    centre: float
    low: float
    high: float
    baseline: float  # the two counts
    variant: float

    def stored(self) -> dict[str, Any]:
        """Return it under a comparison's keys, which have no figures unless all are finite and above zero."""
        figures = {"speedup": self.centre, "low": self.low, "high": self.high, "mean_ratio": self.centre}
        return figures if all(0 < each < math.inf for each in figures.values()) else dict.fromkeys(figures)

    def verdict(self, margin: float) -> tuple[Verdict, Reason]:
        """Return the verdict that its bounds give, and the reason."""
        verdict = verdict_of_bounds(self.low, self.high, margin)
        code = {"equivalent": "within-margin", "inconclusive": "count-varies"}.get(verdict, "beyond-margin")
        if code == "beyond-margin" and not (self.baseline and self.variant):
            code = "to-zero" if self.baseline else "from-zero"
        return verdict, Reason(code, figure=self.baseline, other=self.variant)


def is_count(study: Study, key: SubjectKey, everything: Iterable[Observations], variant: str) -> bool:
    """Whether a variant is compared as a count: the metric is one, or it or the baseline has a zero."""
    return key[1] in study.allocation_metrics or has_zero(key, everything, (study.baseline, variant))


def has_zero(key: SubjectKey, everything: Iterable[Observations], variants: Collection[str] = ()) -> bool:
    """Whether one of these variants has a value of zero on a subject, or any variant if none is named."""
    return any(
        0 in seen.of(key, name).values()
        for seen in everything
        for name in variants or seen.values.get(key, ())
    )


def _ratio(ours: float, theirs: float, better: Better) -> float:
    above, below = (ours, theirs) if better == "lower" else (theirs, ours)
    return 1.0 if above == below else above / below if below else math.inf


def _usual(values: Sequence[float]) -> float:
    return statistics.median_high(values) if len(values) >= _ENOUGH else max(values)


def count_ratio(
    ours: Sequence[float], theirs: Sequence[float], better: Better, *, span_all: bool = False
) -> CountRatio:
    """Compare the baseline's counts with a variant's, in one replicate.

    With `span_all`, the bounds reach to the greatest values, and not only to the usual ones.
    """
    upper = max if span_all else _usual
    bounds = _ratio(min(ours), upper(theirs), better), _ratio(upper(ours), min(theirs), better)
    return CountRatio(
        _ratio(min(ours), min(theirs), better), min(bounds), max(bounds), min(ours), min(theirs)
    )


def spanning_ratio(replicates: Sequence[CountRatio], better: Better, same_within: float | None) -> CountRatio:
    """Return the ratio of the least counts in any replicate, with bounds that span all of theirs.

    Where stray allocations are the only noise, least counts that are the `same_within` a fraction settle it.
    """
    ours, theirs = min(each.baseline for each in replicates), min(each.variant for each in replicates)
    low, high = min(each.low for each in replicates), max(each.high for each in replicates)
    centre = _ratio(ours, theirs, better)
    if same_within is not None and verdict_of_bounds(centre, centre, same_within) == "equivalent":
        low = high = centre
    return CountRatio(centre, low, high, ours, theirs)
