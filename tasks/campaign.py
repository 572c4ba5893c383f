"""A campaign's tasks: one attempt at a phase, and the verdict."""

from typing import Any

from prefect import get_run_logger, task
from prefect.client.schemas.objects import State

from benchseal.config import shell
from benchseal.output.exports.markdown import markdown
from benchseal.output.report import forest_svg
from benchseal.runner.attempts import run_phase
from benchseal.runner.job import Job
from benchseal.schemas import documents
from benchseal.schemas.ledger import Review
from benchseal.schemas.result import Result
from benchseal.store.reader import RunReader
from benchseal.tasks import delivery, links, pools
from benchseal.tasks.advice import for_form
from benchseal.tasks.artifacts import publish_link, publish_markdown, publish_table
from benchseal.tasks.decorator import TASK_OPTIONS
from benchseal.tasks.markdown import fenced, inline_svg, link
from benchseal.tasks.states import EXPECTED_ERRORS, state_for_error
from benchseal.text import duration, plain


@task(name="phase", task_run_name="{phase}", **TASK_OPTIONS)
def attempt(job: Job, phase: str, review: Review | None, pool: str | None) -> dict[str, Any] | State[Any]:
    """Attempt one phase, if the ledger allows it: here, or on a work pool."""
    try:
        if pool:
            pools.run_on(pool, job, phase, review)
        else:
            run_phase(job, phase, review)
        return {**job.run.ledger()[-1].document(), "path": job.run.location}
    except EXPECTED_ERRORS as error:
        return state_for_error(error, job.project.masker)


@task(name="verdict", task_run_name="verdict", **TASK_OPTIONS)
def verdict(job: Job, result: Result) -> dict[str, Any]:
    """Publish a sealed run's verdict, ledger and forest plot, and the link to its report."""
    name, run, api = result.name, job.run, delivery.BestEffortClient(timeout=20)
    get_run_logger().info("%s", plain(result.summary))
    reader = RunReader(run.folder)
    report = f"{run.key}/data/{documents.REPORT}"
    address = links.in_store(run.store, report, api)
    commands = [shell.display(["benchseal", verb, run.location]) for verb in ("report", "show", "verify")]
    parts = [
        *([f"**{link('Open the full report', address)}**"] if address else []),
        markdown(_worded_for_forms(result), reader),
        "#### The run's files",
        fenced(run.store.locate(report)),
        fenced("\n".join(commands)),
    ]
    if any(each.low is not None for each in result.comparisons):
        about = "Speedups, with 95% intervals"
        publish_markdown(f"{name}-forest-plot", inline_svg(forest_svg(result), about), about, api)
    spent = f"{result.budget.spent_seconds:.1f} s of {result.budget.total_seconds:g} s spent"
    publish_table(f"{name}-ledger", _ledger_rows(result, reader), f"Every attempt: {spent}", api)
    publish_markdown(f"{name}-verdict", "\n\n".join(parts), result.summary, api)
    if history := address and links.in_store(run.store, f"{run.group}/{links.HISTORY}", api):
        publish_link(f"{name}-history", "Open the history", history, api)
    if address:
        publish_link(f"{name}-report", "Open the report", address, api)
    return {**result.document(), "path": run.location}


def _worded_for_forms(result: Result) -> Result:
    warnings = [each.model_copy(update={"message": for_form(each.text)}) for each in result.warnings]
    return result.model_copy(
        update={"error": result.error_text and for_form(result.error_text), "warnings": warnings}
    )


def _ledger_rows(result: Result, reader: RunReader) -> list[dict[str, object]]:
    return [
        {
            "phase": each.phase + ("" if each.run_id == result.run_id else f" (of {each.run_id})"),
            "attempt": each.attempt,
            "status": each.status,
            "charged": duration(each.charged_seconds),
            "limit": duration(each.limit_seconds),
            "error": for_form(reader.error_of(entry) or "")[:300],
            "review": "; ".join(
                review.reason + (f" (+{review.added_seconds:g} s)" if review.added_seconds else "")
                for review in each.reviews
            ),
        }
        for each, entry in zip(result.attempts, reader.ledger, strict=False)
    ]
