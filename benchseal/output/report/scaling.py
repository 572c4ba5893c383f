"""Speedup against the size of the case: one small chart for each variant."""

from collections.abc import Sequence

from markupsafe import Markup

from benchseal.output.messages import wording
from benchseal.output.pages import Scale, linear_scale, log_scale
from benchseal.output.pages.charts import COLOURS
from benchseal.output.report.forest import change, metric_title, ordered, speedup_scale, thresholds
from benchseal.output.report.markup import fill, grid, join, more, plot, short, stretched, text, tick_labels
from benchseal.output.view import ResultView
from benchseal.schemas.result import Comparison, Result
from benchseal.text import label

_MOST_CHARTS = 48
_LABELLED_SIZES = 10


def _sizes(comparisons: Sequence[Comparison]) -> tuple[str, list[float]]:
    """Return the numeric key of the cases that takes the most values, and those values."""
    found: dict[str, list[float]] = {}
    for key in comparisons[0].case:
        values = [each.case.get(key) for each in comparisons]
        numbers = [
            v for v in values if isinstance(v, int | float) and not isinstance(v, bool) and abs(v) < 1e100
        ]
        if len(numbers) == len(values):
            found[key] = sorted(set(map(float, numbers)))
    return max(found.items(), key=lambda item: len(item[1]), default=("", []))


def _size_scale(sizes: Sequence[float]) -> Scale:
    """Return the axis of sizes, which is logarithmic if they span a wide range."""
    wide = sizes[0] > 1e-100 and sizes[-1] >= 8 * sizes[0]
    scale = log_scale(sizes[0], sizes[-1]) if wide else linear_scale(sizes[0], sizes[-1])
    if len(sizes) > _LABELLED_SIZES:
        return scale
    return Scale(scale.low, scale.high, scale.log, tuple((value, f"{value:,.10g}") for value in sizes))


def scaling_html(view: ResultView) -> Markup:
    """Draw speedup against size, for each metric and variant whose cases have a size."""
    result = view.result
    shown = [each for each in ordered(view) if each.speedup and not wording.disqualified(each)]
    charts, names = [], dict.fromkeys(each.variant for each in result.comparisons)
    for metric in dict.fromkeys(each.metric for each in result.comparisons):
        found = [each for each in shown if each.metric == metric]
        key, sizes = _sizes(found) if found else ("", [])
        if len(sizes) < 2:
            continue
        values = [
            v for each in found for v in (each.low, each.speedup, each.high, *thresholds(result, each)) if v
        ]
        words = wording.scale_of(result, found[0])
        x, y = _size_scale(sizes), speedup_scale(values, words)
        axes = f"{metric_title(found)}, by {key}; up is {words.direction(2)}"
        variants: dict[str, dict[str, list[Comparison]]] = {}
        for each in sorted(found, key=lambda each: float(each.case[key])):
            rest = label({name: value for name, value in each.case.items() if name != key})
            variants.setdefault(each.variant, {}).setdefault(rest, []).append(each)
        for variant in (name for name in names if name in variants):
            lines = variants[variant]
            for start in range(0, len(lines), COLOURS):
                some = dict(list(lines.items())[start : start + COLOURS])
                charts.append(_chart(result, axes, variant, key, some, x, y))
    if not charts:
        return Markup()
    omitted = more(len(charts) - _MOST_CHARTS, "charts' figures", "result.json")
    return fill('<div class="multiples">{}</div>{}', join(charts[:_MOST_CHARTS]), omitted)


def _chart(
    result: Result, axes: str, variant: str, key: str, lines: dict[str, list[Comparison]], x: Scale, y: Scale
) -> Markup:
    """Draw one variant's chart, with a line for each value of the other keys."""

    def level(value: float, style: str, left: float = 0, right: float = 100) -> str:
        down = y.down(value)
        return f'<line class="{style}" x1="{left:g}%" x2="{right:g}%" y1="{down}%" y2="{down}%"/>'

    marks = [grid(x), tick_labels(x, "100%", wide=160, dy=16)]
    for tick in y.ticks:
        where = f'x="-8" y="{y.down(tick.value)}%" dy="4"'
        marks += [level(tick.value, "grid"), f'<text {where} text-anchor="end">{tick.label}</text>']
    marks.append(level(1, "unity"))
    bars = [(each, set(thresholds(result, each))) for line in lines.values() for each in line]
    everywhere = set.intersection(*(values for _, values in bars))
    marks += [level(value, "claim") for value in sorted(everywhere)]
    for each, values in bars:  # a claim on some cases is drawn at those alone
        at = x.at(float(each.case[key]))
        marks += [
            level(value, "claim", max(at - 5, 0), min(at + 5, 100)) for value in sorted(values - everywhere)
        ]
    keys = []
    for place, (name, line) in enumerate(lines.items()):
        style = f"c{place}" if len(lines) > 1 else "muted"
        points = [(x.at(float(each.case[key])), y.down(each.speedup or 1), each) for each in line]
        path = " ".join(f"{across} {down}" for across, down, _ in points)
        marks.append(stretched(f'<path class="line {style}" d="M{path}"/>'))
        for across, down, each in points:
            tone = style if len(lines) > 1 else wording.shown_verdict(each, result)[1]
            marks.append(f'<g class="{tone}">')
            words = change(wording.scale_of(result, each), each)
            marks.append(f"<title>{text(short(label(each.case)))}: {words}</title>")
            if each.low and each.high:
                ends = f'y1="{y.down(each.low)}%" y2="{y.down(each.high)}%"'
                marks.append(f'<line x1="{across}%" x2="{across}%" {ends}/>')
            marks.append(f'<circle cx="{across}%" cy="{down}%" r="3"/></g>')
        if name:
            keys.append(fill('<span class="key {}">{}</span>', style, short(name, 60)))
    return fill(
        '<figure class="chart">'
        '<figcaption><b>{}</b> <span class="muted">{}</span>{}</figcaption>{}</figure>\n',
        short(variant, 60),
        axes,
        join(keys),
        plot("".join(marks), 130, f"Change of {short(variant)} in {axes}"),
    )
