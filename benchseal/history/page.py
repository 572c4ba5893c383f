"""Render a history as one offline HTML page."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from datetime import UTC, datetime, timedelta
from pathlib import Path

from markupsafe import Markup

from benchseal.config.shell import display
from benchseal.history.records import History, Point, SeriesSubject, Trend, why_left_out
from benchseal.history.trend import campaign_folder
from benchseal.output import pages
from benchseal.output.pages import folder_url
from benchseal.output.summaries import summary_ids
from benchseal.schemas import documents
from benchseal.store.lookup import open_store
from benchseal.text import SECONDS_PER

_MOST_DOTS = 120  # the newest runs of a series get a dot each; the line covers them all
_MOST_ROWS = 30
_HALF_DAY = 43200
_MULTIPLES = (("trillion", 1e12), ("billion", 1e9), ("million", 1e6))
_TONES = {"regression": "bad", "improvement": "good"}


@dataclass(frozen=True)
class ReportLinks:
    """Where each run's report is, by run id.

    A run that no link can reach has the command that gives its report, unless it was pruned.
    """

    urls: Mapping[str, str] = field(default_factory=dict)
    commands: Mapping[str, str] = field(default_factory=dict)
    pruned: Set[str] = frozenset()

    def link(self, run_id: str) -> str:
        """Return the URL of a run's report, or else of its row on the page."""
        return self.urls.get(run_id) or f"#run-{run_id}"


def report_links(name: str, store: str | Path | None, url: str | None) -> ReportLinks:
    """Return the links to a campaign's reports.

    `url` leads from the page to STORE/NAME/ and ends in a slash. With None, no report is linked.
    """
    opened = open_store(store)
    group = campaign_folder(opened, name)
    runs = opened.runs(group)
    # A bucket is spared a listing for each run that has a summary, which is written once it is sealed.
    remote = opened.location.startswith("s3://")
    summarised = set(opened.names(f"{group}/.summaries")) if remote else set()
    urls = {
        run.id: f"{url}{run.id}/data/{documents.REPORT}"
        for run in runs
        if url is not None
        and (f"{run.id}.json" in summarised or documents.REPORT in opened.names(f"{run.key}/data"))
    }
    commands = {run.id: f"benchseal report {display([run.location])}" for run in runs if run.id not in urls}
    return ReportLinks(urls, commands, set(summary_ids(opened, group)) - {run.id for run in runs})


def report_links_for_file(name: str, store: str | Path | None, page: Path) -> ReportLinks:
    """Return the links for a page on this machine's disk, from which a browser cannot reach a bucket."""
    opened = open_store(store)
    if opened.location.startswith("s3://"):
        return report_links(name, store, None)
    return report_links(name, store, folder_url(opened.root / campaign_folder(opened, name), page.parent))


def render_history(history: History, reports: ReportLinks | None = None) -> str:
    """Return the page. Each run links to its report, or else to its row, which says why it has none."""
    reports = reports or ReportLinks()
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
        rows=_MOST_ROWS,
        commit=commit_label,
        reports=reports,
        why_left_out=why_left_out,
    )


def commit_label(point: Point) -> str:
    """Return a point's short commit id, marked if the work tree had changes."""
    return point.commit[:8] + ("+changes" if point.dirty else "") if point.commit else "–"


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


def _chart(series: Trend, history: History, reports: ReportLinks) -> Markup:
    subject = series.subject
    times = {point.run_id: _seconds(point.created_at) for point in series.points}
    x = _time_axis(min(times.values()), max(times.values()))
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
            f"{subject.format(point.value)} at {commit_label(point)}, run {point.run_id}",
            "c1" if point.rerun else "c0",
            point.value,
            reports.link(point.run_id),
        )
        for point in series.points[-_MOST_DOTS:]
    ]
    values = [point.value for point in series.points]
    y, unit = _value_axis(subject, min(values), max(values))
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
