"""The `backfill` flow."""

from pathlib import Path
from typing import Any

from prefect.client.schemas.objects import State

from benchseal.attempt.observer import Observer
from benchseal.backfill import driver
from benchseal.bisect.template import CampaignTemplate
from benchseal.core.fairness import Check
from benchseal.flows.campaign import overrides_of
from benchseal.flows.forms import form_flow
from benchseal.flows.retries import is_first_try
from benchseal.history.acceptance import apply_trailers
from benchseal.store.lookup import open_store
from benchseal.tasks.backfill import report
from benchseal.tasks.bisect import run_as_task
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.results import store_results_in
from benchseal.tasks.states import EXPECTED_ERRORS, completed, failed_verdict, state_for_error
from benchseal.text import file_name


@form_flow("backfill", alternatives=[("command", "build"), ("campaign", "variant", "set")])
def backfill(
    revisions: str,
    campaign: str | None = None,
    command: str | None = None,
    build: str | None = None,
    tags: bool = False,
    every: int | None = None,
    variant: str | None = None,
    set: dict[str, Any] | list[str] | None = None,
    name: str | None = None,
    margin: float | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    accept: list[Check] | None = None,
    store: str | None = None,
    fresh: bool = False,
) -> State[Any]:
    """Measure past commits or tags beside a common one, and name the commits that changed the speed.

    Args:
        revisions: OLD..NEW, as in v1.0..main, in the repository of the campaign file or the worker's folder.
        campaign: A campaign file to measure. For a suite, one with a [suite] table.
        command: What to time in a private checkout of each commit, in place of a campaign.
        build: With command: run first, untimed, in each checkout. A commit that does not build is skipped.
        tags: Measure the tagged commits first, in place of evenly spaced ones.
        every: Measure every Nth commit first, or every Nth tag. Default: about 20 commits, or all tags.
        variant: Which of the campaign's variants, if it has several besides its baseline.
        set: Overrides of the campaign's vars, as JSON: {"NAME": "VALUE"}.
        name: The name of the history. Default: the campaign's, or one made from the command.
        margin: Steps within this fraction do not matter. Default: 0.02, or the campaign's.
        timeout: Seconds that one run of the command may take. A commit that takes longer is skipped.
        budget: Seconds for this flow run, builds included. Retry goes on from there.
        accept: Fairness checks whose failure is intended.
        store: A folder or s3://bucket/prefix. Default: BENCHSEAL_STORE or .benchseal.
        fresh: Measure everything again, in place of adding to the stored backfill.
    """
    try:
        store_results_in(open_store(store))
        file = Path(campaign) if campaign else None
        template = CampaignTemplate.from_arguments(
            command, file, variant=variant, overrides=overrides_of(set), build=build
        )
        found = driver.backfill(
            revisions,
            template.with_measure(margin=margin, timeout=timeout).accepting(accept or ()),
            tags=tags,
            every=every,
            name=name,
            budget=budget,
            store=store,
            fresh=fresh and is_first_try(),  # Retry goes on with what was measured
            observer=FlowObserver(),
            drive=lambda job: run_as_task(job, Observer()),
        )
        if found.series:
            apply_trailers(open_store(store), file_name(found.name), template.root, FlowObserver())
        report(found.document(), store)
    except EXPECTED_ERRORS as error:
        return state_for_error(error)
    if found.status == "complete":
        return completed(found.summary, found.document())
    return failed_verdict("OutOfBudget", found.summary)
