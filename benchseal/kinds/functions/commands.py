"""Building the commands that run a variant's Python code: as a worker, or by itself for a profiler."""

import dataclasses
import json
import os
import shutil
import sys
from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from benchseal.config.campaign import Campaign
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.core.study import config_of, same_value
from benchseal.kinds.answer_keys import Answers
from benchseal.kinds.functions import PROGRAM
from benchseal.kinds.functions.keys import code_of, function_table, works_in_place
from benchseal.process import Command
from benchseal.records import Scalar
from benchseal.schemas import documents
from benchseal.schemas.samples import read_trials

if TYPE_CHECKING:
    from benchseal.attempt.context import PhaseContext

Values = Mapping[str, Scalar]
UNTIMED = ("_untimed_start (", "_find_and_load (")  # how py-spy names a first call, and an import
_DEFAULT_ENV = {"XLA_PYTHON_CLIENT_PREALLOCATE": "false"}  # or the first variant's JAX takes most of the GPU
_SECONDS = 0.5  # of the slowest variant


def _target(project: Project, variant: str, scope: Scope) -> dict[str, Any]:
    """Return what tells a worker which function, or which tests, to load."""
    campaign = project.campaign
    table, own = function_table(campaign), code_of(campaign, variant)
    if table.pytest is not None:
        return {"pytest": list(map(scope.expand, table.pytest))}
    if not own.function:
        return {}
    answers = campaign.table(Answers)
    return {
        "function": scope.expand(own.function),
        "arguments": table.arguments and scope.expand(table.arguments),
        **({"reset": scope.expand(table.reset)} if table.reset else {}),
        "in_place": works_in_place(campaign, variant),
        "checked": table.check_answers,
        **({"kernelbench": True} if table.kernelbench else {}),
        **({"compare": scope.expand(answers.function)} if answers and answers.function else {}),
    }


def interpreter(campaign: Campaign) -> str:
    """Return the Python that runs the variants. `python` means `python3` where only that is on PATH."""
    python = function_table(campaign).python
    return (
        "python3" if python == "python" and not shutil.which(python) and shutil.which("python3") else python
    )


def worker_command(project: Project, variant: str, scope: Scope, *more: object, **settings: Any) -> Command:
    """Build the command that starts a variant's worker."""
    command = project.command("command", [interpreter(project.campaign)], variant, scope)
    env = {**_DEFAULT_ENV, **(command.env or os.environ)}
    words = (
        json.dumps(each, ensure_ascii=False) for each in (_target(project, variant, scope) | settings, *more)
    )
    return dataclasses.replace(command, argv=[*command.argv, str(PROGRAM), *words], env=env)


def work_of(project: Project, variant: str, case: Values, config: Values, scope: Scope) -> dict[str, Any]:
    """Return the part of a request that gives the case, the configuration and any statement."""
    work: dict[str, Any] = {"case": dict(case), "config": dict(config)}
    if statement := code_of(project.campaign, variant).statement:
        scope = scope.plus({**case, **config})
        work |= {
            "setup": scope.expand(function_table(project.campaign).setup),
            "statement": scope.expand(statement),
        }
    return work


def standalone_command(
    project: Project,
    variant: str,
    case: Values,
    config: Values,
    scope: Scope,
    calls: int,
    batch: int,
    **settings: Any,
) -> Command:
    """Build a command that makes `calls` calls without benchseal, in batches of `batch`, which divides it."""
    amount = {"calls": batch, "batches": calls // batch, "seed": scope.values.get("seed", 0)}
    return worker_command(
        project, variant, scope, work_of(project, variant, case, config, scope) | amount, **settings
    )


def evidence_command(project: Project, variant: str, row: Values, scope: Scope) -> Command:
    """Build a command that makes one call.

    A key that the row leaves out is the first case's, and the configuration is the selected one.
    """
    campaign = project.campaign
    cases, tune = campaign.case_list(), campaign.variants[variant].tune
    case = {key: _listed_value(row.get(key, values[0]), values) for key, values in campaign.cases.items()}
    measured = case if case in cases else cases[0]
    config = {key: values[0] for key, values in tune.items()}
    if scope.selection is not None:
        config = config_of(scope.selection, measured, variant)
    config |= {key: _listed_value(row[key], tune[key]) for key in tune.keys() & row.keys()}
    return standalone_command(project, variant, case, config, scope, 1, 1)


def _listed_value(value: Scalar, listed: list[Scalar]) -> Scalar:
    """Return the listed value that equals this one.

    A placeholder in a matrix gives text, even for a number.
    """
    return next((each for each in listed if same_value(each, value)), value)


def default_core(project: Project, variant: str) -> list[int]:
    """Return the core that variants with no `cpus` setting share, unless one of them uses several.

    It is not the first core, which takes most interrupts.
    """
    if sys.platform != "linux" or project.cpus(variant):
        return []
    return sorted(os.sched_getaffinity(0))[:2][-1:]


def profiled_command(
    context: "PhaseContext", variant: str, case: Values, config: Values, scope: Scope
) -> tuple[Command, int]:
    """Return a command that calls a variant for as long as a profiler needs, and its number of calls.

    Every variant makes as many, on the cores on which it was measured.
    """
    project, pilot_samples = context.project, context.run.data / "pilot" / documents.SAMPLES
    rehearsed = [
        (trial.values[0].value, trial.wall or _SECONDS, trial.calls or 1)
        for trial in read_trials(pilot_samples)
        if trial.kind == "trial" and trial.case == case and trial.values
    ]
    _, seconds, batch = sorted(rehearsed)[-2] if rehearsed[1:] else (0, _SECONDS, 1)
    calls = batch * max(1, round(_SECONDS / seconds))
    cpus = default_core(project, variant) if context.findings.cores.get(variant) == 1 else []
    return standalone_command(
        project, variant, case, config, scope, calls, batch, cpus=cpus, warm_up=True
    ), calls
