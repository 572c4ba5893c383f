"""Each replicate's trials over the machine's load, on one time axis."""

import itertools
import statistics
from collections.abc import Mapping

from markupsafe import Markup

from benchseal.core.observations import Observations
from benchseal.core.trials import Trial
from benchseal.monitor import Track, read_timeline
from benchseal.output.pages import Curve, Marker, Span, downsample, linear_scale, time_chart, time_scale
from benchseal.output.report.markup import REPLICATE_TONES, fill, fold, join, note, short
from benchseal.schemas.ledger import REPLICATES
from benchseal.store.reader import RunReader
from benchseal.text import label

_POINTS = 200
_MOST_SPANS = 100
_HEIGHT = 90
_LEGEND = (
    "Shading shows when trials ran, and a red stroke is one that failed. Of many, the extremes are drawn."
)
_FIRST = ("CPU", "GPU utilisation", "SM clock")  # what most often explains a slow trial


def timeline_html(contents: RunReader, replicates: Mapping[str, Observations]) -> Markup:
    """Draw each replicate's trials above the charts of the machine's resources."""
    attempts = [each for each in contents.attempts if each.path in REPLICATES.values()]
    timelines = [read_timeline(each.folder, _POINTS) for each in attempts]
    tops: dict[str, float] = {}  # both replicates share each chart's axis
    for track in (track for timeline in timelines for track in timeline.tracks):
        tops[track.chart] = max([tops.get(track.chart, 0), *(value or 0 for _, value in track.points)])
    columns = []
    for attempt, timeline in zip(attempts, timelines, strict=True):
        name = attempt.path.rpartition("-")[2]
        trials = [trial for trial in attempt.trials if trial.start is not None]
        markers = _markers(trials, replicates.get(name), REPLICATE_TONES[name])
        charts = {title: tracks for title, tracks in timeline.charts().items() if _has_a_line(tracks)}
        if not charts and not markers:
            continue
        x = time_scale(0, max([timeline.seconds, *map(_end, trials[-1:])]), ticks=5)
        parts, spans = [fill("<h4>{}</h4>", attempt.path)], _spans(trials)
        rest: list[Markup] = []
        if markers:
            values = [0.0, *(marker.value for marker in markers if marker.value is not None)]
            y, unit = linear_scale(min(values), max(values), ticks=4), "% from their own median"
            parts.append(time_chart("Trials", [], unit=unit, markers=markers, x=x, y=y, height=_HEIGHT))
        for title, tracks in charts.items():
            chart = time_chart(
                title,
                [Curve(track.name, track.points) for track in tracks],
                unit=tracks[0].unit,
                spans=spans if title in _FIRST else (),
                x=x,
                y=linear_scale(0, tops[title], ticks=4),
                height=_HEIGHT,
            )
            (parts if title in _FIRST else rest).append(chart)
        if rest:
            parts.append(fold("Memory and other resources", join(rest), shown=len(parts) == 1))
        columns.append(fill("<div>{}</div>", join(parts)))
    legend = note("" if contents.campaign.kind.orders_own_trials else _LEGEND)
    return fill('{}<div class="columns">{}</div>', legend, join(columns)) if columns else Markup()


def _has_a_line(tracks: list[Track]) -> bool:
    """Whether any track has enough points to draw."""
    return any(sum(value is not None for _, value in track.points) > 2 for track in tracks)


def _end(trial: Trial) -> float:
    """Return the second at which a trial ended."""
    return (trial.start or 0) + (trial.wall or 0)


def _name(trial: Trial) -> str:
    """Name a trial by its variant and case."""
    return short(trial.variant + (f" at {label(trial.case)}" if trial.case else ""), 80)


def _spans(trials: list[Trial]) -> list[Span]:
    """Return the time span of each trial, or when they are too many, of each case's run of them."""
    if len(trials) <= _MOST_SPANS:
        return [Span(trial.start or 0, _end(trial), _name(trial)) for trial in trials]
    stretches = [list(found) for _, found in itertools.groupby(trials, key=lambda trial: trial.case)]
    if len(stretches) > _MOST_SPANS:
        return [Span(trials[0].start or 0, _end(trials[-1]), "trials")]
    return [
        Span(each[0].start or 0, _end(each[-1]), short(label(each[0].case)) or "trials") for each in stretches
    ]


def _markers(trials: list[Trial], series: Observations | None, style: str) -> list[Marker]:
    """Mark the first metric of every trial, or of each stretch's extremes, and the trials that failed."""
    failed = [
        Marker(trial.start or 0, f"{_name(trial)}: {trial.status}", "bad")
        for trial in trials
        if trial.status != "ok"
    ]
    points: list[tuple[float, float, Trial]] = []
    if series and trials:
        firsts = {subject.trial_case: key for key, subject in reversed(series.subjects.items())}
        for (case, variant), found in series.trials.items():
            if case in firsts and (values := series.of(firsts[case], variant)):
                if not (median := statistics.median(values.values())):
                    continue  # a count of zero
                points += [
                    (trial.start, 100 * (values[trial.block] / median - 1), trial)
                    for trial in found
                    if trial.start is not None and trial.block in values
                ]
    points.sort(key=lambda point: point[0])
    kept = [
        points[int(place)]
        for place, _ in downsample(range(len(points)), [point[1] for point in points], _POINTS)
    ]
    drawn = [Marker(start, _name(trial), style, value) for start, value, trial in kept]
    return drawn + failed[:: len(failed) // _MOST_SPANS + 1]
