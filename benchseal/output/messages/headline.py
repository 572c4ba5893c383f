"""The answer that closes a run. It never picks out the best case alone, and never leaves out a failure."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence

from benchseal.output.messages import claims, fairness, load, ranking, wording
from benchseal.output.messages.changes import Scale
from benchseal.output.messages.wording import Line, Tone, quoted
from benchseal.schemas.result import ClaimResult, Comparison, FailOn, Overall, Result
from benchseal.text import count, size, some

_MOST_LISTED = 3  # comparisons; more are counted
_WHEN = {
    "pilot": "before measuring",
    "freeze": "before measuring",
    "evidence": "while gathering evidence",
}


def headline(result: Result, fail_on: FailOn | None = None) -> Line:
    """Answer a run. Without `fail_on`, a claim that noise leaves open is neither a PASS nor a FAIL."""
    if result.ranking and not result.reproduces:
        return ranking.answer(result)
    title, tone = _outcome(result, fail_on)
    faults = list(_faults(result))
    has_verdicts = result.status == "complete" and not all(map(wording.disqualified, result.comparisons))
    if result.failed_checks and not has_verdicts:
        return Line(title, f"{wording.listed(faults)}, so there is no verdict", tone)
    if result.status != "complete":
        return Line(title, "; ".join([_unfinished(result), *faults]), tone)
    body = _of_claims(result, fail_on, has_fault=bool(faults)) or _of_comparisons(
        result, has_fault=bool(faults)
    )
    text = "; ".join(filter(None, [*faults, body])) + "".join(f". {each}" for each in _remarks(result))
    if result.reproduces:
        from benchseal.output.messages.reproduction import sentence

        text = f"{sentence(result)}. Here, {text}"
    return Line(title, text, tone)


def deciding_claim(result: Result) -> ClaimResult | None:
    """Return the claim that the headline is about: the one that is furthest from holding."""

    def urgency(claim: ClaimResult) -> tuple[bool, bool, bool, bool, float]:
        worst = claim.worst or (math.inf if claim.status == "holds" else 0)  # an exact count has none
        margin = worst / claim.threshold if claim.threshold else 0
        return (
            claim.status != "refuted",
            not claim.blocked,
            claim.status == "holds",
            not claim.slowdown_accepted,
            margin,
        )

    return min(result.claims, key=urgency, default=None)


def explained_comparison(result: Result) -> Comparison | None:
    """Return the inconclusive comparison whose reason the headline gives, if there is one."""
    compared = _compared(result.comparisons)
    still_open = [each for each in compared if each.verdict == "inconclusive"]
    is_listed = not result.claims and len(compared) <= _MOST_LISTED
    return still_open[0] if still_open and is_listed else None


def _outcome(result: Result, fail_on: FailOn | None) -> tuple[str, Tone]:
    """Return the word that opens the answer, if any, and its tone."""
    if result.failed_checks:
        return "FAIL", "bad"
    if result.status != "complete":
        return "No result", "bad"
    if result.reproduces:
        tones: dict[str, Tone] = {"confirmed": "good", "contradicted": "bad"}
        return "", tones.get(result.reproduces.outcome, "warn")
    if result.exit_code("refuted"):
        return "FAIL", "bad"
    if not result.claims:
        return "", "plain"
    if all(each.status == "holds" for each in result.claims):
        return "PASS", "good"
    if fail_on is None:
        return "UNDECIDED", "warn"
    return ("FAIL (undecided)", "bad") if result.exit_code(fail_on) else ("PASS (undecided)", "warn")


def _unfinished(result: Result) -> str:
    """Say where a run stopped that did not complete."""
    last = next((each for each in reversed(result.attempts) if each.run_id == result.run_id), None)
    if last is None:
        return "the run has not begun"
    if last.status == "complete":
        return f"the run {'is under way' if result.status == 'running' else 'stopped'} after its {last.phase}"
    what = {"running": "is under way", "failed": "failed"}.get(result.status, f"was {result.status}")
    when = "" if result.status == "running" else f" {_WHEN.get(last.phase, 'while measuring')}"
    return f"the run {what}{when} ({last.phase})"


def _faults(result: Result) -> Iterator[str]:
    """Name each failed check, wrong answer and crash."""
    yield from fairness.failures(result.fairness)
    wrong = {each.variant for each in result.failed_checks if each.reason_code == "wrong-answer"}
    crashed = {each.variant: "" for each in result.measurements if each.unsound == "variant-failed"}
    for caveat in result.warnings:
        if caveat.code == "trials-failed" and (found := (caveat.source or {}).get("parameters", {})):
            crashed[found.get("variant", "")] = found.get("failures", "")
    for variant, failures in crashed.items():
        if variant and not (variant in wrong and "," not in failures):
            yield f"{quoted(variant)} failed in some runs" + (f" ({failures})" if failures else "")


def _remarks(result: Result) -> Iterator[str]:
    """Yield what must be read with any verdict."""
    if (same := _benchmarks(result, "unchanged")) and not _is_unchanged(result):
        yield f"{count(len(same), 'unchanged benchmark')} needed no measuring"
    if added := _benchmarks(result, "added"):
        yield f"Added: {some(added)}"
    if removed := _benchmarks(result, "removed"):
        yield f"Removed: {some(removed)}"
    if result.shard:
        yield f"This is only shard {result.shard}; `benchseal combine` gives the verdict of all"
    if result.memory:
        yield _memory(result)
    if found := [each.name for each in result.evidence if each.status == "findings"]:
        yield f"Errors were found by {wording.listed(found)}"
    if accepted := fairness.checks_of(result.fairness, "accepted"):
        yield f"{accepted.capitalize()} failed, and that was accepted"
    complaints = {who: line for each in result.comparisons for who, line in each.stderr.items()}
    for who, line in list(complaints.items())[:2]:
        yield f'Only {quoted(who)} wrote to stderr: "{line}"'


def _memory(result: Result) -> str:
    """Word the differences in peak memory that were found beside the time, by the worst of them."""
    row = min(result.memory, key=lambda each: each.speedup or 1)
    is_plain = all(each.variant == row.variant for each in result.comparisons)
    whose = "" if is_plain else f" of {quoted(row.variant)}"
    text = f"Peak memory{whose} is {Scale(row.unit, 'lower').bound(row.speedup or 1)}{wording.where(row)}"
    others = f", and differs in {len(result.memory) - 1:,} more" if len(result.memory) > 1 else ""
    return f"{text} ({size(row.variant_bytes)} against {size(row.baseline_bytes)}){others}"


def _of_claims(result: Result, fail_on: FailOn | None, *, has_fault: bool) -> str | None:
    """Answer the claims, unless there are none or a fault that is already named is their answer."""
    claim = deciding_claim(result)
    if claim is None or (has_fault and claim.blocked and claim.status != "refuted"):
        return None
    if _is_unchanged(result):
        return None
    text = claims.claim_sentence(result, claim)
    if claim.status == "undecided" and not claim.blocked and fail_on == "unbounded":
        verb = "is not" if claim in result.failing_claims(fail_on) else "is"
        text += f". A loss of over {claim.bound * 100:g}% {verb} ruled out"
    if (total := len(result.claims)) > 1:
        holding = sum(each.status == "holds" for each in result.claims)
        text += f". All {total} claims hold" if holding == total else f". {holding} of {total} claims hold"
    return text


def _is_unchanged(result: Result) -> bool:
    """Whether nothing needed measuring."""
    return {each.verdict for each in _compared(result.comparisons)} == {"unchanged"}


def _benchmarks(result: Result, reason_code: str) -> list[str]:
    """Name the benchmarks whose comparisons have this reason."""
    rows = (each for each in result.comparisons if each.reason_code == reason_code)
    return list(dict.fromkeys(quoted(name) for each in rows if (name := wording.benchmark_name(each))))


def _compared(comparisons: Sequence[Comparison]) -> Sequence[Comparison]:
    """Leave out the benchmarks that only one variant has, unless there are no others."""
    return [each for each in comparisons if each.reason_code != "added"] or comparisons


def _of_comparisons(result: Result, *, has_fault: bool) -> str:
    """Sum up the comparisons: each of a few, or else the worst and a tally."""
    if not result.comparisons:
        return _uncompared(result)
    if _is_unchanged(result):
        variants = ", ".join(dict.fromkeys(quoted(each.variant) for each in result.comparisons))
        return f"{variants} is unchanged: {_compared(result.comparisons)[0].reason}, so nothing was measured"
    rows = [each for each in _compared(result.comparisons) if not (has_fault and wording.disqualified(each))]
    if len(rows) > _MOST_LISTED:
        return _tally(result, rows)
    explained = explained_comparison(result)
    rows.sort(key=lambda each: (each is explained, each.verdict != "slower"))
    return "; ".join(_one(result, each) + (f": {each.reason}" if each is explained else "") for each in rows)


def _uncompared(result: Result) -> str:
    """Sum up a run that has no comparison."""
    if len(result.measurements) == 1:
        (only,) = result.measurements
        if sentence := load.own_capacity(only):
            return sentence
        figure = f"{wording.metric_name(only.metric)} of {wording.format_median(only)}"
        return f"{quoted(only.variant)} has a median {figure}; there is nothing to compare it with"
    if result.measurements:
        return f"{len(result.measurements)} series were measured; there is nothing to compare them with"
    return "the run completed, and has no samples to judge"


def _one(result: Result, row: Comparison | Overall) -> str:
    """Word the verdict of one comparison, or of a mean across cases."""
    names = quoted(row.variant), quoted(row.baseline)
    scope = wording.in_metric(result, row) + (wording.where(row) if isinstance(row, Comparison) else "")
    if isinstance(row, Comparison) and (sentence := load.capacity_sentence(result, row)):
        return sentence
    if row.verdict == "inconclusive":
        return "{} against {} is inconclusive".format(*names) + scope
    if row.verdict == "equivalent":
        return "{} is the same as {}".format(*names) + f"{scope}, to within {result.margin * 100:g}%"
    if isinstance(row, Comparison) and row.speedup is None:  # a count of zero has no ratio
        return f"{row.reason} in {names[0]}{wording.where(row)}"
    if isinstance(row, Comparison) and row.bound:
        end = row.low if row.verdict == "faster" else row.high
        return wording.finding(result, row, f"at least {wording.scale_of(result, row).bound(end or 1)}")
    return wording.finding(
        result, row, *wording.scale_of(result, row).parts(row.speedup or 1, row.low, row.high)
    )


def _tally(result: Result, rows: Sequence[Comparison]) -> str:
    """Sum up many comparisons: their range if they agree, or else the worst, a count and their mean."""
    first = rows[0]
    are_alike = len({(each.variant, each.metric, each.verdict) for each in rows}) == 1
    if are_alike and first.verdict in ("faster", "slower") and all(each.speedup for each in rows):
        speedups = sorted(each.speedup or 1 for each in rows)
        scale = wording.scale_of(result, first)
        is_one_figure = scale.amount(speedups[0]) == scale.amount(speedups[-1])
        span = scale.bound(speedups[0]) if is_one_figure else scale.between(speedups[0], speedups[-1])
        return (
            f"{quoted(first.variant)} is {span} than {quoted(first.baseline)}"
            f"{wording.in_metric(result, first)} in all {len(rows):,} cases"
        )
    tally = Counter(map(wording.verdict_word, rows)).most_common()
    counted = ", ".join(f"{amount:,} {verdict}" for verdict, amount in tally)
    sentences = [f"{count(len(rows), 'comparison')} with {quoted(first.baseline)}: {counted}"]
    if losses := [each for each in rows if each.verdict == "slower"]:
        worst = min(losses, key=lambda each: each.speedup or 0)
        sentences.append(f"At worst, {_one(result, worst)}")
    if len(result.overall) == 1 and result.overall[0].verdict != "inconclusive":
        sentences.append(f"Overall, {_one(result, result.overall[0])}")
    return ". ".join(sentences)
