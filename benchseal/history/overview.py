"""Sum up a store's campaigns: what is slower than it was, what last night found, and what has stopped."""

import re
from collections.abc import Iterator, Sequence
from datetime import datetime, timedelta
from pathlib import Path

from benchseal.history.night_records import CampaignNight
from benchseal.history.records import History, ListedRun, MissedNights, Regression, SeriesSubject
from benchseal.history.trend import read_history
from benchseal.records import DamagedError, NewerFormatError, Record, Versioned, now
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store

_RUNS_OF_A_SEARCH = re.compile(r"(bisect|backfill)-[0-9a-f]{8}")
_OVERDUE = timedelta(hours=36)  # a day, and the half day after which a night counts as missed


class LastNight(Record):
    """What a campaign's newest night found."""

    run_id: str
    started_at: str
    outcome: str
    """As `nightly` words it, such as `no new step` or `standing regression`."""
    finding: str
    """What it found, in words."""


class StoppedSeries(Record):
    """A series that nights once measured, and no longer do, while its campaign goes on."""

    subject: SeriesSubject
    """What it followed."""
    measured_at: str
    """When it was last measured."""


class CampaignOverview(Record):
    """One campaign's part of the overview."""

    name: str
    folder: str
    """Its folder in the store."""
    runs: int = 0
    """How many runs its history rests on."""
    series: int = 0
    """How many series it has."""
    regressions: list[Regression] = []
    """Its regressions, apart from the mended ones."""
    last_run: ListedRun | None = None
    """Its newest run."""
    last_night: LastNight | None = None
    """Its newest night."""
    stopped: MissedNights | None = None
    """The nights that were due since its last complete one."""
    stopped_series: list[StoppedSeries] = []
    """Its series that are no longer measured."""
    error: str | None = None
    """Why its history cannot be read."""

    @property
    def is_overdue(self) -> bool:
        """Whether a night was due, and not started, since its newest one."""
        return bool(self.stopped and not self.stopped.run_id)

    @property
    def open(self) -> list[Regression]:
        return [each for each in self.regressions if each.is_open]

    @property
    def accepted(self) -> list[Regression]:
        return [each for each in self.regressions if not each.is_open]


class Overview(Versioned):
    """The state of every campaign in a store."""

    created_at: str
    """When the overview was made."""
    campaigns: list[CampaignOverview]
    """Each campaign."""


def listed_groups(store: Store) -> list[str]:
    """Return the campaigns' folders, without those that hold the runs of a bisection or a backfill."""
    return [group for group in store.groups() if not _RUNS_OF_A_SEARCH.fullmatch(group)]


def read_overview(store: str | Path | None = None) -> Overview:
    """Return the overview of a store. A campaign that cannot be read is listed with the reason."""
    opened, campaigns = open_store(store), []
    for group in listed_groups(opened):
        try:
            history = read_history(group, opened.location)
        except (DamagedError, NewerFormatError) as error:
            campaigns.append(CampaignOverview(name=group, folder=group, error=str(error)))
            continue
        if history.runs or history.series:
            campaigns.append(campaign_overview(group, history))
    return Overview(created_at=now(), campaigns=campaigns)


def campaign_overview(group: str, history: History) -> CampaignOverview:
    """Reduce a campaign's history to its part of the overview."""
    nights = [run for run in history.all_runs if run.night and not run.rerun]
    complete = max((run.night or "" for run in nights if run.status == "complete"), default="")
    return CampaignOverview(
        name=history.name,
        folder=group,
        runs=history.runs,
        series=len(history.series),
        regressions=[each for each in history.regressions if each.status != "mended"],
        last_run=history.all_runs[-1] if history.all_runs else None,
        last_night=_last_night(history, nights[-1]) if nights else None,
        stopped=_joined([each for each in history.missed_nights if each.since > complete]),
        stopped_series=list(_stopped_series(history, nights)),
    )


def _last_night(history: History, run: ListedRun) -> LastNight:
    """Work out from the store what a night reported."""
    reruns = {each.run_id for each in history.all_runs if each.rerun and each.night == run.night}
    night = CampaignNight(
        campaign=history.name,
        status=run.status,
        summary=run.summary,
        claims_hold=run.claims_hold,
        left_out=run.left_out,
        alerts=[each for each in history.alerts if each.confirmed_by in reruns],
    ).with_regressions(history.regressions, run.night or "")
    return LastNight(
        run_id=run.run_id, started_at=run.night or "", outcome=night.outcome, finding=night.finding
    )


def _joined(missed: Sequence[MissedNights]) -> MissedNights | None:
    """Return stretches of missed nights as one, with the newest one's reason."""
    if not missed:
        return None
    return missed[-1].model_copy(
        update={"since": missed[0].since, "nights": sum(each.nights for each in missed)}
    )


def _stopped_series(history: History, nights: Sequence[ListedRun]) -> Iterator[StoppedSeries]:
    """Yield the series that their machine's newest night lacks, or whose machine alone has stopped."""
    ids = {run.run_id for run in nights}
    newest = [
        (series.subject, times[-1])
        for series in history.series
        if (times := [point.created_at for point in series.points if point.run_id in ids])
    ]
    places: dict[str, str] = {}
    for subject, moment in newest:
        places[subject.place] = max(moment, places.get(subject.place, ""))
    for subject, moment in newest:
        behind = datetime.fromisoformat(max(places.values())) - datetime.fromisoformat(moment)
        if moment < places[subject.place] or behind > _OVERDUE:
            yield StoppedSeries(subject=subject, measured_at=moment)
