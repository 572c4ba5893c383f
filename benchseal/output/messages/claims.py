"""A claim in words: how each comparison stands against its limit, and the sentence that answers it."""

import math
from collections import Counter
from collections.abc import Sequence
from typing import Literal

from benchseal.core.guards import SLACK
from benchseal.core.study import AcceptedSlowdown, covers
from benchseal.output.messages import load, wording
from benchseal.output.messages.wording import Line
from benchseal.schemas.result import ClaimResult, Comparison, Result
from benchseal.text import count

Standing = Literal["over", "undecided", "accepted", "within"]  # from the worst
Figures = tuple[float | None, float | None, float | None]  # a speedup and its interval


def figures(row: Comparison, statistic: str | None) -> Figures:
    """Return the speedup and the interval that a claim on this statistic is judged by."""
    if statistic == "mean":
        return row.mean_ratio, row.mean_low, row.mean_high
    return row.speedup, row.low, row.high


def lowest(row: Comparison, statistic: str | None) -> float:
    """Return the least speedup that a row allows. The means count unless the claim is on the median."""
    low = figures(row, statistic)[1] or 0
    means_are_lower = not statistic and row.mean_ratio and row.mean_ratio < low
    return (row.mean_low or 0) if means_are_lower else low


def covers_row(claim: ClaimResult, row: Comparison) -> bool:
    """Whether a claim is about a comparison."""
    same_series = (row.variant, row.metric) == (claim.variant, claim.metric) and not claim.is_absolute
    return same_series and row.reason_code not in ("added", "unchanged") and covers(claim.cases, row.case)


def standing(result: Result, claim: ClaimResult, row: Comparison) -> Standing:
    """Place a comparison against a claim's limit. It never contradicts the claim's own status."""
    _, low, high = figures(row, claim.statistic)
    clears = bool(low and low >= claim.threshold * (1 - SLACK))
    if not clears and _is_accepted(result, claim, row):
        return "accepted"
    if claim.status == "holds":
        return "within"
    if row.speedup is None and row.verdict != "inconclusive":  # a count of zero has no ratio
        return "over" if row.verdict == "slower" else "within"
    is_sound = row.reason_code in wording.SOUND
    if claim.status == "refuted" and high and high < claim.threshold and not wording.disqualified(row):
        return "over"
    return (
        "within" if clears and is_sound and lowest(row, claim.statistic) >= claim.threshold else "undecided"
    )


def _is_accepted(result: Result, claim: ClaimResult, row: Comparison) -> bool:
    """Whether a commit's trailer accepts a slowdown of this comparison."""
    revision = result.revisions.get(row.variant)
    return claim.no_worse_than is not None and any(
        each.accepts == "slowdown" and AcceptedSlowdown(row.variant, each.commit, each.words).covers(row.case)
        for each in (revision.trailers if revision else ())
    )


def claim_line(result: Result, claim: ClaimResult) -> Line:
    """Answer one claim."""
    if claim.status == "holds":
        return Line("PASS", claim_sentence(result, claim), "good")
    if claim.blocked or claim.status == "refuted":
        return Line("FAIL", claim_sentence(result, claim), "bad")
    return Line("UNDECIDED", claim_sentence(result, claim), "warn")


def claim_sentence(result: Result, claim: ClaimResult) -> str:
    """Say what was found about a claim, what its limit is, and how the other cases stand."""
    rows = [each for each in result.comparisons if covers_row(claim, each)]
    if claim.blocked and claim.status != "refuted":
        return f"the claim cannot hold, because {claim.reason}"
    has_figures = any(each.speedup or each.verdict == "slower" for each in rows)
    if not has_figures or (claim.no_worse_than is None and claim.at_least is None):
        return f"the claim is that {claim.statement}, and {claim.reason}"
    rows.sort(key=lambda each: figures(each, claim.statistic)[0] or 0)
    stands = [standing(result, claim, each) for each in rows]
    limit = _limit(result, claim)
    if claim.status == "undecided":
        named = f" in {wording.metric_name(claim.metric)}" if wording.has_several_metrics(result) else ""
        if "undecided" not in stands:  # what leaves it open is no matter of one case
            return f"{limit}{named}, and {claim.reason}"
        stands.remove("undecided")
        return f"{limit}{named}, and {claim.reason}{_others(claim, stands)}"
    if claim.status == "holds" and "accepted" not in stands:
        return _holding(result, claim, rows)
    shown: Standing = "over" if claim.status == "refuted" else "accepted"
    if shown not in stands:
        return f"{claim.reason}; {limit}"
    place = stands.index(shown)
    excuse = ", but a commit accepts the slowdown" if shown == "accepted" else ""
    others = stands[:place] + stands[place + 1 :]
    return f"{_finding(result, claim, rows[place])}; {limit}{excuse}{_others(claim, others)}"


def _limit(result: Result, claim: ClaimResult) -> str:
    """Word a claim's bar."""
    if claim.no_worse_than is not None:
        return f"the limit is {claim.no_worse_than * 100:g}%"
    if claim.threshold == 1:
        return "the claim is that it is no worse"
    reach = "at least" if claim.threshold > 1 else "at most"
    return f"the claim is {reach} {wording.scale_of(result, claim).bound(claim.threshold)}"


def _finding(result: Result, claim: ClaimResult, row: Comparison) -> str:
    """Word a comparison by the statistic that the claim is on."""
    if row.speedup is None:
        return f"{row.reason}{wording.where(row)}"
    if not claim.statistic and (sentence := load.capacity_sentence(result, row)):
        return sentence
    change = wording.scale_of(result, row).parts(*_measured(figures(row, claim.statistic)))
    typical = "" if wording.benchmark_name(row) else " in a typical run"
    statistic = {"mean": " on average", "median": typical}.get(claim.statistic or "", "")
    return wording.finding(result, row, *change) + statistic


def _measured(found: Figures) -> tuple[float, float | None, float | None]:
    return found[0] or 1, found[1], found[2]


def _holding(result: Result, claim: ClaimResult, rows: Sequence[Comparison]) -> str:
    """Word a claim that holds, by the case that comes closest to its limit."""
    row = min(rows, key=lambda each: lowest(each, claim.statistic) or math.inf)
    least, limit = lowest(row, claim.statistic), _limit(result, claim)
    if claim.no_worse_than is None:
        closest = _finding(result, claim, row)
        return f"{closest}; {limit}" + _others(claim, ["within"] * (len(rows) - 1))
    scale = wording.scale_of(result, row)
    loss = scale.direction(claim.threshold)
    if least < 1:
        closest = wording.finding(result, row, f"at most {scale.bound(least)}")
    elif row.verdict == "faster":
        closest, limit = _finding(result, claim, row), f"{limit} {loss}"
    else:
        closest = wording.finding(result, row, f"no {loss}")
    if len(rows) == 1:
        return f"{closest}; {limit}"
    everything = count(len(rows), "benchmark" if wording.benchmark_name(row) else "case")
    return (
        f"all {everything} are within the limit of {claim.no_worse_than * 100:g}%. Closest to it, {closest}"
    )


def _others(claim: ClaimResult, stands: Sequence[str]) -> str:
    """Count the other cases by how they stand, as `. 2 others are over it, and 47 are within it`."""
    is_gate, tally = claim.no_worse_than is not None, Counter(stands)
    words = {
        "over": "over it" if is_gate else "short of it",
        "undecided": "undecided",
        "accepted": "accepted",
        "within": "within it" if is_gate else "above it",
    }
    if claim.status == "undecided":  # the limit was named a while ago
        words["within"] = "within the limit" if is_gate else "above the claim"
    parts: list[str] = []
    for key, phrase in words.items():
        if amount := tally[key]:
            who = f"{amount:,}" if parts else count(amount, "other")
            parts.append(f"{who} {'is' if amount == 1 else 'are'} {phrase}")
    return f". {wording.listed(parts)}" if parts else ""
