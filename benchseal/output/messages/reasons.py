"""The wording of the reason codes that `core` gives."""

import math
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

from benchseal.core.judgement import Reason
from benchseal.messages import Message, join
from benchseal.output.messages import claims, wording
from benchseal.output.messages.advice import Advice
from benchseal.output.messages.changes import Scale
from benchseal.output.messages.lockstep_and_layouts import as_built
from benchseal.schemas.result import Comparison, Overall
from benchseal.text import count, number, quantity

_UNCHANGED = "both revisions run and read identical bytes"
_NARROW = 1.5  # an interval within this many margins of its centre is about as narrow as any gets


def failure_words(failures: Counter[str] | None) -> str:
    """List a variant's failures by status, as `2 × crash`."""
    return ", ".join(f"{amount} × {status}" for status, amount in sorted((failures or {}).items()))


def of_comparison(reason: Reason, row: Comparison, scale: Scale, advice: Advice) -> str:
    """Word the reason for a comparison's verdict. `row` has everything but that sentence."""
    margin = f"{advice.campaign.measure.margin * 100:g}%"
    match reason.code:
        case "within-margin":
            return f"any difference is within {margin}"
        case "beyond-margin":
            return f"the difference is over {margin}"
        case "too-wide":
            return f"it is {scale.between(row.low or 1, row.high or 1)}; {_narrower(reason, row, advice)}"
        case "too-coarse":
            return (
                "the metric's steps are too coarse; print more digits, do more work in a trial, or "
                "declare it exact"
            )
        case "replicates-disagree":
            return "the two halves of the run disagree; find what changed between them, and run again"
        case "too-small":
            return f"{wording.quoted(reason.who)} uses too little memory to measure, about 10 MB or less"
        case "too-few-blocks":
            return (
                f"half of the run has only {count(reason.found or 0, 'pair')} of values, and an interval "
                f"needs {reason.needed}; "
                f"{advice.more_blocks(reason.needed or 0)}"
            )
        case "unfinished":
            return f"{reason.what} did not complete, and a verdict needs both halves of the run"
        case "variant-failed" if reason.who:
            failures = failure_words(reason.failures)
            return f"{reason.who} failed ({failures}), so it cannot win; fix it and run again"
        case "variant-failed":
            return "the harness gave a wrong answer in an earlier attempt; fix it and run again"
        case "baseline-failed":
            return f"the baseline failed ({failure_words(reason.failures)}); fix it and run again"
        case "outputs-differ" | "exit-codes-differ":
            return _outputs_differ(reason, advice)
        case "unfair":
            return f"the {reason.what} check failed"
        case "unchanged":
            return _UNCHANGED
        case "mixed-units":
            return "the values come in different units or directions; make the commands report alike"
        case "missing":
            share = (
                f"{(reason.needed or 0) - reason.found} of {reason.needed} blocks of " if reason.found else ""
            )
            return (
                f"{reason.who} has no value in {share}replicate {reason.what}; "
                "make it report this case every time"
            )
        case "added":
            return f"only {reason.who} has this benchmark, so there is nothing to compare it with"
        case "removed":
            accept = advice.words(Message("accept", check="input"))
            return f"{reason.who} lacks or skips this benchmark; if that is meant, {accept}"
        case "broken":
            return f"this benchmark fails in {reason.who}: {' '.join(reason.what.split())}"
        case "from-zero" | "to-zero" | "count-varies":
            before, after = (number(each or 0) for each in (reason.figure, reason.other))
            if reason.code == "count-varies":
                return f"the figure varies from run to run, and was {before} against {after} at the least"
            return f"{row.metric} {'rose' if reason.code == 'from-zero' else 'fell'} from {before} to {after}"
    return _of_guard(reason, row, scale, advice)


def _narrower(reason: Reason, row: Comparison, advice: Advice) -> str:
    """Say what would narrow an interval that crosses the margin."""
    half, margin = math.log((row.high or 1) / (row.low or 1)) / 2, advice.campaign.measure.margin
    if more := _more_layouts(row, advice):
        return f"it depends on where the linker puts the code, so {more}"
    if not reason.needed and half <= _NARROW * margin / 2:
        return f"that is too close to call, since a change counts from {margin * 100:g}%"
    taken = reason.found or 1
    return f"to settle it, {advice.to_settle(reason.needed or 4 * taken, taken)}"


def _more_layouts(row: Comparison, advice: Advice) -> str | None:
    """Advise more layouts, if their spread is what keeps the interval wide."""
    if not (row.layouts and row.layouts.needs_more):
        return None
    more = 3 * max(row.layouts.count, advice.campaign.layout_count)
    return advice.words(Message("layouts.more", layouts=more))


def _outputs_differ(reason: Reason, advice: Advice) -> str:
    """Word a difference between the outputs or exit codes of a variant and the baseline."""
    if worded := advice.campaign.kind.outputs_differ(advice.campaign, reason):
        return worded
    if reason.code == "exit-codes-differ":
        return (
            f"{reason.who} and the baseline exited with different codes in "
            f"{count(reason.found or 0, 'block')}, so "
            "one of them may have given up where the other did the job; see returncode in samples.jsonl"
        )
    return (
        f"{reason.who} and the baseline gave different outputs for "
        f"{count(reason.found or 0, 'seed')}, so they do not "
        "do the same job; either may be wrong, or the output may hold something that varies, such as a time"
    )


def _of_guard(reason: Reason, row: Comparison, scale: Scale, advice: Advice) -> str:
    """Word the reason why a guard withheld a comparison's verdict."""
    who, other = map(wording.quoted, (row.variant, row.baseline)[:: -1 if reason.who == "baseline" else 1])
    match reason.code, reason.what:
        case "carry-over", _:
            return (
                "a trial's figure depends on which variant ran before it, and on its own it would "
                "be about "
                f"{scale.bound(reason.figure or 1)}; reset what they share with "
                f"{advice.words(Message('prepare'))}"
            )
        case "lockstep-disagrees", _:
            return (
                f"run by itself it is about {scale.bound(reason.figure or 1)}, which is not what it showed "
                "when the commands shared a core; measure them with "
                f"{advice.words(Message('lockstep.off'))}"
            )
        case "mixed-modes", _:
            return (
                f"the blocks fall into separate groups, and {reason.found:,} of {reason.needed:,} "
                "do not bear the estimate "
                "out; look at the distributions, and measure each mode as a case of its own"
            )
        case "mean-disagrees", _:
            means = scale.change(row.mean_ratio, row.mean_low, row.mean_high)
            meant = advice.words(Message("statistic.median"))
            subject = "it" if reason.who != "baseline" else other
            return f"{who} has stalls that undo its median: on average, {subject} is {means}{meant}"
        case "may-be-layout", _:
            return (
                "it differs by under a tenth, which code layout alone can cause, and no other layout could "
                "be tried; see the warning for the cause"
            )
        case "only-a-bound", _:
            return "the figures are only bounds, so the difference is not known"
        case "unequal-work", "reply_tokens" | "streamed_tokens":
            return (
                f"{who} gave shorter replies: {number(reason.figure or 0)} tokens a trial, against "
                f"{number(reason.other or 0)} for {other}; lower load.output_tokens until every reply "
                "reaches it, or judge ttft and tpot at concurrency = 1"
            )
        case "unequal-work", "background":
            return (
                f"{who} leaves work running after it exits, whose time could undo the result; "
                "have the command wait for it"
            )
        case "unequal-work", "fresh":
            return (
                f"the check of {who} passed on a file that {other} had written, and {who} had not; "
                f"have both write into {{out}}, or remove the file with "
                f"{advice.words(Message('prepare'))}"
            )
        case "unequal-work", kind:
            return (
                f"{who} did less work: {number(reason.figure or 0)} {kind.replace('_', ' ')} a trial, "
                f"against {number(reason.other or 0)} for {other}; give both the same requests, with a "
                "fixed output length"
            )
    raise LookupError(reason.code)


def of_claim(
    reason: Reason,
    statistic: str | None,
    scale: Scale,
    comparisons: Sequence[Comparison],
    overall: Sequence[Overall],
    advice: Advice,
) -> str:
    """Word the reason for a claim's status, so that it can follow the claim's limit in a sentence."""
    if reason.code == "overall-falls-short":
        mean = overall[reason.about or 0]
        change = scale.change(mean.speedup, mean.low, mean.high)
        return f"over all {mean.cases} cases, {wording.quoted(mean.variant)} is {change}"
    if reason.about is not None:
        row = comparisons[reason.about]
        name = (
            wording.benchmark_name(row) if all(each.variant == row.variant for each in comparisons) else None
        )
        subject = wording.quoted(name) if name else wording.subject(row, False)
        return _of_claim_on(reason, row, subject, statistic, scale, advice)
    match reason.code:
        case "clears":
            return "the whole interval meets the claim" + (
                " in every case" if (reason.found or 0) > 1 else ""
            )
        case "other-shards":
            return "other shards measure its cases"
        case "limit-met" | "limit-broken" | "limit-open":
            return _of_limit(reason, scale.unit, advice)
        case "unsound":
            return (
                f"the variant's figure does not count ({wording.DISQUALIFYING.get(reason.what, reason.what)})"
            )
        case "not-measured":
            return f"nothing was measured for {reason.what}"
        case "not-compared":
            return (
                f"{reason.who} was compared with the baseline in {reason.found} of the {reason.needed} cases "
                "that the claim covers"
            )
        case "variant-failed":
            return (
                f"{reason.who} failed in a measurement ({failure_words(reason.failures)}), so it cannot win"
            )
        case "outputs-differ" | "exit-codes-differ":
            return _outputs_differ(reason, advice)
        case "evidence":
            return f"{reason.what} found errors, which blocks every claim"
        case "unfair":
            return f"the {reason.what} check failed for {reason.who}"
        case "unchanged":
            return _UNCHANGED
        case "incomplete":
            return "the run did not complete"
    raise LookupError(reason.code)


def _of_limit(reason: Reason, unit: str, advice: Advice) -> str:
    """Word the interval of a variant's own median, by which an absolute claim was judged."""
    low, high = (None if each is None else quantity(each, unit) for each in (reason.figure, reason.other))
    where = f" at {reason.what}" if reason.what else ""
    if low and high:
        more = (
            advice.more_blocks(2 * (advice.campaign.measure.blocks or 20))
            if reason.code == "limit-open"
            else ""
        )
        span = low if low == high else f"between {low} and {high}"
        return f"it is {span}{where}" + (f"; to settle it, {more}" if more else "")
    if low or high:
        return f"it is {'at least' if low else 'at most'} {low or high}{where}"
    return f"there is no interval for it{where}"


def _of_claim_on(
    reason: Reason, row: Comparison, subject: str, statistic: str | None, scale: Scale, advice: Advice
) -> str:
    """Word a reason for a claim's status that lies in the comparison that `subject` names."""
    by_mean = " on average" * (statistic == "mean")
    change = scale.change(*claims.figures(row, statistic)) or f"worse: {row.reason}"
    match reason.code:
        case "falls-short":
            return f"{subject} is {change}{by_mean}"
        case "slowdown-accepted":
            return f"commit {reason.what[:12]} accepts that {subject} is {change}{by_mean}"
        case "too-few-trials":
            return (
                f"{reason.found} runs of each{wording.where(row)} could miss a rare stall; a claim needs "
                f"{reason.needed}, or {reason.other:g} s of measuring, so "
                + advice.words(Message("more-blocks.budget"))
            )
        case "includes":
            least, taken = claims.lowest(row, statistic), min(each.blocks for each in row.replicates.values())
            reach = f"{'only' if least > 1 else 'up to'} {scale.bound(least)}" if least else "anything"
            step = _more_layouts(row, advice) or advice.to_settle(4 * taken, taken)
            return f"{subject} may be {reach}{by_mean}; to settle it, {step}"
    return of_comparison(reason, row, scale, advice) + (
        f" ({wording.where(row).strip()})" if row.case else ""
    )


def of_warnings(
    warnings: Sequence[Reason], comparisons: Sequence[Comparison], scales: Mapping[str, Scale], advice: Advice
) -> Iterator[Message]:
    """Yield a message for each warning. One kind of warning about many comparisons becomes one message."""
    kinds: dict[str, list[tuple[Reason, Comparison]]] = {}
    for reason in warnings:
        if reason.about is None:
            yield _of_run(reason, advice)
        else:
            kinds.setdefault(reason.code, []).append((reason, comparisons[reason.about]))
    several = len({each.metric for each in comparisons}) > 1
    for (reason, row), *rest in kinds.values():
        message = _of_row(reason, row, scales.get(row.metric, Scale(row.unit)), wording.subject(row, several))
        yield (
            join(message, " ", wording.same_for_others([each for _, each in rest], several))
            if rest
            else message
        )


def _of_run(reason: Reason, advice: Advice) -> Message:
    """Return the message for a warning about the run as a whole."""
    if reason.code in ("cut-short", "imprecise"):
        return _of_shortfall(reason, advice.campaign.baseline_name)
    if reason.code == "answers-differ":
        return Message("answers-differ", reason=_outputs_differ(reason, advice))
    if reason.code == "few-blocks":
        if not advice.campaign.variants:
            more = Message("more-blocks.harness")
        elif advice.campaign.rank:
            more = Message("more-blocks.ranking", runs=60, blocks=30)
        else:
            more = Message("more-blocks.set-count", runs=60, blocks=30)
        return Message("few-blocks", trials=reason.found, share=reason.figure, advice=more)
    if reason.code == "trials-failed":
        return Message("trials-failed", variant=reason.who, failures=failure_words(reason.failures))
    raise LookupError(reason.code)


def _of_row(reason: Reason, row: Comparison, scale: Scale, subject: str) -> Message:
    """Return the message for a warning about the comparison that `subject` names."""
    match reason.code:
        case "replicates-disagree" if wording.disqualified(row):
            return Message("replicates-disagree.void", subject=subject)
        case "means-disagree" if wording.disqualified(row):
            return Message("means-disagree.void", subject=subject)
        case "replicates-disagree":
            return Message(
                "replicates-disagree",
                a=scale.bound(row.replicates["a"].speedup),
                b=scale.bound(row.replicates["b"].speedup),
                subject=subject,
            )
        case "means-disagree":
            mean, typical = (scale.bound(each or 1) for each in (row.mean_ratio, row.speedup))
            return Message("means-disagree", mean=mean, typical=typical, subject=subject)
        case "tied-values":
            return Message("tied-values", widening=math.expm1(reason.figure or 0), subject=subject)
        case "carry-over-removed":
            return Message("carry-over-removed", subject=subject)
        case "lockstep-abandoned":
            return Message("lockstep-abandoned", subject=subject)
        case "matter-of-layout" if row.layouts:
            return Message(
                "matter-of-layout",
                as_built=as_built(row, row.layouts),
                speedup=scale.change(row.speedup, row.low, row.high),
                subject=subject,
            )
        case "cut-short" | "imprecise":
            return _of_shortfall(reason, subject)
        case "benchmark-added":
            return Message("benchmark-added", subject=subject, reason=row.reason)
        case "variant-missing":
            return Message("variant-missing", subject=subject, reason=row.reason)
    raise LookupError(reason.code)


def _of_shortfall(reason: Reason, subject: str) -> Message:
    """Return the message for too few blocks, or for less precision than was asked for."""
    if reason.code == "cut-short":
        return Message("cut-short.blocks", taken=reason.found, planned=reason.needed, subject=subject)

    return Message("imprecise", half_width=reason.figure or 0, subject=subject)
