"""Showing a flow run's progress in Prefect, and noticing when it is cancelled or deleted."""

import logging
import math
import time
from uuid import UUID

from prefect import get_run_logger
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import ArtifactUpdate
from prefect.context import FlowRunContext

from benchseal.attempt.observer import Observer
from benchseal.messages import Message
from benchseal.schemas.ledger import Entry
from benchseal.tasks import delivery
from benchseal.tasks.advice import for_form
from benchseal.tasks.artifacts import publish
from benchseal.text import duration, plain

_CONTACT_SECONDS = 2.0
_RUNNER_SECONDS = 30.0


class FlowObserver(Observer):
    """Logs to the current run, keeps a progress bar there, and notices Cancel. Make it inside a flow.

    `also` gets every event too. The server is contacted at most every two seconds, and never from a
    thread, so that it happens between trials.
    """

    def __init__(self, also: Observer | None = None) -> None:
        context = FlowRunContext.get()
        assert context
        assert context.flow_run
        self.api, self._also, run = delivery.BestEffortClient(), also or Observer(), context.flow_run
        # A runner or worker passes a Cancel on as SIGTERM. Acting first would let that land on the seal.
        # After a server outage it may never come, so it is only waited for so long.
        self._cancel_delay = _RUNNER_SECONDS if run.deployment_id else 0
        self._cancel_at = math.inf
        self._flow_run_ids = [run.id]
        if run.parent_task_run_id:
            self._flow_run_ids += (
                self.api.attempt(lambda client: _parent_flow_run_ids(client, run.parent_task_run_id)) or []
            )
        self._bar: UUID | None = None
        self._title, self._fraction_done = "progress", 0.0
        self._next_cancel_check = self._next_update = time.monotonic() + _CONTACT_SECONDS

    def show(self, message: Message, *, is_warning: bool = False) -> None:
        get_run_logger().log(logging.WARNING if is_warning else logging.INFO, "%s", for_form(message))
        self._also.show(message, is_warning=is_warning)

    def note(self, message: str) -> None:
        get_run_logger().info("%s", plain(message))
        self._also.note(message)

    def frozen(self, sha256: str) -> None:
        get_run_logger().info(f"Frozen: sha256 {sha256}")
        self._also.frozen(sha256)

    def queued(self, message: str) -> None:
        get_run_logger().info("%s", plain(message))
        self._also.queued(message)

    def warn(self, message: str) -> None:
        get_run_logger().warning("%s", plain(message))
        self._also.warn(message)

    def private(self, message: str) -> None:
        self._also.private(message)

    def phase_started(self, entry: Entry) -> None:
        self._title, self._bar, self._fraction_done = entry.phase, None, 0.0
        self._next_update = time.monotonic() + _CONTACT_SECONDS
        get_run_logger().info(
            f"{entry.phase}, attempt {entry.attempt}, has at most {duration(entry.limit_seconds)}"
        )
        self._also.phase_started(entry)
        if entry.phase != "freeze" and not self.api.down:
            delivery.flush(1)  # or Prefect's threads would send it all in the middle of a trial

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        self._also.progress(done, total, seconds_left)
        if time.monotonic() >= self._next_update:
            self._fraction_done = done / total if total else 0
            counted = f"{done:,} of {total:,}" if total else f"{done:,} trials"
            self._update_progress_bar(f"{counted}, {max(seconds_left, 0):.0f} s left")
            self.look_for_cancel()
            self._next_update = time.monotonic() + _CONTACT_SECONDS

    def waiting(self, name: str, seconds: float) -> None:
        self._also.waiting(name, seconds)

    def phase_ended(self, entry: Entry) -> None:
        outcome = f"{entry.status} in {duration(entry.charge)}"
        get_run_logger().info(f"{entry.phase} {outcome}")
        self._also.phase_ended(entry)
        if self._bar:
            self._fraction_done = 1 if entry.status == "complete" else self._fraction_done
            self._update_progress_bar(outcome)

    def pulse(self) -> None:
        self._also.pulse()
        if time.monotonic() >= self._next_cancel_check:
            self.look_for_cancel()

    def look_for_cancel(self) -> None:
        """Raise KeyboardInterrupt if this flow run, or its parent, has been cancelled or deleted."""
        for state in map(self.api.read_state, self._flow_run_ids):
            if state and (state.is_cancelling() or state.is_cancelled()):
                delay = 0 if delivery.is_deleted(state) else self._cancel_delay  # no runner signals for that
                self._cancel_at = min(self._cancel_at, time.monotonic() + delay)
                if time.monotonic() >= self._cancel_at:
                    raise KeyboardInterrupt
        self._next_cancel_check = time.monotonic() + 2 * _CONTACT_SECONDS

    def _update_progress_bar(self, text: str) -> None:
        percent, description = round(100 * self._fraction_done, 1), f"{self._title}: {text}"
        if bar := self._bar:
            update = ArtifactUpdate(data=percent, description=description)
            self.api.attempt(lambda client: client.update_artifact(bar, update))
        else:
            self._bar = publish("progress", None, percent, description, self.api)


def _parent_flow_run_ids(client: SyncPrefectClient, task_run_id: UUID | None) -> list[UUID]:
    parent = client.read_task_run(task_run_id).flow_run_id if task_run_id else None
    return [parent] if parent else []
