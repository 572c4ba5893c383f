"""One block in lockstep: every prepare, then all the commands at once on one core, then every check."""

import contextlib
import dataclasses
from collections.abc import Sequence
from pathlib import Path

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.trial_logs import TrialLogs
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.core.plan import Slot
from benchseal.core.trials import Trial
from benchseal.kinds.commands.trial import Steps
from benchseal.process import Command


def _lane(log: Path, place: int) -> Path:
    return log.with_stem(f"{log.stem}-{place}")


def _in_lane(command: Command, place: int, core: int) -> Command:
    stdout, stderr = (log and _lane(log, place) for log in (command.stdout, command.stderr))
    return dataclasses.replace(command, cpus=[core], stdout=stdout, stderr=stderr)


def _claim(logs: TrialLogs, place: int) -> None:
    """Put what one of the commands printed where a lone command's would be."""
    for log in (logs.stdout, logs.stderr):
        with contextlib.suppress(FileNotFoundError):
            _lane(log, place).replace(log)


def run_together(
    context: PhaseContext,
    steps: Steps,
    logs: TrialLogs,
    work: Sequence[tuple[Slot, VariantCommands]],
    timeout: float | None,
) -> list[Trial]:
    """A command may take `timeout` in CPU time, and on the clock that much for each of the commands."""
    from benchseal.process.lockstep import current_core

    first, shared = work[0][0], timeout and timeout * len(work)
    with contextlib.ExitStack() as stack:
        begun = [stack.enter_context(steps.prepared(slot, recipe, {})) for slot, recipe in work]
        ready = [(each, steps.launch(each)) for each in begun if each.trial.status == "ok"]
        if (allowed := context.clock.allowance(shared)) <= 0:
            raise context.clock.out_of_time("before a block in lockstep")
        core = current_core(context.project.cpus(first.variant))
        commands = [_in_lane(launch.command, place, core) for place, (_, launch) in enumerate(ready)]
        try:
            outcomes = context.runner.execute_together(
                commands, allowed, first.turn or 0, steps.seed_of(first)
            )
            for (each, _), outcome in zip(ready, outcomes, strict=True):
                steps.examine("command", each.recipe, outcome, allowed != shared)
        except BaseException:
            for place, (each, _) in enumerate(ready):
                with contextlib.suppress(OSError):  # before cleanup's output joins it
                    _claim(logs, place)
                    logs.roll(each.recipe.variant, failed=True)
            raise
        for place, ((each, launch), outcome) in enumerate(zip(ready, outcomes, strict=True)):
            if outcome.ok and timeout and (outcome.cpu or 0) > timeout:
                outcome.ended = "timeout"
            _claim(logs, place)
            steps.landed(each, launch, outcome, allowed)
        for each in begun:
            steps.conclude(each)
    return [each.trial for each in begun]
