"""The forest plot: every speedup with its interval, both replicates, the margin and the claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from benchseal.output.messages import wording
from benchseal.output.pages import Scale, log_scale
from benchseal.output.report import ranking
from benchseal.output.report.markup import (
    REPLICATE_TONES,
    aside,
    badge,
    fill,
    grid,
    join,
    more,
    pair,
    plot,
    short,
    text,
    tick_labels,
    upright,
)
from benchseal.output.report.ranking import MOST_ROWS, Best, Row, disqualified, thresholds
from benchseal.output.shown_result import is_cpu_time
from benchseal.schemas.result import Comparison, Estimate, Measurement, Overall, Result
from benchseal.text import count, label

_WIDEST = 1e9  # a ratio beyond this is drawn at the edge
_TICK_GAP = 13  # percent of the axis
_GUARDS = ("carry-over", "mixed-modes", "mean-disagrees")


@dataclass
class Panel:
    """Rows under one axis. All the panels of a metric share their scale."""

    title: str
    scale: Scale
    rows: list[tuple[str, Row]]
    best: Best | None = None

    @property
    def ranking(self) -> str:
        """The line that names the best variant, or those too close to rank."""
        if self.best is None:
            return ""
        names = ", ".join(short(name, 40) for name in self.best.names[:4])
        if len(self.best.names) > 1:
            return f"Too close to name a best: {names}{', …' * (len(self.best.names) > 4)}"
        return f"Best: {names}{', the baseline' * self.best.is_only(self.rows[0][1].baseline)}"

    def is_best(self, row: Row) -> bool:
        """Whether this row's variant alone is the best."""
        return self.best is not None and self.best.is_only(row.variant)


@dataclass
class Means:
    """A comparison's ratio of means, where a claim or the verdict turns on it."""

    estimate: Estimate
    thresholds: list[float]


def means_of(result: Result, row: Row) -> Means | None:
    """Return a row's ratio of means, if a claim or the verdict turns on it."""
    if isinstance(row, Overall) or not row.mean_ratio or disqualified(row):
        return None
    claims = ranking.claims_on(result, row)
    stalls = row.reason_code == "mean-disagrees"
    bars = [each.threshold for each in claims if each.statistic == "mean" or (stalls and not each.statistic)]
    estimate = Estimate(
        speedup=row.mean_ratio, low=row.mean_low, high=row.mean_high, blocks=0, mean_ratio=row.mean_ratio
    )
    return Means(estimate, bars) if bars or stalls else None


def speedup_scale(values: Sequence[float]) -> Scale:
    """Return a logarithmic axis with a label at 1, on which twice as fast mirrors twice as slow."""
    low, high = max(min([1, *values]), 1 / _WIDEST), min(max([1, *values]), _WIDEST)
    scale, kept = log_scale(low, high, ticks=9), [1.0]
    for tick in sorted(scale.ticks, key=lambda tick: len(f"{tick.value:g}")):  # the roundest first
        if all(abs(tick.at - scale.at(other)) >= _TICK_GAP for other in kept):
            kept.append(tick.value)
    return Scale(scale.low, scale.high, True, tuple((value, f"{value:g}×") for value in kept))


def _extent(result: Result, row: Row) -> list[float]:
    """Return the values that a row's axis must hold. A variant that skipped the work does not stretch it."""
    estimates: list[wording.Estimated] = [] if disqualified(row) else [row]
    bars = thresholds(result, row)
    if estimates and isinstance(row, Comparison):
        estimates += [*row.replicates.values(), *row.failed_attempts]
    if means := means_of(result, row):
        estimates.append(means.estimate)
        bars += means.thresholds
    return bars + [value for each in estimates for value in (each.low, each.speedup, each.high) if value]


def panels(result: Result) -> Iterator[Panel]:
    """Yield `overall`, and then a panel for each case, or with only one variant, a row for each case."""
    shown, best = ranking.ordered(result), ranking.best(result)
    for metric in dict.fromkeys(each.metric for each in result.comparisons):
        if not (found := [each for each in shown if each.metric == metric]):
            continue
        overall = [each for each in result.overall if each.metric == metric][:MOST_ROWS]
        drawn: list[Row] = [*overall, *found]
        values = [value for each in drawn for value in _extent(result, each)]
        scale = speedup_scale([*values, 1 + result.margin, 1 / (1 + result.margin)])
        against = f"against {short(found[0].baseline, 60)} · {metric}"
        if len({each.variant for each in found}) == 1 and found[0].case:
            rows: list[tuple[str, Row]] = [("overall", each) for each in overall]
            rows += [(label(each.case), each) for each in found]
            yield Panel(f"{short(found[0].variant, 60)} {against}", scale, rows)
            continue
        if overall:
            yield Panel(f"Overall · {against}", scale, [(each.variant, each) for each in overall])
        cases: dict[str, list[tuple[str, Row]]] = {}
        for each in found:
            cases.setdefault(label(each.case), []).append((each.variant, each))
        for case, rows in cases.items():
            title = f"{short(case)} · {against}" if case else f"A{against[1:]}"
            yield Panel(title, scale, rows, best.get((case, metric)))


def _whisker(scale: Scale, each: wording.Estimated, y: int, style: str, name: str, radius: float) -> str:
    """Draw an estimate as a dot on its interval."""
    if not each.speedup:
        return ""
    marks = f'<circle cx="{scale.at(each.speedup)}%" cy="{y}%" r="{radius}"/>'
    if each.low and each.high:
        marks += f'<line x1="{scale.at(each.low)}%" x2="{scale.at(each.high)}%" y1="{y}%" y2="{y}%"/>'
    return f'<g class="{style}"><title>{text(name)}: {wording.speedup(each)}</title>{marks}</g>'


def _background(result: Result, scale: Scale, bars: Sequence[float]) -> str:
    """Draw a row's grid, margin, line at 1 and claims."""
    left, right = scale.at(1 / (1 + result.margin)), scale.at(1 + result.margin)
    margin = f'<rect class="margin" x="{left}%" width="{right - left:.2f}%" height="100%"/>'
    claims = "".join(upright(scale.at(value), "claim") for value in bars)
    return grid(scale) + margin + upright(scale.at(1), "unity") + claims


def marks(result: Result, scale: Scale, row: Row) -> str:
    """Draw a row: both replicates, unfinished attempts, and the whole interval."""
    parts = [_background(result, scale, thresholds(result, row))]
    whole = f"whole {wording.shown_verdict(row, result)[1]}"
    if disqualified(row):
        return parts[0]
    if isinstance(row, Overall):
        return parts[0] + _whisker(scale, row, 50, whole, f"geometric mean of {count(row.cases, 'case')}", 5)
    for name, each in row.replicates.items():
        words = f"replicate {name}, {count(each.blocks, 'block')}"
        parts.append(
            _whisker(scale, each, 27 if name == "a" else 73, REPLICATE_TONES.get(name, "muted"), words, 2)
        )
    for lost in row.failed_attempts:
        parts.append(
            _whisker(scale, lost, 90, "muted lost", f"attempt {lost.attempt} at {lost.phase}, not counted", 2)
        )
    if len(row.replicates) == 2:
        parts.append(_whisker(scale, row, 50, whole, "both replicates", 4))
    return "".join(parts)


def mean_marks(result: Result, scale: Scale, means: Means) -> str:
    """Draw the row of a ratio of means."""
    whisker = _whisker(scale, means.estimate, 50, "whole plain", "ratio of means", 4)
    return _background(result, scale, means.thresholds) + whisker


def complaints(row: Row) -> list[str]:
    """Quote what only one side wrote to stderr."""
    quoted = row.stderr if isinstance(row, Comparison) else {}
    return [f'Only {short(who, 60)} wrote to stderr: "{short(line, 300)}"' for who, line in quoted.items()]


def verdict_badge(result: Result, row: Row) -> Markup:
    """Draw a row's verdict, struck through if it does not count."""
    word, tone = wording.shown_verdict(row, result)
    return badge(word, f"{tone} barred" if disqualified(row) else tone)


def struck_out(estimate: wording.Estimated) -> Markup:
    """Write a ratio that does not count."""
    return fill('<s class="muted">{}</s>{}', wording.centre(estimate), aside("does not count"))


def _figure(result: Result, row: Row) -> Markup:
    """Write a row's speedup, in bold only for a win or a loss that stands."""
    if not row.speedup:
        return Markup("no estimate")
    if disqualified(row):
        return struck_out(row)
    stands = wording.shown_verdict(row, result)[1] in ("good", "bad")
    return fill("<b>{}</b> ({})" if stands else "{} ({})", wording.centre(row), wording.interval(row))


def _row_html(
    result: Result, panel: Panel, name: str, row: Row, levels: Sequence[Measurement | None]
) -> Markup:
    """Lay out one row: its name, marks, figure and verdict."""
    ours, theirs = levels
    story = complaints(row)
    if isinstance(row, Comparison) and (disqualified(row) or row.reason_code in _GUARDS):
        story.insert(0, f"No verdict: {short(row.reason, 400)}.")
    about = f"geometric mean of {count(row.cases, 'case')}" if isinstance(row, Overall) else ""
    medians = ours and theirs and not disqualified(row) and pair(theirs.median, ours.median, ours.unit, " → ")
    if medians and ours and is_cpu_time(ours):
        medians = f"{medians} CPU"
    html = fill(
        '<div class="row{}"><div class="name">{}{}{}</div><div class="marks">{}</div>'
        '<div class="figure">{}{}</div><div class="word">{}</div>{}</div>\n',
        " overall" if about else "",
        short(name),
        Markup(' <span class="best">★ best</span>') if panel.is_best(row) else "",
        aside(about or (ours and short(label(ours.config)))),
        plot(marks(result, panel.scale, row), 40),
        _figure(result, row),
        aside(medians),
        verdict_badge(result, row),
        fill('<div class="story">{}</div>', join(aside(line, "") for line in story)) if story else "",
    )
    if means := means_of(result, row):
        html += fill(
            '<div class="row means"><div class="name">ratio of means</div><div class="marks">{}</div>'
            '<div class="figure">{}</div></div>\n',
            plot(mean_marks(result, panel.scale, means), 28),
            wording.speedup(means.estimate),
        )
    return html


def forest_html(result: Result) -> Markup:
    """Draw the forest plot.

    Names and figures are HTML beside each row's SVG, so that they wrap and can be searched.
    """
    levels = {(label(each.case), each.metric, each.variant): each for each in result.measurements}

    def sides(row: Row) -> list[Measurement | None]:
        return [
            levels.get((*ranking.subject(row), who)) if isinstance(row, Comparison) else None
            for who in (row.variant, row.baseline)
        ]

    parts = [
        fill(
            '<div class="forest"><h3>{}{}</h3>'
            '<div class="row axis"><div class="marks">{}</div></div>\n{}</div>',
            panel.title,
            aside(panel.ranking, "ranking"),
            plot(tick_labels(panel.scale), 17),
            join(_row_html(result, panel, name, row, sides(row)) for name, row in panel.rows),
        )
        for panel in panels(result)
    ]
    return join([*parts, more(len(result.comparisons) - MOST_ROWS, "comparisons", "result.json")])
