"""Figures and verdicts in words, the same in the terminal, the report and every export."""

from collections.abc import Sequence
from typing import Literal

from benchseal.schemas.result import Comparison, Estimate, Measurement, Overall, Result, better_word
from benchseal.text import label, number, quantity

Tone = Literal["good", "bad", "warn", "plain"]
Estimated = Comparison | Estimate | Overall
# Inconclusive for these reasons, a variant has not done the same job, however its figures look.
DISQUALIFYING = {
    "variant-failed": "failed",
    "baseline-failed": "baseline failed",
    "outputs-differ": "outputs differ",
    "exit-codes-differ": "exit codes differ",
    "unequal-work": "unequal work",
    "unfair": "unfair",
}
_MOST_NAMED = 8


def ratio(value: float) -> str:
    """Format a ratio, with three decimals close to 1, where the margin is decided."""
    if 0.95 < value < 1.05:
        return f"{value:.3f}"
    return f"{value:.2f}" if 0.1 <= value < 10 else number(value)


def _with_common_decimals(centre: float, low: float, high: float) -> tuple[str, str]:
    """Format an interval with the decimals that part its bounds, and its estimate so that it lies inside."""
    if low < 1e-3 or high >= 1e6:
        return number(centre), f"{number(low)}–{number(high)}"
    decimals = max(len(ratio(bound).partition(".")[2]) for bound in (low, high))
    if f"{low:.{decimals}f}" == f"{high:.{decimals}f}" and low != high:
        decimals += 1
    lowest, finer, highest = (f"{each:.{decimals}f}" for each in (low, centre, high))
    inside = float(lowest) <= float(ratio(centre).replace(",", "")) <= float(highest)
    return ratio(centre) if inside else finer, f"{lowest}–{highest}"


def factor(centre: float | None, low: float | None, high: float | None) -> tuple[str, str]:
    """Format a speedup and its interval, as `1.25×` and `1.21–1.30`."""
    if centre is None:
        return "", "no interval"
    figure, span = (
        _with_common_decimals(centre, low, high) if low and high else (ratio(centre), "no interval")
    )
    return f"{figure}×", span


def centre(estimate: Estimated) -> str:
    """Format a speedup without its interval."""
    return factor(estimate.speedup, estimate.low, estimate.high)[0]


def interval(estimate: Estimated) -> str:
    """Format a speedup's interval."""
    return factor(estimate.speedup, estimate.low, estimate.high)[1]


def speedup(estimate: Estimated) -> str:
    """Format a speedup with its interval, as `1.25× (1.21–1.30)`."""
    return "" if estimate.speedup is None else f"{centre(estimate)} ({interval(estimate)})"


def shown_speedup(row: Comparison | Overall, estimate: Estimated, strike: str = "") -> str:
    """Format one of a row's estimates. One that does not count has no interval, and lies between `strike`."""
    if estimate.speedup and row.verdict == "inconclusive" and row.reason_code in DISQUALIFYING:
        return f"{strike}{centre(estimate)}{strike} (does not count)"
    return speedup(estimate)


def format_median(measurement: Measurement) -> str:
    """Format a variant's own median, with its unit."""
    return quantity(measurement.median, measurement.unit)


def where(row: Comparison | Measurement) -> str:
    """Name a row's case, as ` at rows=10`, or return nothing if it has none."""
    return f" at {label(row.case)}" if row.case else ""


def subject(row: Comparison, with_metric: bool) -> str:
    """Name a comparison by its variant, its case and, if asked, its metric."""
    return row.variant + (f" ({row.metric})" if with_metric else "") + where(row)


def same_for_others(rows: Sequence[Comparison], with_metric: bool) -> str:
    """Name the other comparisons that a sentence is true of."""
    named = "; ".join(subject(row, with_metric) for row in rows[:_MOST_NAMED])
    return f"The same goes for {len(rows):,} more: {named}{'; …' if len(rows) > _MOST_NAMED else '.'}"


def verdict_word(row: Comparison | Overall) -> str:
    """Return a verdict as people say it: more memory is worse, and not slower."""
    if better_word(row.unit) == "faster":
        return row.verdict
    return {"faster": "better", "slower": "worse"}.get(row.verdict, row.verdict)


def shown_verdict(row: Comparison | Overall, result: Result) -> tuple[str, Tone]:
    """Return a verdict's word and colour.

    Nothing is good in a run that cannot stand, and no loss is bad that a passing claim allows.
    """
    word = verdict_word(row)
    if row.verdict == "inconclusive":
        if row.reason_code in DISQUALIFYING:
            return f"{word}: {DISQUALIFYING[row.reason_code]}", "bad"
        return ("added", "plain") if row.reason_code == "added" else (word, "warn")
    if result.status != "complete":
        return "not final", "warn"
    if row.verdict == "faster":
        return word, "warn" if any(each.status == "findings" for each in result.evidence) else "good"
    claimed = any((each.variant, each.metric) == (row.variant, row.metric) for each in result.claims)
    passes = claimed and not result.exit_code("refuted")
    return word, "bad" if row.verdict == "slower" and not passes else "plain"
