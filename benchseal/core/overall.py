"""A suite's one figure: each variant's geometric mean across its cases.

Cases stop at different looks, chosen by how they looked, so their final estimates are each a little
biased, and averaging would not shrink that. Only the blocks that every case has are used.
"""

import math
from collections.abc import Hashable, Iterator, Sequence

import numpy as np

from benchseal.core.claims import JudgedComparison, OverallMean, claims_on, statistic_of
from benchseal.core.estimates import Estimate, LogInterval, hull, student_interval, verdict_of
from benchseal.core.judgement import INTERVAL_REASONS, JudgedRow, Reason
from benchseal.core.observations import Subject
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.core.rank_statistics import Floats
from benchseal.core.student import trimmed_mean, weighted_sum
from benchseal.core.study import Study

_BIASING = ("carry-over", "unequal-work", "may-be-layout")  # such a member leaves the mean without a verdict


def mean_across_cases(study: Study, members: Sequence[tuple[Subject, Estimate]]) -> LogInterval | None:
    """Estimate the mean across cases in one replicate, or return None if too few blocks are common.

    Figures that come from one trial, one start of a process, or the same layouts share their noise.
    """
    common = min(len(each.units.ours) for _, each in members)
    if common < FEWEST_BLOCKS:
        return None
    together: dict[Hashable, list[Floats]] = {}
    for subject, each in members:
        apart = study.variants and not (study.together or each.layouts)
        together.setdefault(subject.trial_case if apart else None, []).append(each.units.logs[:common])
    spread = weighted_sum(
        [(len(logs) / len(members), trimmed_mean(np.mean(logs, axis=0))) for logs in together.values()]
    )
    interval = student_interval(spread, min(each.miss_rate for _, each in members))
    for turns in filter(None, (each.turns for _, each in members)):
        interval = interval.extended(turns.allowance / len(members))
    return interval.widened(sum(each.rounding for _, each in members) / len(members))


def overall_means(study: Study, compared: Sequence[JudgedComparison]) -> Iterator[OverallMean]:
    """Yield a mean for each variant and metric with several cases. It wins only if every case may."""
    suites: dict[tuple[str, str], list[JudgedComparison]] = {}
    for each in compared:
        if each.row.reason.code != "added":
            suites.setdefault((each.row.keys["variant"], each.subject.metric), []).append(each)
    for suite in suites.values():
        members = [each for each in suite if each.guards]
        intervals = [
            interval
            for name in ("a", "b")
            if len(members) > 1
            and (interval := mean_across_cases(study, [(each.subject, each.found[name]) for each in members]))
        ]
        if not intervals:
            continue
        # The mean of the cases' own bounds holds when they all do, and is tighter if few blocks are common.
        centre, low, high = (
            sum(parts) / len(members)
            for parts in zip(*(each.interval(None) for each in members), strict=True)
        )
        interval = LogInterval(
            centre, min(centre, max(low, hull(intervals).low)), max(centre, min(high, hull(intervals).high))
        )
        ratio, lowest, highest = interval.ratios()
        verdict = verdict_of(interval, study.margin)
        codes = [each.row.reason.code for each in suite if each.row.reason.code not in INTERVAL_REASONS]
        codes += ["mean-disagrees"] if _stalls_undo(study, members, verdict) else []
        biased = any(each.row.reason.code in _BIASING for each in members)
        code = {"equivalent": "within-margin", "inconclusive": "too-wide"}.get(verdict, "beyond-margin")
        if codes and (verdict != "slower" or biased):
            verdict, code = "inconclusive", codes[0]
        keys = {key: members[0].row.keys[key] for key in ("variant", "baseline", "metric", "unit")}
        keys |= {"cases": len(members), "speedup": ratio, "low": lowest, "high": highest}
        row = JudgedRow(keys | {"verdict": verdict, "reason_code": code}, Reason(code))
        yield OverallMean(row, members, None if biased else interval)


def _stalls_undo(study: Study, members: Sequence[JudgedComparison], verdict: str) -> bool:
    """Whether stalls undo the mean's win. Cases too wide for a verdict have not met their guards."""
    line = math.log1p(study.margin) * (1 if verdict == "faster" else -1)
    counting = [
        each for each in members if not statistic_of(claims_on(study, each.subject, each.row.keys["variant"]))
    ]
    return (
        verdict in ("faster", "equivalent")
        and sum(each.interval("mean").centre for each in members) / len(members) < line
        and any(each.guards and each.guards.has_stalls for each in counting)
    )
