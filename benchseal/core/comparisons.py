"""Combining two replicates' speedups into one comparison, with its verdict and its warnings."""

import math
import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from benchseal.core.estimates import Speedup
from benchseal.core.judgement import JudgedRow, Reason, Verdict, verdict_of_bounds
from benchseal.core.observations import SubjectKey
from benchseal.core.tally import Tally, spanning_bounds
from benchseal.core.trials import ReplicateAttempt

_LEAST_MEAN_GAP = 0.02


def comparison_keys(
    tally: Tally[Any],
    key: SubjectKey,
    variant: str,
    found: Mapping[str, Speedup],
    lost: Sequence[tuple[ReplicateAttempt, Speedup]],
) -> dict[str, Any]:
    """Return a comparison's keys, but for the verdict and its reason. Its interval spans the replicates'."""

    def stored(estimate: Speedup) -> dict[str, Any]:
        return {name: getattr(estimate, name) for name in ("speedup", "low", "high", "blocks", "mean_ratio")}

    subject, estimates = tally.subjects[key], list(found.values())
    low, high = (
        spanning_bounds([(each.low, each.high) for each in estimates]) if len(found) == 2 else (None, None)
    )
    return {
        "case": subject.case,
        "variant": variant,
        "baseline": tally.baseline,
        "metric": subject.metric,
        "unit": subject.unit,
        "speedup": statistics.geometric_mean(each.speedup for each in estimates) if found else None,
        "low": low,
        "high": high,
        "mean_ratio": statistics.geometric_mean(each.mean_ratio for each in estimates) if found else None,
        "replicates": {name: stored(each) for name, each in found.items()},
        "failed_attempts": [
            stored(each) | {"phase": attempt.phase, "attempt": attempt.attempt} for attempt, each in lost
        ],
    }


def interval_verdict(
    found: Mapping[str, Speedup],
    low: float | None,
    high: float | None,
    margin: float,
    failed: Reason | None,
    least: int,
) -> tuple[Verdict, Reason]:
    """Return the verdict that the interval gives, and the reason.

    A variant that `failed` may still be slower. An interval needs `least` blocks.
    """
    word = "inconclusive" if low is None or high is None else verdict_of_bounds(low, high, margin)
    if failed and word != "slower":
        return "inconclusive", failed
    fewest = min(each.blocks for each in found.values()) if len(found) == 2 else 0
    if low is None or high is None:
        return "inconclusive", Reason("too-few-blocks", found=fewest, needed=least)
    if word != "inconclusive":
        return word, Reason("within-margin" if word == "equivalent" else "beyond-margin")
    if _disjoint(found):
        return word, Reason("replicates-disagree")
    half, centre = math.log(high / low) / 2, math.log(high * low) / 2
    room = abs(abs(centre) - math.log1p(margin))
    if (widened := max(each.widened for each in found.values())) > max(room, half / 2):
        return word, Reason("too-coarse")
    settles = room > widened + half / 10
    needed = math.ceil(1.3 * fewest * ((half - widened) / (room - widened)) ** 2) if settles else None
    return word, Reason("too-wide", found=fewest, needed=needed)


def comparison_warnings(
    place: int, row: JudgedRow, found: Mapping[str, Speedup], margin: float
) -> Iterator[Reason]:
    """Yield the warnings about the comparison at `place` in the result."""
    low, high, means = (row.keys[name] for name in ("low", "high", "mean_ratio"))
    if _disjoint(found):
        yield Reason("replicates-disagree", place)
    slack = 1 + max(margin, _LEAST_MEAN_GAP)
    if low and high and means and not low / slack <= means <= high * slack:
        yield Reason("means-disagree", place)
    if (widened := max((each.widened for each in found.values()), default=0)) > 1e-3:
        yield Reason("tied-values", place, figure=widened)
    if row.reason.code == "missing":
        yield Reason("variant-missing", place)


def failure_warnings(tally: Tally[Any]) -> Iterator[Reason]:
    """Yield a warning for each variant that had a failed trial."""
    for variant in dict.fromkeys(variant for _, variant in tally.failures):
        yield Reason("trials-failed", who=variant, failures=tally.failures_of(variant))


def _disjoint(found: Mapping[str, Speedup]) -> bool:
    """Whether the replicates' intervals do not overlap."""
    lows = [each.low for each in found.values() if each.low is not None]
    highs = [each.high for each in found.values() if each.high is not None]
    return len(lows) == 2 and max(lows) > min(highs)
