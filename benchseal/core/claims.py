"""Judging whether the frozen claims hold, each by the statistic that it names."""

import math
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from benchseal.core.counts import CountRatio
from benchseal.core.estimates import Estimate, LogInterval, hull
from benchseal.core.guards import SLACK, Guards
from benchseal.core.judgement import ClaimStatus, JudgedRow, Reason
from benchseal.core.observations import Subject
from benchseal.core.study import (
    ALL_BUT,
    Case,
    Claim,
    Shard,
    Study,
    as_text,
    claim_threshold,
    covers,
    is_among,
)


def claims_on(study: Study, subject: Subject, variant: str) -> list[Claim]:
    """Return the claims that cover a variant's comparison with the baseline on a subject."""
    return [
        claim
        for claim in study.claims
        if (claim.variant, claim.metric) == (variant, subject.metric)
        and covers(claim.cases, subject.case)
        and not claim.is_absolute
    ]


def loss_is_slowdown(better: str, unit: str) -> bool:
    """Whether a loss on a metric is a slowdown: a higher cost or a lower rate, and not a lower score."""
    return better != "higher" or unit.endswith("/s")


def accepting_commit(study: Study, claim: Claim, subject: Subject) -> str | None:
    """Return the commit that accepts a gate's loss on a subject, if any does."""
    if claim.no_worse_than is None or not loss_is_slowdown(subject.better, subject.unit):
        return None
    own = (each for each in study.accepted_slowdowns if each.variant == claim.variant)
    return next((each.commit for each in own if each.covers(subject.case)), None)


def statistic_of(claims: Sequence[Claim]) -> str | None:
    """Return "median" if every claim on a comparison sets the means aside, so that its verdict may too."""
    return "median" if claims and all(claim.statistic == "median" for claim in claims) else None


def log_threshold(claim: Claim, subject: Subject) -> float:
    """Return the log of the speedup that a claim must clear."""
    return math.log(claim_threshold(claim, subject.better))


def _covered_cases(claim: Claim, cases: Sequence[Case]) -> list[Case]:
    """Return the planned cases that a claim may cover. Only their trials name the benchmarks in an output."""
    return [
        case
        for case in cases
        if covers({key: values for key, values in claim.cases.items() if key in case or key == ALL_BUT}, case)
    ]


class ClaimScope:
    """One claim, with the subjects that it covers and its variant's comparisons on them, by their place."""

    def __init__(
        self,
        claim: Claim,
        subjects: Sequence[Subject],
        comparisons: Sequence[JudgedRow],
        shard: Shard | None = None,
    ) -> None:
        self.claim = claim
        self.elsewhere = _covered_cases(claim, shard.others) if shard else []  # other shards measure these
        self.is_elsewhere = bool(
            shard and self.elsewhere and not _covered_cases(claim, shard.share_of(shard.cases))
        )
        self.covered = [
            each for each in subjects if each.metric == claim.metric and covers(claim.cases, each.case)
        ]
        self.found = {
            place: row
            for place, row in enumerate(comparisons)
            if (row.keys["variant"], row.keys["metric"]) == (claim.variant, claim.metric)
            and covers(claim.cases, row.keys["case"])
        }
        self.threshold = claim_threshold(claim, self.covered[0].better if self.covered else "lower")

    def unmeasured(self) -> Reason | None:
        """Return a reason if a case that the claim names was not measured."""
        for key, values in self.claim.cases.items():
            if key == ALL_BUT:
                continue
            measured = [subject.case[key] for subject in self.covered]
            measured += [case[key] for case in self.elsewhere if key in case]
            for value in values:
                if not is_among(value, measured):
                    return Reason("not-measured", what=f"{key}={as_text(value)}")
        return None

    def gap(self) -> Reason | None:
        """Return a reason if a case that the claim names was not compared. A claim never holds by default."""
        if self.is_elsewhere:
            return None
        if reason := self.unmeasured():
            return reason
        if not self.found or len(self.found) < len(self.covered):
            return Reason(
                "not-compared", who=self.claim.variant, found=len(self.found), needed=len(self.covered)
            )
        return None

    def row(self, status: ClaimStatus, reason: Reason, *, blocked: bool) -> JudgedRow:
        """Return the claim under the result's keys, with this status."""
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
        return JudgedRow(keys, reason)


class JudgedComparison(NamedTuple):
    """A comparison's row, with the estimates and the guards behind it."""

    row: JudgedRow
    subject: Subject
    found: dict[str, Estimate]  # by replicate
    guards: Guards | None  # None when the interval cannot be taken at its word
    below_floor: Reason | None = None  # set when it was measured too little for a claim to hold
    counted: CountRatio | None = None  # takes the place of the estimates and the guards

    def interval(self, statistic: str | None) -> LogInterval:
        """Return the interval that spans both replicates', for this statistic."""
        return hull([each.interval(statistic) for each in self.found.values()])


class OverallMean(NamedTuple):
    """A variant's geometric mean across its cases."""

    row: JudgedRow
    members: Sequence[JudgedComparison]
    interval: LogInterval | None  # None when a member is biased


class _Finding(NamedTuple):
    """A claim's status on one case."""

    status: ClaimStatus
    reason: Reason
    blocks: bool = False  # by something other than noise


def judge_claim(
    study: Study,
    claim: Claim,
    subjects: Sequence[Subject],
    compared: Sequence[JudgedComparison],
    means: Sequence[OverallMean],
    obstacle: Reason | None,
) -> JudgedRow:
    """Judge one claim. `obstacle` says what, beyond these comparisons, keeps it from holding."""
    scope = ClaimScope(claim, subjects, [each.row for each in compared], study.shard)
    line = math.log(scope.threshold)
    # A benchmark that the variant adds has nothing to be worse than, unless the claim asks for it by name.
    places = [
        place
        for place, row in scope.found.items()
        if row.reason.code != "added" or "benchmark" in claim.cases
    ] or list(scope.found)
    accepted = {
        place: commit
        for place in places
        if (commit := accepting_commit(study, claim, compared[place].subject))
    }
    findings = [
        _unless_accepted(_on_case(study, claim, line, place, compared[place]), accepted) for place in places
    ]
    excused = next((each.reason for each in findings if each.reason.code == "slowdown-accepted"), None)
    obstacle = obstacle or scope.gap() or next((each.reason for each in findings if each.blocks), None)
    refuting = [each.reason for each in findings if each.status == "refuted"] + [
        Reason("overall-falls-short", place)
        for place, mean in enumerate(means)
        if not accepted and _refutes(mean, claim, line)
    ]
    # Of what is left open, a guard's word comes first, and then the case that could be worst.
    undecided = sorted(
        (each.reason for each in findings if each.status == "undecided"),
        key=lambda reason: (reason.code == "includes", reason.figure if reason.code == "includes" else 0),
    )
    if refuting:
        row = scope.row("refuted", refuting[0], blocked=obstacle is not None)
    elif reason := obstacle or next(iter(undecided), None):
        row = scope.row("undecided", reason, blocked=obstacle is not None)
    elif scope.is_elsewhere:
        row = scope.row("holds", Reason("other-shards"), blocked=False)
    elif all(each.reason.code == "unchanged" for each in findings):
        row = scope.row("holds", Reason("unchanged"), blocked=False)
    else:
        row = scope.row("holds", excused or Reason("clears", found=len(findings)), blocked=False)
    lows = [
        _worst(compared[place], claim) for place in places if compared[place].guards and place not in accepted
    ]
    if any(each.reason.code == "count-varies" for each in findings):
        lows = []  # such a count bounds nothing
    keys = row.keys | {"statistic": claim.statistic, "worst": min(filter(None, lows), default=None)}
    return JudgedRow(keys | ({"slowdown_accepted": True} if excused else {}), row.reason)


def _unless_accepted(finding: _Finding, accepted: Mapping[int, str]) -> _Finding:
    """Let a case pass if a commit accepts its slowdown. That covers stalls, and nothing else that blocks."""
    place = finding.reason.about
    is_about_speed = not finding.blocks or finding.reason.code == "mean-disagrees"
    if finding.status != "holds" and is_about_speed and place is not None and place in accepted:
        return _Finding("holds", Reason("slowdown-accepted", place, what=accepted[place]))
    return finding


def _worst(compared: JudgedComparison, claim: Claim) -> float | None:
    """Return the lower bound: the means', where they count and lie below the typical block's interval."""
    interval, means = compared.interval(claim.statistic), compared.interval("mean")
    return (means if not claim.statistic and means.centre < interval.low else interval).ratios()[1]


def _on_count(count: CountRatio, line: float, place: int, *, may_vary: bool) -> _Finding:
    """Judge a claim on a count. A suite's allocations that vary between slices fail only if they rose."""
    threshold = math.exp(line - SLACK)
    if count.high < threshold:
        return _Finding("refuted", Reason("falls-short", place))
    if count.low >= threshold or may_vary:
        return _Finding("holds", Reason("clears", place))
    return _Finding("undecided", Reason("count-varies", place, figure=count.baseline, other=count.variant))


def _on_case(study: Study, claim: Claim, line: float, place: int, compared: JudgedComparison) -> _Finding:
    """Judge a claim on one comparison, and let the guards object."""
    code, is_gate = compared.row.reason.code, claim.no_worse_than is not None
    if code == "unchanged":
        return (
            _Finding("holds", Reason(code)) if line <= 0 else _Finding("undecided", Reason(code), blocks=True)
        )
    if code == "removed" and is_gate and "input" in study.accepted:
        return _Finding("holds", Reason("clears", place))
    if compared.counted:
        may_vary = is_gate and claim.metric in study.allocation_metrics
        return _on_count(compared.counted, line, place, may_vary=may_vary)
    if (guards := compared.guards) is None:
        return _Finding("undecided", compared.row.reason._replace(about=place), blocks=True)
    interval, means_short = (
        compared.interval(claim.statistic),
        not claim.statistic and compared.interval("mean").high < line,
    )
    if interval.high < line - SLACK:
        objection = guards.against_refuting(line)
        finding = _Finding("refuted", Reason("falls-short", place))
    elif interval.low >= line - SLACK:
        objection = guards.against_win(line, 1, claim.statistic) or compared.below_floor
        finding = _Finding("holds", Reason("clears", place))
    else:
        stalls = Reason("mean-disagrees", who="variant") if means_short and guards.has_stalls else None
        objection = guards.unequal_work(line, 1) or stalls
        finding = _Finding("undecided", Reason("includes", place, figure=interval.low))
    if objection is None:
        return finding
    stalls_block = objection.code == "mean-disagrees" and means_short
    return _Finding(
        "undecided", objection._replace(about=place), stalls_block or objection.code == "unequal-work"
    )


def _refutes(mean: OverallMean, claim: Claim, line: float) -> bool:
    """Whether the mean across cases is short of the claim's line, so that at least one case must be."""
    return (
        (mean.row.keys["variant"], mean.row.keys["metric"]) == (claim.variant, claim.metric)
        and claim.statistic != "mean"
        and all(covers(claim.cases, each.subject.case) for each in mean.members)
        and mean.interval is not None
        and mean.interval.high < line - SLACK
    )
