"""Rules 1, by which runs of schema 1 are verified. They never measure, and never change.

The pilot fixed a count of blocks. Each replicate has a signed-rank interval at 95%, and there are no guards.
"""

import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from benchseal.core.block_order import block_in_order
from benchseal.core.claims import ClaimScope
from benchseal.core.comparisons import (
    comparison_keys,
    comparison_warnings,
    failure_warnings,
    interval_verdict,
)
from benchseal.core.estimates import Speedup
from benchseal.core.judgement import INTERVAL_REASONS, ClaimStatus, JudgedRow, Judgement, Reason, Verdict
from benchseal.core.observations import Observations, Subject, SubjectKey, Subjects
from benchseal.core.plan import Block, Plan, Scheduler
from benchseal.core.rank_statistics import hodges_lehmann, median_interval, minimum_blocks
from benchseal.core.scheduler import FixedScheduler
from benchseal.core.seeds import seed_stream, shuffled
from benchseal.core.study import Better, Claim, Scale, Study
from benchseal.core.tally import Tally, completed_replicates
from benchseal.core.ties import infer_resolution, mostly_tied
from benchseal.core.trials import ReplicateAttempt, Trial

_ALPHA = 0.05


def _alpha_for(comparisons: int) -> float:
    """Return each comparison's share of the run's 5% (Bonferroni)."""
    return _ALPHA / max(1, comparisons)


def _block(study: Study, key: str, cases: Sequence[int], number: int, fresh: Iterator[int]) -> Block:
    """Return one trial of every variant on each case, in random order, after any warm-up that is due."""
    order = shuffled(study.variants, f"{key}/{cases[0]}/{number}")
    return block_in_order(study, order, cases, number, fresh, study.warmup if number == 0 else 0)


def open_fixed_count_scheduler(study: Study, plan: Plan, phase: str) -> Scheduler:
    """Return a replicate's scheduler. Replicate b takes the cases in reverse."""
    if not study.variants:
        return FixedScheduler([[]], 1)
    fresh, step = seed_stream(plan.seed, phase), -1 if phase == "measurement-b" else 1
    blocks = (
        _block(study, f"{plan.seed}/{phase}", cases[::step], number, fresh)
        for cases in study.groups[::step]
        for number in range(plan.blocks[cases[0]])
    )
    return FixedScheduler(blocks, sum(plan.blocks[cases[0]] for cases in study.groups))


def _collect(trials: Sequence[Trial], subjects: Subjects) -> Observations:
    return Observations(subjects).add(trials)


def observe_fixed_count(study: Study, attempts: Sequence[ReplicateAttempt]) -> dict[str, Observations]:
    """Return the values that count, for each replicate that completed."""
    return completed_replicates(attempts, _collect, {})


def judge_fixed_count(
    study: Study, plan: Plan | None, attempts: Sequence[ReplicateAttempt], obstacle: Reason | None
) -> Judgement:
    """Judge a run. `obstacle` is what, beyond the samples, keeps every claim from holding."""
    tally, comparisons, doubted = Tally(study, attempts, _collect), list[JudgedRow](), list[Reason]()
    for place, (key, variant) in enumerate(tally.wanted):
        found = {
            name: each
            for name, seen in tally.replicates.items()
            if (each := _estimate(tally, seen, key, variant))
        }
        lost = [
            (attempt, each)
            for attempt, seen in tally.unfinished
            if (each := _estimate(tally, seen, key, variant))
        ]
        keys = comparison_keys(tally, key, variant, found, lost)
        keys["verdict"], reason = _verdict(tally, key, variant, found, keys)
        comparisons.append(JudgedRow(keys | {"reason_code": reason.code}, reason))
        doubted += comparison_warnings(place, comparisons[-1], found, study.margin)
    return Judgement(
        measurements=[row for _, row in tally.measurements(median_interval)],
        comparisons=comparisons,
        claims=[
            _judge_claim(
                claim, list(tally.subjects.values()), comparisons, obstacle or tally.failed(claim.variant)
            )
            for claim in study.claims
        ],
        warnings=[*failure_warnings(tally), *doubted],
    )


def _estimate(
    tally: Tally[Observations], seen: Observations, key: SubjectKey, variant: str
) -> Speedup | None:
    subject = tally.subjects[key]
    ours, theirs = seen.pairs(key, tally.baseline, variant)
    if not ours or subject.mixed:
        return None
    scale = tally.study.scales.get(subject.metric, Scale())
    return estimate_speedup(
        ours,
        theirs,
        better=subject.better,
        alpha=_alpha_for(len(tally.wanted)),
        exact=scale.exact,
        resolution=scale.resolution,
    )


def estimate_speedup(
    baseline: Sequence[float],
    variant: Sequence[float],
    *,
    better: Better,
    alpha: float,
    exact: bool = False,
    resolution: float | None = None,
) -> Speedup:
    """Compare positive values paired by block."""
    top, bottom = (baseline, variant) if better == "lower" else (variant, baseline)
    centre, low, high = hodges_lehmann(np.log(top) - np.log(bottom), alpha)
    widened = 0.0
    if not exact and (mostly_tied(top) or mostly_tied(bottom)):
        # Noise smaller than a step cannot average the rounding out: each side may be half a step off.
        step = resolution or infer_resolution(top, bottom)
        widened = -sum(math.log1p(-min(0.5, step / 2 / float(np.median(side)))) for side in (top, bottom))
    return Speedup(
        speedup=math.exp(centre),
        low=None if low is None else math.exp(low - widened),
        high=None if high is None else math.exp(high + widened),
        mean_ratio=math.fsum(top) / math.fsum(bottom),
        blocks=len(top),
        widened=widened,
    )


def _verdict(
    tally: Tally[Observations],
    key: SubjectKey,
    variant: str,
    found: Mapping[str, Speedup],
    keys: Mapping[str, Any],
) -> tuple[Verdict, Reason]:
    if obstacle := tally.obstacle(key, variant):
        return "inconclusive", obstacle
    least = minimum_blocks(_alpha_for(len(tally.wanted)))
    return interval_verdict(
        found, keys["low"], keys["high"], tally.study.margin, tally.failed(variant), least
    )


def claim_status(low: float, high: float, threshold: float) -> ClaimStatus:
    """Return what an interval says of a claim's threshold."""
    slack = threshold * 1e-12  # an exact metric right on the line must not fall to rounding
    if low >= threshold - slack:
        return "holds"
    return "refuted" if high < threshold - slack else "undecided"


def _judge_claim(
    claim: Claim, subjects: Sequence[Subject], comparisons: Sequence[JudgedRow], obstacle: Reason | None
) -> JudgedRow:
    """Judge one claim. `obstacle` says what, beyond these comparisons, keeps it from holding."""
    scope = ClaimScope(claim, subjects, comparisons)
    unsound = (
        row.reason._replace(about=place)
        for place, row in scope.found.items()
        if row.reason.code not in INTERVAL_REASONS
    )
    obstacle = obstacle or scope.gap() or next(unsound, None)
    judged = {
        place: claim_status(row.keys["low"], row.keys["high"], scope.threshold)
        for place, row in scope.found.items()
        if row.keys["low"] and row.keys["high"]
    }
    for place, status in judged.items():
        if status == "refuted" and comparisons[place].reason.code in INTERVAL_REASONS:
            return scope.row(status, Reason("falls-short", place), blocked=obstacle is not None)
    if obstacle:
        return scope.row("undecided", obstacle, blocked=True)
    for place, status in judged.items():
        if status != "holds":
            return scope.row("undecided", Reason("includes", place), blocked=False)
    return scope.row("holds", Reason("clears", found=len(judged)), blocked=False)
