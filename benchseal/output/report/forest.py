"""The forest plot: every speedup with its interval, both replicates, the margin and the claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from markupsafe import Markup

from benchseal.core.study import covers
from benchseal.output.best_variant import Best, best_variants
from benchseal.output.messages import changes, wording
from benchseal.output.messages.wording import disqualified
from benchseal.output.pages import Scale, log_scale
from benchseal.output.report.markup import (
    REPLICATE_TONES,
    aside,
    badge,
    fill,
    grid,
    join,
    more,
    plot,
    short,
    text,
    tick_labels,
    upright,
)
from benchseal.output.result_table import TableRow, urgency
from benchseal.output.view import ResultView
from benchseal.schemas.result import ClaimResult, Comparison, Estimate, Overall, Result
from benchseal.text import count, label

Row = Comparison | Overall
MOST_ROWS = 600
_WIDEST = 1e9  # a ratio beyond this is drawn at the edge
_TICK_GAP = 13  # percent of the axis
_ROUND_FRACTIONS = (0.5, 0.1, 0.2, 0.05, 0.01, 0.02, 0.3, 0.15, 0.005, 0.002, 0.001)  # the roundest first
_ROUND_FACTORS = (*(10**power for power in range(1, 10)), 2, 5, 3, 20, 50)
_GUARDS = ("carry-over", "mixed-modes", "mean-disagrees")


class PanelRow(NamedTuple):
    """One row of the plot: its name, its figures, and the view's words for them."""

    name: str
    row: Row
    shown: TableRow


@dataclass
class Panel:
    """Rows under one axis. All the panels of a metric share their scale."""

    title: str
    scale: Scale
    words: changes.Scale
    rows: list[PanelRow]
    best: Best | None = None

    @property
    def ranking(self) -> str:
        """The line that names the best variant, or those too close to rank."""
        if self.best is None:
            return ""
        names = ", ".join(short(name, 40) for name in self.best.names[:4])
        if len(self.best.names) > 1:
            return f"Too close to name a best: {names}{', …' * (len(self.best.names) > 4)}"
        return f"Best: {names}{', the baseline' * self.best.is_only(self.rows[0].row.baseline)}"

    @property
    def directions(self) -> tuple[str, str]:
        """What the axis's left and right sides mean. A side that is hardly drawn gets no word."""
        same = self.scale.at(1)
        left, right = f"← {self.words.direction(0.5)}", f"{self.words.direction(2)} →"
        return left * (same > _TICK_GAP), right * (same < 100 - _TICK_GAP)

    def is_best(self, row: Row) -> bool:
        """Whether this row's variant alone is the best."""
        return self.best is not None and self.best.is_only(row.variant)


@dataclass
class Means:
    """A comparison's ratio of means, where a claim or the verdict turns on it."""

    estimate: Estimate
    thresholds: list[float]


def _claims_on(result: Result, row: Row) -> list[ClaimResult]:
    """Return the claims that cover a row.

    The mean across cases answers only to claims on the typical trial of every case.
    """
    return [
        claim
        for claim in result.claims
        if (claim.variant, claim.metric) == (row.variant, row.metric)
        and not claim.is_absolute
        and (
            covers(claim.cases, row.case)
            if isinstance(row, Comparison)
            else not claim.cases and claim.statistic != "mean"
        )
    ]


def thresholds(result: Result, row: Row) -> list[float]:
    """Return the speedups that claims require of a row's typical trial."""
    return [claim.threshold for claim in _claims_on(result, row) if claim.statistic != "mean"]


def means_of(result: Result, row: Row) -> Means | None:
    """Return a row's ratio of means, if a claim or the verdict turns on it."""
    if isinstance(row, Overall) or not row.mean_ratio or disqualified(row):
        return None
    claims = _claims_on(result, row)
    stalls = row.reason_code == "mean-disagrees"
    bars = [each.threshold for each in claims if each.statistic == "mean" or (stalls and not each.statistic)]
    estimate = Estimate(
        speedup=row.mean_ratio, low=row.mean_low, high=row.mean_high, blocks=0, mean_ratio=row.mean_ratio
    )
    return Means(estimate, bars) if bars or stalls else None


def _round_changes(words: changes.Scale) -> Iterator[tuple[float, str]]:
    """Yield the speedups that read as a round change, such as `10%` or `2×`, with that label."""
    for factor in _ROUND_FACTORS:
        yield from ((each, f"{factor:,}×") for each in (factor, 1 / factor))
    for part in _ROUND_FRACTIONS:
        amount = f"{part * 100:g}%"
        # Which of these two gives the round figure depends on the metric.
        for candidates in ((1 + part, 1 / (1 - part)), (1 / (1 + part), 1 - part)):
            if speedup := next((each for each in candidates if words.amount(each) == amount), None):
                yield speedup, amount


def speedup_scale(values: Sequence[float], words: changes.Scale) -> Scale:
    """Return a logarithmic axis, on which twice as fast mirrors twice as slow, labelled with changes."""
    low, high = max(min([1, *values]), 1 / _WIDEST), min(max([1, *values]), _WIDEST)
    scale, kept = log_scale(low, high), {1.0: "same"}
    for value, amount in _round_changes(words):
        is_apart = all(abs(scale.at(value) - scale.at(other)) >= _TICK_GAP for other in kept)
        if scale.low <= value <= scale.high and is_apart:
            kept[value] = amount
    return Scale(scale.low, scale.high, True, tuple(kept.items()))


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


def ordered(view: ResultView) -> list[Comparison]:
    """Return the comparisons to draw, in the view's order. Of too many, no regression is left out."""
    rows = [each for each in view.rows if isinstance(each.behind, Comparison)]
    if len(rows) > MOST_ROWS:
        rows = sorted(rows, key=urgency)[:MOST_ROWS]
    return [each.behind for each in rows if isinstance(each.behind, Comparison)]


def metric_title(rows: Sequence[Comparison]) -> str:
    """Name what the rows compare: their metric, or the CPU time that stands in for it in lockstep."""
    name, modes = wording.metric_name(rows[0].metric), {each.mode for each in rows}
    if rows[0].metric != "wall" or "lockstep" not in modes:
        return name
    return "CPU time" if len(modes) == 1 else f"{name}, or CPU time where marked"


def panels(view: ResultView) -> Iterator[Panel]:
    """Yield `overall`, and then a panel for each case, or with only one variant, a row for each case.

    The metric with the worst regression comes first.
    """
    result, drawn = view.result, ordered(view)
    best, shown = best_variants(result), {id(each.behind): each for each in view.rows}

    def by_variant(rows: Sequence[Row]) -> list[PanelRow]:
        return [PanelRow(each.variant, each, shown[id(each)]) for each in rows]

    for metric in dict.fromkeys(each.metric for each in drawn):
        found = [each for each in drawn if each.metric == metric]
        overall = [each for each in result.overall if each.metric == metric][:MOST_ROWS]
        everything: list[Row] = [*overall, *found]
        values = [value for each in everything for value in _extent(result, each)]
        words = wording.scale_of(result, found[0])
        scale = speedup_scale([*values, 1 + result.margin, 1 / (1 + result.margin)], words)
        baseline = short(found[0].baseline, 60)
        against = f"against {baseline} · {metric_title(found)}"
        if len({each.variant for each in found}) == 1 and found[0].case:
            rows = [PanelRow("overall", each, shown[id(each)]) for each in overall]
            rows += [PanelRow(shown[id(each)].case, each, shown[id(each)]) for each in found]
            yield Panel(f"{short(found[0].variant, 60)} {against}", scale, words, rows)
            continue
        if overall:
            yield Panel(f"Overall · {against}", scale, words, by_variant(overall))
        cases: dict[str, list[Comparison]] = {}
        for each in found:
            cases.setdefault(label(each.case), []).append(each)
        for case, own in cases.items():
            title = f"{f'{short(case)} · against' if case else 'Against'} {baseline} · {metric_title(own)}"
            yield Panel(title, scale, words, by_variant(own), best.get((case, metric)))


def change(words: changes.Scale, estimate: wording.Estimated) -> str:
    """Word an estimate with its interval."""
    return words.change(estimate.speedup, estimate.low, estimate.high)


def _whisker(panel: Panel, each: wording.Estimated, y: int, style: str, name: str, radius: float) -> str:
    """Draw an estimate as a dot on its interval."""
    if not each.speedup:
        return ""
    scale = panel.scale
    marks = f'<circle cx="{scale.at(each.speedup)}%" cy="{y}%" r="{radius}"/>'
    if each.low and each.high:
        marks += f'<line x1="{scale.at(each.low)}%" x2="{scale.at(each.high)}%" y1="{y}%" y2="{y}%"/>'
    return f'<g class="{style}"><title>{text(name)}: {change(panel.words, each)}</title>{marks}</g>'


def _background(result: Result, scale: Scale, bars: Sequence[float]) -> str:
    """Draw a row's grid, margin, line at 1 and claims."""
    left, right = scale.at(1 / (1 + result.margin)), scale.at(1 + result.margin)
    margin = f'<rect class="margin" x="{left}%" width="{right - left:.2f}%" height="100%"/>'
    claims = "".join(upright(scale.at(value), "claim") for value in bars)
    return grid(scale) + margin + upright(scale.at(1), "unity") + claims


def marks(result: Result, panel: Panel, row: Row, tone: str) -> str:
    """Draw a row: both replicates, unfinished attempts, and the whole interval."""
    parts = [_background(result, panel.scale, thresholds(result, row))]
    whole = f"whole {tone}"
    if disqualified(row):
        return parts[0]
    if isinstance(row, Overall):
        return parts[0] + _whisker(panel, row, 50, whole, f"geometric mean of {count(row.cases, 'case')}", 5)
    for name, each in row.replicates.items():
        words = f"replicate {name}, {count(each.blocks, 'block')}"
        parts.append(
            _whisker(panel, each, 27 if name == "a" else 73, REPLICATE_TONES.get(name, "muted"), words, 2)
        )
    for lost in row.failed_attempts:
        parts.append(
            _whisker(panel, lost, 90, "muted lost", f"attempt {lost.attempt} at {lost.phase}, not counted", 2)
        )
    if len(row.replicates) == 2:
        parts.append(_whisker(panel, row, 50, whole, "both replicates", 4))
    return "".join(parts)


def mean_marks(result: Result, panel: Panel, means: Means) -> str:
    """Draw the row of a ratio of means."""
    whisker = _whisker(panel, means.estimate, 50, "whole plain", "ratio of means", 4)
    return _background(result, panel.scale, means.thresholds) + whisker


def complaints(row: Row) -> list[str]:
    """Quote what only one side wrote to stderr."""
    quoted = row.stderr if isinstance(row, Comparison) else {}
    return [f'Only {short(who, 60)} wrote to stderr: "{short(line, 300)}"' for who, line in quoted.items()]


def verdict_word(entry: PanelRow) -> str:
    """Return how a row stands against its claim, or else its verdict."""
    return entry.shown.verdict or wording.verdict_word(entry.row)


def struck_out(words: changes.Scale, estimate: wording.Estimated) -> Markup:
    """Write a change that does not count."""
    return fill('<s class="muted">{}</s>{}', words.change(estimate.speedup), aside("does not count"))


def _figure(panel: Panel, entry: PanelRow) -> Markup:
    """Write a row's change, in bold only for a win or a loss that stands."""
    if not entry.row.speedup:
        return Markup("no estimate")
    if disqualified(entry.row):
        return struck_out(panel.words, entry.row)
    words = change(panel.words, entry.row)
    centre, bracket, interval = words.partition(" (")
    return (
        fill("<b>{}</b>{}", centre, bracket + interval)
        if entry.shown.tone in ("good", "bad")
        else text(words)
    )


def _row_html(result: Result, panel: Panel, entry: PanelRow) -> Markup:
    """Lay out one row: its name, marks, figure and verdict."""
    name, row, shown = entry
    story = complaints(row)
    if isinstance(row, Comparison) and (disqualified(row) or row.reason_code in _GUARDS):
        story.insert(0, f"No verdict: {short(row.reason, 400)}.")
    about = f"geometric mean of {count(row.cases, 'case')}" if isinstance(row, Overall) else ""
    has_medians = row.speedup and shown.counts and shown.median and shown.baseline_median
    html = fill(
        '<div class="row{}"><div class="name">{}{}{}</div><div class="marks">{}</div>'
        '<div class="figure">{}{}</div><div class="word">{}</div>{}</div>\n',
        " overall" if about else "",
        short(name),
        Markup(' <span class="best">★ best</span>') if panel.is_best(row) else "",
        aside(about or short(shown.variant.removeprefix(row.variant).strip())),  # its configuration
        plot(marks(result, panel, row, shown.tone), 40),
        _figure(panel, entry),
        aside(f"{shown.baseline_median} → {shown.median}" if has_medians else ""),
        badge(verdict_word(entry), shown.tone + " barred" * disqualified(row)),
        fill('<div class="story">{}</div>', join(aside(line, "") for line in story)) if story else "",
    )
    if means := means_of(result, row):
        html += fill(
            '<div class="row means"><div class="name">on average</div><div class="marks">{}</div>'
            '<div class="figure">{}</div></div>\n',
            plot(mean_marks(result, panel, means), 28),
            change(panel.words, means.estimate),
        )
    return html


def forest_html(view: ResultView) -> Markup:
    """Draw the forest plot.

    Names and figures are HTML beside each row's SVG, so that they wrap and can be searched.
    """
    parts = [
        fill(
            '<div class="forest"><h3>{}{}</h3><div class="row axis"><div class="marks">'
            '<div class="ways"><span>{}</span><span>{}</span></div>{}</div></div>\n{}</div>',
            panel.title,
            aside(panel.ranking, "ranking"),
            *panel.directions,
            plot(tick_labels(panel.scale), 17),
            join(_row_html(view.result, panel, entry) for entry in panel.rows),
        )
        for panel in panels(view)
    ]
    return join([*parts, more(len(view.result.comparisons) - MOST_ROWS, "comparisons", "result.json")])
