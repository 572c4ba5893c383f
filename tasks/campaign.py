"""A campaign's tasks: one attempt at a phase, and the verdict."""

from typing import Any

from prefect import get_run_logger, task
from prefect.client.schemas.objects import State

from benchseal.analysis.result import Result
from benchseal.bundle.export import markdown
from benchseal.campaign import shell
from benchseal.engine.job import Job
from benchseal.engine.lifecycle import run_phase
from benchseal.report import forest_svg
from benchseal.store import documents
from benchseal.store.ledger import Review
from benchseal.tasks import common, delivery, pools
from benchseal.text import duration, plain


@task(name="phase", task_run_name="{phase}", **common.TASK)
def attempt(job: Job, phase: str, review: Review | None, pool: str | None) -> dict[str, Any] | State[Any]:
    """Attempt one phase, if the ledger allows it: here, or on a work pool."""
    try:
        if pool:
            pools.run_on(pool, job, phase, review)
        else:
            run_phase(job, phase, review)
        return {**job.run.ledger()[-1].document(), "path": job.run.location}
    except common.EXPECTED as error:
        return common.ending(error, job.project.masker)


@task(name="verdict", task_run_name="verdict", **common.TASK)
def verdict(job: Job, result: Result) -> dict[str, Any]:
    """Publish a sealed run's verdict, ledger and forest plot."""
    name, run, line = result.name, job.run, delivery.Line(timeout=20)
    get_run_logger().info("%s", plain(result.summary))
    commands = [shell.display(["benchseal", verb, run.location]) for verb in ("report", "show", "verify")]
    way = [
        "#### The full report",
        common.fenced(run.store.locate(f"{run.key}/data/{documents.REPORT}")),
        common.fenced("\n".join(commands)),
    ]
    if any(each.low is not None for each in result.comparisons):
        common.publish_svg(f"{name}-forest-plot", forest_svg(result), "Speedups, with 95% intervals", line)
    spent = f"{result.budget.spent_seconds:.1f} s of {result.budget.total_seconds:g} s spent"
    common.publish_table(f"{name}-ledger", _ledger_rows(result), f"Every attempt: {spent}", line)
    common.publish_markdown(f"{name}-verdict", "\n\n".join([markdown(result), *way]), result.summary, line)
    return {**result.document(), "path": run.location}


def _ledger_rows(result: Result) -> list[dict[str, object]]:
    return [
        {
            "phase": each.phase + ("" if each.run_id == result.run_id else f" (of {each.run_id})"),
            "attempt": each.attempt,
            "status": each.status,
            "charged": duration(each.charged_seconds),
            "limit": duration(each.limit_seconds),
            "error": (each.error or "")[:300],
            "review": "; ".join(
                review.reason + (f" (+{review.added_seconds:g} s)" if review.added_seconds else "")
                for review in each.reviews
            ),
        }
        for each in result.attempts
    ]
