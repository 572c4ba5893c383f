"""The Prefect task that publishes a backfill's outcome. Its runs are tasks as a bisection's are."""

from typing import Any

from benchseal.backfill import messages
from benchseal.backfill.records import Backfill
from benchseal.bisect.messages import describe_skipped
from benchseal.bisect.template import variant_name
from benchseal.history.backfilled import with_backfills
from benchseal.schemas import documents
from benchseal.store.lookup import open_store
from benchseal.tasks import delivery, links
from benchseal.tasks.advice import for_form
from benchseal.tasks.artifacts import publish_markdown
from benchseal.tasks.charts import trend_chart
from benchseal.tasks.decorator import cancellable_task
from benchseal.tasks.markdown import escaped, inline_svg, link, table
from benchseal.text import plain

_MAX_CHARTS, _MAX_ROWS = 4, 50


@cancellable_task("report-backfill")
def report(document: dict[str, Any], store: str | None) -> dict[str, Any]:
    """Publish the backfill's artifact, and return its result, which a Failed flow run could not hold."""
    found, api = Backfill.model_validate(document), delivery.BestEffortClient(timeout=20)
    opened, parts = open_store(store), [f"**{escaped(plain(found.summary))}**"]
    steps = [(series, step) for series in found.series for step in series.steps]
    for series, step in steps[:_MAX_ROWS]:
        address = links.in_store(opened, f"{found.runs_name}/{step.run_id}/data/{documents.REPORT}", api)
        run = link("Report", address) if address else f"Run {step.run_id}"
        parts.append(f"{escaped(plain(messages.describe_step(found, series, step)))} {run}")
    for trend in [each for each in with_backfills([], [found]) if each.steps][:_MAX_CHARTS]:
        largest = max(trend.steps, key=lambda each: abs(each.change or 0))
        parts.append(inline_svg(trend_chart(trend, largest), "Each commit that was measured"))
    if skipped := found.skipped[:_MAX_ROWS]:
        parts.append(
            table(
                ("skipped", "why"), [(variant_name(each.commit), describe_skipped(each)) for each in skipped]
            )
        )
    parts += [f"Warning: {escaped(for_form(each.text))}" for each in found.warnings]
    publish_markdown(found.runs_name, "\n\n".join(parts), plain(found.summary), api)
    return document
