"""A method's reason codes, in words."""

import math
from collections import Counter
from collections.abc import Sequence

from benchseal.analysis import wording
from benchseal.analysis.advice import Advice
from benchseal.analysis.result import Comparison
from benchseal.method.terms import Why
from benchseal.records import Caveat
from benchseal.text import count


def failure_words(failures: Counter[str] | None) -> str:
    return ", ".join(f"{number} × {status}" for status, number in sorted((failures or {}).items()))


def of_comparison(why: Why, advice: Advice) -> str:
    margin = f"the {advice.campaign.measure.margin * 100:g}% margin"
    match why.code:
        case "within-margin":
            return f"the whole interval is within {margin}"
        case "beyond-margin":
            return f"the whole interval is beyond {margin}"
        case "too-wide" if why.needed:
            return (
                f"the interval crosses {margin}; about {why.needed:,} blocks a replicate would settle it: "
                f"{advice.more_blocks(why.needed)}"
            )
        case "too-wide":
            return f"the interval crosses {margin}; only far less noise would settle it"
        case "too-coarse":
            return (
                "the metric's steps are too coarse; print more digits, do more work in a trial, or "
                "declare it exact"
            )
        case "replicates-disagree":
            return "the replicates disagree; find what changed between them, and run again"
        case "too-few-blocks":
            return (
                f"a replicate has {count(why.found or 0, 'paired block')}, and an interval needs "
                f"{why.needed}; "
                f"{advice.more_blocks(why.needed or 0)}"
            )
        case "unfinished":
            return f"{why.what} did not complete, and a verdict needs both replicates"
        case "variant-failed" if why.who:
            return f"{why.who} failed ({failure_words(why.failures)}), so it cannot win; fix it and run again"
        case "variant-failed":
            return "the harness gave a wrong answer in an earlier attempt; fix it and run again"
        case "baseline-failed":
            return f"the baseline failed ({failure_words(why.failures)}); fix it and run again"
        case "mixed-units":
            return "the values come in different units or directions; make the commands report alike"
        case "missing":
            share = f"{(why.needed or 0) - why.found} of {why.needed} blocks of " if why.found else ""
            return (
                f"{why.who} has no value in {share}replicate {why.what}; make it report this case every time"
            )
    raise LookupError(why.code)


def of_claim(why: Why, threshold: float, comparisons: Sequence[Comparison], advice: Advice) -> str:
    if why.about is not None:
        row = comparisons[why.about]
        interval = f"the interval{wording.where(row)}, {wording.interval(row)},"
        if why.code == "falls-short":
            return f"{interval} lies wholly short of {threshold:.4g}"
        if why.code == "includes":
            return f"{interval} includes {threshold:.4g}; more blocks or less noise may settle it"
        return row.reason
    match why.code:
        case "clears":
            return f"the interval clears {threshold:.4g}" + (" in every case" if (why.found or 0) > 1 else "")
        case "not-measured":
            return f"nothing was measured for {why.what}"
        case "not-compared":
            return (
                f"{why.who} was compared with the baseline in {why.found} of the {why.needed} cases "
                "that the claim covers"
            )
        case "variant-failed":
            return f"{why.who} failed in a measurement ({failure_words(why.failures)}), so it cannot win"
        case "evidence":
            return f"{why.what} found errors, which blocks every claim"
        case "incomplete":
            return "the run did not complete"
    raise LookupError(why.code)


def of_doubt(why: Why, comparisons: Sequence[Comparison]) -> Caveat:
    if why.about is None:
        message = (
            f"{why.who} failed in the measurements ({failure_words(why.failures)}). It cannot win, and its "
            "figures leave those trials out. samples.jsonl has each error."
        )
        return Caveat(code=why.code, message=message)
    row = comparisons[why.about]
    return Caveat(
        code=why.code, message=f"{row.variant}{wording.where(row)} ({row.metric}): {_doubt(why, row)}"
    )


def _doubt(why: Why, row: Comparison) -> str:
    match why.code:
        case "replicates-disagree":
            return (
                f"the replicates' intervals do not overlap ({row.replicates['a'].speedup:.3f}× and "
                f"{row.replicates['b'].speedup:.3f}×). Conditions changed between them, and another run may "
                "differ as much. Look at the samples in run order."
            )
        case "means-disagree":
            return (
                f"the ratio of means is {row.mean_ratio:.2f}×, against {row.speedup:.2f}× for a typical "
                "block. "
                "Rare stalls hide from medians. If total time matters to you, look at the distributions."
            )
        case "tied-values":
            return (
                "the values are mostly tied, so the interval is widened by "
                f"{math.expm1(why.figure or 0):.1%} "
                "for their rounding. Print more digits, or set exact = true if they are exact counts."
            )
    return f"{row.reason}."
