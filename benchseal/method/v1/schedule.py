"""Which trials run, in what order and with what seeds."""

import itertools
from collections.abc import Iterable, Iterator, Sequence
from typing import TYPE_CHECKING

from benchseal.method.terms import Block, Course, Plan, Slot, Study
from benchseal.method.v1 import draws

if TYPE_CHECKING:
    from benchseal.store.samples import Trial


def seeds(key: str, phase: str) -> Iterator[int]:
    return (draws.seed(key, phase, index) for index in itertools.count())


def block(study: Study, key: str, cases: Sequence[int], number: int, fresh: Iterator[int]) -> Block:
    """One trial of every variant on each case, in random order, after any warm-up that is due."""
    order = draws.shuffled(study.variants, f"{key}/{cases[0]}/{number}")
    return arranged(study, order, cases, number, fresh, study.warmup if number == 0 else 0)


def arranged(
    study: Study, order: Sequence[str], cases: Sequence[int], number: int, fresh: Iterator[int], rounds: int
) -> Block:
    """Every variant has `rounds` of warm-up, and one whose service starts afresh has the campaign's."""
    warmups = [(case, next(fresh)) for case in cases for _ in range(study.warmup if study.served else rounds)]
    timed = [(case, next(fresh)) for case in cases]
    slots = []
    for variant in order:
        if rounds or variant in study.served:
            slots += [Slot("warmup", case, variant, number, seed) for case, seed in warmups]
        slots += [Slot("trial", case, variant, number, seed) for case, seed in timed]
    return slots if study.served else sorted(slots, key=lambda slot: slot.kind == "trial")


class FixedCourse:
    """Blocks that are all known at the start, and are all run however they look."""

    ends_in_time = False

    def __init__(self, blocks: Iterable[Block], total: int) -> None:
        self._blocks: Iterable[Block] | None = blocks
        self._done, self._total, self._began = 0, total, 0.0

    def next(self, now: float) -> Iterable[Block] | None:
        blocks, self._blocks, self._began = self._blocks, None, now
        return blocks

    def record(self, trials: Sequence["Trial"]) -> None:
        self._done += 1

    def progress(self, now: float) -> tuple[int, int, float]:
        return self._done, self._total, (now - self._began) * (self._total - self._done) / max(1, self._done)


def course(study: Study, plan: Plan, phase: str) -> Course:
    """Replicate b takes the cases in reverse. A program that orders its own trials gets one empty block."""
    if not study.variants:
        return FixedCourse([[]], 1)
    fresh, step = seeds(plan.seed, phase), -1 if phase == "measurement-b" else 1
    blocks = (
        block(study, f"{plan.seed}/{phase}", cases[::step], number, fresh)
        for cases in study.groups[::step]
        for number in range(plan.blocks[cases[0]])
    )
    return FixedCourse(blocks, sum(plan.blocks[cases[0]] for cases in study.groups))
