"""Time-series charts whose size does not depend on the number of samples."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from markupsafe import Markup

from benchseal.output.pages.scales import Scale, linear_scale, time_scale
from benchseal.output.pages.templates import render

Point = tuple[float, float | None]
_MOST_POINTS = 600  # of one line
COLOURS = 8  # the classes c0 to c7 in style.css
_CHARACTER_PIXELS = 7.5  # a digit of an axis label, in the widest of the usual system fonts


class Curve(NamedTuple):
    """A line. `points` are in order of time, and a value of None breaks the line."""

    name: str
    points: Sequence[Point]


class Span(NamedTuple):
    """A shaded stretch of time. `tone` is a colour class: c0 to c7, good, bad, warn or muted."""

    start: float
    end: float
    label: str = ""
    tone: str = "muted"
    link: str = ""


class Marker(NamedTuple):
    """A moment: a dot at `value`, or without one a short stroke on the time axis."""

    at: float
    label: str = ""
    tone: str = "muted"
    value: float | None = None
    link: str = ""


def downsample(times: Sequence[float], values: Sequence[float | None], points: int = 300) -> list[Point]:
    """Keep at most `points` samples, or 4 if that is more, with both ends and every stretch's extremes."""
    total = len(times)
    if total <= max(points, 4):
        kept: Sequence[int] = range(total)
    else:
        stretches = max(points, 4) // 2 - 1
        chosen = {0, total - 1}
        for stretch in range(stretches):
            start = stretch * total // stretches
            part = values[start : (stretch + 1) * total // stretches]
            known = [value for value in part if value is not None and value == value]
            extremes = (part.index(min(known)), part.index(max(known))) if known else (0,)
            chosen.update(start + offset for offset in extremes)
        kept = sorted(chosen)
    return [(times[index], _finite(values[index])) for index in kept]


def _finite(value: float | None) -> float | None:
    """Return a value, or None if it cannot be drawn."""
    return value if value is not None and math.isfinite(value) else None


def _path(points: Sequence[Point], x: Scale, y: Scale) -> str:
    """Return the SVG path through the points, with a gap at each missing value."""
    steps = []
    drawing = False
    for moment, value in points:
        if value is not None:
            place = f"{x.at(moment):g} {y.down(value):g}"
            steps.append(f"L{place}" if drawing else f"M{place}h0")  # h0 shows a lone sample as a dot
        drawing = value is not None
    return "".join(steps)


def time_chart(
    title: str,
    series: Sequence[Curve],
    *,
    unit: str = "",
    spans: Sequence[Span] = (),
    markers: Sequence[Marker] = (),
    x: Scale | None = None,
    y: Scale | None = None,
    height: int = 150,
) -> Markup:
    """Draw a `<figure>` with lines over time. Of many points, each line keeps the extremes."""
    lines = [
        downsample([p[0] for p in line.points], [p[1] for p in line.points], _MOST_POINTS) for line in series
    ]
    if x is None:
        moments = [moment for line in lines for moment, _ in line] + [marker.at for marker in markers]
        moments += [edge for span in spans for edge in (span.start, span.end)]
        x = time_scale(min(moments, default=0), max(moments, default=0))
    if y is None:
        values = [0.0, *(value for line in lines for _, value in line if value is not None)]
        values += [marker.value for marker in markers if marker.value is not None]
        y = linear_scale(min(values), max(values))
    drawn = [
        {"name": line.name, "tone": f"c{index % COLOURS}", "path": _path(kept, x, y)}
        for index, (line, kept) in enumerate(zip(series, lines, strict=True))
    ]
    layers = {
        "lines": drawn,
        "spans": spans,
        "markers": markers,
        "linked": any(each.link for each in spans) or any(each.link for each in markers),
        "label_pixels": math.ceil(max((len(tick.label) for tick in y.ticks), default=0) * _CHARACTER_PIXELS),
    }
    return Markup(
        render(
            "benchseal.output.pages",
            "time_chart.html",
            title=title,
            unit=unit,
            x=x,
            y=y,
            height=height,
            **layers,
        )
    )
