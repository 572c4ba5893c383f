"""What the fairness checks' findings do to a run's verdicts.

A finding is sealed as a check made it, like a sanitizer's. Only its effect is recomputed, and that is the
same under every set of rules.
"""

from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass, field
from typing import Any, Literal, get_args

from benchseal.core.judgement import JudgedRow, Judgement, Reason
from benchseal.core.study import Case, Scalar, Study, case_id, covers

Check = Literal["code", "input", "answer", "timing"]
CHECKS: tuple[Check, ...] = get_args(Check)
UNFAIR = "unfair"  # the reason code of a verdict that a failed check withholds
_FAULTS = ("variant-failed", "baseline-failed", "outputs-differ", "exit-codes-differ", "unequal-work")


@dataclass(frozen=True)
class Finding:
    """What one check found out about one variant. One about the baseline concerns every comparison."""

    check: Check
    variant: str
    status: Literal["passed", "failed", "unchecked"]
    reason_code: str
    case: Case | None = None  # None for every case
    details: dict[str, Scalar] = field(default_factory=dict)  # for its sentence, such as a file's name

    def concerns(self, case: Mapping[str, Scalar]) -> bool:
        """Whether the finding is about this case, which may have more keys than the finding names."""
        return covers({key: [value] for key, value in (self.case or {}).items()}, case)


def standing_findings(findings: Iterable[Finding]) -> list[Finding]:
    """Keep, for each check, variant and case, the first failure of each kind, or else the last finding."""
    groups: dict[object, list[Finding]] = {}
    for each in sorted(findings, key=lambda each: CHECKS.index(each.check)):
        groups.setdefault((each.check, each.variant, case_id(each.case or {})), []).append(each)
    kept: list[Finding] = []
    for group in groups.values():
        failures: dict[str, Finding] = {}
        for each in group:
            if each.status == "failed":
                failures.setdefault(each.reason_code, each)
        kept += failures.values() or group[-1:]
    return kept


def unaccepted_failures(findings: Iterable[Finding], accepted: Collection[str]) -> list[Finding]:
    """Return the failures that the user has not accepted."""
    return [each for each in findings if each.status == "failed" and each.check not in accepted]


def failure_against(
    failures: Iterable[Finding], sides: Collection[str], case: Mapping[str, Scalar]
) -> Finding | None:
    """Return the first failure that concerns either side of a comparison on a case."""
    return next((each for each in failures if each.variant in sides and each.concerns(case)), None)


def fairness_rows(findings: Sequence[Finding], accepted: Collection[str]) -> list[dict[str, Any]]:
    """Return the findings under the result's keys, with `accepted` for a failure that the user intends."""
    return [
        asdict(each) | ({"status": "accepted"} if each.status == "failed" and each.check in accepted else {})
        for each in findings
    ]


def withhold_verdicts(judgement: Judgement, study: Study, findings: Sequence[Finding]) -> Judgement:
    """Take the verdict from each comparison that failed a check, and block the claims that rest on one."""
    if not (failures := unaccepted_failures(findings, study.accepted)):
        return judgement
    comparisons, withheld = [], []
    for row in judgement.comparisons:
        failure = failure_against(failures, (row.keys["variant"], row.keys["baseline"]), row.keys["case"])
        comparisons.append(_without_verdict(row, failure) if failure else row)
        withheld.append(failure)

    def against_mean(row: JudgedRow) -> Finding | None:
        members = zip(judgement.comparisons, withheld, strict=True)
        return next((failure for each, failure in members if failure and _same_series(each, row)), None)

    def against_claim(row: JudgedRow) -> Finding | None:
        sides, cases = (row.keys["variant"], study.baseline), row.keys["cases"]
        for each in failures:
            case = each.case or {}
            if each.variant in sides and covers({key: cases[key] for key in cases if key in case}, case):
                return each
        return None

    return judgement._replace(
        measurements=[
            row | {"unsound": row.get("unsound") or UNFAIR}
            if failure_against(failures, [row["variant"]], row["case"])
            else row
            for row in judgement.measurements
        ],
        comparisons=comparisons,
        overall=[
            _without_verdict(row, failure) if (failure := against_mean(row)) else row
            for row in judgement.overall
        ],
        claims=[
            _blocked(row, failure, withheld) if (failure := against_claim(row)) else row
            for row in judgement.claims
        ],
    )


def _same_series(one: JudgedRow, other: JudgedRow) -> bool:
    return all(one.keys[key] == other.keys[key] for key in ("variant", "metric"))


def _reason(failure: Finding) -> Reason:
    return Reason(UNFAIR, who=failure.variant, what=failure.check)


def _without_verdict(row: JudgedRow, failure: Finding) -> JudgedRow:
    """Return a comparison or a mean as inconclusive. One that has no verdict for a fault keeps its reason."""
    if row.reason.code in _FAULTS:
        return row
    return JudgedRow(row.keys | {"verdict": "inconclusive", "reason_code": UNFAIR}, _reason(failure))


def _blocked(claim: JudgedRow, failure: Finding, withheld: Sequence[Finding | None]) -> JudgedRow:
    """Return a claim as blocked. It stays refuted only if a fair comparison refutes it."""
    reason = claim.reason
    if reason.code in _FAULTS:  # it is blocked already, and says more exactly why
        return claim
    if reason.code == "falls-short" and reason.about is not None and not withheld[reason.about]:
        return JudgedRow(claim.keys | {"blocked": True}, reason)
    return JudgedRow(claim.keys | {"status": "undecided", "blocked": True, "worst": None}, _reason(failure))
