"""The monitor's HTML report. Its size is bounded, however long the run."""

import shlex
from datetime import datetime, timedelta

from benchseal.monitor.records import Period, Summary
from benchseal.monitor.summary import HIGH_PCT, LOW_PCT, MERGE_SECONDS
from benchseal.monitor.timeline import COLUMNS, Column, Timeline
from benchseal.output.pages import Curve, Span, render, time_chart, time_scale

_LISTED_PERIODS = 30


def render_report(summary: Summary, timeline: Timeline) -> str:
    """Return the page for a monitor's run, with its charts and its periods of full or empty memory."""
    periods = [(device.name, period) for device in summary.devices for period in device.periods]
    periods.sort(key=lambda item: (item[1].kind != "high", item[1].start_seconds - item[1].end_seconds))
    listed = sorted(periods[:_LISTED_PERIODS], key=lambda item: item[1].start_seconds)
    spans = [_span(name, period) for name, period in listed if period.kind == "high"]
    axis = time_scale(0, summary.seconds)
    charts = [
        time_chart(
            title,
            [Curve(track.name, track.points) for track in tracks],
            unit=tracks[0].unit,
            spans=spans if tracks[0].column == "memory_used_mb" else (),
            x=axis,
        )
        for title, tracks in timeline.charts().items()
    ]
    started = datetime.fromisoformat(summary.started)
    return render(
        "benchseal.monitor",
        "report.html",
        summary=summary,
        command=shlex.join(summary.command or ()),
        charts=charts,
        columns={**COLUMNS[summary.backend], "memory_util_pct": Column("Share of memory in use", "", "%")},
        periods=listed,
        unlisted=len(periods) - len(listed),
        limits={"high": HIGH_PCT, "low": LOW_PCT, "gap": MERGE_SECONDS},
        clock=lambda seconds: f"{started + timedelta(seconds=seconds):%Y-%m-%d %H:%M:%S}",
    )


def _span(device: str, period: Period) -> Span:
    return Span(
        period.start_seconds, period.end_seconds, f"{device}: memory up to {period.extreme_pct:g}%", "bad"
    )
