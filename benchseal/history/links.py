"""Where the history page sends a reader for each run's report."""

from collections.abc import Mapping, Set
from dataclasses import dataclass, field
from pathlib import Path

from benchseal.config.shell import display
from benchseal.history.trend import group_of
from benchseal.output.pages import folder_url
from benchseal.output.summaries import summary_ids
from benchseal.schemas import documents
from benchseal.store.lookup import open_store


@dataclass(frozen=True)
class Reports:
    """By run id. A run that no link can reach has the command that gives its report, unless it was pruned."""

    urls: Mapping[str, str] = field(default_factory=dict)
    commands: Mapping[str, str] = field(default_factory=dict)
    pruned: Set[str] = frozenset()

    def link(self, run_id: str) -> str:
        return self.urls.get(run_id) or f"#run-{run_id}"


def reports_at(name: str, store: str | Path | None, url: str | None) -> Reports:
    """`url` leads from the page to STORE/NAME/ and ends in a slash. With None, nothing does."""
    opened = open_store(store)
    group = group_of(opened, name)
    runs = opened.runs(group)
    # A bucket is spared a listing for each run that has a summary, which is written once it is sealed.
    remote = opened.location.startswith("s3://")
    summarised = set(opened.names(f"{group}/.summaries")) if remote else set()
    urls = {
        run.id: f"{url}{run.id}/data/{documents.REPORT}"
        for run in runs
        if url is not None
        and (f"{run.id}.json" in summarised or documents.REPORT in opened.names(f"{run.key}/data"))
    }
    commands = {run.id: f"benchseal report {display([run.location])}" for run in runs if run.id not in urls}
    return Reports(urls, commands, set(summary_ids(opened, group)) - {run.id for run in runs})


def reports_for_file(name: str, store: str | Path | None, page: Path) -> Reports:
    """For a page on this machine's disk, from which a browser cannot reach a bucket."""
    opened = open_store(store)
    if opened.location.startswith("s3://"):
        return reports_at(name, store, None)
    return reports_at(name, store, folder_url(opened.root / group_of(opened, name), page.parent))
