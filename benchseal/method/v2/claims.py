"""Whether the frozen claims hold, each by the statistic that it names."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from benchseal.method.terms import Claim, Row, Why
from benchseal.method.v1.claims import Hearing, covers
from benchseal.method.v1.observations import Subject
from benchseal.method.v1.speedup import ClaimStatus
from benchseal.method.v2.estimates import Band, Estimate, hull
from benchseal.method.v2.guards import SLACK, Guards


class Compared(NamedTuple):
    row: Row
    subject: Subject
    found: dict[str, Estimate]  # by replicate
    guards: Guards | None  # None when the interval cannot be taken at its word

    def band(self, statistic: str | None) -> Band:
        return hull([each.band(statistic) for each in self.found.values()])


class Mean(NamedTuple):
    """Across a variant's cases."""

    row: Row
    members: Sequence[Compared]
    band: Band | None  # None when a member is biased


class _Finding(NamedTuple):
    status: ClaimStatus
    why: Why
    blocks: bool = False  # by something other than noise


def judge(
    claim: Claim,
    subjects: Sequence[Subject],
    compared: Sequence[Compared],
    means: Sequence[Mean],
    obstacle: Why | None,
) -> Row:
    """`obstacle` says what, beyond these comparisons, keeps the claim from holding."""
    hearing = Hearing(claim, subjects, [each.row for each in compared])
    line = math.log(hearing.threshold)
    # A benchmark that the variant adds has nothing to be worse than, unless the claim asks for it by name.
    places = [
        place for place, row in hearing.found.items() if row.why.code != "added" or "benchmark" in claim.cases
    ] or list(hearing.found)
    findings = [_on_case(claim, line, place, compared[place]) for place in places]
    obstacle = obstacle or hearing.gap() or next((each.why for each in findings if each.blocks), None)
    refuting = [each.why for each in findings if each.status == "refuted"] + [
        Why("overall-falls-short", place) for place, mean in enumerate(means) if _refutes(mean, claim, line)
    ]
    # Of what is left open, a guard's word comes first, and then the case that could be worst.
    undecided = sorted(
        (each.why for each in findings if each.status == "undecided"),
        key=lambda why: (why.code == "includes", why.figure if why.code == "includes" else 0),
    )
    if refuting:
        row = hearing.ruling("refuted", refuting[0], blocked=obstacle is not None)
    elif why := obstacle or next(iter(undecided), None):
        row = hearing.ruling("undecided", why, blocked=obstacle is not None)
    else:
        row = hearing.ruling("holds", Why("clears", found=len(findings)), blocked=False)
    lows = [_worst(compared[place], claim) for place in places if compared[place].guards]
    return Row(
        row.keys | {"statistic": claim.statistic, "worst": min(filter(None, lows), default=None)}, row.why
    )


def _worst(compared: Compared, claim: Claim) -> float | None:
    """The lower bound: the means', where they count and lie below the typical block's whole interval."""
    band, means = compared.band(claim.statistic), compared.band("mean")
    return (means if not claim.statistic and means.centre < band.low else band).ratios()[1]


def _on_case(claim: Claim, line: float, place: int, compared: Compared) -> _Finding:
    if (guards := compared.guards) is None:
        return _Finding("undecided", compared.row.why._replace(about=place), blocks=True)
    band, means_short = (
        compared.band(claim.statistic),
        not claim.statistic and compared.band("mean").high < line,
    )
    if band.high < line - SLACK:
        objection = guards.against_refuting(line)
        finding = _Finding("refuted", Why("falls-short", place))
    elif band.low >= line - SLACK:
        objection = guards.against_win(line, 1, claim.statistic)
        finding = _Finding("holds", Why("clears", place))
    else:
        stalls = Why("mean-disagrees", who="variant") if means_short and guards.has_stalls else None
        objection = guards.unequal_work(line, 1) or stalls
        finding = _Finding("undecided", Why("includes", place, figure=band.low))
    if objection is None:
        return finding
    stalls_block = objection.code == "mean-disagrees" and means_short
    return _Finding(
        "undecided", objection._replace(about=place), stalls_block or objection.code == "unequal-work"
    )


def _refutes(mean: Mean, claim: Claim, line: float) -> bool:
    """A mean that is short of the line has at least one case that is."""
    return (
        (mean.row.keys["variant"], mean.row.keys["metric"]) == (claim.variant, claim.metric)
        and claim.statistic != "mean"
        and all(covers(claim.cases, each.subject.case) for each in mean.members)
        and mean.band is not None
        and mean.band.high < line - SLACK
    )
