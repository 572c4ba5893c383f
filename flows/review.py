"""Pausing a flow run for the review that a second attempt needs.

A deployment's run is suspended: its process ends, so it takes none of the runner's places and outlives a
restart. Resume starts the flow afresh, and `submitted_review` hands it the answer. Any other run can only
wait.
"""

import json
import time
from typing import Any, cast

from prefect import get_client, get_run_logger, runtime
from prefect.client.schemas.objects import State
from prefect.exceptions import Pause
from prefect.input import RunInput, keyset_from_paused_state
from prefect.states import Paused, Suspended
from prefect.utilities.engine import propose_state_sync
from pydantic import Field

from benchseal.errors import InputError, OperationError
from benchseal.messages import Text, join, masked
from benchseal.records import now
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas import ledger
from benchseal.schemas.ledger import BusyError, Entry, RefusedError, Review
from benchseal.store.reader import RunReader
from benchseal.tasks import delivery
from benchseal.tasks.advice import can_be_rescheduled, for_form
from benchseal.tasks.artifacts import artifact_key
from benchseal.tasks.markdown import escaped

_WAIT_SECONDS = 24 * 3600
_POLL_SECONDS = 3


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
    causes = [masked(each, job.project.masker.text) for each in (*earlier, cause)]
    paragraphs = [
        f"Run {job.run.id} of {escaped(job.project.campaign.name)} has stopped at **{phase}**.",
        *(escaped(for_form(each, "review-form")) for each in causes),
        f"Resume tries {phase}" + (" again. The earlier attempt stays in the record." if last else "."),
    ]
    form = ReviewForm.with_initial_data(description="\n\n".join(paragraphs))
    message = f"{phase} needs a review: choose Resume in this flow run's menu, and give a reason."
    get_run_logger().warning("%s", message)
    message += "\n" + for_form(causes[0], "resume-menu")
    # Prefect answers a key that it has seen with the earlier form's values.
    _pause(form, _pause_key_prefix(job) + artifact_key(now()), message)
    _wait_for_resume(causes[-1])
    return submitted_review(job)


def _pause(form: type[ReviewForm], key: str, message: str) -> None:
    """Show the form and pause the flow run. A deployment's run is suspended, which ends its process here.

    Prefect's own `pause_flow_run` and `suspend_flow_run` take no message.
    """
    is_suspended = can_be_rescheduled()
    state: State[Any] = (
        Suspended(pause_key=key, message=message)
        if is_suspended
        else Paused(timeout_seconds=_WAIT_SECONDS, pause_key=key, message=message)
    )
    keyset = keyset_from_paused_state(state)
    state.state_details.run_input_keyset = cast(dict[str, str], keyset)
    with get_client(sync_client=True) as client:
        state = propose_state_sync(client, state, flow_run_id=runtime.flow_run.id)
    form.save(keyset)  # only now, since pausing deletes what these keys hold
    if is_suspended and state.is_paused():
        raise Pause(state=state)


def _wait_for_resume(cause: Text) -> None:
    """Wait until the paused flow run is resumed. Raises if it is cancelled, deleted or forgotten."""
    api, deadline = delivery.BestEffortClient(), time.monotonic() + _WAIT_SECONDS
    while time.monotonic() < deadline:
        time.sleep(_POLL_SECONDS)
        if state := api.read_state(runtime.flow_run.id):
            if state.is_running():
                return
            if state.is_cancelling() or state.is_cancelled():
                raise KeyboardInterrupt
    raise OperationError(join("Nobody reviewed this within a day: ", cause))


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
