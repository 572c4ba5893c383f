"""Checking that a replicate's trials are the ones that the plan asked for, and that their values add up.

The study's data chooses the checks. A kind of trial that runs the blocks as given needs no code here.
"""

from collections.abc import Sequence
from typing import NamedTuple

from benchseal.core.plan import Scheduler, Slot
from benchseal.core.study import Study
from benchseal.core.trials import Trial


class Departure(NamedTuple):
    """The first line of the samples that is not what the scheduler asked for."""

    line: int  # of the samples, from 1
    planned: Slot | None  # None when the replicate should have stopped before it


def first_departure(
    study: Study, scheduler: Scheduler, trials: Sequence[Trial], looks: Sequence[float], deadline: float
) -> Departure | None:
    """Replay a replicate's scheduler on its trials, and return where they depart from it, if they do.

    `looks` are the times at which the scheduler was asked. A block may be cut off only at the `deadline`.
    """
    done, times = 0, iter(looks)
    while (blocks := scheduler.next(next(times, 0.0))) is not None:
        for block in blocks:
            ran = trials[done : done + len(block)]
            for place, (slot, trial) in enumerate(zip(block, ran, strict=False), done + 1):
                if not _is_planned(trial, slot, study):
                    return Departure(place, slot)
            done += len(ran)
            if len(ran) < len(block):
                cut_off = (
                    scheduler.ends_in_time and next(times, 0.0) >= deadline and next(times, None) is None
                )
                return None if cut_off else Departure(done + 1, block[len(ran)])
            scheduler.record(ran)
    return Departure(done + 1, None) if done < len(trials) else None


def _is_planned(trial: Trial, slot: Slot, study: Study) -> bool:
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
