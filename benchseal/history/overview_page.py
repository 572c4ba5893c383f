"""Render the overview as one offline HTML page."""

import os
from collections.abc import Container
from urllib.parse import quote

from benchseal.history.overview import CampaignOverview, Overview, read_overview
from benchseal.history.page import anchor, has_report
from benchseal.history.records import SeriesSubject, by_cause
from benchseal.output import pages
from benchseal.schemas import documents
from benchseal.store.folder import Store
from benchseal.store.run import Run

OVERVIEW_PAGE, HISTORY_PAGE = "index.html", "history.html"
_TONES = {
    **dict.fromkeys(("regression", "standing regression", "failed", "unfair", "a variant failed"), "bad"),
    **dict.fromkeys(("no new step", "improvement"), "good"),
    **dict.fromkeys(("accepted slowdown", "running"), "muted"),
}


def render_overview_of(store: Store) -> str:
    """Return the page for a server that shows a store in its own layout, with this page at its top."""
    overview = read_overview(store.location)
    reports = {
        run.run_id
        for each in overview.campaigns
        for run in (each.last_run, each.last_night, each.stopped)
        if run and run.run_id and has_report(Run(store, each.folder, run.run_id))
    }
    return render_overview(overview, "", reports)


def render_overview(overview: Overview, url: str, reports: Container[str]) -> str:
    """Return the page. `url` leads to the campaigns' folders, and `reports` has the runs with a report."""

    def folder(campaign: CampaignOverview) -> str:
        return f"{url}{quote(os.fsencode(campaign.folder))}/"

    def history_link(campaign: CampaignOverview, subject: SeriesSubject | None = None) -> str:
        return folder(campaign) + HISTORY_PAGE + (f"#{anchor(subject)}" if subject else "")

    def run_link(campaign: CampaignOverview, run_id: str) -> str:
        if run_id in reports:
            return f"{folder(campaign)}{run_id}/data/{documents.REPORT}"
        return f"{history_link(campaign)}#run-{run_id}"

    campaigns = overview.campaigns
    causes = [(campaign, cause) for campaign in campaigns for cause in by_cause(campaign.open)]
    causes.sort(key=lambda pair: (pair[1][0].status != "standing", -abs(pair[1][0].change or 0)))
    nightly = [(each, each.last_night) for each in campaigns if each.last_night and not each.is_overdue]
    nightly.sort(key=lambda pair: _TONES.get(pair[1].outcome) == "good")
    return pages.render(
        "benchseal.history",
        "overview.html",
        overview=overview,
        causes=causes,
        accepted=[(campaign, cause) for campaign in campaigns for cause in by_cause(campaign.accepted)],
        nightly=nightly,
        stopped=[each for each in campaigns if each.stopped or each.stopped_series],
        tones=_TONES,
        history_link=history_link,
        run_link=run_link,
    )
