"""One block in lockstep: every prepare, then all the commands at once on one core, then every check."""

import contextlib
import dataclasses
from pathlib import Path

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.trial_logs import TrialLogs
from benchseal.core.trials import Trial
from benchseal.kinds.commands.trial import CommandTrials
from benchseal.kinds.trial_lifecycle import TrialLifecycle, Work
from benchseal.process import Command


def _own_log(log: Path, place: int) -> Path:
    """Return the log of the command at this place in a block."""
    return log.with_stem(f"{log.stem}-{place}")


def _on_core(command: Command, place: int, core: int) -> Command:
    """Return the command pinned to the shared core, with logs of its own."""
    stdout, stderr = (log and _own_log(log, place) for log in (command.stdout, command.stderr))
    return dataclasses.replace(command, cpus=[core], stdout=stdout, stderr=stderr)


def _collect_logs(logs: TrialLogs, place: int) -> None:
    """Put what one of the commands printed where a lone command's would be."""
    for log in (logs.stdout, logs.stderr):
        with contextlib.suppress(FileNotFoundError):
            _own_log(log, place).replace(log)


def run_in_lockstep(
    context: PhaseContext,
    lifecycle: TrialLifecycle,
    trials: CommandTrials,
    work: Work,
    timeout: float | None,
) -> list[Trial]:
    """Run one block in lockstep, and return its trials.

    A command may take `timeout` in CPU time, and on the clock that much for each of the commands.
    """
    from benchseal.process.lockstep import current_core

    first, shared, logs = work[0][0], timeout and timeout * len(work), lifecycle.logs
    with contextlib.ExitStack() as stack:
        begun = [stack.enter_context(lifecycle.prepared(slot, recipe, {})) for slot, recipe in work]
        ready = [(each, trials.before_command(each)) for each in begun if each.trial.status == "ok"]
        if (allowed := context.clock.allowance(shared)) <= 0:
            raise context.clock.out_of_time("before a block in lockstep")
        core = current_core(context.project.cpus(first.variant))
        commands = [_on_core(launch.command, place, core) for place, (_, launch) in enumerate(ready)]
        try:
            outcomes = context.runner.execute_together(
                commands, allowed, first.turn or 0, trials.variation_of(first)
            )
            for (each, _), outcome in zip(ready, outcomes, strict=True):
                lifecycle.examine("command", each.commands, outcome, allowed != shared)
        except BaseException:
            for place, (each, _) in enumerate(ready):
                with contextlib.suppress(OSError):  # before cleanup's output joins it
                    _collect_logs(logs, place)
                    logs.roll(each.commands.variant, failed=True)
            raise
        for place, ((each, launch), outcome) in enumerate(zip(ready, outcomes, strict=True)):
            if outcome.ok and timeout and (outcome.cpu or 0) > timeout:
                outcome.ended = "timeout"
            _collect_logs(logs, place)
            trials.after_command(each, launch, outcome, allowed)
        for each in begun:
            lifecycle.conclude(each)
    return [each.trial for each in begun]
