"""Which steps are new tonight, and the store's record of those that have been reported."""

import json
from collections.abc import Sequence
from typing import NamedTuple

from benchseal.analysis.summaries import Summary, summary_ids
from benchseal.files import strict_json
from benchseal.history.records import Step
from benchseal.history.soundness import read_runs
from benchseal.history.tracks import key_of, left_out, tracks_of
from benchseal.records import DamagedError, Versioned, parse
from benchseal.stats import changes
from benchseal.store.folder import Store

_RUNS_READ = 400  # far more nights than a test reaches back, even where a few machines share a campaign


class Alerts(Versioned):
    alerts: list[Step] = []


class Suspect(NamedTuple):
    """A step that awaits its rerun."""

    step: Step
    levels: changes.ChangePoint


def _key(group: str) -> str:
    return f"{group}/.alerts.json"


def _decode(store: Store, group: str, data: bytes | None) -> list[Step]:
    if data is None:
        return []
    source = store.locate(_key(group))
    try:
        return parse(Alerts, json.loads(data), source).alerts
    except (ValueError, DamagedError):
        raise DamagedError(
            f"{source} is damaged, so nobody can tell which steps were reported. "
            "Restore it, or delete it and expect the newest step of each series once more."
        ) from None


def read_alerts(store: Store, group: str) -> list[Step]:
    return _decode(store, group, store.read(_key(group)))


def withdrawn(alerts: Sequence[Step], runs: Sequence[Summary]) -> list[Step]:
    """The alerts that rest on a figure that cannot win. They tell of no step, and hold back no alert."""
    cited = {run_id for alert in alerts for run_id in _cited(alert)}
    unsound = {
        (run.run_id, key_of(each.subject)) for run in runs if run.run_id in cited for each in left_out(run)
    }
    return [
        alert
        for alert in alerts
        if any((run_id, key_of(alert.subject)) in unsound for run_id in _cited(alert))
    ]


def _cited(alert: Step) -> set[str]:
    return {alert.last_old_run, alert.run_id, alert.first_new_run, alert.confirmed_by or alert.run_id}


def _unreported(store: Store, group: str, steps: Sequence[Step], known: Sequence[Step]) -> list[Step]:
    covering = [alert for alert in known if any(covers(alert, step) for step in steps)]
    ids = sorted({run_id for alert in covering for run_id in _cited(alert)})
    void = withdrawn(covering, read_runs(store, group, ids))
    return [step for step in steps if not any(covers(each, step) for each in covering if each not in void)]


def covers(alert: Step, step: Step) -> bool:
    """Whether an alert has told of this step. A step's estimated night wanders as nights are added."""
    if key_of(alert.subject) != key_of(step.subject):
        return False
    return step.run_id <= (alert.confirmed_by or "" if alert.direction == step.direction else alert.run_id)


def suspects(store: Store, group: str, run_id: str) -> list[Suspect]:
    """The steps that still stand with this run, and that nobody has been told about."""
    ids = [each for each in summary_ids(store, group) if each <= run_id][-_RUNS_READ:]
    known, found = read_alerts(store, group), []
    for track in tracks_of(read_runs(store, group, ids)):
        nights = track.nights
        if not nights or nights[-1].run.run_id != run_id:
            continue
        if levels := changes.standing_step([each.value for each in nights], nights[-1].run.margin):
            found.append(Suspect(track.describe(levels), levels))
    new = _unreported(store, group, [each.step for each in found], known)
    return [each for each in found if each.step in new]


def confirm(
    store: Store, group: str, suspected: Sequence[Suspect], rerun_id: str
) -> tuple[list[Step], list[Step]]:
    """The steps to report and those that the rerun did not show. Only one caller ever gets a step."""
    values = {
        key_of(track.subject): track.readings[0].value
        for track in tracks_of(read_runs(store, group, [rerun_id]))
    }
    shown, unconfirmed = [], []
    for step, levels in suspected:
        value = values.get(key_of(step.subject))
        if value is not None and levels.shows(value):
            shown.append(step.model_copy(update={"confirmed_by": rerun_id}))
        else:
            unconfirmed.append(step)
    if not shown:
        return [], unconfirmed

    def add(old: bytes | None) -> bytes:
        known = _decode(store, group, old)
        new = _unreported(store, group, shown, known)
        return strict_json(Alerts(alerts=known + new).document()).encode()

    recorded = _decode(store, group, store.update(_key(group), add))
    return [step for step in recorded if step.confirmed_by == rerun_id], unconfirmed
