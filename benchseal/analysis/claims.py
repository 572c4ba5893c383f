"""Whether the frozen claims hold."""

from collections.abc import Sequence

from benchseal.analysis.observations import Subject
from benchseal.analysis.result import ClaimResult, ClaimStatus, Comparison
from benchseal.analysis.wording import interval, where
from benchseal.campaign.model import Claim
from benchseal.campaign.selection import covers, same
from benchseal.stats.speedup import judge_claim
from benchseal.text import scalar

# Reasons that speak of the interval itself. Any other means that it cannot be taken at its word.
_SOUND = ("beyond-margin", "within-margin", "too-wide", "too-coarse", "replicates-disagree")


def judge(
    claim: Claim, subjects: Sequence[Subject], comparisons: Sequence[Comparison], obstacle: str | None
) -> ClaimResult:
    """`obstacle` says what, beyond these comparisons, keeps the claim from holding."""
    covered = [each for each in subjects if each.metric == claim.metric and covers(claim, each.case)]
    found = [
        each
        for each in comparisons
        if (each.variant, each.metric) == (claim.variant, claim.metric) and covers(claim, each.case)
    ]
    threshold = claim.threshold(covered[0].better if covered else "lower")
    judged = [(judge_claim(each.low, each.high, threshold), each) for each in found if each.low and each.high]
    obstacle = obstacle or _gap(claim, covered, found)

    def result(status: ClaimStatus, reason: str) -> ClaimResult:
        return ClaimResult(
            variant=claim.variant,
            metric=claim.metric or "",
            unit=covered[0].unit if covered else "",
            cases=claim.case_filter(),
            at_least=claim.at_least,
            no_worse_than=claim.no_worse_than,
            threshold=threshold,
            status=status,
            reason=reason,
            blocked=obstacle is not None,
        )

    for status, each in judged:
        if status == "refuted" and each.reason_code in _SOUND:
            return result(
                status, f"the interval{where(each)}, {interval(each)}, lies wholly short of {threshold:.4g}"
            )
    if obstacle:
        return result("undecided", obstacle)
    for status, each in judged:
        if status != "holds":
            return result(
                "undecided",
                f"the interval{where(each)}, {interval(each)}, includes {threshold:.4g}; "
                "more blocks or less noise may settle it",
            )
    return result(
        "holds",
        f"the interval clears {threshold:.4g}" + (" in every case" if len(judged) > 1 else ""),
    )


def _gap(claim: Claim, covered: Sequence[Subject], found: Sequence[Comparison]) -> str | None:
    """A claim never holds by default: every case that it names must have a sound interval."""
    for key, values in claim.case_filter().items():
        for value in values:
            if not any(same(subject.case[key], value) for subject in covered):
                return f"nothing was measured for {key}={scalar(value)}"
    if not found or len(found) < len(covered):
        return (
            f"{claim.variant} was compared with the baseline in {len(found)} of the {len(covered)} cases "
            "that the claim covers"
        )
    return next((each.reason for each in found if each.reason_code not in _SOUND), None)
