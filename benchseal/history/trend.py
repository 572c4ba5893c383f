"""Read a campaign's history, and the nights that it lacks, from its runs' summaries alone."""

import itertools
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchseal.backfill.records import read_backfills
from benchseal.errors import InputError, suggest
from benchseal.history.acceptance_log import read_accepted
from benchseal.history.alerts import covers, read_alerts, withdrawn_alerts
from benchseal.history.backfilled import with_backfills
from benchseal.history.change_points import LEAST_NIGHTS, find_steps
from benchseal.history.exclusions import read_runs
from benchseal.history.records import (
    CONFIRMS_LABEL,
    NIGHT_LABEL,
    History,
    ListedRun,
    MissedNights,
    Point,
    Step,
    Trend,
    why_left_out,
)
from benchseal.history.regressions import find_regressions
from benchseal.history.series import Series, build_series, excluded_figures, measured_commit
from benchseal.messages import Message, join
from benchseal.output.summaries import Summary
from benchseal.records import Caveat
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store, refuse_newer
from benchseal.text import file_name

_ENOUGH_RUNS = 20
_DEFAULT_MARGIN = 0.02
_DAY, _WEEK = timedelta(days=1), 7
_FEWEST_SKIPS, _SKIPS_PER_NIGHT = 2, 3  # of one weekday, for it to be off the schedule
_WEEKS_RECALLED = 4


def campaign_folder(store: Store, name: str) -> str:
    """Return the name of a campaign's folder in the store, or raise InputError."""
    groups = store.groups()
    for group in (file_name(name), name):
        if group in groups:
            return group
    advice = suggest(name, groups) if groups else Message("empty-store.history")
    raise InputError(join(f"{store.location} has no campaign {name!r}; ", advice))


def read_history(name: str, store: str | Path | None = None) -> History:
    """Return every series of a campaign, with its steps, and the nights that have no result."""
    opened = open_store(store)
    group = campaign_folder(opened, name)
    refuse_newer(opened.runs(group))
    runs, log = read_runs(opened, group), read_alerts(opened, group)
    invalid = withdrawn_alerts(log.alerts, runs)
    alerts = [alert for alert in log.alerts if alert not in invalid]
    listed = [
        ListedRun(
            run_id=run.run_id,
            status=run.status,
            summary=run.summary,
            rerun=CONFIRMS_LABEL in run.labels,
            left_out=excluded_figures(run),
            night=run.labels.get(NIGHT_LABEL),
            claims_hold=all(claim.status == "holds" for claim in run.claims),
        )
        for run in runs
    ]
    trends = [_trend(series, alerts) for series in build_series(runs)]
    joined, accepted = with_backfills(trends, read_backfills(opened, group)), read_accepted(opened, group)
    margin = next((run.margin for run in reversed(runs) if run.status == "complete"), _DEFAULT_MARGIN)
    return History(
        name=runs[-1].name if runs else name,
        runs=len(runs),
        series=joined,
        missed_nights=list(missed_nights(runs, datetime.now(UTC))),
        alerts=alerts,
        warnings=list(_caveats(listed, joined, invalid)),
        withdrawn_alerts=invalid,
        all_runs=listed,
        regressions=[
            each for series in joined for each in find_regressions(series, margin, accepted, log.cleared)
        ],
    )


def _trend(series: Series, alerts: Sequence[Step]) -> Trend:
    nights = series.nights
    found = find_steps([each.value for each in nights], series.figures[-1].run.margin)
    steps = _with_alerts([series.describe(each) for each in found], series, alerts)
    points = [
        Point(
            run_id=each.run.run_id,
            created_at=each.run.created_at,
            commit=commit,
            dirty=dirty,
            value=each.value,
            low=each.low,
            high=each.high,
            rerun=each.rerun,
        )
        for each in series.figures
        for commit, dirty in [measured_commit(each.run, series.subject.variant)]
    ]
    return Trend(subject=series.subject, points=points, steps=steps)


def _with_alerts(found: Sequence[Step], series: Series, alerts: Sequence[Step]) -> list[Step]:
    """Return the steps with what their alerts confirmed, and the alerts in which no step is found any more.

    The commits may have confirmed a step that is too weak for the series to show.
    """
    ids = {each.run.run_id for each in series.figures}
    own = [each for each in alerts if each.subject == series.subject]
    steps, matched = [], []
    for step in found:
        fitting = [
            alert
            for alert in own
            if alert.direction == step.direction
            and alert.last_old_run < step.first_new_run
            and covers(alert, step)
        ]
        matched += fitting
        keys = {"confirmed_by", "culprits"}
        steps.append(step.model_copy(update=fitting[0].model_dump(include=keys)) if fitting else step)
    return steps + [
        each for each in own if each not in matched and {each.last_old_run, each.first_new_run} <= ids
    ]


def _caveats(runs: Sequence[ListedRun], trends: Sequence[Trend], invalid: Sequence[Step]) -> Iterator[Caveat]:
    if unfinished := [run for run in runs if run.status != "complete"]:
        yield Caveat.of(Message("runs-left-out", runs=len(unfinished), newest=unfinished[-1].run_id))
    if partial := [run for run in runs if run.left_out]:
        newest = partial[-1]
        yield Caveat.of(
            Message(
                "figures-left-out",
                runs=len(partial),
                newest=newest.run_id,
                cause=why_left_out(newest.left_out),
            )
        )
    if invalid:
        yield Caveat.of(
            Message(
                "alerts-withdrawn",
                alerts=len(invalid),
                direction=invalid[-1].direction,
                subject=invalid[-1].subject.title,
                date=invalid[-1].created_at[:10],
            )
        )
    if len(machines := {each.subject.machine for each in trends}) > 1:
        yield Caveat.of(Message("several-machines", machines=len(machines)))
    longest = max(
        (sum(not (point.rerun or point.backfill) for point in each.points) for each in trends), default=0
    )
    if 0 < longest < _ENOUGH_RUNS and not any(each.steps for each in trends):
        yield Caveat.of(Message("short-history", runs=longest, least=LEAST_NIGHTS, enough=_ENOUGH_RUNS))


def missed_nights(runs: Sequence[Summary], now: datetime) -> Iterator[MissedNights]:
    """Yield the nights that were due and have no complete run.

    From the first night on, a night is due every day that the schedule does not skip, and counts as missed
    half a day later. Gaps are measured between nights, not by the calendar, so no time zone or clock change
    adds one.
    """
    nights = [run for run in runs if NIGHT_LABEL in run.labels and CONFIRMS_LABEL not in run.labels]
    times = [*(datetime.fromisoformat(run.labels[NIGHT_LABEL]) for run in nights), now]
    gaps = (round((following - began) / _DAY) for began, following in itertools.pairwise(times))
    days = list(itertools.accumulate(gaps, initial=0))
    measured = {day for run, day in zip(nights, days, strict=False) if run.status in ("complete", "running")}
    for run, began, day, following in zip(nights, times, days, days[1:], strict=False):
        if day not in measured:
            moment = began.isoformat(timespec="seconds")
            yield MissedNights(since=moment, until=moment, nights=1, reason=run.summary, run_id=run.run_id)
        off = _days_off(days[:-1], day) if following - day > 1 else set()
        if due := [each - day for each in range(day + 1, following) if each % _WEEK not in off]:
            yield MissedNights(
                since=(began + due[0] * _DAY).isoformat(timespec="seconds"),
                until=(began + due[-1] * _DAY).isoformat(timespec="seconds"),
                nights=len(due),
                reason="no run was started",
            )


def _days_off(days: Sequence[int], around: int) -> set[int]:
    """Return the weekdays that are skipped as a rule. An outage of a week or more is no sign of a rule."""
    near = [day for day in days if abs(day - around) <= _WEEKS_RECALLED * _WEEK]
    kept = Counter(day % _WEEK for day in set(near))
    skipped = Counter(
        day % _WEEK
        for first, last in itertools.pairwise(near)
        if last - first <= _WEEK
        for day in range(first + 1, last)
    )
    return {
        day for day, times in skipped.items() if times >= max(_FEWEST_SKIPS, _SKIPS_PER_NIGHT * kept[day])
    }
