"""The plug-in for trials that send requests to a server."""

from __future__ import annotations

import dataclasses
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchseal.config.campaign import Campaign
from benchseal.config.project import Project
from benchseal.config.shell import Template
from benchseal.config.tables import Metric, Scale
from benchseal.core.capacity import CAPACITY, TOLERANCE
from benchseal.core.fairness import Finding
from benchseal.kinds.base import Kind, Section
from benchseal.kinds.load import validation
from benchseal.kinds.load.keys import Load, ServerKeys, load_table
from benchseal.kinds.load.settings import (
    agreement_bar,
    destinations,
    load_metrics,
    server_setting,
    with_capacity_defaults,
    workload_of,
)
from benchseal.masking import Masker
from benchseal.messages import Message

if TYPE_CHECKING:
    from benchseal.attempt.context import PhaseContext
    from benchseal.core.judgement import Reason
    from benchseal.core.study import Study
    from benchseal.kinds.executor import Executor
    from benchseal.schemas.result import Result
    from benchseal.store.reader import RunReader


class LoadKind(Kind):
    """Sends the same requests to each variant's OpenAI-compatible server, and times the replies."""

    def completed(self, campaign: Campaign, root: Path) -> Campaign:
        """Fill in the defaults of a search for capacity."""
        return with_capacity_defaults(campaign) if load_table(campaign).seeks_capacity else campaign

    def metrics(self, campaign: Campaign) -> Mapping[str, Scale]:
        """Return the campaign's metrics, or else `capacity`, or the usual three with any `goodput`."""
        load = load_table(campaign)
        usual = ["ttft", "tpot", "throughput", *(["goodput"] if load.limits else [])]
        return campaign.metrics or dict.fromkeys([CAPACITY] if load.seeks_capacity else usual, Metric())

    def validate(self, project: Project) -> Iterable[str]:
        """Check `[load]`, its metrics, and each variant's server."""
        return validation.problems(project)

    def misplaced_keys(self, campaign: Campaign) -> Iterator[str]:
        """Refuse a load's keys, `answers.agree_at_least` among them, in a campaign of another kind."""
        if agreement_bar(campaign) is not None and not campaign.table(Load):
            yield "answers.agree_at_least: this is for a [load]; for commands, use measure.same_output"
        yield from super().misplaced_keys(campaign)

    def study(self, campaign: Campaign, study: Study) -> Study:
        """Add each case's requests, the metrics that come from them, and the bar for agreement."""
        return dataclasses.replace(
            study,
            scales={
                name: dataclasses.replace(scale, tolerance=TOLERANCE) if name == CAPACITY else scale
                for name, scale in study.scales.items()
            },
            agree_at_least=agreement_bar(campaign),
            loads=[workload_of(campaign, case).plan() for case in study.cases],
            load_metrics=load_metrics(campaign),
        )

    def frozen_study(self, study: Study, run: RunReader) -> Study:
        """Add the rates at which the pilot found each variant's capacity, and the length of a probe."""
        from benchseal.kinds.load.frozen_rates import with_frozen_rates

        return with_frozen_rates(study, run) if CAPACITY in study.load_metrics else study

    def texts_with_secrets(self, campaign: Campaign) -> Iterable[Template]:
        """List the servers' addresses."""
        return filter(None, (variant.view(ServerKeys).url for variant in campaign.variants.values()))

    def secret_variables(self, campaign: Campaign) -> Iterable[str]:
        """Name the variables that hold the servers' keys."""
        own = (server_setting(campaign, name, "api_key_env") for name in campaign.variants)
        return filter(None, [load_table(campaign).api_key_env, *own])

    def masked(self, key: str, value: Any, masker: Masker) -> Any:
        """Mask addresses and the request's body. The figures stay, since `verify` needs them."""
        if key == "load":
            return value | {"body": masker.variables(value["body"])}
        return masker.document(value) if key == "url" else value

    def input_files(self, project: Project) -> Iterable[Path]:
        """List the files of prompts."""
        return validation.prompt_files(project).values()

    def local_problems(self, project: Project, *, before_build: bool) -> Iterable[str]:
        """List unreadable files of prompts, and keys that are not set."""
        return validation.local_problems(project, patient=before_build)

    def dry_run(self, project: Project) -> Iterable[tuple[str, Sequence[str]]]:
        """List where each variant's requests would go."""
        return ((f"{name} load", words) for name, words in destinations(project.campaign, project.scope))

    def open_executor(self, context: PhaseContext) -> Executor:
        """Return the executor that sends the requests."""
        from benchseal.kinds.load.executor import LoadExecutor

        return LoadExecutor(context)

    def usual_findings(self, campaign: Campaign, variant: str) -> Iterator[Finding]:
        """Pass the timing, since benchseal's own client times each request from when it was due."""
        yield Finding("answer", variant, "unchecked", "no-evidence")
        yield Finding("timing", variant, "passed", "whole-request")

    def result_warnings(self, run: RunReader) -> Iterable[Message]:
        """List the warnings that follow from the requests and their tokens."""
        from benchseal.kinds.load.messages import load_warnings

        return load_warnings(run)

    def outputs_differ(self, campaign: Campaign, why: Reason) -> str:
        """Say on what share of the requests the replies agreed."""
        from benchseal.kinds.load.messages import answers_differ

        return answers_differ(why, agreement_bar(campaign) if why.code == "outputs-differ" else None)

    def report_settings(self, campaign: Campaign, variant: str | None) -> Iterable[tuple[str, object]]:
        """List the variant's server, and the load with its defaults."""
        from benchseal.kinds.load.report import load_settings

        return load_settings(campaign, variant) if variant else ()

    def report_sections(self, run: RunReader, result: Result) -> Iterable[Section]:
        """Draw latency against throughput, and tabulate the requests and answers."""
        from benchseal.kinds.load.report import load_html

        return [Section("load", "Under load", load_html(run, result))]
