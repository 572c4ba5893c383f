"""The forest plot: every speedup with its interval, both replicates, the margin and the claim."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from markupsafe import Markup

from benchseal.analysis import wording
from benchseal.analysis.result import Comparison, Estimate, Result
from benchseal.method import case_id, covers
from benchseal.pages import Scale, log_scale
from benchseal.report.markup import (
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
    tone,
    upright,
)
from benchseal.text import count, label

MOST_ROWS = 600
_WIDEST = 1e9  # a ratio beyond this is drawn at the edge
_TICK_GAP = 13  # percent of the axis
_LEGEND = "Thick: the 95% interval. Thin: replicate a above, b below. Band: the margin. Dashed: a claim."
_STYLE = """
text { font: 12px system-ui, sans-serif; fill: #1b2028 } .title { font-weight: 600 }
.axis text { fill: #5a6472; font-size: 11px }
.good { color: #16713a } .bad { color: #b8262d } .warn { color: #8a5a00 } .muted { color: #5a6472 }
.c0 { color: #1f66c1 } .c1 { color: #c25700 }
text.good, text.bad, text.warn, text.muted, circle { fill: currentColor } line { stroke: currentColor }
.grid { stroke: #dde1e7 } .unity { stroke: #5a6472 } .margin { fill: #5a6472; opacity: .14 }
.whole { stroke-width: 3 } .lost { stroke-dasharray: 2 2 }
.claim { stroke: #1b2028; stroke-width: 1.5; stroke-dasharray: 4 3 }
"""


@dataclass
class Panel:
    """Rows under one axis. All the panels of a metric share their scale."""

    title: str
    scale: Scale
    rows: list[tuple[str, Comparison]]


def speedup_scale(values: Sequence[float]) -> Scale:
    """Logarithmic, so that twice as fast and twice as slow lie equally far from 1, which has a label."""
    low, high = max(min(1, *values), 1 / _WIDEST), min(max(1, *values), _WIDEST)
    scale, kept = log_scale(low, high, ticks=9), [1.0]
    for tick in sorted(scale.ticks, key=lambda tick: len(f"{tick.value:g}")):  # the roundest first
        if all(abs(tick.at - scale.at(other)) >= _TICK_GAP for other in kept):
            kept.append(tick.value)
    return Scale(scale.low, scale.high, True, tuple((value, f"{value:g}×") for value in sorted(kept)))


def _bounds(comparison: Comparison) -> list[float]:
    estimates: list[Comparison | Estimate] = [
        comparison,
        *comparison.replicates.values(),
        *comparison.failed_attempts,
    ]
    return [value for each in estimates for value in (each.low, each.speedup, each.high) if value]


def thresholds(result: Result, comparison: Comparison) -> list[float]:
    """The bars that claims set for this comparison."""
    return [
        claim.threshold
        for claim in result.claims
        if (claim.variant, claim.metric) == (comparison.variant, comparison.metric)
        and covers(claim.cases, comparison.case)
    ]


def panels(result: Result) -> Iterator[Panel]:
    """A panel for each case, or with only one variant, a row for each case."""
    shown = result.comparisons[:MOST_ROWS]
    for metric in dict.fromkeys(each.metric for each in shown):
        found = [each for each in shown if each.metric == metric]
        values = [value for each in found for value in (*_bounds(each), *thresholds(result, each))]
        scale = speedup_scale([*values, 1 + result.margin, 1 / (1 + result.margin)])
        against = f"against {short(found[0].baseline, 60)} · {metric}"
        if len({each.variant for each in found}) == 1 and found[0].case:
            yield Panel(
                f"{short(found[0].variant, 60)} {against}",
                scale,
                [(label(each.case), each) for each in found],
            )
            continue
        cases: dict[str, list[tuple[str, Comparison]]] = {}
        for each in found:
            cases.setdefault(label(each.case), []).append((each.variant, each))
        for case, rows in cases.items():
            yield Panel(f"{short(case)} · {against}" if case else f"A{against[1:]}", scale, rows)


def _whisker(scale: Scale, each: Comparison | Estimate, y: int, style: str, name: str, radius: float) -> str:
    if not each.speedup:
        return ""
    marks = f'<circle cx="{scale.at(each.speedup)}%" cy="{y}%" r="{radius}"/>'
    if each.low and each.high:
        marks += f'<line x1="{scale.at(each.low)}%" x2="{scale.at(each.high)}%" y1="{y}%" y2="{y}%"/>'
    return f'<g class="{style}"><title>{text(name)}: {wording.speedup(each)}</title>{marks}</g>'


def _marks(result: Result, scale: Scale, comparison: Comparison) -> str:
    left, right = scale.at(1 / (1 + result.margin)), scale.at(1 + result.margin)
    marks = [
        grid(scale),
        f'<rect class="margin" x="{left}%" width="{right - left:.2f}%" height="100%"/>',
        upright(scale.at(1), "unity"),
        *(upright(scale.at(value), "claim") for value in thresholds(result, comparison)),
    ]
    for name, each in comparison.replicates.items():
        words = f"replicate {name}, {count(each.blocks, 'block')}"
        marks.append(
            _whisker(scale, each, 27 if name == "a" else 73, REPLICATE_TONES.get(name, "muted"), words, 2)
        )
    for lost in comparison.failed_attempts:
        marks.append(
            _whisker(scale, lost, 90, "muted lost", f"attempt {lost.attempt} at {lost.phase}, not counted", 2)
        )
    if len(comparison.replicates) == 2:
        marks.append(
            _whisker(scale, comparison, 50, f"whole {tone(comparison.verdict)}", "both replicates", 4)
        )
    return "".join(marks)


def forest_html(result: Result) -> Markup:
    """Names and figures are HTML beside each row's SVG, so that they wrap and can be searched."""
    levels = {(case_id(each.case), each.metric, each.variant): each for each in result.measurements}
    parts = []
    for panel in panels(result):
        rows = []
        for name, each in panel.rows:
            ours, theirs = (
                levels.get((case_id(each.case), each.metric, who)) for who in (each.variant, each.baseline)
            )
            rows.append(
                fill(
                    '<div class="row"><div class="name">{}{}</div><div class="marks">{}</div>'
                    '<div class="figure"><b>{}</b> {}{}</div><div class="word">{}</div></div>\n',
                    short(name),
                    aside(ours and short(label(ours.config))),
                    plot(_marks(result, panel.scale, each), 40),
                    wording.centre(each),
                    f"({wording.interval(each)})" if each.speedup else "no estimate",
                    aside(ours and theirs and pair(theirs.median, ours.median, ours.unit, " → ")),
                    badge(each.verdict),
                )
            )
        parts.append(
            fill(
                '<div class="forest"><h3>{}</h3>'
                '<div class="row axis"><div class="marks">{}</div></div>\n{}</div>',
                panel.title,
                plot(tick_labels(panel.scale), 17),
                join(rows),
            )
        )
    return join([*parts, more(len(result.comparisons) - MOST_ROWS, "comparisons", "result.json")])


def forest_svg(result: Result) -> str:
    """The forest plot as an image of its own, on white. Without comparisons it holds the summary."""
    width, left, across, pitch = 900, 230, 410, 32

    def words(x: int, y: int, content: str, style: str = "", anchor: str = "start") -> str:
        shown = text(short(content, 130))
        return f'<text class="{style}" x="{x}" y="{y}" text-anchor="{anchor}">{shown}</text>'

    def strip(y: int, marks: str) -> str:
        place = f'x="{left}" y="{y}" width="{across}" height="{pitch}"'
        return f'<svg class="axis" overflow="visible" {place}>{marks}</svg>'

    parts, y = [words(16, 26, result.summary, "title")], 40
    for panel in panels(result):
        parts += [words(16, y + 18, panel.title, "title"), strip(y + 24, tick_labels(panel.scale))]
        y += 42
        for name, each in panel.rows:
            middle = y + pitch // 2 + 4
            parts += [
                words(16, middle, short(name, 30)),
                strip(y, _marks(result, panel.scale, each)),
                words(left + across + 14, middle, wording.speedup(each)),
                words(width - 16, middle, each.verdict, f"title {tone(each.verdict)}", "end"),
            ]
            y += pitch
    if result.comparisons:
        omitted = len(result.comparisons) - MOST_ROWS
        parts.append(
            words(16, y + 22, _LEGEND + (f" {omitted:,} more rows." if omitted > 0 else ""), "muted")
        )
        y += 36
    frame = f'width="{width}" height="{y}" viewBox="0 0 {width} {y}"'
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" {frame} role="img">',
            f"<title>Speedups in {text(result.name)}</title><style>{_STYLE}</style>",
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
