"""Figures and verdicts in words, the same in the terminal, the report and every export."""

import re
from collections.abc import Sequence
from typing import Literal, NamedTuple

from benchseal.core.study import Better
from benchseal.output.messages.changes import Scale
from benchseal.schemas.result import (
    ClaimResult,
    Comparison,
    Estimate,
    Measurement,
    Overall,
    Result,
    better_word,
)
from benchseal.text import label, quantity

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
    "removed": "removed",
    "broken": "broken",
}
# Under any other reason, an interval cannot be taken at its word.
SOUND = ("beyond-margin", "within-margin", "too-wide", "too-coarse")
_METRIC_NAMES = {
    "wall": "wall time",
    "cpu": "CPU time",
    "user": "user time",
    "system": "system time",
    "peak_rss": "peak memory",
}
NOT_OF_SPEED = {"faster": "better", "slower": "worse"}  # the verdicts on any other metric
_BOUND_SIGNS = {"at-least": "≥ ", "at-most": "≤ ", "unknown": "? "}
_MOST_NAMED = 8
_PLAIN_NAME = re.compile(r"[\w./~^:=@+,-]+")


class Line(NamedTuple):
    """One line about a result, as every format shows it."""

    title: str  # such as PASS or Warning; it may be empty
    text: str
    tone: Tone

    def __str__(self) -> str:
        return f"{self.title}: {self.text}" if self.title else self.text


def full_stop(sentence: object) -> str:
    """End a sentence with a full stop, unless it has its own punctuation."""
    return str(sentence) if str(sentence).endswith((".", "…", "!", "?", '"')) else f"{sentence}."


def listed(parts: Sequence[str]) -> str:
    """Join words as `a, b and c`."""
    return " and ".join(filter(None, [", ".join(parts[:-1]), *parts[-1:]]))


def on_one_line(name: str) -> str:
    """Join the lines of a name, which may be a whole script."""
    return " ".join(line.strip() for line in name.splitlines())


def quoted(name: str) -> str:
    """Put a name in quotes if it is a command or code, so that it stands out in a sentence."""
    return name if _PLAIN_NAME.fullmatch(name) else f"`{on_one_line(name)}`"


def metric_name(metric: str) -> str:
    """Return a metric's name as it reads in a sentence."""
    return _METRIC_NAMES.get(metric, metric)


def has_several_metrics(result: Result) -> bool:
    """Whether a sentence about the result must name its metric."""
    rows = result.comparisons or result.measurements
    return any(each.metric != rows[0].metric for each in rows)


def better_of(result: Result, metric: str) -> Better:
    """Return whether lower or higher values of a metric are better."""
    return next((each.better for each in result.measurements if each.metric == metric), "lower")


def scale_of(result: Result, row: Comparison | Overall | ClaimResult) -> Scale:
    """Return what words the speedups of a row's metric."""
    return Scale(row.unit, better_of(result, row.metric))


def change(row: Comparison | Overall, better: Better | None = None) -> str:
    """Word a row's speedup with its interval, as `10% slower (7% to 13%)`."""
    return Scale(row.unit, better).change(row.speedup, row.low, row.high)


def change_of(
    speedup: float,
    low: float | None = None,
    high: float | None = None,
    unit: str = "s",
    better: Better | None = None,
) -> str:
    """Word any speedup with its interval, as `2.3× faster (2.1× to 2.5×)`."""
    return Scale(unit, better).change(speedup, low, high)


def benchmark_name(row: Comparison | Measurement) -> str | None:
    """Return the name of a row's case, if that is just one benchmark or test of a suite."""
    return str(*row.case.values()) if row.case.keys() in ({"benchmark"}, {"test"}) else None


def in_metric(result: Result, row: Comparison | Overall) -> str:
    """Name a row's metric, as ` in peak memory`, unless it is the only one and is a speed."""
    is_needed = has_several_metrics(result) or better_word(row.unit) != "faster"
    return f" in {metric_name(row.metric)}" if is_needed else ""


def finding(result: Result, row: Comparison | Overall, change: str, interval: str = "") -> str:
    """Say of a row that it is `change`, as `new is 10% slower than old at n=2 (7% to 13%)`.

    With only two variants, a suite's benchmark speaks for itself: `Parse/64 is 10% slower (7% to 13%)`.
    """
    metric, case = in_metric(result, row), row if isinstance(row, Comparison) else None
    if (
        case
        and (name := benchmark_name(case))
        and all(each.variant == row.variant for each in result.comparisons)
    ):
        return f"{quoted(name)} is {change}{metric}{interval}"
    scope = metric + (where(case) if case else "")
    return f"{quoted(row.variant)} is {change} than {quoted(row.baseline)}{scope}{interval}"


def disqualified(row: Comparison | Overall) -> bool:
    """Whether the two sides did not do the same job, so that their ratio is no speedup."""
    return row.verdict == "inconclusive" and row.reason_code in DISQUALIFYING


def format_median(measurement: Measurement) -> str:
    """Format a variant's own median, with its unit. One that is only a bound has a sign before it."""
    is_small = measurement.metric == "peak_rss" and measurement.peak_rss_is_upper_bound
    return _BOUND_SIGNS.get("at-most" if is_small else measurement.bound or "", "") + quantity(
        measurement.median, measurement.unit
    )


def where(row: Comparison | Measurement) -> str:
    """Name a row's case, as ` at rows=10`, or return nothing if it has none."""
    return f" at {benchmark_name(row) or label(row.case)}" if row.case else ""


def subject(row: Comparison, with_metric: bool) -> str:
    """Name a comparison by its variant, its case and, if asked, its metric."""
    return quoted(row.variant) + (f" ({row.metric})" if with_metric else "") + where(row)


def same_for_others(rows: Sequence[Comparison], with_metric: bool) -> str:
    """Name the other comparisons that a sentence is true of."""
    named = "; ".join(subject(row, with_metric) for row in rows[:_MOST_NAMED])
    return f"The same goes for {len(rows):,} more: {named}{'; …' if len(rows) > _MOST_NAMED else '.'}"


def verdict_word(row: Comparison | Overall) -> str:
    """Return a verdict as people say it: more memory is worse, and not slower."""
    return row.verdict if better_word(row.unit) == "faster" else NOT_OF_SPEED.get(row.verdict, row.verdict)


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
