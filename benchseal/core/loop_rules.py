"""The rules of an optimisation loop: which edits are worth confirming, and which are kept.

A screen only ever turns an edit away, so it spends none of the loop's error budget. A confirmation does.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any, Literal, NamedTuple

import numpy as np

from benchseal.core.estimates import RANK_ESTIMATORS, estimate_comparison, signed_rank_interval
from benchseal.core.judgement import INTERVAL_REASONS
from benchseal.core.observations import DetailedObservations, Observations
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.core.study import Study

Decision = Literal["keep", "discard", "undecided", "invalid"]
Row = Mapping[str, Any]  # a comparison, or a mean across cases, under the keys of result.json

MAX_TRIES = 5000
CONFIRMATION_SECONDS = 180.0  # for which one may go on measuring, by default
FINISH_SCREENS = 4  # the total gets at least so many times a first screen's blocks
_SCREEN_MISS_RATE, _SCREEN_DEVIATIONS = 0.025, 1.96  # on one side, and the same for a normal variable
_WORTH_CONFIRMING = 0.03  # a screen must rule out a gain of this much beyond the margin
_SCREEN_SECONDS, _SCREEN_BLOCKS, _SLOW_BLOCK_SECONDS = 0.6, (6, 60), 2.0
_LONGER, _LONGEST_SCREEN_SECONDS = 6, 15.0  # the second screen against the first; and one half of it
_FAR_APART = 1.5
_HELD_OUT_SHARE = 0.2  # of the visible cases' saving, which the held-out cases' interval must reach


class Gain(NamedTuple):
    """A speedup with its bounds, which are None when there are too few blocks."""

    speedup: float
    low: float | None
    high: float | None


class Outcome(NamedTuple):
    """A decision on a try, with its reason code."""

    decision: Decision
    reason_code: str


def error_share(confirmation: int) -> float:
    """Return the share of a run's usual error rate that the loop's nth confirmation may use.

    A run calls an equal variant faster at most 1% of the time. Over MAX_TRIES, these shares of that come
    to 4.6%. Halving an error rate takes only a few more samples, so late confirmations stay cheap.
    """
    return 1 / (2 * confirmation)


def screen_blocks(block_seconds: float) -> list[int]:
    """Return the blocks in each half of the first screen, and of a longer one for when noise leaves it open.

    A multiple of three divides into sets of processes. Slow commands get one short screen.
    """
    if block_seconds > _SLOW_BLOCK_SECONDS:
        return [FEWEST_BLOCKS]
    fewest, most = _SCREEN_BLOCKS
    first = max(fewest, min(int(_SCREEN_SECONDS / block_seconds) // FEWEST_BLOCKS * FEWEST_BLOCKS, most))
    return [first, _LONGER * first] if _LONGER * first * block_seconds <= _LONGEST_SCREEN_SECONDS else [first]


def pooled_gain(study: Study, replicates: Sequence[Observations], metric: str) -> Gain | None:
    """Return the last variant's mean speedup across cases, from all the blocks so far.

    It is None if either side lacks a case. It pools the replicates and asks no guard, so it may turn an
    edit away, and never keep one.
    """
    logs, rounding = [], 0.0
    for seen in replicates:
        assert isinstance(seen, DetailedObservations)
        estimates = [
            estimate_comparison(
                RANK_ESTIMATORS, seen, key, study.variants[-1], study.scales[metric], _SCREEN_MISS_RATE
            )
            for key in seen.subjects
            if key[1] == metric
        ]
        if not (cases := list(filter(None, estimates))) or len(cases) < len(estimates):
            return None
        common = min(len(each.units.logs) for each in cases)
        logs.append(np.mean([each.units.logs[:common] for each in cases], axis=0))
        rounding = max(rounding, *(each.rounding for each in cases))
    if not logs:
        return None
    return Gain(*signed_rank_interval(np.concatenate(logs), _SCREEN_MISS_RATE).widened(rounding).ratios())


def is_worth_confirming(gain: Gain, margin: float, spread: float) -> bool:
    """Whether a screen shows a gain beyond the margin, or cannot rule out one that is well beyond it.

    A screen times the programs as they were built, so it allows for the spread between code layouts.
    """
    if gain.high is None or gain.speedup > 1 + margin:
        return True
    reach = math.hypot(math.log(gain.high / gain.speedup), _SCREEN_DEVIATIONS * spread)
    return gain.speedup * math.exp(reach) >= 1 + margin + _WORTH_CONFIRMING


def screen_is_settled(gain: Gain, margin: float) -> bool:
    """Whether more screening is needless: the gain is plain, ruled out, or hangs on the layouts alone."""
    is_plain = (gain.low or 0) > 1 and gain.speedup > 1 + margin
    return is_plain or not is_worth_confirming(gain, margin, 0)


def is_hopeless(gain: Gain) -> bool:
    """Whether a first replicate shows no gain at all. A win needs both, so the second can be saved."""
    return (gain.low or 0) <= 1


def judge_unconfirmed(gain: Gain, margin: float) -> Outcome:
    """Decide on an edit whose gain was not confirmed."""
    low, high = gain.low or 0, gain.high or math.inf
    if high < 1 / (1 + margin):
        return Outcome("discard", "slower")
    if low > 1 and gain.speedup > 1 + margin / 4:
        return Outcome("undecided", "small-gain")
    if gain.speedup > 1 + margin:
        return Outcome("undecided", "too-noisy")
    return Outcome("discard", "no-gain")


def layout_spread(gain: Gain, comparisons: Sequence[Row]) -> float | None:
    """Return how a confirmation's speedup varied across layouts, if that says anything of later edits.

    Between two programs that are far apart it does not.
    """
    spreads = [each["layouts"]["spread"] for each in comparisons if each["layouts"]]
    return statistics.fmean(spreads) if spreads and gain.speedup < _FAR_APART else None


def gain_of(row: Row) -> Gain:
    """Return the figures of a row that has some."""
    return Gain(row["speedup"], row["low"], row["high"])


def judge_confirmation(headline: Row, comparisons: Sequence[Row], margin: float) -> Outcome:
    """Decide on an edit from a complete confirmation. `headline` is the one case, or the mean of all."""
    if headline["verdict"] != "slower" and any(each["verdict"] == "slower" for each in comparisons):
        return Outcome("discard", "partly-worse")
    if headline["verdict"] == "faster":
        return Outcome("keep", "confirmed")
    unconfirmed = judge_unconfirmed(gain_of(headline), margin)
    if unconfirmed.decision == "undecided" and headline["reason_code"] not in INTERVAL_REASONS:
        return Outcome("undecided", headline["reason_code"])  # a guard's
    return unconfirmed


def passes_holdout(visible: Gain, headline: Row, comparisons: Sequence[Row]) -> bool:
    """Whether a confirmed gain carries over to the held-out cases.

    They must surely gain, and not so much less that a small honest gain could carry a special case in.
    """
    if any(each["verdict"] == "slower" for each in comparisons):
        return False
    if headline["reason_code"] not in INTERVAL_REASONS or (headline["low"] or 0) <= 1:
        return False
    return bool(1 - 1 / headline["high"] >= _HELD_OUT_SHARE * (1 - 1 / visible.speedup))
