"""The `remote-campaign` flow: a campaign whose files were sent through the store, by `--on`."""

from typing import Any

from prefect import runtime
from prefect.client.schemas.objects import State

from benchseal.flows.campaign import drive_job
from benchseal.flows.forms import form_flow
from benchseal.remote.parts import StatusReporter
from benchseal.remote.worker import open_job, open_part
from benchseal.runner import driver
from benchseal.schemas import ledger
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.remote import REMOTE_FLOW
from benchseal.tasks.states import EXPECTED_ERRORS, state_for_error
from benchseal.tasks.whereabouts import seconds_queued, worker_name


@form_flow(REMOTE_FLOW)
def remote_campaign(run: str, store: str, reason: str | None = "", add_budget: float = 0) -> State[Any]:
    """Fetch the files that `benchseal run --on POOL` sent, and run their campaign, or go on with it.

    Args:
        run: The id that the sender gave the run.
        store: The store to which it was sent: s3://bucket/prefix, or a folder that the machines share.
        reason: What went wrong and what was done about it. It allows a failed phase one more attempt.
        add_budget: With reason: seconds to add to the total.
    """
    job = None
    try:
        opened, part = open_part(store, run)
        reporter = StatusReporter(opened, str(runtime.flow_run.id))
        with reporter.reporting():
            observer = FlowObserver(also=reporter)
            job, folder = open_job(
                part, opened, observer, worker=worker_name(), waited_seconds=seconds_queued()
            )
            is_first = runtime.flow_run.run_count <= 1  # Prefect's Retry must not spend one review twice
            review = driver.review(job, reason, add_budget) if reason and is_first else None
            state = drive_job(job, observer, review, part.fail_on, retried=not is_first)
        if not ledger.pending(job.run.ledger(), run):
            folder.remove()
        return state
    except EXPECTED_ERRORS as error:
        return state_for_error(error, job.project.masker if job else None)
