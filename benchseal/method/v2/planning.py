"""The stopping rule. It needs no idea of the noise, so the pilot has only to learn what a block costs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace

from benchseal.method.terms import Block, Planned, Rehearsal, Room, Stopping, Study
from benchseal.method.v1 import draws, schedule
from benchseal.method.v1.observations import case_id
from benchseal.method.v2 import sets
from benchseal.method.v2.arranging import Arranger
from benchseal.method.v2.levels import FEWEST_BLOCKS

FLOOR_SECONDS, FLOOR_BLOCKS = 1.0, 1000  # cheap trials go on this long anyway, so that rare stalls show
_SOFT_BLOCKS, _SOFT_SETS = 20, 6  # that an open case gets whatever the soft limit
_GROWTH = 1.7  # from one look to the next
_MANY = 5  # comparisons, at whose level a fourth block would settle nothing
_SUITE_BLOCKS = 8  # that many comparisons start with, if a third of the time holds them
_LOWEST_CEILING, CEILING, _PRECISE_CEILING = 40, 5000, 200_000
_QUICKER = 1.5  # than in the pilot, which the ceiling allows for
_CHEAP_BLOCKS, _CHEAP_SECONDS = 8, 0.2  # of a rehearsal, over all its cases
_SHORT_SECONDS = 0.5  # a first block that is shorter may be mostly start-up


def all_exact(study: Study) -> bool:
    return all(scale.exact for scale in study.scales.values())


def rehearse(
    study: Study, rehearsal: Rehearsal, key: str, seeds: Iterator[int], seconds: float, room: Room
) -> Block | None:
    """The first block is its own warm-up. A second follows if that is cheap, or would crowd the budget."""
    done, share = rehearsal.seconds, len(rehearsal.cases) / len(study.cases)
    if done:
        crowded = (
            not study.resident
            and 2 * done[0] * (study.warmup + (study.blocks or FEWEST_BLOCKS)) > min(room) * share
        )
        cheap = sum(done) < (_SHORT_SECONDS if len(done) == 1 else _CHEAP_SECONDS * share)
        wanted = (crowded and len(done) == 1) or (
            cheap and len(done) < _CHEAP_BLOCKS and not all_exact(study)
        )
        if not wanted or sum(done) + done[-1] > seconds:
            return None
    if study.resident:
        arranger = Arranger(study, key, seeds, sets.REHEARSED)
        return arranger.step(rehearsal.cases, len(done), 0, warmed=False, lockstep=False)
    order = draws.shuffled(study.variants, f"{key}/{rehearsal.cases[0]}/{len(done)}")
    return schedule.arranged(study, order, rehearsal.cases, len(done), seeds, 0)


def plan(study: Study, rehearsals: Sequence[Rehearsal], room: Room) -> Planned:
    """Where there are sets, it counts in sets until it reports."""
    size = sets.size(study, rehearsals)
    costs = [round(max(sets.seconds(study, each, size), 1e-4), 6) for each in rehearsals]
    study = replace(study, blocks=sets.count(study, size))
    comparisons = (len(study.variants) - 1) * sum(map(_subjects, rehearsals))
    every, warmups = sum(costs), 0 if study.together else study.warmup / size
    needed = every * (warmups + (study.blocks or max(FEWEST_BLOCKS, (study.min_blocks or 0) / size)))
    seconds = round(min(room.in_limit, max(0.95 * room.in_total, 1.5 * needed)), 3)
    if study.blocks:
        fewest = most = study.blocks
        looks = [*(each for each in _ladder(FEWEST_BLOCKS, most, comparisons) if each <= most / 2), most]
    else:
        floor = 0 if all_exact(study) else min(FLOOR_SECONDS, seconds / 2)
        fewest = max(FEWEST_BLOCKS, min(math.ceil(floor / every), FLOOR_BLOCKS))
        usable = min(seconds, study.soft_limit or math.inf)
        if floor and comparisons >= _MANY and 3 * _SUITE_BLOCKS * every < usable:
            fewest = max(fewest, _SUITE_BLOCKS)
        allowed = max(FEWEST_BLOCKS, study.max_blocks // size) if study.max_blocks else math.inf
        fewest = int(min(max(fewest, math.ceil((study.min_blocks or 0) / size)), allowed))
        # Every look costs some of the level, so none is planned that a case would hardly reach.
        fitting = _QUICKER * usable / min(costs) / math.sqrt(len(costs))
        highest = max((_PRECISE_CEILING if study.precision else CEILING) / size, _LOWEST_CEILING, fewest)
        ceiling = min(max(fitting, _LOWEST_CEILING, 2 * fewest), highest, allowed)
        looks = _ladder(fewest, math.ceil(ceiling), comparisons)
        most = looks[-1]
    sizing = [
        {
            "case": study.cases[case],
            "pilot_blocks": len(rehearsal.seconds),
            "block_seconds": cost / len(rehearsal.cases) / size,
            "blocks": most * size,
        }
        for rehearsal, cost in zip(rehearsals, costs, strict=True)
        for case in rehearsal.cases
    ]
    modes = [each.lockstep for each in rehearsals]
    stopping = Stopping(seconds, comparisons, looks, costs, size, study.layouts, modes if any(modes) else [])
    least_seconds = every * (warmups + fewest)
    longest = max(least_seconds, most_seconds(study, stopping))
    return Planned(comparisons, sizing, fewest * size, most * size, least_seconds, longest, stopping)


def soft_blocks(stopping: Stopping) -> int:
    return max(_SOFT_SETS, math.ceil(_SOFT_BLOCKS / stopping.set_blocks))


def most_seconds(study: Study, stopping: Stopping) -> float:
    """Of a replicate that never settles, at the pilot's pace."""
    every = sum(stopping.block_seconds)
    longest = min(stopping.seconds, every * (study.warmup + stopping.looks[-1]))
    if study.soft_limit and not study.blocks:
        return min(longest, max(study.soft_limit, every * (study.warmup + soft_blocks(stopping))))
    return longest


def _ladder(first: int, last: int, comparisons: int) -> list[int]:
    looks = [first] if first > FEWEST_BLOCKS else [3, 6] if comparisons >= _MANY else [3, 4, 6]
    while looks[-1] * _GROWTH**1.5 < last:
        looks.append(round(looks[-1] * _GROWTH))
    return [*(each for each in looks if each < last), last]


def _subjects(rehearsal: Rehearsal) -> int:
    """An output may hold several benchmarks."""
    most: Counter[object] = Counter()
    for trial in rehearsal.trials:
        most |= Counter((case_id(trial.case), value.metric) for value in trial.values)
    return most.total()
