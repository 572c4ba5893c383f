"""Judging claims that limit a variant's own median, such as a time to first token of at most 0.5 s."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

from benchseal.core.claims import ClaimScope
from benchseal.core.judgement import ClaimStatus, JudgedRow, Reason
from benchseal.core.observations import Subject
from benchseal.core.study import Claim, Study, case_id

_REASONS: dict[ClaimStatus, str] = {
    "refuted": "limit-broken",
    "undecided": "limit-open",
    "holds": "limit-met",
}


def absolute_status(claim: Claim, low: float | None, high: float | None) -> ClaimStatus:
    """Return the status that an interval of the variant's median gives. An end that is None is open."""
    low, high = -math.inf if low is None else low, math.inf if high is None else high
    least = -math.inf if claim.no_less_than is None else claim.no_less_than
    most = math.inf if claim.at_most is None else claim.at_most
    if low > most or high < least:
        return "refuted"
    return "holds" if least <= low and high <= most else "undecided"


def judge_absolute_claim(
    study: Study,
    claim: Claim,
    subjects: Sequence[Subject],
    measurements: Sequence[Mapping[str, Any]],
    obstacle: Reason | None,
) -> JudgedRow:
    """Judge a claim on every case that it covers. Its reason has the interval of the case that decides."""
    scope = ClaimScope(claim, subjects, [], study.shard)
    own = {
        case_id(row["case"]): row
        for row in measurements
        if (row["variant"], row["metric"]) == (claim.variant, claim.metric)
    }
    rows = [own[case_id(each.case)] for each in scope.covered if case_id(each.case) in own]
    gap = scope.unmeasured()
    if not gap and len(rows) < max(1, len(scope.covered)):
        gap = Reason("not-measured", what=f"{claim.variant} in some of the cases")
    unsound = next((Reason("unsound", what=row["unsound"]) for row in rows if row["unsound"]), None)
    status: ClaimStatus = "undecided"
    if scope.is_elsewhere and not obstacle:
        status, reason = "holds", Reason("other-shards")
    elif blocker := obstacle or gap or unsound:
        reason = blocker
    else:
        rows.sort(key=lambda row: row["median"], reverse=claim.at_most is not None)  # the closest call first
        found = [_on_case(claim, row) for row in rows]
        status, reason = min(found, key=lambda each: list(_REASONS).index(each[0]))
    keys = scope.row(status, reason, blocked=status == "undecided" and reason.code != "limit-open").keys
    limits = {"at_most": claim.at_most, "no_less_than": claim.no_less_than}
    return JudgedRow(keys | limits | {"statistic": claim.statistic, "worst": None}, reason)


def _on_case(claim: Claim, row: Mapping[str, Any]) -> tuple[ClaimStatus, Reason]:
    """Judge a claim on one measurement. One that is only a bound has just one end."""
    is_small = row["metric"] == "peak_rss" and row["peak_rss_is_upper_bound"]
    bound = "at-most" if is_small else row.get("bound")
    low = row["low"] if bound in (None, "at-least") else None
    high = row["high"] if bound in (None, "at-most") else None
    status = absolute_status(claim, low, high)
    case = ", ".join(map("=".join, case_id(row["case"])))
    return status, Reason(_REASONS[status], what=case, figure=low, other=high)
