"""The measurement phases: one replicate each, of the blocks that the scheduler asks for until it stops."""

import contextlib
from collections.abc import Iterator

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.attempt.variant_commands import describe_failure
from benchseal.core.fairness import Finding
from benchseal.core.plan import Scheduler, Slot
from benchseal.core.study import config_of
from benchseal.core.trials import Trial
from benchseal.errors import OperationError
from benchseal.kinds.executor import Config, Executor
from benchseal.records import Scalar
from benchseal.store.reader import RunReader

# A command that the limit cuts off is measured against its own longest run. Past the first of these
# factors that is worth a warning. Past the second, and a second more, it had hung.
_SUSPECT, _HUNG = 1.5, 4


def measure(context: PhaseContext, contents: RunReader) -> None:
    """Take the blocks of one replicate. Raises OperationError if no trial succeeds."""
    if contents.study.unchanged:
        return
    assert contents.plan is not None
    scheduler = contents.rules.scheduler(contents.study, contents.plan, context.phase)
    succeeded, failure = False, None
    with contextlib.closing(context.campaign.kind.open_executor(context)) as trials:
        for block in _take_blocks(context, contents, scheduler, trials):
            for trial in block:
                succeeded |= trial.status == "ok" and trial.kind == "trial"
                if trial.status != "ok" and failure is None:
                    context.observer.warn(failure := describe_failure(trial))
            _show_progress(context, scheduler, trials)
    if failure and not succeeded:
        raise OperationError(f"No trial succeeded. {failure}")


def _take_blocks(
    context: PhaseContext, contents: RunReader, scheduler: Scheduler, trials: Executor
) -> Iterator[list[Trial]]:
    """Take and yield the blocks that the scheduler asks for.

    The time of each question to it is noted, so that `verify` can ask the same.
    """
    clock, looks, study = context.clock, context.notes.looks, contents.study
    configs = [
        {variant: config_of(contents.selection, case, variant) for variant in study.variants}
        for case in study.cases
    ]

    def config(slot: Slot) -> Config:
        return configs[slot.case][slot.variant]

    taken, race = 0, contents.pilot and contents.pilot.race
    _show_progress(context, scheduler, trials)
    try:
        while True:
            looks.append(round(clock.elapsed(), 6))
            if (blocks := scheduler.next(looks[-1])) is None:
                return
            for block in trials.take(blocks, config, race.timeout if race else None):
                scheduler.record(block)
                taken += 1
                yield block
    except OutOfTimeError as error:
        if not (scheduler.ends_in_time and taken and error.ran_for < _HUNG * error.usual + 1):
            raise
        if error.ran_for > _SUSPECT * error.usual:
            details: dict[str, Scalar] = {
                "phase": context.phase,
                "seconds": error.ran_for,
                "usual": error.usual,
            }
            context.notes.report(Finding("timing", study.baseline, "unchecked", "cut-off", None, details))
        looks.append(round(clock.elapsed(), 6))


def _show_progress(context: PhaseContext, scheduler: Scheduler, trials: Executor) -> None:
    done, total, seconds_left = scheduler.progress(context.clock.elapsed())
    context.observer.progress(done if total else trials.count, total, seconds_left)
