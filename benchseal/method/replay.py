"""Following a replicate's course again, to see that its trials are those that the freeze asked for."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from benchseal.method.terms import Course, Slot, Study

if TYPE_CHECKING:
    from benchseal.store.samples import Trial


class Departure(NamedTuple):
    line: int  # of the samples, from 1
    planned: Slot | None  # None when the replicate should have stopped before it


def departure(
    study: Study, course: Course, trials: Sequence["Trial"], looks: Sequence[float], deadline: float
) -> Departure | None:
    """`looks` are the times at which the course was asked. A block may be cut off only at the `deadline`."""
    done, times = 0, iter(looks)
    while (blocks := course.next(next(times, 0.0))) is not None:
        for block in blocks:
            ran = trials[done : done + len(block)]
            for place, (slot, trial) in enumerate(zip(block, ran, strict=False), done + 1):
                if not _is(trial, slot, study):
                    return Departure(place, slot)
            done += len(ran)
            if len(ran) < len(block):
                cut_off = course.ends_in_time and next(times, 0.0) >= deadline and next(times, None) is None
                return None if cut_off else Departure(done + 1, block[len(ran)])
            course.record(ran)
    return Departure(done + 1, None) if done < len(trials) else None


def _is(trial: "Trial", slot: Slot, study: Study) -> bool:
    return trial.case == study.cases[slot.case] and slot == (
        (
            trial.kind,
            slot.case,
            trial.variant,
            trial.block,
            trial.seed,
            bool(trial.warmed),
            trial.set,
            trial.layout,
            trial.turn,
        )
    )
