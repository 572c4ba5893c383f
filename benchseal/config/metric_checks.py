"""What can be wrong with the metrics of a campaign, and with its claims on them."""

import re
from collections.abc import Iterator

from benchseal.config.model import TIMED_METRICS, Campaign, Scale
from benchseal.config.placeholder_scope import unknown
from benchseal.config.placeholders import Scope, names_in
from benchseal.core.study import same_value
from benchseal.errors import suggest
from benchseal.readers import format_names
from benchseal.text import scalar

_SOUNDS_LIKE_A_RATE = re.compile(
    r"^(?![nuµm]?s\s*/)[^/]*/|per.?s|through|bandwidth|flops|score|accuracy|(?<![a-z])([tqrf]ps|i?ops|[kmg]bps|rate)(?![a-z])",
    re.IGNORECASE,
)


def metric_problems(campaign: Campaign) -> Iterator[str]:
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
            yield from _direction(key, name, metric)
        if metric.format and metric.format not in format_names():
            yield f"{key}.format: unknown; {suggest(metric.format, format_names())}"
        if metric.is_timed(name) and (metric.unit or TIMED_METRICS[name]) != TIMED_METRICS[name]:
            yield f"{key}.unit: benchseal measures {name} in {TIMED_METRICS[name]}; remove the unit"
    if campaign.harness and (samples := campaign.harness.samples):
        yield from _direction("harness.samples", samples.value, samples)


def _direction(key: str, name: str, scale: Scale) -> Iterator[str]:
    if scale.better is None and any(_SOUNDS_LIKE_A_RATE.search(text) for text in (name, scale.unit or "")):
        yield (
            f"{key}.better: this sounds like a rate, and a wrong guess would turn the verdict round; "
            'say "higher" or "lower"'
        )


def claim_problems(campaign: Campaign) -> Iterator[str]:
    samples = campaign.harness.samples if campaign.harness else None
    known = {*campaign.vars, "selected"}
    for index, claim in enumerate(campaign.claims):
        key = f"claims[{index}]"
        if (claim.at_least is None) == (claim.no_worse_than is None):
            yield f"{key}: give either at_least (such as 1.25) or no_worse_than (such as 0.03)"
        if campaign.harness and not samples:
            yield f"{key}: there are no samples to judge it by; add [harness.samples]"
        elif claim.metric and claim.metric not in campaign.scales():
            yield (
                f"{key}.metric: no metric is called {claim.metric!r}; "
                f"{suggest(claim.metric, campaign.scales())}"
            )
        yield from unknown(f"{key}.variant", claim.variant, known)
        if claim.variant == campaign.baseline_name:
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
        axes = samples.case if samples else [*campaign.cases, "benchmark"]
        for axis, values in claim.case_filter().items():
            yield from unknown(f"{key}.cases.{axis}", values, known)
            if axis not in axes:
                yield f"{key}.cases.{axis}: cases have no such key; {suggest(axis, axes)}"
            for value in values if axis in campaign.cases else []:
                if not any(same_value(value, each) for each in campaign.cases[axis]) and not any(
                    names_in(value)
                ):
                    advice = suggest(scalar(value), map(scalar, campaign.cases[axis]))
                    yield f"{key}.cases.{axis}: {value!r} is not measured; {advice}"
