"""What the rules conclude from a run's samples: verdicts, and reasons as codes with parameters."""

from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

Verdict = Literal["faster", "slower", "equivalent", "inconclusive"]
ClaimStatus = Literal["holds", "refuted", "undecided"]
# Reasons that speak of the interval itself. Any other means that it cannot be taken at its word.
INTERVAL_REASONS = ("beyond-margin", "within-margin", "too-wide", "too-coarse", "replicates-disagree")


class Reason(NamedTuple):
    """A reason code with its parameters. Each code uses a few of them, and the output words it."""

    code: str
    about: int | None = None  # the place of the comparison that it concerns
    who: str = ""  # a variant
    what: str = ""  # the name of something else, such as a case or a kind of work
    failures: Counter[str] | None = None
    found: int | None = None  # a count, and the count that it should have been
    needed: int | None = None
    figure: float | None = None  # a measured figure, and one to compare it with
    other: float | None = None


class JudgedRow(NamedTuple):
    """A comparison, claim or overall mean under the result's keys, with the reason for its verdict."""

    keys: dict[str, Any]
    reason: Reason


class Judgement(NamedTuple):
    """Everything that the rules conclude from both replicates."""

    measurements: list[dict[str, Any]]
    comparisons: list[JudgedRow]
    claims: list[JudgedRow]
    warnings: list[Reason]
    overall: Sequence[JudgedRow] = ()
    observations: Mapping[str, Any] | None = None  # what `observe` gives, if the rules had it anyway
    agreement: Sequence[dict[str, Any]] = ()
    findings: Sequence[Any] = ()  # of `core.fairness`: the failed checks that the samples themselves show
    leads: Sequence[tuple[str, str]] = ()  # of a ranking: the pairs of finalists whose first is the faster


def verdict_of_bounds(low: float, high: float, margin: float) -> Verdict:
    """Return the verdict that an interval of speedups allows.

    The margin is symmetric in ratio, so swapping baseline and variant mirrors the verdict.
    """
    upper, lower = 1 + margin, 1 / (1 + margin)
    if low > upper:
        return "faster"
    if high < lower:
        return "slower"
    return "equivalent" if lower <= low and high <= upper else "inconclusive"
