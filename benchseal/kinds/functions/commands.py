"""The command that runs a variant's Python code: as a worker, or by itself."""

import dataclasses
import json
from collections.abc import Mapping
from typing import Any

from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.core.study import config_of, same_value
from benchseal.kinds.functions import PROGRAM
from benchseal.kinds.functions.keys import code_of, function_table, works_in_place
from benchseal.process import Command
from benchseal.records import Scalar

Values = Mapping[str, Scalar]


def _target(project: Project, variant: str, scope: Scope) -> dict[str, Any]:
    campaign = project.campaign
    table, own = function_table(campaign), code_of(campaign, variant)
    if table.pytest is not None:
        return {"pytest": list(map(scope.expand, table.pytest))}
    if not own.function:
        return {}
    return {
        "function": scope.expand(own.function),
        "arguments": table.arguments and scope.expand(table.arguments),
        "in_place": works_in_place(campaign, variant),
        "checked": table.check_answers,
    }


def worker_command(project: Project, variant: str, scope: Scope, *more: object, **settings: Any) -> Command:
    command = project.command("command", [function_table(project.campaign).python], variant, scope)
    words = (
        json.dumps(each, ensure_ascii=False) for each in (_target(project, variant, scope) | settings, *more)
    )
    return dataclasses.replace(command, argv=[*command.argv, str(PROGRAM), *words])


def work_of(project: Project, variant: str, case: Values, config: Values, scope: Scope) -> dict[str, Any]:
    """What a request says of the case and the configuration."""
    work: dict[str, Any] = {"case": dict(case), "config": dict(config)}
    if statement := code_of(project.campaign, variant).statement:
        scope = scope.plus({**case, **config})
        work |= {
            "setup": scope.expand(function_table(project.campaign).setup),
            "statement": scope.expand(statement),
        }
    return work


def alone_command(
    project: Project,
    variant: str,
    case: Values,
    config: Values,
    scope: Scope,
    calls: int,
    batch: int,
    **settings: Any,
) -> Command:
    """`calls` is a multiple of `batch`."""
    amount = {"calls": batch, "batches": calls // batch, "seed": scope.values.get("seed", 0)}
    return worker_command(
        project, variant, scope, work_of(project, variant, case, config, scope) | amount, **settings
    )


def evidence_command(project: Project, variant: str, row: Values, scope: Scope) -> Command:
    """One call. A key that the row leaves out is the first case's, and the configuration is the selected."""
    campaign = project.campaign
    cases, tune = campaign.case_list(), campaign.variants[variant].tune
    case = {key: _typed(row.get(key, values[0]), values) for key, values in campaign.cases.items()}
    measured = case if case in cases else cases[0]
    config = {key: values[0] for key, values in tune.items()}
    if scope.selection is not None:
        config = config_of(scope.selection, measured, variant)
    config |= {key: _typed(row[key], tune[key]) for key in tune.keys() & row.keys()}
    return alone_command(project, variant, case, config, scope, 1, 1)


def _typed(value: Scalar, listed: list[Scalar]) -> Scalar:
    """A placeholder in a matrix gives text."""
    return next((each for each in listed if same_value(each, value)), value)
