"""Prefect tasks of a bisection: one for each run, and one that publishes the outcome with its chart."""

from typing import Any

from prefect.utilities.annotations import quote

from benchseal.attempt.observer import Observer
from benchseal.bisect import messages
from benchseal.bisect.records import Bisection
from benchseal.bisect.run_cache import ROLE_LABEL, ProgressOnlyObserver
from benchseal.bisect.template import variant_name
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas import documents
from benchseal.schemas.result import Result
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.tasks import delivery, links
from benchseal.tasks.advice import for_form
from benchseal.tasks.artifacts import publish_markdown
from benchseal.tasks.charts import bisection_chart
from benchseal.tasks.decorator import cancellable_task
from benchseal.tasks.markdown import escaped, inline_svg, link, table
from benchseal.tasks.observer import FlowObserver
from benchseal.text import plain

_MAX_SKIPPED_ROWS = 50


@cancellable_task("bisect-run", "{title}")
def _run(job: Job, title: str) -> dict[str, Any]:
    return driver.drive(job).document()


def run_as_task(job: Job, terminal: Observer) -> Result:
    """Execute one of a bisection's runs as a Prefect task."""
    job.observer = FlowObserver(ProgressOnlyObserver(terminal))
    arguments: tuple[Any, ...] = (quote(job), f"{job.run.info().labels[ROLE_LABEL]} {job.run.id}")
    return Result.model_validate(_run(*arguments))


def section(found: Bisection, store: Store, api: delivery.BestEffortClient) -> list[str]:
    """Return a bisection's outcome as paragraphs of Markdown."""
    parts = [f"**{escaped(plain(found.summary))}**"]
    if len(found.points) > 1:
        parts.append(inline_svg(bisection_chart(found), "The cost of each commit that was measured"))
    runs = {f"Confirmation of {variant_name(each.commit)}": each.run_id for each in found.culprits}
    for title, run_id in (runs | ({"The ends": found.ends.run_id} if found.ends else {})).items():
        address = links.in_store(store, f"{found.name}/{run_id}/data/{documents.REPORT}", api)
        parts.append(f"{link(title, address) if address else title}: run {run_id}")
    if skipped := found.skipped[:_MAX_SKIPPED_ROWS]:
        rows = [(variant_name(each.commit), messages.describe_skipped(each)) for each in skipped]
        parts.append(table(("skipped", "why"), rows))
    return parts + [f"Warning: {escaped(for_form(each.text))}" for each in found.warnings]


@cancellable_task("report-bisection")
def report(document: dict[str, Any], store: str | None) -> dict[str, Any]:
    """Publish the bisection's artifact, and return its result, which a Failed flow run could not hold."""
    found, api = Bisection.model_validate(document), delivery.BestEffortClient(timeout=20)
    markdown = "\n\n".join(section(found, open_store(store), api))
    publish_markdown(found.name, markdown, plain(found.summary), api)
    return document
