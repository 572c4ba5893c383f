"""The plug-in for trials that run a command."""

from __future__ import annotations

import dataclasses
import sys
from collections.abc import Iterator, Mapping
from shutil import which
from typing import TYPE_CHECKING

from benchseal.config.campaign import Campaign
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.config.tables import ALLOCATION_METRICS, Metric, Scale
from benchseal.core.fairness import Finding
from benchseal.core.study import Study
from benchseal.kinds.base import Kind, Standalone

if TYPE_CHECKING:
    from benchseal.attempt.context import PhaseContext
    from benchseal.kinds.executor import Config, Executor


class CommandKind(Kind):
    """Times each variant's `command`, or reads metrics from what it prints."""

    runs_commands = supports_lockstep = supports_layouts = True

    def metrics(self, campaign: Campaign) -> Mapping[str, Scale]:
        """Return the campaign's metrics, or `wall`. A count of instructions is exact."""
        own = {
            name: metric.model_copy(update={"exact": True}) if metric.count else metric
            for name, metric in (campaign.metrics or {"wall": Metric()}).items()
        }
        return own | {name: Metric(unit=ALLOCATION_METRICS[name]) for name in _allocations(campaign)}

    def validate(self, project: Project) -> Iterator[str]:
        """Require a command of every variant."""
        for name, variant in project.campaign.variants.items():
            if variant.command is None:
                yield f"variants.{name}.command: is required; add it"
        metrics = project.campaign.metrics
        readers = [name for name, each in metrics.items() if each.allocations]
        if readers[1:] or (readers and metrics.keys() & ALLOCATION_METRICS):
            yield f"metrics.{readers[-1]}.allocations: another table already gives bytes or allocs; keep one"

    def study(self, campaign: Campaign, study: Study) -> Study:
        """Add the exit codes of a success, the claims' floor, and whether peak memory is exact."""
        ignored = campaign.measure.ignore_failure
        return dataclasses.replace(
            study,
            exit_codes="any" if ignored is True else [0, *(ignored or ())],
            allocation_metrics=_allocations(campaign),
            claims_need_floor=not study.served,
            exact_peak_memory=sys.platform == "linux",
        )

    def missing_tools(self, campaign: Campaign) -> Iterator[str]:
        """Name valgrind if instructions are to be counted and nothing here can count them."""
        from benchseal.kinds.commands.instruction_count import has_hardware_counters

        if campaign.counts_instructions and not (has_hardware_counters() or which("valgrind")):
            yield "valgrind"

    def open_executor(self, context: PhaseContext) -> Executor:
        """Return the executor that runs the commands."""
        from benchseal.kinds.commands.executor import CommandExecutor

        return CommandExecutor(context)

    def usual_findings(self, campaign: Campaign, variant: str) -> Iterator[Finding]:
        """Pass answers that every trial checks, and times that cover the whole command."""
        if campaign.measure.same_output:
            yield Finding("answer", variant, "passed", "same-output")
        elif campaign.setting(variant, "check"):
            yield Finding("answer", variant, "passed", "check-passed")
        else:
            yield Finding("answer", variant, "unchecked", "different-commands")
        if any(not (each.is_timed(name) or each.count) for name, each in campaign.metric_table().items()):
            yield Finding("timing", variant, "unchecked", "own-figures")
        elif campaign.has_services:
            yield Finding("timing", variant, "unchecked", "service-work")
        else:
            yield Finding("timing", variant, "passed", "whole-command")

    def standalone(
        self, context: PhaseContext, variant: str, case: Config, config: Config, scope: Scope
    ) -> Standalone:
        """Return the variant's own command."""
        template = context.campaign.variants[variant].command
        assert template is not None
        return Standalone(
            context.project.command("command", template, variant, scope.plus({**case, **config}))
        )


def _allocations(campaign: Campaign) -> list[str]:
    """Return the metrics that count allocations, if the campaign asks for them."""
    return list(ALLOCATION_METRICS) if any(each.allocations for each in campaign.metrics.values()) else []
