"""Capturing a proxy's stats as a task."""

from pathlib import Path
from typing import Any

from benchseal import proxy
from benchseal.files import strict_json
from benchseal.tasks.artifacts import publish_markdown
from benchseal.tasks.decorator import cancellable_task
from benchseal.tasks.markdown import escaped, fenced, table
from benchseal.tasks.observer import FlowObserver
from benchseal.text import count, duration, number


def headline(series: proxy.Series) -> str:
    """Summarise a series of captures in one line."""
    length = f" over {duration(series.overall.seconds)}" if series.overall else ""
    respawn = "; the proxy was respawned" if series.respawned else ""
    return f"{count(len(series.captures), 'capture')}{length}{respawn}"


def _changes(difference: proxy.Difference) -> str:
    changes = [("rounds", difference.rounds, difference.rounds_per_second)]
    changes += [(name, change, difference.rates[name]) for name, change in difference.counters.items()]
    rows = [
        (name, "unknown" if change is None else f"{change:,}", "unknown" if rate is None else number(rate))
        for name, change, rate in changes
    ]
    return table(("counter", "change", "per second"), rows)


def _publish(series: proxy.Series) -> None:
    warnings = dict.fromkeys(
        warning.message for cancellable_task in series.differences for warning in cancellable_task.warnings
    )
    parts = [f"**{headline(series)}**", *map(escaped, warnings)]
    if series.overall:
        parts.append(_changes(series.overall))
    parts += ["The last capture:", fenced(strict_json(series.captures[-1].stats))]
    publish_markdown("proxy-stats", "\n\n".join(parts), headline(series))


@cancellable_task("capture")
def capture(
    pid: int, stats_file: str | None, timeout: float, captures: int, interval: float
) -> dict[str, Any]:
    """Capture a proxy's stats `captures` times, and publish them even if the series breaks off."""
    observer, taken = FlowObserver(), []

    def on_capture(each: proxy.Capture) -> None:
        taken.append(each)
        observer.progress(len(taken), captures, (captures - len(taken)) * interval)

    try:
        series = proxy.capture_series(
            pid,
            count=captures,
            interval=interval,
            stats_file=Path(stats_file) if stats_file else None,
            timeout=timeout,
            on_capture=on_capture,
        )
    except proxy.SeriesError as error:
        _publish(error.series)  # captures cannot be taken again
        raise
    _publish(series)
    return series.document()
