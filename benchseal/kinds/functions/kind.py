"""The plug-in for trials that time Python code."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchseal import process
from benchseal.config.campaign import Campaign
from benchseal.config.fields import product
from benchseal.config.placeholders import Scope
from benchseal.config.project import CommandUse, Project
from benchseal.config.shell import Template
from benchseal.config.tables import Metric, Scale
from benchseal.core.fairness import Finding
from benchseal.kinds.base import Kind, OpenContext, Standalone
from benchseal.kinds.functions import PROGRAM, commands, validation
from benchseal.kinds.functions.keys import code_of, function_table
from benchseal.process import Command
from benchseal.text import label

if TYPE_CHECKING:
    from benchseal.attempt.context import PhaseContext
    from benchseal.core.study import Study
    from benchseal.kinds.executor import Config, Executor


class FunctionKind(Kind):
    """Times functions, statements or pytest's benchmarks, in a worker process for each variant."""

    evidence_needs_command = False
    own_folders = (PROGRAM.parent, Path(process.__file__).parent)  # a worker loads the protocol from there

    def metrics(self, campaign: Campaign) -> Mapping[str, Scale]:
        """Return `time`, the seconds of one call."""
        return {"time": Metric()}

    def validate(self, project: Project) -> Iterable[str]:
        """Check the variants' code, `[functions]`, and the keys that are only for commands."""
        return validation.problems(project.campaign)

    def misplaced_keys(self, campaign: Campaign) -> Iterable[str]:
        """Refuse Python code, or `[functions]`, in a campaign of another kind."""
        return validation.misplaced_keys(campaign)

    def commands(self, campaign: Campaign) -> Iterator[CommandUse]:
        """List each variant's interpreter."""
        python = commands.interpreter(campaign)
        for name, variant in campaign.variants.items():
            if not variant.command:
                yield CommandUse("functions.python", "command", [python], name, is_prefix=True)

    def study(self, campaign: Campaign, study: Study) -> Study:
        """Mark the variants as resident: one process takes many of a variant's trials."""
        return dataclasses.replace(study, resident=True)

    def texts_with_secrets(self, campaign: Campaign) -> Iterable[Template]:
        """List the setup, pytest's arguments and the statements."""
        table, statements = (
            function_table(campaign),
            (code_of(campaign, name).statement for name in campaign.variants),
        )
        return [table.setup, table.pytest or (), *filter(None, statements)]

    def dry_run(self, project: Project) -> Iterator[tuple[str, Sequence[str]]]:
        """List a command that makes one call, for each variant, case and configuration."""
        campaign = project.campaign
        for name, variant in campaign.variants.items():
            for case in campaign.case_list():
                for config in product(variant.tune):
                    command = commands.standalone_command(project, name, case, config, project.scope, 1, 1)
                    yield f"{name} {label(case | config)}".rstrip(), command.argv

    def preflight(self, project: Project, open_context: OpenContext) -> None:
        """Call each variant once."""
        from benchseal.kinds.functions.preflight import try_functions

        try_functions(project, open_context)

    def open_executor(self, context: PhaseContext) -> Executor:
        """Return the executor that drives the workers."""
        from benchseal.kinds.functions.executor import FunctionExecutor

        return FunctionExecutor(context)

    def usual_findings(self, campaign: Campaign, variant: str) -> Iterator[Finding]:
        """Pass the answers of functions, which every batch compares."""
        if not code_of(campaign, variant).function:
            yield Finding("answer", variant, "unchecked", "nothing-returned")
        elif function_table(campaign).check_answers:
            yield Finding("answer", variant, "passed", "same-values")
        else:
            yield Finding("answer", variant, "unchecked", "turned-off")
        yield Finding("timing", variant, "passed", "whole-call")

    def standalone(
        self, context: PhaseContext, variant: str, case: Config, config: Config, scope: Scope
    ) -> Standalone:
        """Return a command that calls the variant's code for as long as a profiler needs."""
        command, calls = commands.profiled_command(context, variant, case, config, scope)
        return Standalone(command, calls, python=True, untimed=commands.UNTIMED)

    def evidence_command(self, project: Project, variant: str, row: Config, scope: Scope) -> Command:
        """Return a command that calls the variant's code once."""
        return commands.evidence_command(project, variant, row, scope)
