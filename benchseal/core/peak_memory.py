"""Judging peak memory: beside the time when nobody asked, and not at all below the supervisor's own size.

The verdicts given here only read trials that were taken anyway. They are in no claim, and neither the
scheduler nor the other comparisons' intervals know of them.
"""

import statistics
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from benchseal.core.error_rates import allowed_miss_rate
from benchseal.core.estimates import hull, signed_rank_interval, verdict_of
from benchseal.core.judgement import Judgement, Reason
from benchseal.core.observations import Observations, Subject
from benchseal.core.plan import StoppingRule
from benchseal.core.study import CaseId, Study, case_id

PEAK_RSS = "peak_rss"
# Two copies of one program differ steadily by less than these, in how much of their files is mapped.
_LEAST_MARGIN, _LEAST_BYTES = 0.05, 2 << 20
_STRICTER = 3  # than a time's interval, in each replicate. A false verdict is then a ninth as likely


def too_small(study: Study, seen: Observations, subject: Subject, variant: str) -> Reason | None:
    """Return a reason if the subject is peak memory, and only an upper bound is known for either side."""
    if subject.metric != PEAK_RSS or not study.exact_peak_memory or study.scales[PEAK_RSS].printed:
        return None
    return _upper_bound(seen, subject.trial_case, (variant, study.baseline))


def _upper_bound(seen: Observations, case: CaseId, sides: tuple[str, str]) -> Reason | None:
    """Return a reason that names the first side with a trial no larger than the supervisor."""
    for who in sides:
        for trial in seen.trials.get((case, who), ()):
            if trial.status == "ok" and trial.peak_rss_is_upper_bound:
                return Reason("too-small", who=who)
    return None


def memory_changes(study: Study, stopping: StoppingRule | None, judgement: Judgement) -> list[dict[str, Any]]:
    """Return a row for each variant and case whose peak memory clearly differs from the baseline's.

    A variant that failed, did less work or failed a fairness check gets none.
    """
    replicates = judgement.observations or {}
    if not study.exact_peak_memory or study.served or PEAK_RSS in study.scales or len(replicates) < 2:
        return []
    unsound = {row["variant"] for row in judgement.measurements if row["unsound"]}
    variants = [each for each in study.variants if each != study.baseline]
    among = len(variants) * len(study.cases)
    return [
        {"case": case, "variant": variant, "baseline": study.baseline, "metric": PEAK_RSS, "unit": "B"} | row
        for case in study.cases
        for variant in variants
        if unsound.isdisjoint((variant, study.baseline))
        and (row := _change(study, stopping, replicates, case_id(case), variant, among))
    ]


def _paired_peaks(seen: Observations, case: CaseId, sides: tuple[str, str]) -> Iterator[tuple[int, int]]:
    """Yield both sides' peak memory in each block that has both."""
    ours, theirs = (
        {
            each.block: each.peak_rss_bytes
            for each in seen.trials.get((case, who), ())
            if each.status == "ok" and each.peak_rss_bytes
        }
        for who in sides
    )
    return ((peak, theirs[block]) for block, peak in ours.items() if block in theirs)


def _change(
    study: Study,
    stopping: StoppingRule | None,
    replicates: Mapping[str, Observations],
    case: CaseId,
    variant: str,
    among: int,
) -> dict[str, Any] | None:
    """Return the figures of one variant's peak memory on one case, or None unless it clearly differs."""
    sides, intervals, estimates, medians = (study.baseline, variant), [], {}, []
    for name, seen in replicates.items():
        pairs = list(_paired_peaks(seen, case, sides))
        if not pairs or _upper_bound(seen, case, sides):
            return None
        ours, theirs = np.array(pairs, dtype=float).T
        miss_rate = allowed_miss_rate(study, stopping, among, len(pairs)) / _STRICTER
        intervals.append(signed_rank_interval(np.log(ours / theirs), miss_rate))
        estimates[name] = dict(zip(("speedup", "low", "high"), intervals[-1].ratios(), strict=True))
        estimates[name] |= {"blocks": len(pairs), "mean_ratio": float(ours.mean() / theirs.mean())}
        medians.append((float(np.median(ours)), float(np.median(theirs))))
    baseline_bytes, variant_bytes = map(statistics.fmean, zip(*medians, strict=True))
    margin = max(study.margin, _LEAST_MARGIN, _LEAST_BYTES / min(baseline_bytes, variant_bytes))
    verdict = verdict_of(hull(intervals), margin)
    if verdict not in ("faster", "slower"):
        return None
    speedup, low, high = hull(intervals).ratios()
    return {
        "verdict": verdict,
        "reason_code": "beyond-margin",
        "speedup": speedup,
        "low": low,
        "high": high,
        "mean_ratio": statistics.geometric_mean(each["mean_ratio"] or 1 for each in estimates.values()),
        "replicates": estimates,
        "baseline_bytes": baseline_bytes,
        "variant_bytes": variant_bytes,
    }
