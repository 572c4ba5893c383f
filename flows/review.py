"""Pausing a flow run for the review that a second attempt needs.

A deployment's run is suspended: its process ends, so it takes none of the runner's places and outlives a
restart. Resume starts the flow afresh, and `submitted_review` hands it the answer. Any other run can only
wait.
"""

import json

from prefect import get_client, get_run_logger, pause_flow_run, runtime
from prefect.exceptions import FlowPauseTimeout
from prefect.flow_runs import suspend_flow_run
from prefect.input import RunInput
from pydantic import Field

from benchseal.errors import InputError, OperationError
from benchseal.messages import Text, join, masked
from benchseal.records import now
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas import ledger
from benchseal.schemas.ledger import BusyError, Entry, RefusedError, Review
from benchseal.store.reader import RunReader
from benchseal.tasks.advice import can_be_rescheduled, for_form
from benchseal.tasks.artifacts import artifact_key
from benchseal.tasks.markdown import escaped

_WAIT_SECONDS = 24 * 3600


class ReviewForm(RunInput):
    reason: str = Field(description="What went wrong, and what was done about it.", min_length=1)
    add_budget: float = Field(default=0, ge=0, description="Seconds to add to the run's total.")


def needs_review(job: Job) -> bool:
    """Whether the next phase waits for a reason, or for budget."""
    run, entries = job.run, job.run.ledger()
    if not (waiting := ledger.pending(entries, run.id)) or run.follower():
        return False
    limit = job.project.campaign.limit(waiting[0])
    entry = Entry(
        phase=waiting[0], run_id=run.id, limit_seconds=limit, attempt_id="", started_at="", holder=""
    )
    try:
        ledger.claim(entries, entry, run.info().total_seconds)
    except RefusedError as refusal:
        return not isinstance(refusal, BusyError)
    return False


def _pause_key_prefix(job: Job) -> str:
    """Return the prefix of the review form's key.

    It holds the ledger's length, so an answer expires with the next attempt and is never used twice.
    """
    return f"review-{len(job.run.ledger())}-"


def submitted_review(job: Job) -> Review | None:
    """Return the answer to this flow run's newest form, unless an attempt has been made since."""
    with get_client(sync_client=True) as client:
        pauses = [each for each in client.read_flow_run_states(runtime.flow_run.id) if each.is_paused()]
        asked = max(pauses, key=lambda each: each.timestamp).state_details if pauses else None
        if not (
            asked and asked.run_input_keyset and (asked.pause_key or "").startswith(_pause_key_prefix(job))
        ):
            return None
        answers = client.filter_flow_run_input(
            runtime.flow_run.id, asked.run_input_keyset["response"], 1, set()
        )
    return _review_from_form(job, ReviewForm(**json.loads(answers[0].value))) if answers else None


def ask_for_review(job: Job, cause: Text) -> Review | None:
    """Pause the flow run until the review form is filled in.

    Meanwhile the run is sealed, the machine is free, and nothing is charged.
    """
    entries = job.run.ledger()
    phase = ledger.pending(entries, job.run.id)[0]
    last = ledger.latest(entries, job.run.id).get(phase)
    error = RunReader(job.run.folder).error_of(last) if last else None
    earlier = [error] if error and str(error) != str(cause) else []
    explanations = [
        for_form(masked(each, job.project.masker.text), "review-form") for each in (*earlier, cause)
    ]
    paragraphs = [
        f"Run {job.run.id} of {escaped(job.project.campaign.name)} has stopped at **{phase}**.",
        *map(escaped, explanations),
        f"Resume tries {phase}" + (" again. The earlier attempt stays in the record." if last else "."),
    ]
    form = ReviewForm.with_initial_data(description="\n\n".join(paragraphs))
    # Prefect answers a key that it has seen with the earlier form's values.
    key = _pause_key_prefix(job) + artifact_key(now())
    get_run_logger().warning(
        "%s needs a review. Choose Resume in this run's menu, and give the reason.", phase
    )
    if can_be_rescheduled():
        return _review_from_form(job, suspend_flow_run(wait_for_input=form, timeout=None, key=key))
    try:
        return _review_from_form(
            job, pause_flow_run(wait_for_input=form, timeout=_WAIT_SECONDS, poll_interval=3, key=key)
        )
    except FlowPauseTimeout:
        raise OperationError(
            join("Nobody reviewed this within a day: ", masked(cause, job.project.masker.text))
        ) from None


def _review_from_form(job: Job, given: ReviewForm) -> Review | None:
    """Turn a form's answer into a review, or None if it is not accepted.

    The ledger then refuses again if it still needs one.
    """
    try:
        return driver.review(job, given.reason, given.add_budget)
    except InputError as error:
        get_run_logger().warning("%s", error)
    except RefusedError:  # a refusal is not an attempt, so there is nothing that a review must allow
        pass
    return None
