"""The plug-in for an existing benchmark suite."""

from __future__ import annotations

import dataclasses
import os
import re
from collections.abc import Iterator, Mapping
from pathlib import Path
from shutil import which
from typing import TYPE_CHECKING, Any

from benchseal.config.campaign import Campaign, Variant
from benchseal.config.from_commands import SOFT_LIMIT
from benchseal.config.placeholders import escape_unknown
from benchseal.config.project import HOOKS, CommandUse, Project
from benchseal.config.tables import ALLOCATION_METRICS, Metric, Scale
from benchseal.core.fairness import Finding
from benchseal.core.plan import FEWEST_LAYOUTS, LAYOUTS_PER_SET
from benchseal.core.study import ALL_BUT, BENCHMARK, Study, SuitePlan
from benchseal.errors import InputError, suggest
from benchseal.kinds.base import Kind
from benchseal.kinds.suites.drivers import DRIVERS, load_driver
from benchseal.kinds.suites.gates import gate, gates
from benchseal.kinds.suites.keys import TIME, Suite, other_variant, suite_table

if TYPE_CHECKING:
    from benchseal.attempt.context import PhaseContext
    from benchseal.kinds.executor import Executor
    from benchseal.masking import Masker
    from benchseal.schemas.suite_survey import SuiteSurvey

_LAYOUTS = 256  # each is linked only when a benchmark needs it
_SECONDS_EACH = 0.5  # a soft limit leaves a replicate at least this long for each benchmark
# Past it, those that could still fail the gate go on for this long, or for so many blocks of a slow suite.
_GATE_SECONDS, _GATE_BLOCKS = 180.0, 60


class SuiteKind(Kind):
    """Alternates two revisions of each benchmark in short slices, and takes the tool's own figures."""

    finds_own_cases = True

    @property
    def own_folders(self) -> list[Path]:  # type: ignore[override]
        """The folders of the scripts that the drivers run."""
        others = (folder for name in DRIVERS for folder in load_driver(name).own_folders)
        return [Path(__file__).with_name("drivers"), *others]

    def completed(self, campaign: Campaign, root: Path) -> Campaign:
        """Fill in the revisions, the tool and the suite's folder. With `command`, it is one of commands."""
        from benchseal.kinds.suites.discovery import find_suite, revisions_to_compare

        suite = suite_table(campaign)
        if suite.rev and campaign.variants:
            raise InputError("suite.rev and [variants] both name the revisions. Keep one of them.")
        if not campaign.variants:
            revs = revisions_to_compare(root, suite.rev)
            variants = {name: Variant(rev=escape_unknown(rev, set())) for name, rev in revs.items()}
            suite = suite.model_copy(update={"rev": []})
            campaign = campaign.model_copy(update={"variants": variants, "suite": suite})
        if suite.command:
            return _as_commands(campaign, suite)
        if suite.tool and campaign.cwd:
            return campaign
        found = find_suite((root / (campaign.cwd or "")).resolve(), suite.paths, suite.tool)
        folder = Path(os.path.relpath(found.folder, root.resolve())).as_posix()
        suite = suite.model_copy(update={"tool": found.tool, "paths": list(found.paths)})
        return campaign.model_copy(update={"cwd": escape_unknown(folder, set()), "suite": suite})

    def metrics(self, campaign: Campaign) -> Mapping[str, Scale]:
        """Return time, and the counts that the tool gives. Before the pilot, those may be any."""
        survey = suite_table(campaign).survey
        given = {name for each in survey.measured for name in each.counts} if survey else ALLOCATION_METRICS
        counts = {
            name: Scale(unit=unit, exact=True) for name, unit in ALLOCATION_METRICS.items() if name in given
        }
        return {TIME: Scale(unit="s"), **counts}

    def validate(self, project: Project) -> Iterator[str]:
        """Require two revisions, and refuse the keys that the suite decides for itself."""
        campaign, suite = project.campaign, suite_table(project.campaign)
        if suite.tool not in DRIVERS:
            yield f"suite.tool: no tool is called {suite.tool!r}; {suggest(suite.tool or '', DRIVERS)}"
        for key in ("k", "skip"):
            try:
                re.compile(getattr(suite, key) or "")
            except (re.error, OverflowError, RecursionError) as error:
                yield f"suite.{key}: not a regular expression: {error}"
        if len(campaign.variants) != 2 or not all(each.rev for each in campaign.variants.values()):
            yield "variants: a [suite] compares two revisions; give two variants, each with a rev, or none"
        for key in ("cases", "metrics", *HOOKS):
            if getattr(campaign, key):
                yield f"{key}: the tool of a [suite] sees to this; remove it"
        for name, variant in campaign.variants.items():
            for key in ("command", "tune", "service", "cache", *HOOKS):
                if getattr(variant, key):
                    yield f"variants.{name}.{key}: the tool of a [suite] runs the trials; remove it"
        for key in ("same_output", "lockstep", "ignore_failure"):
            if getattr(campaign.measure, key):
                yield f"measure.{key}: it is for variants that are commands; remove it"

    def builds(self, project: Project) -> Iterator[CommandUse]:
        """List the driver's build of each checkout. The campaign's own `build` runs before it, or instead."""
        suite = suite_table(project.campaign)
        if suite.tool in DRIVERS:
            folder = project.root / project.scope.expand(project.campaign.cwd or "")
            driver = load_driver(suite.tool)
            is_replaced = driver.build_is_optional and project.campaign.build
            if not is_replaced and (words := driver.build(folder.resolve(), suite.paths)):
                template = [escape_unknown(word, {"here"}) for word in words]
                for name in project.revs():
                    yield CommandUse("suite", "build", list(template), name)

    def missing_tools(self, campaign: Campaign) -> Iterator[str]:
        """Name the driver's programs that are not installed."""
        tool = suite_table(campaign).tool
        yield from (
            name for name in (load_driver(tool).programs if tool in DRIVERS else ()) if not which(name)
        )

    def local_problems(self, project: Project, *, before_build: bool) -> Iterator[str]:
        """Name the driver's programs that are not on the variants' PATH."""
        tool = suite_table(project.campaign).tool
        path = project.environment(None, project.scope).get("PATH")
        for name in load_driver(tool).programs if tool in DRIVERS else ():
            if not which(name, path=path):
                yield f"suite: it needs {name}, which is not on PATH; install it"

    def masked(self, key: str, value: Any, masker: Masker) -> Any:
        """Leave the table as it is. It holds only names and numbers."""
        return value

    def survey(self, context: PhaseContext) -> SuiteSurvey:
        """List the benchmarks, set aside those that need no measuring, and size the others' slices."""
        from benchseal.kinds.suites.survey import survey_suite

        return survey_suite(context)

    def with_survey(self, campaign: Campaign, survey: SuiteSurvey) -> Campaign:
        """Return the campaign with a case for each benchmark, its gates, and time limits to match."""
        suite, measure, measured = suite_table(campaign), campaign.measure, survey.measured
        names = [each.name for each in measured]
        benchmarks = {TIME: names + [each.benchmark for each in survey.unmeasured if each.why != "added"]}
        benchmarks |= {
            count: [each.name for each in measured if count in each.counts] for count in ALLOCATION_METRICS
        }
        limits = {}
        if measure.soft_limit:
            soft_limit = max(measure.soft_limit, _SECONDS_EACH * len(names))
            block_seconds = 2 * sum(each.seconds for each in measured)
            claim_limit = max(_GATE_SECONDS, _GATE_BLOCKS * block_seconds, 4 * _SECONDS_EACH * len(names))
            limits = {"soft_limit": soft_limit, "claim_limit": measure.claim_limit or claim_limit}
        return campaign.model_copy(
            update={
                "suite": suite.with_survey(survey),
                "cases": {BENCHMARK: names},
                "claims": [*campaign.claims, *gates(suite, other_variant(campaign), benchmarks)],
                "measure": measure.model_copy(update=limits),
            }
        )

    def study(self, campaign: Campaign, study: Study) -> Study:
        """Mark the counts, and add what the survey found."""
        plan = SuitePlan()
        if survey := suite_table(campaign).survey:
            wanted = campaign.measure.layouts or _LAYOUTS
            plan = dataclasses.replace(
                plan,
                unmeasured=survey.unmeasured,
                rechecks=[each.recheck for each in survey.measured],
                only_as_built=[each.name for each in survey.measured if each.only_as_built],
                layouts=max(FEWEST_LAYOUTS, wanted + -wanted % (2 * LAYOUTS_PER_SET)),
            )
        scales = {**study.scales, TIME: dataclasses.replace(study.scales[TIME], has_outliers=True)}
        return dataclasses.replace(
            study, scales=scales, suite=plan, allocation_metrics=list(ALLOCATION_METRICS)
        )

    def open_executor(self, context: PhaseContext) -> Executor:
        """Return the executor that runs the slices."""
        from benchseal.kinds.suites.executor import SuiteExecutor

        return SuiteExecutor(context)

    def usual_findings(self, campaign: Campaign, variant: str) -> Iterator[Finding]:
        """Leave the answers and the clock to the benchmarks, which alone know them."""
        yield Finding("answer", variant, "unchecked", "no-evidence")
        yield Finding("timing", variant, "unchecked", "own-figures")


def _as_commands(campaign: Campaign, suite: Suite) -> Campaign:
    """Return a campaign that runs `suite.command` whole in each trial, and reads its figures."""
    for key in ("tool", "paths", "k", "skip"):
        if getattr(suite, key):
            raise InputError(
                f"With a command, `{key}` cannot apply. Choose the benchmarks in the command itself."
            )
    if patterns := [each for each in suite.limits if "*" in each]:
        raise InputError(f"With a command, a limit takes a benchmark's exact name, and not {patterns[0]!r}.")
    metrics, measure = campaign.metrics or {TIME: Metric(allocations=True)}, campaign.measure
    claims = list(campaign.claims)
    for variant in (name for name in campaign.variants if name != campaign.baseline_name):
        for metric in [
            *metrics,
            *(ALLOCATION_METRICS if any(each.allocations for each in metrics.values()) else ()),
        ]:
            claims.append(gate(variant, metric, suite.no_worse_than, ALL_BUT, list(suite.limits)))
            claims += (
                gate(variant, metric, limit, BENCHMARK, [name]) for name, limit in suite.limits.items()
            )
    if measure.soft_limit:
        soft_limit, claim_limit = max(measure.soft_limit, SOFT_LIMIT), measure.claim_limit or _GATE_SECONDS
        measure = measure.model_copy(update={"soft_limit": soft_limit, "claim_limit": claim_limit})
    variants = {
        name: each.model_copy(update={"command": suite.command}) for name, each in campaign.variants.items()
    }
    return campaign.model_copy(
        update={
            "suite": None,
            "variants": variants,
            "metrics": metrics,
            "claims": claims,
            "measure": measure,
        }
    )
