"""Find the steps that are new tonight, and record in the store those that have been reported."""

import itertools
import json
import statistics
from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchseal.files import strict_json
from benchseal.history import change_points
from benchseal.history.exclusions import read_runs
from benchseal.history.records import Step
from benchseal.history.series import Series, build_series, excluded_figures, series_key
from benchseal.output.summaries import Summary, summary_ids
from benchseal.records import DamagedError, Versioned, parse
from benchseal.store.folder import Store

_RUNS_READ = 400  # far more nights than a test reaches back, even where a few machines share a campaign
# Correlated nights can look like a step of fewer standard deviations than this, unless the step has this
# many nights on each side.
_FAINT_DEVIATIONS, _SETTLED_NIGHTS = 4.0, 21
_NIGHTS_BEFORE, _MOST_CLEARED = 60, 500


class AlertLog(Versioned):
    """The content of a campaign's `.alerts.json`."""

    alerts: list[Step] = []
    cleared: list[Step] = []  # faint steps that their commits did not show, so as not to measure those again


class SuspectedStep(NamedTuple):
    """A step that awaits its rerun."""

    step: Step
    levels: change_points.ChangePoint
    is_faint: bool = False
    is_hint: bool = False  # too weak to report unless its commits show it
    is_dirty: bool = False  # its commits are not all that changed
    is_unchanged: bool = False  # the commit, the frozen inputs and the hardware are as they were


def is_faint(values: Sequence[float], step: change_points.ChangePoint) -> bool:
    """Whether a step is so small that noise lasting several nights could have made it."""
    before = values[max(0, step.night - _NIGHTS_BEFORE) : step.night]
    # The mean jump from one night to the next, which an earlier step hardly touches, is 1.13 deviations.
    noise = statistics.fmean(abs(late - early) for early, late in itertools.pairwise(before)) / 1.13
    allowance = 1 + 10 / len(before)  # a few nights can understate it
    is_settled = min(step.night, len(values) - step.night) >= _SETTLED_NIGHTS
    return abs(step.after - step.before) < _FAINT_DEVIATIONS * allowance * noise and not is_settled


def _suspect(series: Series, levels: change_points.ChangePoint, *, is_hint: bool) -> SuspectedStep:
    (old, new), (first, last) = series.around(levels), series.sources(levels)
    is_dirty = first.dirty or last.dirty or old.hardware != new.hardware
    return SuspectedStep(
        series.describe(levels),
        levels,
        is_hint or is_faint([each.value for each in series.nights], levels),
        is_hint,
        is_dirty,
        bool(first.commit) and first == last and old.inputs_sha256 == new.inputs_sha256 and not is_dirty,
    )


def _key(group: str) -> str:
    return f"{group}/.alerts.json"


def _decode(store: Store, group: str, data: bytes | None) -> AlertLog:
    if data is None:
        return AlertLog()
    source = store.locate(_key(group))
    try:
        return parse(AlertLog, json.loads(data), source)
    except (ValueError, DamagedError):
        raise DamagedError(
            f"{source} is damaged, so nobody can tell which steps were reported. "
            "Restore it, or delete it and expect the newest step of each series once more."
        ) from None


def read_alerts(store: Store, group: str) -> AlertLog:
    """Return the steps that have been reported for a campaign, and those that were cleared."""
    return _decode(store, group, store.read(_key(group)))


def withdrawn_alerts(alerts: Sequence[Step], runs: Sequence[Summary]) -> list[Step]:
    """Return the alerts that rest on a disqualified figure. They tell of no step, and suppress no alert."""
    cited = {run_id for alert in alerts for run_id in _cited_runs(alert)}
    excluded = {
        (run.run_id, series_key(each.subject))
        for run in runs
        if run.run_id in cited
        for each in excluded_figures(run)
    }
    return [
        alert
        for alert in alerts
        if any((run_id, series_key(alert.subject)) in excluded for run_id in _cited_runs(alert))
    ]


def _cited_runs(alert: Step) -> set[str]:
    """Return the ids of the runs that an alert rests on."""
    return {alert.last_old_run, alert.run_id, alert.first_new_run, alert.confirmed_by or alert.run_id}


def _unreported(store: Store, group: str, steps: Sequence[Step], known: Sequence[Step]) -> list[Step]:
    """Return the steps that no valid alert among `known` covers."""
    covering = [alert for alert in known if any(covers(alert, step) for step in steps)]
    ids = sorted({run_id for alert in covering for run_id in _cited_runs(alert)})
    invalid = withdrawn_alerts(covering, read_runs(store, group, ids))
    return [step for step in steps if not any(covers(each, step) for each in covering if each not in invalid)]


def covers(alert: Step, step: Step) -> bool:
    """Whether an alert has already reported this step. A step's estimated night moves as nights are added."""
    if series_key(alert.subject) != series_key(step.subject):
        return False
    return step.run_id <= (alert.confirmed_by or "" if alert.direction == step.direction else alert.run_id)


def _within(step: Step, cleared: Step) -> bool:
    """Whether a step lies between the same runs as one that was cleared."""
    return (
        series_key(step.subject) == series_key(cleared.subject)
        and cleared.last_old_run <= step.last_old_run
        and step.first_new_run <= cleared.first_new_run
    )


def suspects(store: Store, group: str, run_id: str, *, hints: bool = False) -> list[SuspectedStep]:
    """Return the steps that this run still shows, and that have not been reported.

    With `hints`, also weaker ones that have commits to measure.
    """
    ids = [each for each in summary_ids(store, group) if each <= run_id][-_RUNS_READ:]
    known, found = read_alerts(store, group), []

    def is_new(suspect: SuspectedStep) -> bool:
        if suspect.is_hint and not suspect.step.commit_range:
            return False
        if suspect.is_faint and any(_within(suspect.step, each) for each in known.cleared):
            return False
        return bool(_unreported(store, group, [suspect.step], known.alerts))

    passes = [False, True] if hints else [False]  # a hint is sought only where no new step is found
    for series in build_series(read_runs(store, group, ids)):
        nights = series.nights
        if not nights or nights[-1].run.run_id != run_id:
            continue
        values = [each.value for each in nights]
        for is_hint in passes:
            levels = change_points.current_step(values, nights[-1].run.margin, hints=is_hint)
            if levels and is_new(suspect := _suspect(series, levels, is_hint=is_hint)):
                found.append(suspect)
                break
    return found


def confirm(
    store: Store,
    group: str,
    suspected: Sequence[SuspectedStep],
    rerun_id: str,
    examine: Callable[[list[SuspectedStep]], tuple[list[Step], list[Step]]] | None = None,
) -> tuple[list[Step], list[Step]]:
    """Check suspected steps against their rerun, and record those that it repeats.

    Returns the steps to report and those that are not borne out. Only one caller ever gets a step.

    `examine` takes those that the rerun showed, and gives the ones to report and the ones that their commits
    have cleared. It comes before they are recorded, so that a night that is killed meanwhile loses no alert.
    """
    values = {
        series_key(series.subject): series.figures[0].value
        for series in build_series(read_runs(store, group, [rerun_id]))
    }
    repeated, unconfirmed = [], []
    for each in suspected:
        value = values.get(series_key(each.step.subject))
        if value is not None and each.levels.shows(value):
            repeated.append(each)
        else:
            unconfirmed.append(each.step)
    steps, cleared = examine(repeated) if examine else ([each.step for each in repeated], [])
    shown = [step.model_copy(update={"confirmed_by": rerun_id}) for step in steps]
    decided = {series_key(step.subject) for step in steps + cleared}
    unconfirmed += [each.step for each in repeated if series_key(each.step.subject) not in decided]
    if not (shown or cleared):
        return [], unconfirmed

    def add(old: bytes | None) -> bytes:
        known = _decode(store, group, old)
        new = _unreported(store, group, shown, known.alerts)
        whole = AlertLog(alerts=known.alerts + new, cleared=(known.cleared + cleared)[-_MOST_CLEARED:])
        return strict_json(whole.document()).encode()

    recorded = _decode(store, group, store.update(_key(group), add)).alerts
    return [step for step in recorded if step.confirmed_by == rerun_id], unconfirmed + cleared
