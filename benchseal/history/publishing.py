"""Write the overview, each campaign's history and each run's report as a static site.

A run gives the site its sealed report and no other file, since even its samples quote the commands' stderr.
A run that `export` would refuse is withheld, and the other pages are masked.
"""

import contextlib
import re
from collections.abc import Collection, Mapping, Sequence
from functools import cache
from pathlib import Path
from typing import Any, TypeVar

from benchseal.bundle.export import exported_files
from benchseal.bundle.export_secrets import masker_for_all
from benchseal.errors import InputError, OperationError
from benchseal.history.overview import CampaignOverview, Overview, campaign_overview, listed_groups
from benchseal.history.overview_page import HISTORY_PAGE, OVERVIEW_PAGE, render_overview
from benchseal.history.page import ReportLinks, linked_runs, render_history, report_url
from benchseal.history.site_folder import read_manifest, update_site
from benchseal.history.trend import campaign_folder, read_history
from benchseal.masking import Masker
from benchseal.records import DamagedError, NewerFormatError, Record, Versioned, now
from benchseal.schemas import documents
from benchseal.scratch import temporary_folder
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.store.reader import RunReader
from benchseal.store.run import Run

R = TypeVar("R", bound=Record)

_CAMPAIGNS = "campaigns"  # a folder of their own, since a campaign may have any name
_REPORT = f"data/{documents.REPORT}"
_FILE_LINK = re.compile(r'<a href="[^"#][^"]*">([^<]*)</a>')


class Withheld(Record):
    """A run, or a whole campaign, that was left out of the site."""

    name: str
    run_id: str | None
    reason: str


class Publication(Versioned):
    """What `publish` wrote."""

    path: str
    """The site's first page."""
    campaigns: list[str]
    """The names of the campaigns in it."""
    reports: int
    """How many runs' reports it holds."""
    withheld: list[Withheld]
    """What was left out."""


def publish(
    folder: Path,
    *,
    campaigns: Sequence[str] = (),
    not_secret: Collection[str] = (),
    store: str | Path | None = None,
) -> Publication:
    """Write or update the site in `folder`, with the named campaigns or else all of them."""
    opened = open_store(store)
    groups = list(dict.fromkeys(campaign_folder(opened, name) for name in campaigns)) or listed_groups(opened)
    _check_folder(folder, opened, groups)
    with temporary_folder() as scratch:
        draft = _Draft(Path(scratch), opened, not_secret)
        rows = [row for group in groups if (row := draft.add_campaign(group))]
        page = render_overview(Overview(created_at=now(), campaigns=rows), f"{_CAMPAIGNS}/", draft.reports)
        draft.write(OVERVIEW_PAGE, page)
        update_site(folder, draft.folder)
    return Publication(
        path=str(folder.absolute() / OVERVIEW_PAGE),
        campaigns=[row.name for row in rows],
        reports=len(draft.reports),
        withheld=draft.withheld,
    )


def _check_folder(folder: Path, store: Store, groups: Sequence[str]) -> None:
    """Raise InputError if publishing to this folder would be a mistake."""
    site = folder.resolve()
    if site.exists() and not site.is_dir():
        raise InputError(f"{folder} is a file. Name a folder for the site.")
    if site.is_relative_to(store.root) or store.root.is_relative_to(site):
        raise InputError(
            f"The site {folder} and the store {store.root} would lie one inside the other, and the store "
            "holds what must not be published. Name another folder, such as site/."
        )
    if len(read_manifest(site).files) > 1 and not groups:
        raise InputError(
            f"{store.location} has no campaigns, so the site in {folder} would be emptied. Check --store."
        )


class _Draft:
    """The new site, in a scratch folder."""

    def __init__(self, folder: Path, store: Store, not_secret: Collection[str]) -> None:
        self.folder, self._store, self._not_secret = folder, store, not_secret
        self.reports: set[str] = set()  # run ids
        self.withheld: list[Withheld] = []

    def write(self, name: str, page: str) -> None:
        (self.folder / name).parent.mkdir(parents=True, exist_ok=True)
        (self.folder / name).write_bytes(page.encode("utf-8", "replace"))

    def add_campaign(self, group: str) -> CampaignOverview | None:
        """Write a campaign's page and reports. Return its part of the overview, or None if it has none."""
        try:
            history = read_history(group, self._store.location)
        except (DamagedError, NewerFormatError) as error:
            self.withheld.append(Withheld(name=group, run_id=None, reason=str(error)))
            name = masker_for_all((), self._not_secret).text(group)
            return CampaignOverview(
                name=name, folder=name, error="The output of `benchseal publish` says why."
            )
        if not (history.runs or history.series):
            return None
        runs = linked_runs(self._store, group)
        for run in runs:
            self._pull(run)
        settings = [each.subject.settings for each in history.series]
        masker = masker_for_all((RunReader(run.folder) for run in runs), self._not_secret, settings)
        if masker.text(group) != group:
            self.withheld.append(
                Withheld(name=masker.text(group), run_id=None, reason="Its name holds a secret.")
            )
            return None
        sealed = {run.id for run in runs if run.sealed}
        shown = {run.id for run in runs if run.id in sealed and self._add_report(run)}
        self.reports |= shown
        links = ReportLinks(
            urls={run.id: report_url(run, group) for run in runs if run.id in shown},
            pruned={each.run_id for each in history.all_runs} - {run.id for run in runs},
            withheld=sealed - shown,
        )
        history = _masked(history, masker, self._store.location)
        self.write(
            f"{_CAMPAIGNS}/{group}/{HISTORY_PAGE}", render_history(history, links, f"../../{OVERVIEW_PAGE}")
        )
        return campaign_overview(group, history)

    def _pull(self, run: Run) -> None:
        with contextlib.suppress(DamagedError):  # `_add_report` says so, if the run is sealed
            if not run.in_use():
                self._store.pull(run)

    def _add_report(self, run: Run) -> bool:
        """Copy a sealed run's report, without its links to other files. Return False if it is withheld."""
        try:
            files = exported_files(run, with_output=False, not_secret=self._not_secret)
            if _REPORT not in files or files[_REPORT].is_symlink():
                raise DamagedError(f"It has no {documents.REPORT}.")
        except (OperationError, NewerFormatError) as error:
            self.withheld.append(Withheld(name=run.group, run_id=run.id, reason=str(error)))
            return False
        report = files[_REPORT].read_text("utf-8", "replace")
        self.write(f"{_CAMPAIGNS}/{run.key}/{_REPORT}", _FILE_LINK.sub(r"<span>\1</span>", report))
        return True


def _masked(record: R, masker: Masker, location: str) -> R:
    """Return a record with the secrets, and the store's address, taken out of all its strings."""

    @cache
    def mask_text(text: str) -> str:
        return masker.text(text.replace(location, "STORE"))

    def mask(data: Any) -> Any:
        if isinstance(data, Mapping):
            return {key: mask(value) for key, value in data.items()}
        if isinstance(data, list):
            return [mask(each) for each in data]
        return mask_text(data) if isinstance(data, str) else data

    return record.model_validate(mask(record.document()))
