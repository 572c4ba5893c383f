"""The plug-in for trials that a program orders and times itself."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any

from benchseal.config.campaign import Campaign
from benchseal.config.measure_validation import direction_problems
from benchseal.config.placeholder_scope import unknown_placeholders
from benchseal.config.placeholders import Scope
from benchseal.config.project import HOOKS, CommandUse, Project
from benchseal.config.tables import Scale
from benchseal.core.fairness import Finding
from benchseal.core.study import HarnessFiles, Study
from benchseal.kinds.base import Kind
from benchseal.kinds.harness.keys import harness_table
from benchseal.masking import Masker
from benchseal.schemas.ledger import REPLICATES
from benchseal.text import SECONDS_PER

if TYPE_CHECKING:
    from benchseal.attempt.context import PhaseContext
    from benchseal.kinds.executor import Executor


_TRIAL_KEYS = (
    "precision",
    "same_output",
    "lockstep",
    "layouts",
    "min_blocks",
    "max_blocks",
    "ignore_failure",
)


class HarnessKind(Kind):
    """Runs the user's own benchmark program once for each phase, and reads the samples that it writes."""

    orders_own_trials = True

    def metrics(self, campaign: Campaign) -> Mapping[str, Scale]:
        """Return the value column of the samples, if the harness writes any."""
        samples = harness_table(campaign).samples
        return {samples.value: samples} if samples else {}

    def validate(self, project: Project) -> Iterator[str]:
        """Refuse the keys that need benchseal to run the trials, and check the harness's own."""
        campaign, harness = project.campaign, harness_table(project.campaign)
        for key in ("variants", "cases", "metrics"):
            if getattr(campaign, key):
                yield f"{key}: a [harness] reports its own {key}; describe them in [harness.samples]"
        if harness.samples and not campaign.baseline:
            yield "baseline: name the variant in the harness's samples that the others are compared with"
        yield from unknown_placeholders("harness.selected", harness.selected, {*campaign.vars, "out"})
        if samples := harness.samples:
            yield from unknown_placeholders(
                "harness.samples.files", samples.files, {"out", "phase", "replicate"}
            )
            yield from direction_problems("harness.samples", samples.value, samples)
        else:
            for index in range(len(campaign.claims)):
                yield f"claims[{index}]: there are no samples to judge it by; add [harness.samples]"
        for key in _TRIAL_KEYS:
            if getattr(campaign.measure, key):
                yield (
                    f"measure.{key}: a [harness] runs its own trials, so benchseal cannot see to this; "
                    "remove it"
                )

    def case_keys(self, campaign: Campaign) -> Sequence[str]:
        """Return the samples' case columns."""
        samples = harness_table(campaign).samples
        return samples.case if samples else super().case_keys(campaign)

    def commands(self, campaign: Campaign) -> Iterator[CommandUse]:
        """List the harness's two commands, and the campaign's hooks, which run round them."""
        harness = harness_table(campaign)
        if harness.pilot:
            yield CommandUse("harness.pilot", "pilot", harness.pilot)
        yield CommandUse("harness.measure", "measure", harness.measure)
        yield from (
            CommandUse(hook, hook, template) for hook in HOOKS if (template := getattr(campaign, hook))
        )

    def study(self, campaign: Campaign, study: Study) -> Study:
        """Add where the harness writes its samples, and which field of a row means what."""
        if (samples := harness_table(campaign).samples) is None:
            return study
        pattern = samples.files.removeprefix("{out}/")
        files = HarnessFiles(
            patterns={
                phase: Scope({"phase": phase, "replicate": name}).expand(pattern)
                for name, phase in REPLICATES.items()
            },
            variant=samples.variant,
            block=samples.block,
            value=samples.value,
            case=samples.case,
            where=samples.where,
            unit=samples.unit or "",
            better=samples.better or "lower",
            allows_zero=samples.exact and samples.unit not in SECONDS_PER,
        )
        return dataclasses.replace(study, harness=files)

    def masked(self, key: str, value: Any, masker: Masker) -> Any:
        """Mask the commands. Files and columns stay, since `verify` reads the samples by them."""
        return value | {role: masker.document(value[role]) for role in ("pilot", "measure")}

    def open_executor(self, context: PhaseContext) -> Executor:
        """Return the executor that runs the harness."""
        from benchseal.kinds.harness.executor import HarnessExecutor

        return HarnessExecutor(context)

    def usual_findings(self, campaign: Campaign, variant: str) -> Iterator[Finding]:
        """Pass the answers of a harness that has a way to say that one is wrong."""
        if harness_table(campaign).wrong_answer_exit or campaign.check:
            yield Finding("answer", variant, "passed", "harness-checked")
        else:
            yield Finding("answer", variant, "unchecked", "harness-unchecked")
        yield Finding("timing", variant, "unchecked", "own-figures")

    def report_settings(self, campaign: Campaign, variant: str | None) -> Iterator[tuple[str, object]]:
        """List the harness's two commands."""
        yield "harness.pilot", harness_table(campaign).pilot
        yield "harness.measure", harness_table(campaign).measure
