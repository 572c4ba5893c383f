"""Put backfilled commits and nights into one series.

A backfill knows ratios between commits, and a night knows one commit's figure on the machine as it then was.
No step is ever sought between the two: backfilled steps come from runs of both commits, and nightly steps
from nights alone. To draw them as one line, the ratios are scaled to the nights that measured their commits.
"""

import bisect
import statistics
from collections.abc import Mapping, Sequence

from benchseal.backfill.records import Backfill, BackfilledSeries, BackfilledStep
from benchseal.history.records import Point, SeriesSubject, Step, Trend
from benchseal.history.series import series_key


def with_backfills(trends: Sequence[Trend], backfills: Sequence[Backfill]) -> list[Trend]:
    """Return the nights' series, each with its newest backfill, and then the other backfilled series."""
    joined = {series_key(each.subject): each for each in trends}
    done = set()
    for backfill in backfills:
        for series in backfill.series:
            subject = _subject_of(backfill, series)
            if (key := series_key(subject)) not in done:
                done.add(key)
                nights = joined.get(key) or Trend(subject=subject, points=[], steps=[])
                if series.reference_value or _level_of_nights(nights.points, backfill, series):
                    joined[key] = _join(nights, backfill, series)
    return [_with_places(each) for each in joined.values()]


def _subject_of(backfill: Backfill, series: BackfilledSeries) -> SeriesSubject:
    """Return the subject of the nightly series that continues a backfilled one."""
    return SeriesSubject(
        **backfill.model_dump(include={"machine", "settings", "variant"}),
        **series.model_dump(include={"case", "metric", "unit", "better"}),
        baseline=None,
    )


def _join(nights: Trend, backfill: Backfill, series: BackfilledSeries) -> Trend:
    place_of = backfill.places()
    level = _level_of_nights(nights.points, backfill, series)
    scale = level or series.reference_value or 1
    placed = [
        (
            place_of[each.commit],
            Point(
                run_id=each.run_id,
                created_at=backfill.commits[place_of[each.commit]].date,
                commit=each.commit,
                dirty=False,
                value=scale * each.ratio,
                low=each.low and scale * each.low,
                high=each.high and scale * each.high,
                rerun=False,
                backfill=backfill.runs_name,
                ratio=each.ratio,
            ),
        )
        for each in series.points
    ]
    place_of_run = _places_of_nights(nights.points, backfill, place_of)
    placed += [(place_of_run[each.run_id], each) for each in nights.points]
    points = [
        point.model_copy(
            update=backfill.commits[place_of[point.commit]].model_dump(include={"title", "tags"})
        )
        if point.commit in place_of
        else point
        for _, point in sorted(placed, key=lambda pair: pair[0])
    ]
    steps, earlier = list(nights.steps), []
    for found in series.steps:
        step = _describe_step(backfill, series, found, scale)
        span = place_of[found.parent], place_of[found.commit]
        for index, nightly in enumerate(steps):
            old, new = place_of_run[nightly.last_old_run], place_of_run[nightly.first_new_run]
            if nightly.direction == step.direction and old < span[1] and span[0] < new:  # the same step
                culprits = list(dict.fromkeys(nightly.culprits + step.culprits))
                known = {"culprits": culprits, "confirmed_by": nightly.confirmed_by or step.confirmed_by}
                steps[index] = nightly.model_copy(update=known)
                break
        else:
            earlier.append(step)
    return Trend(
        subject=nights.subject,
        points=points,
        steps=earlier + steps,
        has_gap=bool(nights.points) and level is None,
    )


def _level_of_nights(nights: Sequence[Point], backfill: Backfill, series: BackfilledSeries) -> float | None:
    """Return the reference commit's figure by the nights within the backfill, or None if there are none."""
    place_of = backfill.places()
    places = [place_of[each.commit] for each in series.points]
    levels = [
        night.value / series.points[bisect.bisect_right(places, place_of[night.commit]) - 1].ratio
        for night in nights
        if night.commit and not night.dirty and places[0] <= place_of.get(night.commit, -1) <= places[-1]
    ]
    return statistics.median(levels) if levels else None


def _places_of_nights(
    nights: Sequence[Point], backfill: Backfill, place_of: Mapping[str, int]
) -> dict[str, int]:
    """Return the place among the commits after which each night is drawn. The nights keep their order."""
    places, place = {}, -1
    for night in nights:
        is_older = night.created_at < backfill.commits[-1].date
        place = max(place, place_of.get(night.commit or "", place if is_older else len(place_of)))
        places[night.run_id] = place
    return places


def _describe_step(backfill: Backfill, series: BackfilledSeries, step: BackfilledStep, scale: float) -> Step:
    """Return a backfilled step as a history reports it. `scale` is the reference commit's figure."""
    commits = f"{step.parent[:12]}..{step.commit[:12]}"
    before = scale * next((each.ratio for each in series.points if each.commit == step.parent), 1)
    return Step(
        subject=_subject_of(backfill, series),
        direction=step.direction,
        before=before,
        after=before * step.ratio,
        change=step.ratio - 1,
        run_id=step.run_id,
        created_at=next(each.date for each in backfill.commits if each.commit == step.commit),
        last_old_run=step.run_id,
        first_new_run=step.run_id,
        commit_range=commits,
        cause=f"Commit: {step.culprit[:12]} ({step.title})."
        if step.culprit
        else f"Commits: {commits} (for git log).",
        confirmed_by=step.run_id,
        culprits=[step.culprit] if step.culprit else [],
        backfill=backfill.runs_name,
    )


def _with_places(trend: Trend) -> Trend:
    """Give each step the indices of the points at its two ends, and sort the steps by them."""
    index_of = {
        (point.commit or "")[:12] if point.backfill else point.run_id: index
        for index, point in enumerate(trend.points)
    }
    steps = []
    for step in trend.steps:
        old, new = step.last_old_run, step.first_new_run
        if step.backfill:
            old, _, new = (step.commit_range or "").partition("..")
        steps.append(step.model_copy(update={"places": (index_of[old], index_of[new])}))
    return trend.model_copy(update={"steps": sorted(steps, key=lambda step: step.places or ())})
