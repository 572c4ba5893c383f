"""Reporting a nightly run to Prefect: an event for each confirmed change, each trend, and a summary."""

import contextlib
from typing import Any

from prefect import get_run_logger
from prefect.events import emit_event

from benchseal.errors import BenchsealError
from benchseal.history.night_records import CampaignNight, Night
from benchseal.history.overview_page import OVERVIEW_PAGE
from benchseal.history.records import History, Step, by_cause, describe_cause, sort_by_importance
from benchseal.history.trend import read_history
from benchseal.schemas import documents
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.tasks import bisect, delivery, links
from benchseal.tasks.advice import for_form
from benchseal.tasks.artifacts import artifact_key, publish_markdown
from benchseal.tasks.charts import trend_chart
from benchseal.tasks.decorator import cancellable_task
from benchseal.tasks.markdown import escaped, inline_svg, link, table
from benchseal.text import file_name, plain

_MAX_STEPS = 20
_MAX_CHARTS = 4
_MAX_SERIES = 200
_SEND_SECONDS = 10


def _emit(outcome: CampaignNight, direction: str, steps: list[Step]) -> None:
    """Emit one event for all of a campaign's steps in one direction. One cause often moves many series."""
    name, shown = outcome.name or "", steps[:_MAX_STEPS]
    lines = [f"{name}: {direction} on {steps[0].subject.place}", *(each.message for each in shown)]
    if len(steps) > len(shown):
        lines.append(f"And {len(steps) - len(shown)} more: see the campaign's history.")
    emit_event(
        event=f"benchseal.{direction}",
        resource={
            "prefect.resource.id": f"benchseal.campaign.{artifact_key(name)}",
            "prefect.resource.name": name,
        },
        payload={
            "campaign": name,
            "message": plain("\n".join(lines)),
            "run_id": outcome.run_id,
            "rerun_id": outcome.rerun_id,
            "path": outcome.path,
            "steps": [each.document() for each in shown],
        },
    )


def _trend_table(history: History) -> str:
    rows = [
        (
            each.subject.title,
            each.subject.place,
            len(each.points),
            each.subject.format(each.points[-1].value),
            f"{each.steps[-1].movement}, {each.steps[-1].created_at[:10]}" if each.steps else "none",
        )
        for each in history.series[:_MAX_SERIES]
    ]
    missed = [f"Missed {each.dates}: {each.reason}" for each in history.missed_nights[-5:]]
    notes = [*(warning.text for warning in history.warnings), *missed]
    return "\n\n".join(
        [
            *(
                f"**{cause[0].label.capitalize()}**: {escaped(describe_cause(cause))}"
                for cause in by_cause([each for each in history.regressions if each.is_open])[:_MAX_STEPS]
            ),
            table(("series", "machine", "runs", "latest", "last step"), rows),
            *(escaped(for_form(each)) for each in notes),
        ]
    )


@cancellable_task("report-campaign", "report {name}")
def report_campaign(name: str, document: dict[str, Any], store: str | None) -> dict[str, Any]:
    """Emit the events of one campaign's night, and publish its history."""
    outcome, log = CampaignNight.model_validate(document), get_run_logger()
    for direction in ("regression", "improvement"):
        if steps := [each for each in outcome.alerts if each.direction == direction]:
            _emit(outcome, direction, steps)
            for each in steps:
                log.warning("%s: %s", direction, plain(each.message))
            delivery.flush(_SEND_SECONDS)
    if error := outcome.error_text:
        log.error("%s", for_form(error))
    if outcome.name:
        try:
            trend = _trend_table(read_history(outcome.name, store))
        except (BenchsealError, OSError) as error:
            trend = f"The history cannot be read: {escaped(error)}"
        publish_markdown(artifact_key("history", outcome.name), trend, f"History of {outcome.name}")
    return document


def headline(night: Night) -> str:
    """Say what regressed tonight and what still stands, with the commits, and then sum the night up."""
    found = [_describe_worst_regression(each) for each in night.campaigns if each.regressions]
    found += [
        f"{each.title}, standing: {describe_cause(cause)}"
        for each in night.campaigns
        for cause in by_cause(each.standing)
    ]
    return "\n".join([*found[:_MAX_STEPS], night.summary])


def _describe_worst_regression(outcome: CampaignNight) -> str:
    worst, *others = sort_by_importance(outcome.regressions)
    more = f" {len(others)} more series moved with it." if others else ""
    return f"{outcome.title} regressed: {worst.message}{more}"


def _section(outcome: CampaignNight, store: Store, api: delivery.BestEffortClient) -> list[str]:
    """Return Markdown with one campaign's links and steps, and charts of the largest."""
    name, series = outcome.name or "", []
    steps: list[tuple[str, str, Step]] = [
        (each.direction, each.message, each) for each in sort_by_importance(outcome.alerts)[:_MAX_STEPS]
    ]
    steps += [
        (cause[0].label, describe_cause(cause), cause[0].step)
        for cause in by_cause([*outcome.standing, *outcome.accepted])[:_MAX_STEPS]
    ]
    group = file_name(name)
    keys = {
        "Tonight's report": f"{group}/{outcome.run_id}/data/{documents.REPORT}",
        "The history": f"{group}/{links.HISTORY}",
    }
    addresses = {words: links.in_store(store, key, api) for words, key in keys.items()}
    parts = [" · ".join(link(words, address) for words, address in addresses.items() if address)]
    with contextlib.suppress(BenchsealError, OSError):  # the campaign's own artifact says why
        series = read_history(name, store.location).series if steps else []
    for place, (word, message, change) in enumerate(steps):
        parts.append(f"**{word.capitalize()}**: {escaped(message)}")
        if place < _MAX_CHARTS:
            charts = (trend_chart(each, change) for each in series if each.subject == change.subject)
            parts += [inline_svg(chart, change.subject.title) for chart in charts]
    for found in outcome.bisections:
        parts += bisect.section(found, store, api)
    parts += [escaped(f"Not confirmed: {each.message}") for each in outcome.unconfirmed[:_MAX_STEPS]]
    return [f"### {escaped(outcome.title)}", *parts] if any(parts) else []


@cancellable_task("report-night")
def report_night(document: dict[str, Any]) -> dict[str, Any]:
    """Publish the night's artifact, and return its result, which a Failed flow run could not hold."""
    night, api = Night.model_validate(document), delivery.BestEffortClient(timeout=20)
    rows = [
        (each.title, each.outcome, each.run_id or "none", for_form(each.error_text or each.finding))
        for each in night.campaigns
    ]
    parts = [f"**{escaped(night.summary)}**", table(("campaign", "outcome", "run", "result"), rows)]
    if overview := links.in_store(open_store(night.store), OVERVIEW_PAGE, api):
        parts.append(link("The overview of all campaigns", overview))
    for each in sorted(night.campaigns, key=lambda each: (not each.regressions, not each.standing)):
        if each.run_id:
            parts += _section(each, open_store(night.store), api)
    publish_markdown("nightly-evidence", "\n\n".join(filter(None, parts)), headline(night), api)
    return document
