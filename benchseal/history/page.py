"""A history as one offline page."""

from datetime import UTC, datetime, timedelta

from markupsafe import Markup

from benchseal.history.links import Reports
from benchseal.history.records import History, Point, Subject, Trend, why_left_out
from benchseal.output import pages
from benchseal.text import SECONDS_PER

_DOTS = 120  # the newest runs of a series get a dot each; the line covers them all
_ROWS = 30
_HALF_DAY = 43200
_MULTIPLES = (("trillion", 1e12), ("billion", 1e9), ("million", 1e6))
_TONES = {"regression": "bad", "improvement": "good"}


def render_history(history: History, reports: Reports | None = None) -> str:
    """A run leads to its report in `reports`, or else to its row on this page, which says why not."""
    reports = reports or Reports()
    places: dict[str, list[tuple[Trend, Markup]]] = {}
    for series in history.series:
        places.setdefault(series.subject.place, []).append((series, _chart(series, history, reports)))
    steps = sorted((step for each in history.series for step in each.steps), key=lambda step: step.run_id)
    return pages.render(
        "benchseal.history",
        "history.html",
        history=history,
        places=places,
        steps=steps[::-1],
        tones=_TONES,
        rows=_ROWS,
        commit=commit_of,
        reports=reports,
        why_left_out=why_left_out,
    )


def commit_of(point: Point) -> str:
    return point.commit[:8] + ("+changes" if point.dirty else "") if point.commit else "–"


def _seconds(moment: str) -> float:
    return datetime.fromisoformat(moment).timestamp()


def _dates(low: float, high: float) -> pages.Scale:
    """Three labels, which is what fits on a phone."""
    room = max((high - low) / 50, 1)
    low, high = low - room, high + room
    length = timedelta(seconds=high - low)
    form = "%Y-%m-%d" if length.days >= 3 else "%m-%d %H:%M" if length > timedelta(minutes=10) else "%H:%M:%S"
    moments = [low + (high - low) * share for share in (0.12, 0.5, 0.88)]
    return pages.Scale(
        low, high, labels=tuple((at, f"{datetime.fromtimestamp(at, UTC):{form}}") for at in moments)
    )


def _values(subject: Subject, low: float, high: float) -> tuple[pages.Scale, str]:
    """The vertical axis, and the unit for the caption when it would make the labels long."""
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


def _chart(series: Trend, history: History, reports: Reports) -> Markup:
    subject = series.subject
    times = {point.run_id: _seconds(point.created_at) for point in series.points}
    x = _dates(min(times.values()), max(times.values()))
    missed = [
        pages.Span(
            _seconds(each.since) - _HALF_DAY,
            _seconds(each.until) + _HALF_DAY,
            f"Missed {each.dates}: {each.reason}",
            link=reports.link(each.run_id) if each.run_id else "",
        )
        for each in history.missed_nights
        if x.low < _seconds(each.since) < x.high
    ]
    steps = [
        pages.Span(
            times[step.last_old_run],
            times[step.first_new_run],
            step.message,
            _TONES[step.direction],
            reports.link(step.run_id),
        )
        for step in series.steps
    ]
    dots = [
        pages.Marker(
            times[point.run_id],
            f"{subject.format(point.value)} at {commit_of(point)}, run {point.run_id}",
            "c1" if point.rerun else "c0",
            point.value,
            reports.link(point.run_id),
        )
        for point in series.points[-_DOTS:]
    ]
    values = [point.value for point in series.points]
    y, unit = _values(subject, min(values), max(values))
    line = pages.Curve("", [(times[point.run_id], point.value) for point in series.points if not point.rerun])
    return pages.time_chart(
        subject.title,
        [line],
        unit=(f"{unit}, " if unit else "") + f"{subject.better} is better",
        spans=missed + steps,
        markers=dots,
        x=x,
        y=y,
    )
