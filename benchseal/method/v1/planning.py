"""Sizing the replicates from the pilot's rehearsal, within the budget."""

import math
import statistics
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from benchseal.method.terms import Block, Planned, Rehearsal, Room, Study, Why
from benchseal.method.v1 import schedule, sizing
from benchseal.method.v1.claims import covers, threshold
from benchseal.method.v1.observations import Observations

_BLOCKS_TO_TIME = 3  # when the campaign fixes the blocks, only their cost is needed
_BLOCKS_FOR_NOISE = 10
_CHEAP_BLOCKS, _CHEAP_SECONDS = 40, 1.0  # quick trials are worth more blocks
_HEADROOM = 0.7  # of a replicate's time: a machine may be slower later, and a short replicate fails
# On a cloud machine whose usual noise was 10%, single seconds showed from 1.3% to 23%.
_ROUGH_FACTOR, _ROUGH_NOISE = 8, 0.25
_CUSHION_SECONDS = 8.0  # of a replicate


def rehearse(
    study: Study, rehearsal: Rehearsal, key: str, seeds: Iterator[int], seconds: float, room: Room
) -> Block | None:
    done = rehearsal.seconds
    for_noise = _CHEAP_BLOCKS if sum(done) < _CHEAP_SECONDS else _BLOCKS_FOR_NOISE
    if done and (
        sum(done) + done[-1] > seconds or len(done) >= (_BLOCKS_TO_TIME if study.blocks else for_noise)
    ):
        return None
    return schedule.block(study, key, rehearsal.cases, len(done), seeds)


def _block_seconds(rehearsal: Rehearsal) -> float:
    """The first block also pays for the warm-up."""
    if len(rehearsal.seconds) > 1:
        return statistics.fmean(rehearsal.seconds[1:])
    return rehearsal.seconds[0] - sum(trial.wall or 0 for trial in rehearsal.trials if trial.kind == "warmup")


class _Question(NamedTuple):
    """One comparison as the pilot saw it, on the log scale."""

    noise: float
    target: float  # the half-width to aim for
    clearance: float  # from the estimate to the nearest line that decides a verdict or a claim


def _questions(study: Study, rehearsal: Rehearsal) -> Iterator[_Question]:
    seen, margin = Observations({}).add(rehearsal.trials), study.margin
    for key, subject in seen.subjects.items():
        if len(study.variants) == 1:
            logs = [math.log(value) for value in seen.of(key, study.baseline).values()]
            yield _Question(sizing.noise(logs), sizing.target_half_width(margin), math.inf)
        for variant in set(study.variants) - {study.baseline}:
            sign = 1 if subject.better == "lower" else -1
            pairs = zip(*seen.pairs(key, study.baseline, variant), strict=True)
            logs = [sign * math.log(ours / theirs) for ours, theirs in pairs] or [0.0]
            centre = statistics.median(logs)
            gaps = [
                abs(centre - math.log(threshold(claim, subject.better)))
                for claim in study.claims
                if (claim.variant, claim.metric) == (variant, subject.metric)
                and covers(claim.cases, subject.case)
            ]
            clearance = min([abs(abs(centre) - math.log1p(margin)), *gaps])
            yield _Question(sizing.noise(logs), sizing.target_half_width(margin, gaps), clearance)


def plan(study: Study, rehearsals: Sequence[Rehearsal], room: Room) -> Planned:
    questions = [list(_questions(study, rehearsal)) for rehearsal in rehearsals]
    comparisons = sum(map(len, questions)) if len(study.variants) > 1 else 0
    alpha = sizing.alpha_for(comparisons)
    least = sizing.minimum_blocks(alpha)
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
    costs = [_block_seconds(each) for each in rehearsals]
    warmups = sum(max(0, each.seconds[0] - cost) for each, cost in zip(rehearsals, costs, strict=True))
    doubts = []
    if study.blocks:
        blocks = [study.blocks] * len(rehearsals)
        doubts += [Why("too-few-blocks", found=study.blocks, needed=least)] if study.blocks < least else []
    else:
        aimed = list(map(max, wanted, _cushion(questions, costs, alpha)))
        blocks = sizing.fit_blocks(aimed, costs, min(room) * _HEADROOM - warmups)
        if study.soft_limit:
            soft = sizing.fit_blocks(aimed, costs, study.soft_limit)
            blocks = [
                min(hard, max(sizing.PREFERRED_BLOCKS, each)) for hard, each in zip(blocks, soft, strict=True)
            ]
        blocks = [max(least, each) for each in blocks]
    rows = []
    for rehearsal, group, number, wish, cost in zip(
        rehearsals, questions, blocks, wanted, costs, strict=True
    ):
        noise = max(each.noise for each in group)
        if number < wish and any(
            sizing.half_width(each.noise, number, alpha) > each.clearance for each in group
        ):
            reach = sizing.half_width(noise, number, alpha)
            doubts.append(Why("underpowered", found=number, needed=wish, figure=noise, other=reach))
        rows += [
            {
                "case": study.cases[case],
                "pilot_blocks": len(rehearsal.seconds),
                "noise": noise,
                "block_seconds": cost / len(rehearsal.cases),
                "wanted_blocks": wish,
                "blocks": number,
            }
            for case in rehearsal.cases
        ]
    expected = warmups + sum(number * cost for number, cost in zip(blocks, costs, strict=True))
    return Planned(comparisons, rows, min(blocks), max(blocks), expected, expected, doubts=doubts)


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
