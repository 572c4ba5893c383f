"""A campaign's history, from its runs' summaries alone."""

from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from pathlib import Path

from benchseal.errors import InputError, suggest
from benchseal.history.alerts import covers, read_alerts, withdrawn
from benchseal.history.change_points import PERSISTENCE, find_steps
from benchseal.history.exclusions import read_runs
from benchseal.history.missed_nights import missed_nights
from benchseal.history.records import (
    CONFIRMS,
    History,
    ListedRun,
    Point,
    Step,
    Trend,
    why_left_out,
)
from benchseal.history.series import Track, left_out, source_of, tracks_of
from benchseal.records import Caveat
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store, refuse_newer
from benchseal.text import count, file_name

_ENOUGH_RUNS = 20


def group_of(store: Store, name: str) -> str:
    """The folder of a campaign that the store has."""
    groups = store.groups()
    for group in (file_name(name), name):
        if group in groups:
            return group
    advice = suggest(name, groups) if groups else "it holds no runs. Pick a store with --store"
    raise InputError(f"{store.location} has no campaign {name!r}; {advice}")


def read_history(name: str, store: str | Path | None = None) -> History:
    """Every series of a campaign, with its steps, and the nights that have no result."""
    opened = open_store(store)
    group = group_of(opened, name)
    refuse_newer(opened.runs(group))
    runs, raised = read_runs(opened, group), read_alerts(opened, group)
    void = withdrawn(raised, runs)
    alerts = [alert for alert in raised if alert not in void]
    listed = [
        ListedRun(
            run_id=run.run_id,
            status=run.status,
            summary=run.summary,
            rerun=CONFIRMS in run.labels,
            left_out=left_out(run),
        )
        for run in runs
    ]
    series = [_series(track, alerts) for track in tracks_of(runs)]
    return History(
        name=runs[-1].name if runs else name,
        runs=len(runs),
        series=series,
        missed_nights=list(missed_nights(runs, datetime.now(UTC))),
        alerts=alerts,
        warnings=list(_caveats(listed, series, void)),
        withdrawn_alerts=void,
        all_runs=listed,
    )


def _series(track: Track, alerts: Sequence[Step]) -> Trend:
    nights = track.nights
    found = find_steps([each.value for each in nights], track.readings[-1].run.margin)
    steps = []
    for step in map(track.describe, found):
        reruns = (
            alert.confirmed_by
            for alert in alerts
            if alert.direction == step.direction
            and alert.last_old_run < step.first_new_run
            and covers(alert, step)
        )
        steps.append(step.model_copy(update={"confirmed_by": next(reruns, None)}))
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
        for each in track.readings
        for commit, dirty in [source_of(each.run, track.subject.variant)]
    ]
    return Trend(subject=track.subject, points=points, steps=steps)


def _caveats(runs: Sequence[ListedRun], series: Sequence[Trend], void: Sequence[Step]) -> Iterator[Caveat]:
    if unfinished := [run for run in runs if run.status != "complete"]:
        yield Caveat(
            code="runs-left-out",
            message=f"{count(len(unfinished), 'run')} did not complete and gave no figures; "
            f"the newest is {unfinished[-1].run_id}. `benchseal list` says why.",
        )
    if unsound := [run for run in runs if run.left_out]:
        newest = unsound[-1]
        yield Caveat(
            code="figures-left-out",
            message=f"{count(len(unsound), 'run')} had figures that cannot win, and those are in no series. "
            f"The newest is {newest.run_id} ({why_left_out(newest.left_out)}).",
        )
    if void:
        yield Caveat(
            code="alerts-withdrawn",
            message=f"{count(len(void), 'alert')} rested on figures that cannot win. Disregard what was "
            f"reported; the newest was the {void[-1].direction} of {void[-1].subject.title} "
            f"around {void[-1].created_at[:10]}.",
        )
    if len(machines := {each.subject.machine for each in series}) > 1:
        yield Caveat(
            code="several-machines",
            message=f"The runs come from {len(machines)} machines, whose series are kept apart. "
            'To join runners that are alike, give the campaign `machine = "LABEL"`.',
        )
    longest = max((sum(not point.rerun for point in each.points) for each in series), default=0)
    if 0 < longest < _ENOUGH_RUNS and not any(each.steps for each in series):
        yield Caveat(
            code="short-history",
            message=f"The longest series has {count(longest, 'run')}. A step needs {PERSISTENCE} on each "
            f"side, and only large ones show before about {_ENOUGH_RUNS}, so finding none says little yet.",
        )
