"""The `campaign-phase` flow: one phase, on a worker that shares only the server and the store with others."""

from typing import Any, Literal

from prefect.client.schemas.objects import State

from benchseal.errors import InputError
from benchseal.flows.forms import form_flow
from benchseal.flows.retries import is_first_try
from benchseal.freeze.declared_inputs import find_declared
from benchseal.runner import driver
from benchseal.runner.attempts import run_phase
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.pools import CHECK, PHASE_FLOW
from benchseal.tasks.results import store_results_in
from benchseal.tasks.states import EXPECTED_ERRORS, completed, state_for_error


@form_flow(PHASE_FLOW)
def campaign_phase(
    run: str,
    phase: Literal["check", "pilot", "freeze", "measurement-a", "measurement-b", "evidence"],
    file: str | None = None,
    reason: str | None = None,
    add_budget: float = 0,
) -> State[Any]:
    """Attempt one phase against this worker's own files. The campaign flow sends these for its `pools`.

    Args:
        run: The run's s3:// URL, or its folder in a store that the machines share.
        phase: The phase to attempt. The ledger refuses any but the next one. "check" only looks for the
            campaign's files and programs.
        file: The campaign file, from the worker's folder.
        reason: The review that allows a failed phase one more attempt.
        add_budget: Seconds that the review adds to the total.
    """
    job = None
    try:
        job = driver.reopen(run, campaign=file, observer=FlowObserver())
        store_results_in(job.run.store)
        if phase == CHECK:
            if problems := find_declared(job.project, built=False).problems:
                raise InputError("This worker cannot run the campaign:", problems)
            return completed("This worker has the campaign's files.")
        first = is_first_try()  # Prefect's Retry must not spend one review twice
        status = run_phase(job, phase, driver.review(job, reason, add_budget) if reason and first else None)
    except EXPECTED_ERRORS as error:
        return state_for_error(error, job.project.masker if job else None)
    return completed(f"{phase} is complete.", {"path": job.run.location, **status.document()})
