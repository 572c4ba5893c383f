"""Sizing the replicates from the pilot's rehearsal, within the budget."""

import dataclasses
import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.analysis.observations import collect
from benchseal.campaign.model import Campaign, Claim
from benchseal.campaign.schedule import Slot
from benchseal.campaign.selection import covers, resolve_claims
from benchseal.engine.attempt import Attempt
from benchseal.errors import OperationError
from benchseal.stats import sizing
from benchseal.store.documents import PilotReport, Sizing
from benchseal.store.samples import Trial
from benchseal.text import duration, label

_HEADROOM = 0.7  # of a replicate's time: a machine may be slower later, and a short replicate fails
# On a cloud machine whose usual noise was 10%, single seconds showed from 1.3% to 23%.
_ROUGH_FACTOR, _ROUGH_NOISE = 8, 0.25
_CUSHION_SECONDS = 8.0  # of a replicate


@dataclasses.dataclass
class Rehearsal:
    """The pilot's blocks on cases that run together."""

    cases: Sequence[int]
    trials: list[Trial] = dataclasses.field(default_factory=list)
    seconds: list[float] = dataclasses.field(default_factory=list)  # each block's whole cost
    failures: list[tuple[Slot, Trial]] = dataclasses.field(default_factory=list)

    def add(self, slots: Sequence[Slot], trials: Sequence[Trial], seconds: float) -> None:
        self.trials += trials
        self.seconds.append(seconds)
        self.failures += [pair for pair in zip(slots, trials, strict=True) if pair[1].status != "ok"]

    @property
    def block_seconds(self) -> float:
        """The first block also pays for the warm-up."""
        if len(self.seconds) > 1:
            return statistics.fmean(self.seconds[1:])
        return self.seconds[0] - sum(trial.wall or 0 for trial in self.trials if trial.kind == "warmup")

    @property
    def warmup_seconds(self) -> float:
        return max(0, self.seconds[0] - self.block_seconds)


class _Question(NamedTuple):
    """One comparison as the pilot saw it, on the log scale."""

    noise: float
    target: float  # the half-width to aim for
    clearance: float  # from the estimate to the nearest line that decides a verdict or a claim


def _questions(campaign: Campaign, claims: Sequence[Claim], rehearsal: Rehearsal) -> Iterator[_Question]:
    series, margin = collect(rehearsal.trials, {}), campaign.measure.margin
    for key, subject in series.subjects.items():
        if len(campaign.variants) == 1:
            logs = [math.log(value) for value in series.of(key, campaign.baseline_name).values()]
            yield _Question(sizing.noise(logs), sizing.target_half_width(margin), math.inf)
        for variant in campaign.variants.keys() - {campaign.baseline_name}:
            sign = 1 if subject.better == "lower" else -1
            pairs = zip(*series.pairs(key, campaign.baseline_name, variant), strict=True)
            logs = [sign * math.log(ours / theirs) for ours, theirs in pairs] or [0.0]
            centre = statistics.median(logs)
            gaps = [
                abs(centre - math.log(claim.threshold(subject.better)))
                for claim in claims
                if (claim.variant, claim.metric) == (variant, subject.metric) and covers(claim, subject.case)
            ]
            clearance = min([abs(abs(centre) - math.log1p(margin)), *gaps])
            yield _Question(sizing.noise(logs), sizing.target_half_width(margin, gaps), clearance)


def plan(attempt: Attempt, rehearsals: Sequence[Rehearsal], selection: object) -> PilotReport:
    campaign, fixed = attempt.campaign, attempt.campaign.measure.blocks
    claims = resolve_claims(campaign, selection)
    questions = [list(_questions(campaign, claims, rehearsal)) for rehearsal in rehearsals]
    comparisons = sum(map(len, questions)) if len(campaign.variants) > 1 else 0
    alpha = sizing.alpha_for(comparisons)
    least = sizing.minimum_blocks(alpha)
    if fixed and fixed < least:
        raise OperationError(
            f"The outputs hold {comparisons} comparisons, which need at least {least} blocks. "
            "Raise measure.blocks."
        )
    wanted = [
        min(
            sizing.MOST_BLOCKS,
            max(
                sizing.PREFERRED_BLOCKS,
                least,
                *(sizing.blocks_needed(each.noise, each.target, alpha) for each in group),
            ),
        )
        for group in questions
    ]
    costs = [each.block_seconds for each in rehearsals]
    warmups = sum(each.warmup_seconds for each in rehearsals)
    in_limit, in_total = _room(attempt)
    if fixed:
        blocks = [fixed] * len(rehearsals)
    else:
        aimed = list(map(max, wanted, _cushion(questions, costs, alpha)))
        blocks = sizing.fit_blocks(aimed, costs, min(in_limit, in_total) * _HEADROOM - warmups)
        if soft_limit := campaign.measure.soft_limit:
            soft = sizing.fit_blocks(aimed, costs, soft_limit)
            blocks = [
                min(hard, max(sizing.PREFERRED_BLOCKS, each)) for hard, each in zip(blocks, soft, strict=True)
            ]
        blocks = [max(least, each) for each in blocks]
    expected = warmups + sum(number * cost for number, cost in zip(blocks, costs, strict=True))
    shown = f"{min(blocks)}" if min(blocks) == max(blocks) else f"{min(blocks)} to {max(blocks)}"
    _check_fit(
        attempt, f"{shown} blocks take about {duration(expected)} a replicate", expected, in_limit, in_total
    )
    attempt.observer.note(f"Planned {shown} blocks a replicate, about {duration(expected)} each.")
    cases, report = campaign.case_list(), []
    for rehearsal, group, number, wish in zip(rehearsals, questions, blocks, wanted, strict=True):
        noise = max(each.noise for each in group)
        if number < wish and any(
            sizing.half_width(each.noise, number, alpha) > each.clearance for each in group
        ):
            where = (
                f" at {label(cases[rehearsal.cases[0]])}"
                if campaign.cases and len(rehearsal.cases) == 1
                else ""
            )
            attempt.warn(
                "underpowered",
                f"The pilot saw {noise:.1%} noise{where}: {number} blocks give about "
                f"±{sizing.half_width(noise, number, alpha):.1%}, "
                f"which may not settle the question. {wish} would give about "
                f"±{sizing.half_width(noise, wish, alpha):.1%}: "
                f"{'raise measure.blocks' if fixed else 'raise the budget'}, or quieten the machine.",
            )
        report += [
            Sizing(
                case=cases[case],
                pilot_blocks=len(rehearsal.seconds),
                noise=noise,
                block_seconds=rehearsal.block_seconds / len(rehearsal.cases),
                wanted_blocks=wish,
                blocks=number,
            )
            for case in rehearsal.cases
        ]
    return PilotReport(comparisons=comparisons, sizing=report)


def _cushion(questions: Sequence[Sequence[_Question]], costs: Sequence[float], alpha: float) -> list[int]:
    """The blocks that would settle each question in a far rougher spell, as long as they are cheap.

    A rehearsal of quick trials lasts a second, and on a shared machine that second may be a calm one.
    """
    needed = [
        max(
            sizing.blocks_needed(
                min(each.noise * _ROUGH_FACTOR, _ROUGH_NOISE), max(each.clearance, each.target), alpha
            )
            for each in group
        )
        for group in questions
    ]
    return sizing.fit_blocks([min(sizing.MOST_BLOCKS, each) for each in needed], costs, _CUSHION_SECONDS)


def _room(attempt: Attempt) -> tuple[float, float]:
    """The seconds that one replicate has under its own limit, and under what is left of the total."""
    campaign = attempt.campaign
    left, limit = attempt.budget_left - attempt.elapsed(), campaign.limit("measurement")
    # Replicate b, and then the evidence, start only if their whole limits are left.
    return limit - campaign.budget.seconds("reserve"), min(
        left - limit, (left - campaign.limit("evidence")) / 2
    )


def _check_fit(attempt: Attempt, cost: str, expected: float, in_limit: float, in_total: float) -> None:
    if expected > in_limit * 1.2:
        raise OperationError(
            f"The budget cannot settle this: {cost}, and a measurement has {duration(in_limit)}. "
            "Raise budget.measurement (or budget.total), or measure fewer cases or blocks."
        )
    if expected > min(in_limit, in_total) * 0.9:
        attempt.warn(
            "tight-budget",
            f"{cost}, and the budget leaves {duration(max(0, min(in_limit, in_total)))} for each. "
            "A later phase may run out of time or be refused. Raise the budget.",
        )
