"""The verdict `unchanged`, for a gate whose pilot saw both revisions use identical bytes."""

from benchseal.core.claims import ClaimScope
from benchseal.core.judgement import JudgedRow, Judgement, Reason
from benchseal.core.observations import Subject
from benchseal.core.study import Study, case_id

UNCHANGED = "unchanged"


def judge_unchanged(study: Study, obstacle: Reason | None) -> Judgement:
    """Judge a run that measures nothing. `obstacle` is what keeps every claim from holding."""
    subjects = [
        Subject(case, case_id(case), metric, "", scale.better or "lower")
        for case in study.cases
        for metric, scale in study.scales.items()
    ]
    shared = dict.fromkeys(("speedup", "low", "high", "mean_ratio")) | {
        "baseline": study.baseline,
        "unit": "",
        "replicates": {},
        "verdict": UNCHANGED,
        "reason_code": UNCHANGED,
    }
    comparisons = [
        JudgedRow({"case": each.case, "variant": variant, "metric": each.metric} | shared, Reason(UNCHANGED))
        for each in subjects
        for variant in study.unchanged
    ]
    claims = []
    for claim in study.claims:
        scope = ClaimScope(claim, subjects, comparisons, study.shard)
        if reason := obstacle or scope.gap():
            row = scope.row("undecided", reason, blocked=True)
        else:
            row = scope.row("holds", Reason(UNCHANGED), blocked=False)
        claims.append(JudgedRow(row.keys | {"statistic": claim.statistic, "worst": None}, row.reason))
    return Judgement(measurements=[], comparisons=comparisons, claims=claims, warnings=[])
