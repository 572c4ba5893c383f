"""The `nightly-evidence` flow."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, NamedTuple

from prefect import get_run_logger
from prefect.client.schemas.objects import State

from benchseal.attempt.observer import Observer
from benchseal.core.fairness import Check
from benchseal.errors import OperationError
from benchseal.flows.backlog import skip_if_backlogged
from benchseal.flows.campaign import run_in_flow
from benchseal.flows.forms import form_flow
from benchseal.flows.night_progress import NightProgress
from benchseal.history.night_records import CampaignNight, Night
from benchseal.history.nightly import BISECT_SECONDS, UPDATE_SECONDS, run_night
from benchseal.runner.job import Job
from benchseal.schemas.result import FailOn, Result
from benchseal.store.lookup import open_store
from benchseal.tasks import nightly
from benchseal.tasks.bisect import run_as_task
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.results import store_results_in
from benchseal.tasks.states import EXPECTED_ERRORS, completed, failed_verdict, state_for_error
from benchseal.text import plain


class Caller(NamedTuple):
    """Callbacks of a command that runs the flow in its own process.

    `on_night` gets the result however the flow run ends.
    """

    observer: Observer
    on_night: Callable[[Night], None]


caller: ContextVar[Caller | None] = ContextVar("caller", default=None)


@form_flow("nightly-evidence")
def nightly_evidence(
    campaigns: str | list[str],
    update: str | None = None,
    store: str | None = None,
    update_timeout: float = UPDATE_SECONDS,
    fail_on: FailOn = "undecided",
    bisect: bool = False,
    bisect_budget: float = BISECT_SECONDS,
    accept: list[Check] | None = None,
) -> State[Any]:
    """Run each campaign afresh, confirm any lasting step with a rerun, and emit an event for it once.

    Args:
        campaigns: The campaign files, one a line. One's failure does not stop the rest.
        update: A command to run first, such as git pull. If it fails, nothing is measured.
        store: A folder or s3://bucket/prefix. Default: BENCHSEAL_STORE or .benchseal.
        update_timeout: Seconds that the update command may take.
        fail_on: The claim status from which the night fails.
        bisect: Turn each confirmed step's range into a commit, and name it in the alert.
        bisect_budget: Seconds that each campaign may spend on measuring its steps' commits.
        accept: The fairness checks whose failure is intended. The verdict then stands, and names them.
    """
    if skipped := skip_if_backlogged():
        return skipped
    listener = caller.get()
    terminal = listener.observer if listener else Observer()

    def drive(job: Job) -> Result:
        job.observer = terminal  # the subflow logs for itself
        return run_in_flow(job, None, fail_on)

    def report(outcome: CampaignNight) -> None:
        nightly.report_campaign(outcome.title, outcome.document(), store)

    def record(outcome: CampaignNight) -> None:
        progress.add(outcome)
        report(outcome)

    try:
        store_results_in(opened := open_store(store))
        progress = NightProgress(opened, fail_on)
        for kept in progress.healthy():
            get_run_logger().info("%s is kept from the earlier try: run %s.", plain(kept.title), kept.run_id)
            report(kept.model_copy(update={"alerts": []}))  # whose events have been sent
        lines = campaigns.splitlines() if isinstance(campaigns, str) else campaigns
        files = progress.still_to_run([each for each in lines if each.strip()])
        if files or not progress.night.campaigns:
            run_night(
                files,
                update=update,
                update_timeout=update_timeout,
                store=store,
                fail_on=fail_on,
                accept=accept or (),
                bisect=bisect,
                bisect_budget=bisect_budget,
                observer=FlowObserver(terminal),
                drive=drive,
                drive_commits=lambda job: run_as_task(job, terminal),
                on_campaign=record,
            )
        night = progress.night
        if listener:
            listener.on_night(night)
        nightly.report_night(night.document())
    except EXPECTED_ERRORS as error:
        return state_for_error(error)
    return _final_state(night)


def _final_state(night: Night) -> State[Any]:
    if any(each.status == "cancelled" for each in night.campaigns):
        return state_for_error(KeyboardInterrupt())
    if night.exit_code() > 1:
        causes = [
            f"{each.title}: {each.error or each.summary}"
            for each in night.campaigns
            if each.status != "complete"
        ]
        return state_for_error(OperationError("\n".join([nightly.headline(night), *causes])))
    if night.exit_code() and all(each.claims_hold and not each.regressions for each in night.campaigns):
        return failed_verdict("VariantFailed", nightly.headline(night))
    if night.exit_code():
        regressed = any(each.regressions for each in night.campaigns)
        return failed_verdict("Regression" if regressed else "NotShown", nightly.headline(night))
    return completed(nightly.headline(night), night.document())
