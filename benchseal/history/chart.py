"""Draw one series: over time, or in commit order if it has backfilled points."""

from collections.abc import Callable, Sequence
from datetime import UTC, datetime, timedelta

from markupsafe import Markup

from benchseal.history.records import History, Point, SeriesSubject, Step, Trend
from benchseal.output import pages
from benchseal.text import SECONDS_PER

_MOST_DOTS = 120  # the newest nights of a series get a dot each; the line covers them all
_HALF_DAY = 43200
_MULTIPLES = (("trillion", 1e12), ("billion", 1e9), ("million", 1e6))
_LABEL_CHARS, _LABEL_SHARE = 9, 0.28  # a label of that length takes this share of the axis on a phone


def commit_label(point: Point) -> str:
    """Return a point's short commit id, marked if the work tree had changes."""
    return point.commit[:8] + ("+changes" if point.dirty else "") if point.commit else "–"


def step_status(history: History, step: Step) -> tuple[str, str]:
    """Return the word for what has become of a step, and the tone that it is drawn in."""
    if (regression := history.regression_of(step)) is None:
        return "improvement", "good"
    return regression.label, "bad" if regression.is_open else "warn"


def newest_points(series: Trend, nights: int) -> list[tuple[int, Point]]:
    """Return every backfilled point and the newest of the others, with their indices."""
    older = set([index for index, point in enumerate(series.points) if not point.backfill][:-nights])
    return [(index, point) for index, point in enumerate(series.points) if index not in older]


def draw_series(series: Trend, history: History, link: Callable[[str], str]) -> Markup:
    """Return the chart of a series. `link` gives the URL that a run's id leads to."""
    subject, points = series.subject, series.points
    if any(point.backfill for point in points):
        places, missed = [float(index) for index in range(len(points))], []
        x = _commit_axis(points)
    else:
        places = [_seconds(point.created_at) for point in points]
        x = _time_axis(min(places), max(places))
        missed = [
            pages.Span(
                _seconds(each.since) - _HALF_DAY,
                _seconds(each.until) + _HALF_DAY,
                f"Missed {each.dates}: {each.reason}",
                link=link(each.run_id) if each.run_id else "",
            )
            for each in history.missed_nights
            if x.low < _seconds(each.since) < x.high
        ]
    steps = [
        pages.Span(places[old], places[new], step.message, step_status(history, step)[1], link(step.run_id))
        for step in series.steps
        for old, new in [series.ends(step)]
    ]
    dots = [
        pages.Marker(
            places[index],
            _describe(subject, point),
            "c3" if point.backfill else "c1" if point.rerun else "c0",
            point.value,
            link(point.run_id),
        )
        for index, point in newest_points(series, _MOST_DOTS)
    ]
    tags = [
        pages.Marker(at, ", ".join(point.tags))
        for at, point in zip(places, points, strict=True)
        if point.tags
    ]
    values = [point.value for point in points]
    y, unit = _value_axis(subject, min(values), max(values))
    return pages.time_chart(
        subject.title,
        [_line(series, places)],
        unit=(f"{unit}, " if unit else "") + f"{subject.better} is better",
        spans=missed + steps,
        markers=tags + dots,
        x=x,
        y=y,
    )


def _describe(subject: SeriesSubject, point: Point) -> str:
    commit = " ".join(filter(None, [commit_label(point), *point.tags, point.title and f"“{point.title}”"]))
    return f"{subject.format(point.value)} at {commit}, run {point.run_id}"


def _line(series: Trend, places: Sequence[float]) -> pages.Curve:
    """Join the points, but not a backfilled one to a night if their levels cannot be compared."""
    line: list[tuple[float, float | None]] = []
    for index, point in enumerate(series.points):
        if series.has_gap and index and point.backfill != series.points[index - 1].backfill:
            line.append((places[index], None))
        if not point.rerun:
            line.append((places[index], point.value))
    return pages.Curve("", line)


def _commit_axis(points: Sequence[Point]) -> pages.Scale:
    """Return an axis with one place for each point. Tags are labelled first, the newest before the others."""
    last = len(points) - 1
    room = max(last, 1) / 25
    tagged = [(index, point.tags[0]) for index, point in enumerate(points) if point.tags]
    plain = [(index, (points[index].commit or "")[:7]) for index in (last, 0, last // 2)]
    labels: dict[float, str] = {}
    for index, name in [*tagged[::-1], *plain]:
        if all(abs(index - other) >= _LABEL_SHARE * (last + 2 * room) for other in labels):
            labels[index] = name if len(name) <= _LABEL_CHARS else "…" + name[1 - _LABEL_CHARS :]
    return pages.Scale(-room, last + room, labels=tuple(sorted(labels.items())))


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _time_axis(low: float, high: float) -> pages.Scale:
    """Return the time axis. It has three labels, which is what fits on a phone."""
    room = max((high - low) / 50, 1)
    low, high = low - room, high + room
    length = timedelta(seconds=high - low)
    form = "%Y-%m-%d" if length.days >= 3 else "%m-%d %H:%M" if length > timedelta(minutes=10) else "%H:%M:%S"
    moments = [low + (high - low) * share for share in (0.12, 0.5, 0.88)]
    return pages.Scale(
        low, high, labels=tuple((at, f"{datetime.fromtimestamp(at, UTC):{form}}") for at in moments)
    )


def _value_axis(subject: SeriesSubject, low: float, high: float) -> tuple[pages.Scale, str]:
    """Return the vertical axis, and the unit for the caption when it would make the labels long."""
    room = max(abs(high + low) * 0.025 - (high - low) / 2, 0)  # a steady series should look steady
    low, high = low - room, high + room
    if subject.baseline or subject.unit in (*SECONDS_PER, "B", "bytes"):
        return pages.linear_scale(low, high, ticks=4, label=subject.format), ""
    word, factor = next((each for each in _MULTIPLES if max(-low, high) >= each[1]), ("", 1))
    scale = pages.linear_scale(low / factor, high / factor, ticks=4)
    labels = tuple((value * factor, label) for value, label in scale.labels)
    return pages.Scale(
        scale.low * factor, scale.high * factor, labels=labels
    ), f"{word} {subject.unit}".strip()
