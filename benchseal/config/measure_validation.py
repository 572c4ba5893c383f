"""Validation of what a campaign measures: `[measure]`, `[metrics]` and `[[claims]]`."""

import re
import sys
from collections.abc import Iterator

from benchseal.config.campaign import Campaign
from benchseal.config.placeholder_scope import unknown_placeholders
from benchseal.config.placeholders import Scope, names_in
from benchseal.config.tables import TIMED_METRICS, Scale
from benchseal.core.plan import FEWEST_BLOCKS
from benchseal.core.study import ALL_BUT, BENCHMARK, same_value
from benchseal.errors import suggest
from benchseal.readers import format_names
from benchseal.text import scalar

_SOUNDS_LIKE_A_RATE = re.compile(
    r"^(?![nuµm]?s\s*/)[^/]*/|per.?s|through|bandwidth|flops|score|accuracy|(?<![a-z])([tqrf]ps|i?ops|[kmg]bps|rate)(?![a-z])",
    re.IGNORECASE,
)


def measure_problems(campaign: Campaign) -> Iterator[str]:
    """List the keys of `[measure]` that contradict each other, or the rest of the campaign."""
    measure = campaign.measure
    if (measure.blocks or FEWEST_BLOCKS) < FEWEST_BLOCKS:
        yield (
            f"measure.blocks: {measure.blocks} cannot give an interval; use at least {FEWEST_BLOCKS}, "
            "or leave it out to stop when the answer is known"
        )
    if measure.blocks and measure.precision:
        yield "measure.precision: blocks fixes the count, and precision leaves it open; keep one"
    if measure.blocks and (measure.min_blocks or measure.max_blocks):
        yield "measure.blocks: it fixes the count, and min_blocks and max_blocks leave it open; keep one"
    if measure.max_blocks and measure.max_blocks < max(FEWEST_BLOCKS, measure.min_blocks or 0):
        yield f"measure.max_blocks: use at least min_blocks, and at least {FEWEST_BLOCKS} for an interval"
    yield from _stream_problems(campaign)
    if measure.layouts and not (campaign.kind.orders_own_trials or campaign.kind.finds_own_cases):
        if not any(campaign.setting(name, "build") for name in campaign.variants):
            yield "measure.layouts: benchseal links again what `build` links, and there is no build; add one"
        if campaign.has_services:
            yield "measure.layouts: a service's layout cannot be varied; remove it"
    if (size := measure.blocks_per_start) > 1:
        if not campaign.has_services:
            yield "measure.blocks_per_start: no variant has a service to start; remove it"
        if measure.blocks and (measure.blocks % size or measure.blocks < FEWEST_BLOCKS * size):
            yield (
                f"measure.blocks: the interval is taken across starts, and needs {FEWEST_BLOCKS} whole ones; "
                f"use a multiple of {size} from {FEWEST_BLOCKS * size} on, or leave it out"
            )


def _stream_problems(campaign: Campaign) -> Iterator[str]:
    """Check the shell, `setup`, and where the commands' input and output go."""

    def is_set(key: str) -> bool:
        return any(campaign.setting(variant, key) for variant in campaign.variants or [None])

    measure = campaign.measure
    for key in ("setup", "teardown", "stdin", "output"):
        if is_set(key) and not campaign.kind.runs_commands:
            yield f"{key}: it is for variants that are commands; remove it"
    if isinstance(campaign.shell, str) and campaign.shell.strip().lower() in (
        "",
        "true",
        "false",
        "yes",
        "no",
    ):
        yield f"shell: {campaign.shell!r} is no shell; name one, or write true or false without quotes"
    if is_set("setup") and campaign.has_services:
        yield "setup: a service starts afresh for every block; put this in its command, or in build"
    printed = (
        each
        for name, each in campaign.metrics.items()
        if not (each.is_timed(name) or each.file or each.count)
    )
    is_read = measure.same_output is True or any(printed)
    if is_set("output") and (is_read or measure.stdout in ("pipe", "show")):
        yield "output: a metric, same_output or measure.stdout needs what the commands print; remove one"
    if measure.stdout == "pipe" and (is_read or sys.platform == "win32"):
        yield 'measure.stdout: "pipe" needs POSIX, and leaves no output for anything to read; use "keep"'


def metric_problems(campaign: Campaign) -> Iterator[str]:
    """List what is wrong with each `[metrics.NAME]` table."""
    for name, metric in campaign.metrics.items():
        key = f"metrics.{name}"
        if metric.count and (metric.reads_output or metric.unit or metric.better == "higher"):
            yield f"{key}: benchseal makes this count itself, and fewer are better; keep only count"
        if campaign.counts_instructions and not metric.count and (metric.is_timed(name) or not metric.exact):
            yield (
                f"{key}: counting instructions slows the command, so this would be wrong; measure it in a "
                "run of its own"
            )
        if metric.pattern:
            if metric.select or metric.format:
                yield f"{key}: pattern reads text, while select and format read a known format; keep one"
            try:
                if re.compile(metric.pattern).groups != 1:
                    yield f"{key}.pattern: needs exactly one group round the number, as in 'ms=(\\S+)'"
            except (re.error, OverflowError, RecursionError) as error:
                yield f"{key}.pattern: not a regular expression: {error}"
            yield from direction_problems(key, name, metric)
        if metric.format and metric.format not in format_names():
            yield f"{key}.format: unknown; {suggest(metric.format, format_names())}"
        if metric.is_timed(name) and (metric.unit or TIMED_METRICS[name]) != TIMED_METRICS[name]:
            yield f"{key}.unit: benchseal measures {name} in {TIMED_METRICS[name]}; remove the unit"
    bare = [name for name, variant in campaign.variants.items() if not variant.service]
    for name in campaign.service_metrics:
        if bare:
            yield f"metrics.{name}: benchseal starts no service for {bare[0]}; add one, or remove this"
        if campaign.metrics[name].model_dump(exclude_defaults=True):
            yield f"metrics.{name}: benchseal measures this itself; leave its table empty"


def direction_problems(key: str, name: str, scale: Scale) -> Iterator[str]:
    """Require `better` of a metric whose name or unit sounds like a rate."""
    if scale.better is None and any(_SOUNDS_LIKE_A_RATE.search(text) for text in (name, scale.unit or "")):
        yield (
            f"{key}.better: this sounds like a rate, and a wrong guess would turn the verdict round; "
            'say "higher" or "lower"'
        )


def claim_problems(campaign: Campaign) -> Iterator[str]:
    """List the claims that name no measured variant, metric or case, or set no threshold."""
    known = {*campaign.vars, "selected"}
    for index, claim in enumerate(campaign.claims):
        key = f"claims[{index}]"
        is_absolute = (claim.at_most, claim.no_less_than) != (None, None)
        if (claim.at_least, claim.no_worse_than, claim.at_most, claim.no_less_than).count(None) != 3:
            yield (
                f"{key}: give either at_least (such as 1.25) or no_worse_than (such as 0.03), or else one "
                "limit in the metric's own unit, at_most or no_less_than"
            )
        if is_absolute and claim.statistic == "mean":
            yield f"{key}.statistic: at_most and no_less_than limit the median; remove it"
        if campaign.scales() and claim.metric and claim.metric not in campaign.scales():
            yield (
                f"{key}.metric: no metric is called {claim.metric!r}; "
                f"{suggest(claim.metric, campaign.scales())}"
            )
        yield from unknown_placeholders(f"{key}.variant", claim.variant, known)
        if claim.variant == campaign.baseline_name and not is_absolute:
            yield (
                f"{key}.variant: {claim.variant!r} is the baseline; name the variant that is compared with it"
            )
        elif (
            campaign.variants
            and Scope({}).expand(claim.variant) not in campaign.variants
            and not any(names_in(claim.variant))
        ):
            yield (
                f"{key}.variant: no variant is called {claim.variant!r}; "
                f"{suggest(claim.variant, campaign.variants)}"
            )
        axes = campaign.kind.case_keys(campaign)
        for axis, values in claim.case_filter().items():
            yield from unknown_placeholders(f"{key}.cases.{axis}", values, known)
            if axis not in axes and not (axis == ALL_BUT and BENCHMARK in axes):
                yield f"{key}.cases.{axis}: cases have no such key; {suggest(axis, axes)}"
            for value in values if axis in campaign.cases else []:
                if not any(same_value(value, each) for each in campaign.cases[axis]) and not any(
                    names_in(value)
                ):
                    advice = suggest(scalar(value), map(scalar, campaign.cases[axis]))
                    yield f"{key}.cases.{axis}: {value!r} is not measured; {advice}"
