"""Pausing a flow run for the review that a second attempt needs."""

from prefect import get_run_logger, pause_flow_run, runtime
from prefect.exceptions import FlowPauseTimeout
from prefect.input import RunInput
from pydantic import Field

from benchseal.engine import driver
from benchseal.engine.job import Job
from benchseal.errors import InputError, OperationError
from benchseal.records import now
from benchseal.store.ledger import RefusedError, Review
from benchseal.tasks import common

_WAIT_SECONDS = 24 * 3600


class ReviewForm(RunInput):
    reason: str = Field(description="What went wrong, and what was done about it.", min_length=1)
    add_budget: float = Field(default=0, ge=0, description="Seconds to add to the run's total.")


def ask_for_review(job: Job, cause: str) -> Review | None:
    """Wait for the form. The run is sealed and the machine is free meanwhile, and nothing is charged."""
    shown = job.project.masker.text(cause)
    while True:
        form = ReviewForm.with_initial_data(
            description=f"Run {job.run.id} has stopped:\n\n{common.escaped(shown)}\n\n"
            "Resume tries the phase again. The failed attempt stays in the record."
        )
        # Prefect answers a key that it has seen with the earlier form's values.
        key = common.artifact_key("review", str(runtime.flow_run.run_count), now())
        get_run_logger().warning("This run needs a review. Choose Resume in its menu, and give the reason.")
        try:
            given = pause_flow_run(wait_for_input=form, timeout=_WAIT_SECONDS, poll_interval=3, key=key)
        except FlowPauseTimeout:
            raise OperationError(f"Nobody reviewed this within a day: {shown}") from None
        try:
            return driver.review(job, given.reason, given.add_budget)
        except InputError as error:
            get_run_logger().warning("%s", error)
        except RefusedError:  # a refusal is not an attempt, so there is nothing that a review must allow
            return None
