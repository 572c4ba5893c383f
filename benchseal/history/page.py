"""Render a history as one offline HTML page."""

import hashlib
import os
from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path
from urllib.parse import quote

from benchseal.backfill.records import read_backfills
from benchseal.config.shell import display
from benchseal.history.chart import commit_label, draw_series, newest_points, step_status
from benchseal.history.records import History, SeriesSubject, Trend, by_cause, why_left_out
from benchseal.history.series import series_key
from benchseal.history.trend import campaign_folder
from benchseal.output import pages
from benchseal.output.pages import folder_url
from benchseal.output.summaries import summary_ids
from benchseal.schemas import documents
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.store.run import Run
from benchseal.text import file_name

_MOST_ROWS = 30


@dataclass(frozen=True)
class ReportLinks:
    """Where each run's report is, by run id.

    A run that no link can reach has the command that gives its report, unless it was pruned, or was
    withheld from a published site.
    """

    urls: Mapping[str, str] = field(default_factory=dict)
    commands: Mapping[str, str] = field(default_factory=dict)
    pruned: Set[str] = frozenset()
    withheld: Set[str] = frozenset()

    def link(self, run_id: str) -> str:
        """Return the URL of a run's report, or else of its row on the page."""
        return self.urls.get(run_id) or f"#run-{run_id}"


def linked_runs(store: Store, group: str) -> list[Run]:
    """Return the runs that a campaign's page leads to: its own, and those of its backfills."""
    groups = {group, *(file_name(each.runs_name) for each in read_backfills(store, group))}
    return [run for each in sorted(groups) for run in store.runs(each)]


def report_url(run: Run, group: str) -> str:
    """Return the URL of a run's report, from the folder of the campaign `group`."""
    folder = "" if run.group == group else f"../{quote(os.fsencode(run.group))}/"
    return f"{folder}{run.id}/data/{documents.REPORT}"


def has_report(run: Run) -> bool:
    """Whether the store holds a report of this run."""
    return documents.REPORT in run.store.names(f"{run.key}/data")


def report_links(name: str, store: str | Path | None, url: str | None) -> ReportLinks:
    """Return the links to a campaign's reports.

    `url` leads from the page to STORE/NAME/ and ends in a slash. With None, no report is linked.
    """
    opened = open_store(store)
    group = campaign_folder(opened, name)
    runs = linked_runs(opened, group)
    # A bucket is spared a listing for each run that has a summary, which is written once it is sealed.
    remote = opened.location.startswith("s3://")
    groups = {run.group for run in runs} if remote else ()
    summarised = {name for each in groups for name in opened.names(f"{each}/.summaries")}
    urls = {
        run.id: url + report_url(run, group)
        for run in runs
        if url is not None and (f"{run.id}.json" in summarised or has_report(run))
    }
    commands = {run.id: f"benchseal report {display([run.location])}" for run in runs if run.id not in urls}
    return ReportLinks(urls, commands, set(summary_ids(opened, group)) - {run.id for run in runs})


def report_links_for_file(name: str, store: str | Path | None, page: Path) -> ReportLinks:
    """Return the links for a page on this machine's disk, from which a browser cannot reach a bucket."""
    opened = open_store(store)
    if opened.location.startswith("s3://"):
        return report_links(name, store, None)
    return report_links(name, store, folder_url(opened.root / campaign_folder(opened, name), page.parent))


def anchor(subject: SeriesSubject) -> str:
    """Return the id of a series' chart on its campaign's page. It stays the same as the history grows."""
    return "series-" + hashlib.sha256(series_key(subject).encode()).hexdigest()[:12]


def render_history(history: History, reports: ReportLinks | None = None, overview: str = "") -> str:
    """Return the page. Each run links to its report, or else to its row, which says why it has none.

    `overview` is the URL of the overview of all campaigns, if there is one.
    """
    reports = reports or ReportLinks()
    places: dict[str, list[Trend]] = {}
    for series in history.series:
        places.setdefault(series.subject.place, []).append(series)
    steps = sorted((step for each in history.series for step in each.steps), key=lambda step: step.created_at)
    listed = {run.run_id for run in history.all_runs}
    backfilled = {point.run_id for each in history.series for point in each.points if point.backfill}
    backfilled |= {step.run_id for step in steps if step.backfill}
    return pages.render(
        "benchseal.history",
        "history.html",
        history=history,
        overview=overview,
        causes=by_cause([each for each in history.regressions if each.is_open]),
        accepted=by_cause([each for each in history.regressions if each.status == "accepted"]),
        places=places,
        steps=steps[::-1],
        backfill_runs=sorted(backfilled - listed, reverse=True),
        chart=lambda series: draw_series(series, history, reports.link),
        chart_link=lambda subject: f"#{anchor(subject)}",
        rows=lambda series: [point for _, point in newest_points(series, _MOST_ROWS)],
        status=lambda step: step_status(history, step),
        commit=commit_label,
        reports=reports,
        why_left_out=why_left_out,
    )
