"""Whether the frozen claims hold."""

from collections.abc import Mapping, Sequence

from benchseal.method.terms import Better, Claim, Row, Scalar, Why
from benchseal.method.v1.observations import Subject, spelled
from benchseal.method.v1.speedup import ClaimStatus, judge_claim

# Reasons that speak of the interval itself. Any other means that it cannot be taken at its word.
SOUND = ("beyond-margin", "within-margin", "too-wide", "too-coarse", "replicates-disagree")


def same(one: Scalar, other: Scalar) -> bool:
    """A placeholder expands to text, so `"64"` names the case 64."""
    return spelled(one) == spelled(other) or (
        one == other and isinstance(one, bool) == isinstance(other, bool)
    )


def covers(cases: Mapping[str, Sequence[Scalar]], case: Mapping[str, Scalar]) -> bool:
    return all(key in case and any(same(case[key], each) for each in values) for key, values in cases.items())


def threshold(claim: Claim, better: Better) -> float:
    """The speedup that the interval must clear."""
    if claim.no_worse_than is None:
        return claim.at_least or 1.0
    return 1 / (1 + claim.no_worse_than) if better == "lower" else 1 - claim.no_worse_than


class Hearing:
    """One claim, with the subjects that it covers and its variant's comparisons on them, by their place."""

    def __init__(self, claim: Claim, subjects: Sequence[Subject], comparisons: Sequence[Row]) -> None:
        self.claim = claim
        self.covered = [
            each for each in subjects if each.metric == claim.metric and covers(claim.cases, each.case)
        ]
        self.found = {
            place: row
            for place, row in enumerate(comparisons)
            if (row.keys["variant"], row.keys["metric"]) == (claim.variant, claim.metric)
            and covers(claim.cases, row.keys["case"])
        }
        self.threshold = threshold(claim, self.covered[0].better if self.covered else "lower")

    def gap(self) -> Why | None:
        """A claim never holds by default: every case that it names must have been compared."""
        for key, values in self.claim.cases.items():
            for value in values:
                if not any(same(subject.case[key], value) for subject in self.covered):
                    return Why("not-measured", what=f"{key}={spelled(value)}")
        if not self.found or len(self.found) < len(self.covered):
            return Why(
                "not-compared", who=self.claim.variant, found=len(self.found), needed=len(self.covered)
            )
        return None

    def ruling(self, status: ClaimStatus, why: Why, *, blocked: bool) -> Row:
        claim = self.claim
        keys = {
            "variant": claim.variant,
            "metric": claim.metric,
            "unit": self.covered[0].unit if self.covered else "",
            "cases": claim.cases,
            "at_least": claim.at_least,
            "no_worse_than": claim.no_worse_than,
            "threshold": self.threshold,
            "status": status,
            "blocked": blocked,
        }
        return Row(keys, why)


def judge(claim: Claim, subjects: Sequence[Subject], comparisons: Sequence[Row], obstacle: Why | None) -> Row:
    """`obstacle` says what, beyond these comparisons, keeps the claim from holding."""
    hearing = Hearing(claim, subjects, comparisons)
    unsound = (
        row.why._replace(about=place) for place, row in hearing.found.items() if row.why.code not in SOUND
    )
    obstacle = obstacle or hearing.gap() or next(unsound, None)
    judged = {
        place: judge_claim(row.keys["low"], row.keys["high"], hearing.threshold)
        for place, row in hearing.found.items()
        if row.keys["low"] and row.keys["high"]
    }
    for place, status in judged.items():
        if status == "refuted" and comparisons[place].why.code in SOUND:
            return hearing.ruling(status, Why("falls-short", place), blocked=obstacle is not None)
    if obstacle:
        return hearing.ruling("undecided", obstacle, blocked=True)
    for place, status in judged.items():
        if status != "holds":
            return hearing.ruling("undecided", Why("includes", place), blocked=False)
    return hearing.ruling("holds", Why("clears", found=len(judged)), blocked=False)
