"""Planning the stopping rule. It needs no idea of the noise, only of what a block costs."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from benchseal.core.block_order import BlockArranger, block_in_order
from benchseal.core.claim_floor import CLAIM_FLOOR, has_floored_claim
from benchseal.core.plan import FEWEST_BLOCKS, LAYOUTS_PER_SET, Block, StoppingRule
from benchseal.core.seeds import shuffled
from benchseal.core.study import Study, case_id
from benchseal.core.trials import Trial

FLOOR_SECONDS, FLOOR_BLOCKS = 1.0, 1000  # cheap trials go on this long anyway, so that rare stalls show
_SOFT_BLOCKS, _SOFT_SETS = 20, 6  # that an open case gets whatever the soft limit
_GROWTH = 1.7  # from one look to the next
_MANY = 5  # comparisons, at whose level a fourth block would settle nothing
_SUITE_BLOCKS = 8  # that many comparisons start with, if a third of the time holds them
_FIRST_SLICES, _MOST_SLICES = 6, 1200  # a benchmark's first look in a suite, and its last
_LOWEST_CEILING, CEILING, _PRECISE_CEILING = 40, 5000, 200_000
_QUICKER = 1.5  # than in the pilot, which the ceiling allows for
_CHEAP_BLOCKS, _CHEAP_SECONDS = 8, 0.2  # of a rehearsal, over all its cases
_SHORT_SECONDS = 0.5  # a first block that is shorter may be mostly start-up
_PILOT_SET_BLOCKS = 3  # blocks in the pilot's sets of resident processes
_LEAST_SECONDS = 0.1  # for which a resident process is measured, however quickly it starts
_SLOW_START = 1.0  # seconds for a set's processes, from which they are started as seldom as possible
_LARGEST_SET = 200
_NOISIER = 3  # than processes differ from each other, a busy machine's blocks are taken to be


@dataclass
class PilotBlocks:
    """The pilot's blocks on cases that run together."""

    cases: Sequence[int]
    trials: list[Trial] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)  # each block's whole cost
    lockstep: bool = False  # the cases were found fit for it


class TimeBudget(NamedTuple):
    """The seconds that one replicate has under its own limit, and under what is left of the total."""

    in_limit: float
    in_total: float


class ProposedPlan(NamedTuple):
    """The plan that the pilot arrives at, with the time that a replicate will take."""

    comparisons: int
    sizing: list[dict[str, Any]]  # for each case, under the keys of pilot.json
    fewest: int  # blocks that a case may get
    most: int
    least_seconds: float  # of a replicate
    most_seconds: float
    stopping: StoppingRule | None = None


def all_exact(study: Study) -> bool:
    """Whether every metric is an exact count."""
    return all(scale.exact for scale in study.scales.values())


def first_warmups(study: Study, block_seconds: float) -> int:
    """Return the rounds of warm-up with which a replicate begins a case.

    Past `warmup_limit` there are none. The pilot has just run the same commands, and one slow first trial can
    only widen an interval. Other cases, or layouts, would have run in between.
    """
    is_slow = study.warmup_limit is not None and block_seconds > study.warmup_limit
    return 0 if is_slow and len(study.cases) == 1 and not study.layouts else study.warmup


def next_pilot_block(
    study: Study, pilot: PilotBlocks, key: str, seeds: Iterator[int], seconds: float, budget: TimeBudget
) -> Block | None:
    """Return the pilot's next block on these cases, which may take `seconds` in all, or None.

    The first block is its own warm-up. A second follows if that is cheap, or would crowd the budget.
    """
    done, share = pilot.seconds, len(pilot.cases) / len(study.cases)
    if done:
        crowded = (
            not study.resident
            and 2 * done[0] * (study.warmup + (study.blocks or FEWEST_BLOCKS)) > min(budget) * share
        )
        cheap = sum(done) < (_SHORT_SECONDS if len(done) == 1 else _CHEAP_SECONDS * share)
        wanted = (crowded and len(done) == 1) or (
            cheap and len(done) < _CHEAP_BLOCKS and not all_exact(study)
        )
        if not wanted or sum(done) + done[-1] > seconds:
            return None
    if study.resident:
        arranger = BlockArranger(study, key, seeds, _PILOT_SET_BLOCKS)
        return arranger.step(pilot.cases, len(done), 0, warmed=False, lockstep=False)
    order = shuffled(study.variants, f"{key}/{pilot.cases[0]}/{len(done)}")
    return block_in_order(study, order, pilot.cases, len(done), seeds, 0)


def propose_plan(study: Study, pilots: Sequence[PilotBlocks], budget: TimeBudget) -> ProposedPlan:
    """Plan the replicates from the pilot's blocks. With sets, it counts in sets until it reports."""
    size = _set_size(study, pilots)
    costs = [round(max(_set_seconds(study, each, size), 1e-4), 6) for each in pilots]
    study = replace(study, blocks=fixed_set_count(study, size))
    comparisons = (len(study.variants) - 1) * sum(_count_subjects(study, each) for each in pilots)
    every = sum(costs)
    warmups = 0 if study.together else first_warmups(study, every) / size
    needed = every * (warmups + (study.blocks or max(FEWEST_BLOCKS, (study.min_blocks or 0) / size)))
    seconds = round(min(budget.in_limit, max(0.95 * budget.in_total, 1.5 * needed)), 3)
    if study.blocks:
        fewest = most = study.blocks
        looks = [*(each for each in _look_counts(FEWEST_BLOCKS, most, comparisons) if each <= most / 2), most]
    else:
        floor = 0 if all_exact(study) else min(FLOOR_SECONDS, seconds / 2)
        fewest = max(FEWEST_BLOCKS, min(math.ceil(floor / every), FLOOR_BLOCKS))
        # A shard has fewer cases in the same time, which is no reason to give each more blocks.
        usable = min(seconds, study.soft_limit or math.inf) / (study.shard.count if study.shard else 1)
        fewest = max(fewest, _first_look_for_claims(study, every, size, seconds))
        if floor and comparisons >= _MANY and 3 * _SUITE_BLOCKS * every < usable:
            fewest = max(fewest, _SUITE_BLOCKS)
        allowed = max(FEWEST_BLOCKS, study.max_blocks // size) if study.max_blocks else math.inf
        if study.suite:
            fewest = _FIRST_SLICES
            allowed = (
                allowed if study.max_blocks or study.precision else max(_MOST_SLICES, study.min_blocks or 0)
            )
        fewest = int(min(max(fewest, math.ceil((study.min_blocks or 0) / size)), allowed))
        # Every look costs some of the level, so none is planned that a case would hardly reach.
        fitting = _QUICKER * min(seconds, _longest_soft_limit(study)) / min(costs) / math.sqrt(len(costs))
        highest = max((_PRECISE_CEILING if study.precision else CEILING) / size, _LOWEST_CEILING, fewest)
        ceiling = min(max(fitting, _LOWEST_CEILING, 2 * fewest), highest, allowed)
        looks = _look_counts(fewest, math.ceil(ceiling), comparisons)
        most = looks[-1]
    sizing = [
        {
            "case": study.cases[case],
            "pilot_blocks": len(pilot.seconds),
            "block_seconds": cost / len(pilot.cases) / size,
            "blocks": most * size,
        }
        for pilot, cost in zip(pilots, costs, strict=True)
        for case in pilot.cases
    ]
    modes = [each.lockstep for each in pilots]
    stopping = StoppingRule(
        seconds,
        comparisons,
        looks,
        costs,
        size,
        study.layouts,
        modes if any(modes) else [],
        _has_slow_starts(study, pilots),
    )
    least_seconds = every * (warmups + fewest)
    longest = max(least_seconds, most_seconds(study, stopping))
    return ProposedPlan(comparisons, sizing, fewest * size, most * size, least_seconds, longest, stopping)


def _first_look_for_claims(study: Study, every: float, size: int, seconds: float) -> int:
    """Return the blocks, or sets, that the claims' floor takes, since an earlier look could stop nothing.

    It is 0 if the floor does not apply to every case, or would crowd the replicate's `seconds`.
    """
    if not (study.claims_need_floor and all(has_floored_claim(study, case) for case in study.cases)):
        return 0
    if study.max_blocks and 2 * study.max_blocks < CLAIM_FLOOR.trials:
        return 0
    sets = math.ceil(CLAIM_FLOOR.for_study(study).expected_blocks(every / size) / size)
    return sets if _QUICKER * sets * every < seconds else 0


def _longest_soft_limit(study: Study) -> float:
    """Return the seconds after which even a case with an open claim gets no more than `soft_blocks`."""
    return max(study.soft_limit, study.claim_limit or 0) if study.soft_limit else math.inf


def soft_blocks(study: Study, stopping: StoppingRule) -> int:
    """Return the blocks, or sets, that an open case gets whatever the soft limit."""
    if study.suite:
        return stopping.looks[0]
    return max(_SOFT_SETS, math.ceil(_SOFT_BLOCKS / stopping.set_blocks))


def most_seconds(study: Study, stopping: StoppingRule) -> float:
    """Return the time of a replicate that never settles, at the pilot's pace."""
    every = sum(stopping.block_seconds)
    warmups = first_warmups(study, every)
    longest = min(stopping.seconds, every * (warmups + stopping.looks[-1]))
    if study.soft_limit and not study.blocks:
        return min(longest, max(_longest_soft_limit(study), every * (warmups + soft_blocks(study, stopping))))
    return longest


def _look_counts(first: int, last: int, comparisons: int) -> list[int]:
    """Return the numbers of blocks at which a case is looked at, from `first` to `last`."""
    looks = [first] if first > FEWEST_BLOCKS else [3, 6] if comparisons >= _MANY else [3, 4, 6]
    while looks[-1] * _GROWTH**1.5 < last:
        looks.append(round(looks[-1] * _GROWTH))
    return [*(each for each in looks if each < last), last]


def _count_subjects(study: Study, pilot: PilotBlocks) -> int:
    """Count the pairs of a case and a metric, and the benchmarks where an output holds several."""
    most: Counter[object] = Counter()
    for trial in pilot.trials:
        metrics = (each.metric for each in trial.values if each.metric not in study.allocation_metrics)
        most |= Counter((case_id(trial.case), metric) for metric in metrics)
    return most.total()


def _has_slow_starts(study: Study, pilots: Sequence[PilotBlocks]) -> bool:
    """Whether the variants are processes that are slow to start, as those that load a model are."""
    return study.resident and _process_costs(pilots[0])[0] >= _SLOW_START


def _set_size(study: Study, pilots: Sequence[PilotBlocks]) -> int:
    """Return the number of blocks in a set.

    A resident process is measured for about as long as it takes to start, or less where blocks are cheap.
    For a given cost, the variance is least when a set has √(start / block) × `_NOISIER` blocks. Slow
    starts get twice as many, so that three sets can settle a clear difference on a busy machine too.
    """
    if study.layouts:
        return LAYOUTS_PER_SET
    if not study.resident:
        return study.set_blocks
    start, block = _process_costs(pilots[0])
    ratio = max(start, _LEAST_SECONDS) / block
    factor = _NOISIER * (2 if _has_slow_starts(study, pilots) else 1)
    wanted = max(1, round(min(ratio, factor * math.sqrt(ratio), _LARGEST_SET)))
    if not study.blocks:
        return wanted
    most = max(1, min(wanted, study.blocks // FEWEST_BLOCKS))
    return max(each for each in range(1, most + 1) if not study.blocks % each)


def fixed_set_count(study: Study, blocks: int) -> int | None:
    """Return how many sets of that many blocks a fixed count asks for, or None without one."""
    return study.blocks and max(FEWEST_BLOCKS, math.ceil(study.blocks / blocks))


def _set_seconds(study: Study, pilot: PilotBlocks, blocks: int) -> float:
    """Return what a set of that many blocks will cost."""
    least = min(pilot.seconds)
    if study.resident:
        start, block = _process_costs(pilot)
        return start + blocks * block
    if study.layouts:
        return least * (blocks + 1)  # with one block as built
    timed = sum(each.wall or 0 for each in pilot.trials if each.kind == "trial") / len(pilot.seconds)
    return least + (blocks - 1) * timed


def _process_costs(pilot: PilotBlocks) -> tuple[float, float]:
    """Return the seconds for starting and ending the processes, and for each block in between."""
    began: dict[str, dict[int | str, float]] = {}
    for trial in pilot.trials:
        if trial.kind == "trial":
            began.setdefault(repr(trial.case), {}).setdefault(trial.block, trial.start or 0)
    spans = (
        min(
            last - first
            for first, last in zip(
                starts[::_PILOT_SET_BLOCKS], starts[_PILOT_SET_BLOCKS - 1 :: _PILOT_SET_BLOCKS], strict=False
            )
        )
        for starts in (list(each.values()) for each in began.values())
    )
    block = max(sum(spans) / (_PILOT_SET_BLOCKS - 1), 1e-5)
    return max(0, min(pilot.seconds) - _PILOT_SET_BLOCKS * block), block
