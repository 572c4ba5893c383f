"""A function's work by itself, for as long as a profiler needs."""

from benchseal.attempt.context import PhaseContext
from benchseal.config.placeholders import Scope
from benchseal.kinds.functions.commands import alone_command
from benchseal.kinds.functions.pool import default_core
from benchseal.kinds.protocol import Config
from benchseal.process import Command
from benchseal.schemas import documents
from benchseal.schemas.samples import read_trials

UNTIMED = ("_untimed_start (", "_find_and_load (")  # how py-spy names a first call, and an import
_SECONDS = 0.5  # of the slowest variant


def repeated(
    context: PhaseContext, variant: str, case: Config, config: Config, scope: Scope
) -> tuple[Command, int]:
    """The command and its calls. Every variant makes as many, on the cores on which it was measured."""
    rehearsed = [
        (trial.values[0].value, trial.wall or _SECONDS, trial.calls or 1)
        for trial in read_trials(context.run.data / "pilot" / documents.SAMPLES)
        if trial.kind == "trial" and trial.case == case and trial.values
    ]
    _, seconds, batch = sorted(rehearsed)[-2] if rehearsed[1:] else (0, _SECONDS, 1)
    calls = batch * max(1, round(_SECONDS / seconds))
    cpus = default_core(context, variant)
    return alone_command(
        context.project, variant, case, config, scope, calls, batch, cpus=cpus, warm_up=True
    ), calls
