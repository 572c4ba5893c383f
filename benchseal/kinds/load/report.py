"""A load's part of the report: latency against throughput, its distributions, and what was served."""

import statistics
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from markupsafe import Markup

from benchseal.config.campaign import Campaign
from benchseal.config.placeholders import Scope, names_in
from benchseal.core import load_metrics
from benchseal.core.load_metrics import Batch
from benchseal.core.load_totals import measured_batches
from benchseal.core.study import CaseId, LoadPlan, case_id
from benchseal.files import strict_json
from benchseal.kinds.load.keys import Load, ServerKeys, load_table
from benchseal.kinds.load.settings import INPUT_TOKENS, agreement_bar, server_setting
from benchseal.output.messages.load import percent
from benchseal.output.pages import Scale, linear_scale, log_scale
from benchseal.output.pages.charts import COLOURS
from benchseal.output.report.markup import (
    fill,
    grid,
    join,
    more,
    plot,
    short,
    stretched,
    table,
    text,
    tick_labels,
    titled,
)
from benchseal.schemas.result import Result
from benchseal.store.reader import RunReader
from benchseal.text import duration, label, number, scalar

_MOST_CHARTS, _MOST_ROWS = 24, 100
_TITLES = {"ttft": "Time to first token", "tpot": "Time a token", "latency": "Latency"}
_PERCENTS = (0, 1, *range(2, 99, 2), 99, 100)
_SHARES = Scale(0, 100, labels=((0, "0%"), (50, "50%"), (90, "90%")))


class Point(NamedTuple):
    """A point of a chart's line."""

    x: float
    y: float
    about: str = ""  # a point that has this is marked


class Series(NamedTuple):
    """One variant's trials on one case."""

    variant: str
    batches: list[Batch]
    times: dict[str, list[float]]  # of all their requests, in order
    medians: dict[str, float]  # by metric: the result's own figures, where it has them


def load_html(contents: RunReader, result: Result) -> Markup:
    """Draw the report's section "Under load"."""
    if load_table(contents.campaign).seeks_capacity:
        return _capacity_html(contents, result)
    found = []
    judged: dict[tuple[CaseId, str], dict[str, float]] = {}
    for row in result.measurements:
        judged.setdefault((case_id(row.case), row.variant), {})[row.metric] = row.median
    for (case, variant), batches in measured_batches(contents.study, contents.replicate_attempts).items():
        requests = [each for batch in batches for each in batch.requests]
        times = {name: [each for each in load_metrics.times(name, requests) if each > 0] for name in _TITLES}
        medians = {name: statistics.median(each) for name, each in times.items() if each}
        medians["throughput"] = statistics.median(load_metrics.throughput(each.requests) for each in batches)
        found.append(Series(variant, batches, times, medians | judged.get((case, variant), {})))
    keys = _legend(contents, result)
    return join(
        [
            titled(
                "Latency against throughput",
                _multiples(list(_curves(contents, found, keys))),
                "A point is one rate, or one concurrency: the median time, against output tokens a second. "
                "Down and to the right is better.",
            ),
            titled(
                "Distributions",
                _multiples(list(_distributions(found, keys))),
                "The share of all measured requests that took no longer. Requests of one trial wait for each "
                "other, so the verdicts rest on trials, and not on these counts.",
            ),
            *_tables(result),
        ]
    )


def _legend(contents: RunReader, result: Result) -> dict[str, str]:
    """Return each variant's name in the charts."""
    unsound = {each.variant for each in result.measurements if each.unsound}
    return {
        name: short(name, 60) + " (cannot win)" * (name in unsound) for name in contents.campaign.variants
    }


def _tables(result: Result) -> Iterator[Markup]:
    """Tabulate the requests and the answers."""
    about = "Tokens are the mean of a request, as the server counts them."
    yield titled("Requests", _requests_table(result), about)
    yield titled("Answers", _answers_table(result), "Two replies agree when their whole text is the same.")


def _capacity_html(contents: RunReader, result: Result) -> Markup:
    """Draw, for each case, the share of requests that kept to the limits at each rate."""
    study, keys = contents.study, _legend(contents, result)
    batches = measured_batches(study, contents.replicate_attempts)
    charts: list[Markup] = []
    for case, plan in zip(study.cases, study.loads, strict=True):
        lines = {name: _attainment_points(batches.get((case_id(case), name), []), plan) for name in keys}
        if points := [point for line in lines.values() for point in line]:
            wanted = 100 * (plan.attainment or 1)
            x = linear_scale(0, max(each.x for each in points), ticks=4)
            y = Scale(0, 100, labels=((0, "0%"), (wanted, f"{wanted:g}%")))
            about = ", ".join(filter(None, [label(case), "by requests/s"]))
            charts += _charts("Within the limits", about, lines, keys, x, y)
    caption = (
        "A point is the share of the requests at one rate that kept to the limits. The outer rates were "
        "tried only in blocks that pointed there. A rate at which the queue keeps growing is beyond the "
        "capacity, even if the probe ended before its requests missed the limits."
    )
    return join([titled("Attainment against rate", _multiples(charts), caption), *_tables(result)])


def _attainment_points(batches: Sequence[Batch], plan: LoadPlan) -> list[Point]:
    """Return the percentage of requests that kept to the limits, at each rate that was probed."""
    outcomes: dict[float, list[bool]] = {}
    for batch in batches:
        if batch.rate:
            outcomes.setdefault(batch.rate, []).extend(
                load_metrics.is_good(each, plan) for each in batch.requests
            )
    shares = {rate: statistics.fmean(kept) for rate, kept in sorted(outcomes.items())}
    return [
        Point(rate, 100 * share, f"{percent(share)} of {len(outcomes[rate]):,} at {number(rate)} requests/s")
        for rate, share in shares.items()
    ]


def _multiples(charts: Sequence[Markup]) -> Markup:
    """Lay charts out side by side, up to a limit."""
    omitted = more(len(charts) - _MOST_CHARTS, "charts' figures", "requests.jsonl")
    return (
        fill('<div class="multiples">{}</div>{}', join(charts[:_MOST_CHARTS]), omitted)
        if charts
        else Markup()
    )


def _curves(contents: RunReader, found: Sequence[Series], keys: Mapping[str, str]) -> Iterator[Markup]:
    """Draw latency against throughput, where the cases vary the rate or the concurrency."""
    load, cases = load_table(contents.campaign), contents.campaign.cases
    axis = next((name for name in names_in(load.rate or load.concurrency) if name in cases), None)
    groups: dict[str, list[Series]] = {}
    for each in sorted(found, key=lambda each: float(each.batches[0].case[axis])) if axis else ():
        rest = {name: value for name, value in each.batches[0].case.items() if name != axis}
        groups.setdefault(label(rest), []).append(each)
    for case, members in groups.items() if axis and len(cases[axis]) > 1 else ():
        for name, title in _TITLES.items():
            lines: dict[str, list[Point]] = {}
            for each in (member for member in members if member.times[name]):
                rate, typical = each.medians["throughput"], each.medians[name]
                about = f"{label(each.batches[0].case)}: {duration(typical)} at {number(rate)} tokens/s"
                lines.setdefault(each.variant, []).append(Point(rate, typical, about))
            if points := [point for line in lines.values() for point in line]:
                x = linear_scale(0, max(each.x for each in points), ticks=4)
                y = _time_scale([each.y for each in points])
                yield from _charts(title, ", ".join(filter(None, [case, "by tokens/s"])), lines, keys, x, y)


def _distributions(found: Sequence[Series], keys: Mapping[str, str]) -> Iterator[Markup]:
    """Draw each case's distributions of latency."""
    cases: dict[str, list[Series]] = {}
    for each in found:
        cases.setdefault(label(each.batches[0].case), []).append(each)
    for case, members in cases.items():
        for name, title in _TITLES.items():
            lines = {
                each.variant: _percentile_points(each.times[name]) for each in members if each.times[name]
            }
            if lines:
                x = _time_scale([point.x for line in lines.values() for point in line])
                yield from _charts(title, case, lines, keys, x, _SHARES)


def _percentile_points(ordered: Sequence[float]) -> list[Point]:
    """Return a distribution's line, with its median and 99th percentile marked."""
    marked = (50, 99) if len(ordered) >= load_metrics.FEWEST_FOR_P99 else (50,)
    times = {rank: load_metrics.percentile(ordered, rank) for rank in _PERCENTS}
    return [Point(at, rank, f"p{rank}: {duration(at)}" * (rank in marked)) for rank, at in times.items()]


def _time_scale(values: Sequence[float]) -> Scale:
    """Return a logarithmic axis of times."""

    def short_duration(seconds: float) -> str:
        return f"{seconds:.4g} s" if seconds >= 1 else f"{seconds * 1000:.4g} ms"

    return log_scale(min(values), max(values), ticks=4, label=short_duration)


def _charts(
    title: str, about: str, lines: Mapping[str, Sequence[Point]], keys: Mapping[str, str], x: Scale, y: Scale
) -> Iterator[Markup]:
    """Draw lines, in one chart for each so many variants, so that each keeps its colour throughout."""
    names = list(keys)
    for start in range(0, len(names), COLOURS):
        marks, legend = [grid(x), tick_labels(x, "100%", wide=160, dy=16)], []
        for tick in y.ticks:
            down = y.down(tick.value)
            marks.append(f'<line class="grid" x2="100%" y1="{down}%" y2="{down}%"/>')
            marks.append(f'<text x="-8" y="{down}%" dy="4" text-anchor="end">{tick.label}</text>')
        for colour, name in enumerate(names[start : start + COLOURS]):
            if line := lines.get(name):
                path = " ".join(f"{x.at(each.x)} {y.down(each.y)}" for each in line)
                marks.append(stretched(f'<path class="line c{colour}" d="M{path}"/>'))
                marks += [
                    f'<g class="c{colour}"><title>{text(keys[name])}, {text(short(each.about))}</title>'
                    f'<circle cx="{x.at(each.x)}%" cy="{y.down(each.y)}%" r="3"/></g>'
                    for each in line
                    if each.about
                ]
                legend.append(fill('<span class="key c{}">{}</span>', colour, keys[name]))
        if legend:
            yield fill(
                '<figure class="chart"><figcaption><b>{}</b> <span class="muted">{}</span><br>{}</figcaption>'
                "{}</figure>\n",
                title,
                short(about, 80),
                join(legend),
                plot("".join(marks), 130, f"{title} {short(about, 80)}".strip()),
            )


def _requests_table(result: Result) -> Markup:
    """Tabulate the requests and tokens of each variant and case."""
    numbers = ("Requests", "Input tokens", "Output tokens", "From the cache", "Client's longest lag")
    rows = [
        (
            short(each.variant),
            short(label(each.case)),
            short(", ".join(each.models)),
            f"{each.requests:,}" + (f", and {each.unserved:,} not served" if each.unserved else ""),
            each.input_tokens and number(each.input_tokens),
            number(each.output_tokens),
            "not reported" if each.cached_share is None else percent(each.cached_share),
            duration(each.longest_lag),
        )
        for each in result.loads[:_MOST_ROWS]
    ]
    body = table(("Variant", "Case", "Model, as served", *numbers), rows, numbers)
    return body + more(len(result.loads) - _MOST_ROWS, "rows", "result.json")


def _answers_table(result: Result) -> Markup:
    """Tabulate how often each variant's replies were the baseline's."""

    def share(same: int, compared: int) -> str:
        return f"{percent(same / compared)} of {compared:,}" if compared else "not measured"

    numbers = ("Agrees with the baseline", "The baseline with itself")
    rows = [
        (
            short(each.variant),
            short(label(each.case)),
            share(each.same, each.compared),
            share(each.baseline_same, each.baseline_compared),
        )
        for each in sorted(result.agreement, key=lambda each: each.share)[:_MOST_ROWS]
    ]
    body = table(("Variant", "Case", *numbers), rows, numbers)
    return body + more(len(result.agreement) - _MOST_ROWS, "rows", "result.json")


def load_settings(campaign: Campaign, variant: str) -> Iterator[tuple[str, object]]:
    """List a variant's server and its load, with the defaults, which shape the figures too."""
    load = load_table(campaign)
    yield "url", campaign.variants[variant].view(ServerKeys).url
    yield from ((key, server_setting(campaign, variant, key)) for key in ("model", "api_key_env"))
    scope = Scope({key: " / ".join(map(scalar, values)) for key, values in campaign.cases.items()})
    given = load.model_dump(
        exclude={"model", "api_key_env", "body", "limits", "stall", "max_lag", "store_text"}
    )
    given["input_tokens"] = load.input_tokens or (None if load.prompts else INPUT_TOKENS)
    yield (
        "load",
        scope.expand(label({key: each for key, each in given.items() if each or key == "ignore_eos"})),
    )
    yield "load.body", load.body and scope.expand(strict_json(load.body, indent=None))
    yield "load.limits", scope.expand(label(load.limits))
    yield "load.max_lag", load.max_lag != Load().max_lag and duration(load.max_lag)
    yield "answers.agree_at_least", agreement_bar(campaign)
