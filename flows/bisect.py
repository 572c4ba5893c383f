"""The `bisect` flow."""

from pathlib import Path
from typing import Any

from prefect.client.schemas.objects import State

from benchseal.attempt.observer import Observer
from benchseal.bisect import driver
from benchseal.bisect.records import Question
from benchseal.bisect.template import CampaignTemplate
from benchseal.core.fairness import Check
from benchseal.flows.campaign import overrides_of
from benchseal.flows.forms import form_flow
from benchseal.flows.retries import is_first_try
from benchseal.store.lookup import open_store
from benchseal.tasks import bisect as tasks
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.results import store_results_in
from benchseal.tasks.states import EXPECTED_ERRORS, completed, failed_verdict, state_for_error


@form_flow("bisect", alternatives=[("command", "build"), ("campaign", "variant", "set")])
def bisect(
    good: str,
    bad: str,
    command: str | None = None,
    build: str | None = None,
    campaign: str | None = None,
    variant: str | None = None,
    set: dict[str, Any] | list[str] | None = None,
    metric: str | None = None,
    margin: float | None = None,
    timeout: float | None = None,
    budget: float | None = None,
    store: str | None = None,
    fresh: bool = False,
    explain: bool = False,
    accept: list[Check] | None = None,
) -> State[Any]:
    """Find the commit that made a command slower, or faster, and confirm it against its parent.

    Args:
        good: The older revision, in the repository of the worker's folder or of the campaign file.
        bad: The newer one.
        command: What to time, in a private checkout of each commit. {here} is the worker's folder.
        build: With command: run first, untimed, in each checkout. A commit that does not build is skipped.
        campaign: A campaign file to measure, in place of a command.
        variant: Which of its variants, if it has several besides its baseline.
        set: Overrides of the campaign's vars, as JSON: {"NAME": "VALUE"}.
        metric: wall, cpu, user, system, peak_rss or instructions; or one of the campaign's.
        margin: Steps within this fraction do not matter. Default: 0.02, or the campaign's.
        timeout: Seconds that one run of the command may take. A commit that takes longer is slow.
        budget: Seconds for everything, builds included. The same bisection with a larger one goes on.
        store: A folder or s3://bucket/prefix. Default: BENCHSEAL_STORE or .benchseal.
        fresh: Begin again, where the same bisection would go on from one that was stopped.
        explain: Profile each culprit and its parent. Its report then says which functions changed.
        accept: The fairness checks whose failure is intended. The verdict then stands, and names them.
    """
    try:
        store_results_in(open_store(store))
        file = Path(campaign) if campaign else None
        template = CampaignTemplate.from_arguments(
            command,
            file,
            variant=variant,
            overrides=overrides_of(set),
            metric=metric,
            build=build,
            explain=explain,
        )
        found = driver.bisect(
            good,
            bad,
            template.with_measure(margin=margin, timeout=timeout).accepting(accept or ()),
            question=Question(metric=metric),
            budget=budget,
            store=store,
            fresh=fresh and is_first_try(),  # Retry goes on with what was measured
            observer=FlowObserver(),
            drive=lambda job: tasks.run_as_task(job, Observer()),
        )
        tasks.report(found.document(), store)
    except EXPECTED_ERRORS as error:
        return state_for_error(error)
    if found.status == "found":
        return completed(found.summary, found.document())
    return failed_verdict("Range" if found.range else "NoCulprit", found.summary)
