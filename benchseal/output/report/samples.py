"""The samples themselves. Each variant has a row, so no number of them runs out of colours."""

import math
import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np
from markupsafe import Markup

from benchseal.core.counts import has_zero
from benchseal.core.observations import Observations
from benchseal.core.study import case_id
from benchseal.output.failed_trials import Failure
from benchseal.output.messages.reasons import failure_words
from benchseal.output.pages import Scale, log_scale
from benchseal.output.report.markup import (
    REPLICATE_TONES,
    aside,
    fill,
    fold,
    grid,
    join,
    more,
    plot,
    short,
    stretched,
    tick_labels,
    upright,
)
from benchseal.output.shown_result import LockstepMeasurement, is_cpu_time
from benchseal.schemas.result import Measurement, Result
from benchseal.text import SECONDS_PER, count, label, quantity

_MOST_ROWS = 300
_OPEN_ROWS = 24  # later cases start folded
_MOST_DOTS = 120  # of one series in one replicate; more are drawn as a histogram and a band
_BINS = 160
_STRETCHES = 60
_WIDEST = 1e6
Values = Mapping[str, Sequence[float]]  # by replicate, in run order


def samples_html(result: Result, replicates: Mapping[str, Observations], failed: Sequence[Failure]) -> Markup:
    """Draw every case's samples, with the later cases folded."""
    groups: dict[tuple[str, str], list[Measurement]] = {}
    for each in result.measurements[:_MOST_ROWS]:
        key = (case_id(each.case), each.metric)
        if not has_zero(key, replicates.values()):  # a logarithmic axis has no zero
            groups.setdefault((label(each.case), each.metric), []).append(each)
    parts, rows = [], 0
    for (case, _), levels in groups.items():
        metric = _what_is_drawn(levels[0])
        title = fill(
            '{} <span class="muted">{} is better</span>',
            f"{short(case)} · {metric}" if case else metric,
            levels[0].better,
        )
        parts.append(
            fold(
                title,
                _case_html(levels, replicates, failed),
                shown=not rows or rows + len(levels) <= _OPEN_ROWS,
            )
        )
        rows += len(levels)
    return join(
        [*parts, more(len(result.measurements) - _MOST_ROWS, "series", "each replicate's samples.jsonl")]
    )


def _what_is_drawn(level: Measurement) -> str:
    """Name the values of a chart: its metric, or the CPU time that stands in for it in lockstep."""
    if is_cpu_time(level):
        return "CPU time in lockstep"
    if isinstance(level, LockstepMeasurement) and level.cpu_time_in:
        return f"{level.metric}, but CPU time in lockstep in replicate {level.cpu_time_in[0]}"
    return level.metric


def _value_scale(low: float, high: float, unit: str) -> Scale:
    """Return an axis in the unit that suits the values, so that its labels are round numbers."""
    factor = 1.0
    if unit in SECONDS_PER:
        seconds = math.sqrt(low * high) * SECONDS_PER[unit]
        shown = next((name for name in ("s", "ms", "µs") if seconds >= SECONDS_PER[name]), "ns")
        factor, unit = SECONDS_PER[unit] / SECONDS_PER[shown], shown
    elif unit in ("B", "bytes") and low >= 2**20:
        factor, unit = 2.0**-20, "MiB"
    unit = unit if len(unit) <= 4 else ""
    scale = log_scale(
        low * factor, high * factor, ticks=4, label=lambda value: f"{value:,.8g} {unit}".strip()
    )
    labels = tuple((value / factor, words) for value, words in scale.labels)
    return Scale(scale.low / factor, scale.high / factor, True, labels)


def _case_html(
    levels: Sequence[Measurement], replicates: Mapping[str, Observations], failed: Sequence[Failure]
) -> Markup:
    """Draw one case and metric, with a row for each variant."""
    key, unit = (case_id(levels[0].case), levels[0].metric), levels[0].unit
    rows = [
        (level, values)
        for level in levels
        if (
            values := {
                name: list(found.values())
                for name, series in replicates.items()
                if (found := series.of(key, level.variant))
            }
        )
    ]
    if not rows:
        return Markup()
    ends = [
        (end(each), level.median) for level, values in rows for each in values.values() for end in (min, max)
    ]
    scale = _value_scale(min(value for value, _ in ends), max(value for value, _ in ends), unit)
    ratios = [min(max(value / median, 1 / _WIDEST), _WIDEST) for value, median in ends]
    drift, height = log_scale(min(ratios), max(ratios)), 72 if len(levels) <= 4 else 40
    reach = f"{(min(ratios) - 1) * 100:+,.1f}% to {(max(ratios) - 1) * 100:+,.1f}%".replace("-", "−")
    case = next(series.subjects[key].trial_case for series in replicates.values() if key in series.subjects)
    drawn = []
    for level, values in rows:
        own = (each for each in failed if each.counts and each.first.variant == level.variant)
        failures = Counter[str]({each.first.status: each.cases[case] for each in own if each.cases[case]})
        drawn.append(
            fill(
                '<div class="row"><div class="name">{}{}{}</div><div>{}</div><div>{}</div></div>\n',
                short(level.variant),
                aside(f"{quantity(level.median, unit)}, {count(sum(map(len, values.values())), 'trial')}"),
                aside(failure_words(failures), "bad"),
                plot(_distribution(level, values, scale), height, "Distribution of the values"),
                plot(_run_order(level, values, drift), height, "The values in run order"),
            )
        )
    return fill(
        '<div class="samples"><div class="row axis"><div class="name"></div><div>Distribution{}{}</div>'
        "<div>In run order{}</div></div>\n{}</div>",
        f" ({unit})" if len(unit) > 4 and unit != "bytes" else "",
        plot(tick_labels(scale), 17),
        aside(f"{reach} of each row's median"),
        join(drawn),
    )


def _distribution(level: Measurement, values: Values, scale: Scale) -> str:
    """Draw one variant's values as dots or a histogram, replicate a above and b below."""
    paths, medians = [], []
    for name, found in values.items():
        way = -1 if name == "a" else 1
        if len(found) <= _MOST_DOTS:  # the golden ratio spreads neighbours apart, the same way every time
            dots = (
                f"M{scale.at(value):.1f} {50 + way * (9 + place * 0.618 % 1 * 30):.0f}h0"
                for place, value in enumerate(found)
            )
            paths.append(f'<path class="dots {REPLICATE_TONES[name]}" d="{"".join(dots)}"/>')
        else:
            start, step = math.log(scale.low), math.log(scale.high / scale.low) / _BINS
            bins = Counter(((np.log(found) - start) / step).astype(int).tolist())
            tallest, width = max(bins.values()), 100 / _BINS
            bars = (  # a lone outlier keeps a visible bar
                f"M{place * width:.2f} 50v{way * max(5, 42 * amount / tallest):.0f}h{width:g}V50z"
                for place, amount in bins.items()
            )
            paths.append(f'<path class="bars {REPLICATE_TONES[name]}" d="{"".join(bars)}"/>')
        if middle := level.replicates.get(name):
            at = scale.at(middle.median)
            medians.append(f'<line class="median" x1="{at}%" x2="{at}%" y1="50%" y2="{50 + way * 45}%"/>')
    return grid(scale) + stretched("".join(paths)) + "".join(medians)


def _run_order(level: Measurement, values: Values, scale: Scale) -> str:
    """Draw one variant's values in the order in which they were measured."""

    def y(value: float) -> str:
        return f"{8 + 0.84 * scale.down(value / level.median):.1f}"

    paths = []
    for name, found in values.items():
        left, style, total = 1 if name == "a" else 52, REPLICATE_TONES[name], len(found)
        if total <= _MOST_DOTS:
            dots = (
                f"M{left + 47 * (place + 0.5) / total:.1f} {y(value)}h0" for place, value in enumerate(found)
            )
            paths.append(f'<path class="dots {style}" d="{"".join(dots)}"/>')
            continue
        parts = {
            f"{left + 47 * place / (_STRETCHES - 1):.1f}": found[
                place * total // _STRETCHES : (place + 1) * total // _STRETCHES
            ]
            for place in range(_STRETCHES)
        }
        edge = [f"{x} {y(max(part))}" for x, part in parts.items()]
        edge += [f"{x} {y(min(part))}" for x, part in reversed(parts.items())]
        middle = (f"{x} {y(statistics.median(part))}" for x, part in parts.items())
        paths.append(f'<path class="band {style}" d="M{" ".join(edge)}z"/>')
        paths.append(f'<path class="line {style}" d="M{" ".join(middle)}"/>')
    centre = y(level.median)
    rules = f'<line class="unity" x2="100%" y1="{centre}%" y2="{centre}%"/>' + upright(50, "grid")
    return rules + stretched("".join(paths))
