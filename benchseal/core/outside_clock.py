"""The `timing` check of Python code: CPU time that a variant uses outside the clock, beyond its rival's."""

import math
import statistics
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from benchseal.core.claims import claims_on, log_threshold
from benchseal.core.estimates import LogInterval, verdict_of
from benchseal.core.fairness import Finding
from benchseal.core.observations import DetailedObservations, Subject
from benchseal.core.study import Scalar, Study
from benchseal.core.trials import Trial

# Making the same arguments costs two processes different amounts, by their caches and their heaps.
_USUAL_FACTOR, _USUAL_SECONDS = 1.5, 1e-4  # times the rival's, and then so much more in each batch


class _Cost(NamedTuple):
    """The medians of one side's batches, for one call: its time, and its CPU time outside the clock."""

    timed: float
    outside: float
    calls: float

    def excess(self, rival: "_Cost") -> float:
        """Return the CPU time outside the clock beyond the rival's, or 0 if the difference is a usual one."""
        is_usual = self.outside <= _USUAL_FACTOR * rival.outside + _USUAL_SECONDS / self.calls
        return 0.0 if is_usual else self.outside - rival.outside


def _cost(trials: Sequence[Trial]) -> _Cost | None:
    """Return what a call costs in these trials, or None if they are no batches of calls."""
    rows = [
        (each.wall / each.calls, (each.outside or 0) / each.calls, each.calls)
        for each in trials
        if each.status == "ok" and each.calls and each.wall
    ]
    return _Cost(*map(statistics.median, zip(*rows, strict=True))) if rows else None


def work_outside_the_clock(
    replicates: Collection[DetailedObservations],
    study: Study,
    subject: Subject,
    variant: str,
    interval: LogInterval,
) -> Iterator[Finding]:
    """Yield a failure if adding either side's excess to its time would change what the comparison says.

    That is its verdict, its side of a claim's line, or half of its difference. Every replicate must show it.
    """
    lines = [log_threshold(claim, subject) for claim in claims_on(study, subject, variant)]
    for who, rival, sign in ((variant, study.baseline, -1), (study.baseline, variant, 1)):
        found = []
        for seen in replicates:
            own, other = (_cost(seen.trials.get((subject.trial_case, each), ())) for each in (who, rival))
            found.append((own.excess(other) / own.timed, own.excess(other)) if own and other else (0, 0))
        share, seconds = min(found, default=(0, 0))
        whole = LogInterval(*(each + sign * math.log1p(share) for each in interval))
        if share > study.margin and _differ(interval, whole, study.margin, lines):
            details = dict[str, Scalar](who=who, rival=rival, milliseconds=1000 * seconds)
            yield Finding("timing", variant, "failed", "outside-the-clock", subject.case or None, details)


def _differ(timed: LogInterval, whole: LogInterval, margin: float, lines: Sequence[float]) -> bool:
    """Whether two intervals of one comparison lead to different conclusions."""
    verdict = verdict_of(timed, margin)
    is_halved = verdict in ("faster", "slower") and whole.centre / timed.centre < 1 / 2
    return (
        verdict != verdict_of(whole, margin)
        or is_halved
        or any(timed.low >= line > whole.low or timed.high < line <= whole.high for line in lines)
    )
