"""What every task and flow here has in common: results, artifacts, progress, cancelling and end states.

@task(name="audit", **TASK)
def audit(folder: str) -> dict[str, Any]: ...   # JSON data; call it directly, never `.submit()`

@flow(name="spark-audit", **FLOW)
def spark_audit(evidence_dir: str) -> State: ...  # `done(...)`, `answered_no(...)`, `ending(error)`
"""

import base64
import hashlib
import logging
import math
import re
import time
from collections.abc import Iterable, Mapping, Sequence
from typing import Any
from uuid import UUID

from prefect import get_run_logger, runtime
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.actions import ArtifactCreate, ArtifactUpdate
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterDeploymentId, FlowRunFilterStartTime
from prefect.client.schemas.objects import State
from prefect.client.schemas.sorting import FlowRunSort
from prefect.context import FlowRunContext, TaskRunContext
from prefect.exceptions import CancelledRun, FailedRun, TerminationSignal
from prefect.states import Cancelled, Completed, Failed

from benchseal.errors import BenchsealError, InputError
from benchseal.masking import Masker
from benchseal.store.folder import Store
from benchseal.store.ledger import Entry, RefusedError
from benchseal.tasks import delivery
from benchseal.text import duration, plain
from benchseal.trials.observer import Observer


def _own_key(context: TaskRunContext, _parameters: object) -> str:
    """A result's name, which no other task run shares. Being asked is also how `drain` hears of a task."""
    delivery.started_tasks.append(context.task_run.id)
    return f"benchseal-{context.task_run.id}.json"


FLOW: dict[str, Any] = {"persist_result": True, "result_serializer": "json", "retries": 0}
# NO_CACHE would store nothing, and the default policy serves an old result when a flow run is retried.
TASK: dict[str, Any] = {**FLOW, "refresh_cache": True, "cache_key_fn": _own_key}

INTERRUPTS = (KeyboardInterrupt, TerminationSignal)  # Ctrl-C or a noticed Cancel, and SIGTERM or a runner's
EXPECTED = (BenchsealError, OSError, *INTERRUPTS)  # what `ending` takes: none of these wants a traceback

_CONTACT_SECONDS = 2.0
_RUNNER_SECONDS = 30.0
_SKIPPED = "Skipped"


def _is_news(record: logging.LogRecord) -> bool:
    """Prefect follows a returned failure with a traceback of its own, which buries the cause."""
    error, text = record.exc_info and record.exc_info[1], str(record.msg)
    if text.startswith("Engine execution exited"):
        return not isinstance(error, BenchsealError | FailedRun | CancelledRun)
    return not text.startswith("Task run failed with state")


logging.getLogger("prefect.flow_runs").addFilter(_is_news)
logging.getLogger("prefect.task_runs").addFilter(_is_news)


def done(message: str, data: object = None) -> State[Any]:
    """What exit 0 is to a command. `data` is persisted, and is what a caller gets."""
    return Completed(message=plain(message), data=data)


def answered_no(name: str, message: str) -> State[Any]:
    """What exit 1 is to a command: Failed, under a `name` that tells it from a breakdown."""
    return Failed(name=name, message=plain(message))


def ending(error: BaseException, masker: Masker | None = None) -> State[Any]:
    """The state for one of EXPECTED, with its cause in the message and in the log."""
    if isinstance(error, INTERRUPTS):
        return Cancelled(message="Cancelled. Everything produced so far is kept.")
    if masker and isinstance(error, BenchsealError):
        error.args = (masker.text(str(error)),)
    get_run_logger().error("%s", plain(error))
    name = (
        "Invalid" if isinstance(error, InputError) else "Refused" if isinstance(error, RefusedError) else None
    )
    return Failed(name=name or "Failed", message=plain(error), data=error)


def keep_results_in(store: Store) -> None:
    """Send the current flow run's results, and its tasks', to the bucket if `store` is in one.

    The block holds no credentials, so each machine uses its own.
    """
    context = FlowRunContext.get()
    if context and store.location.startswith("s3://"):
        from prefect_aws import S3Bucket

        bucket, _, prefix = store.location.removeprefix("s3://").partition("/")
        block = S3Bucket(bucket_name=bucket, bucket_folder=f"{prefix}/.prefect-results".lstrip("/"))
        block.save(artifact_key("benchseal", store.location), overwrite=True)
        context.result_store.result_storage = block


def backlogged() -> State[Any] | None:
    """The state to end on at once, if this scheduled run was due before the last one ended.

    After downtime, the first late run catches up and the rest step aside.
    """
    context = FlowRunContext.get()
    if not (context and (run := context.flow_run) and run.auto_scheduled and run.expected_start_time):
        return None
    started = FlowRunFilter(
        deployment_id=FlowRunFilterDeploymentId(any_=[run.deployment_id]),
        start_time=FlowRunFilterStartTime(is_null_=False),
    )
    with get_client(sync_client=True) as client:
        others = client.read_flow_runs(flow_run_filter=started, sort=FlowRunSort.START_TIME_DESC, limit=100)
    for other in others if run.run_count <= 1 else ():  # a Retry is somebody's decision
        if other.end_time and other.end_time > run.expected_start_time and other.state_name != _SKIPPED:
            return Cancelled(name=_SKIPPED, message=f"This run was due before {other.name} ended.")
    return None


def artifact_key(*parts: str) -> str:
    """A key of [a-z0-9-]. Parts that had to change get a hash, so that two names never share a history."""
    text = "-".join(parts)
    key = re.sub("[^a-z0-9]+", "-", text.lower())[:80].strip("-")
    digest = hashlib.sha256(text.encode("utf-8", "replace")).hexdigest()[:6]
    return key if key == text else f"{key}-{digest}".lstrip("-")


def escaped(text: object) -> str:
    """Users' text as one line of Markdown that shows it as it is."""
    return re.sub(r"([\\`*_\[\]<>|&~#!@]|:(?=/)|(?<=www)\.)", r"\\\1", " ".join(plain(text).split()))


def fenced(text: object) -> str:
    """Users' text as a Markdown code block that it cannot leave."""
    body = plain(text)
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", body)), default=0))
    return f"{fence}\n{body}\n{fence}"


def table(headers: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    """A Markdown table, with every cell escaped."""
    lines = [[*map(escaped, headers)], ["---"] * len(headers), *([*map(escaped, row)] for row in rows)]
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def publish_markdown(key: str, markdown: str, description: str, line: delivery.Line | None = None) -> None:
    """An artifact of the current run. Like the two below, it is dropped if the server is away."""
    _publish("markdown", key, markdown, description, line or delivery.Line())


def publish_table(
    key: str, rows: Sequence[Mapping[str, object]], description: str, line: delivery.Line | None = None
) -> None:
    """Rows that share their keys. Written as Markdown, since the UI renders a table's cells as that."""
    markdown = table(list(rows[0]), (list(row.values()) for row in rows)) if rows else "Nothing to list."
    publish_markdown(key, markdown, description, line)


def publish_svg(key: str, svg: str, description: str, line: delivery.Line | None = None) -> None:
    address = "data:image/svg+xml;base64," + base64.b64encode(svg.encode()).decode()
    _publish("image", key, address, description, line or delivery.Line())


def _publish(kind: str, key: str | None, data: object, description: str, line: delivery.Line) -> UUID | None:
    task = TaskRunContext.get()
    artifact = ArtifactCreate(
        type=kind,
        key=key and artifact_key(key),
        data=data,
        description=escaped(description),
        flow_run_id=runtime.flow_run.id,
        task_run_id=task.task_run.id if task else None,
    )
    return line.attempt(lambda client: client.create_artifact(artifact).id)


class FlowObserver(Observer):
    """Logs to the current run, keeps a progress bar there, and notices Cancel. Make it inside a flow.

    `also` hears everything too. The server is contacted at most every two seconds, and never from a
    thread, so that it is between trials.
    """

    def __init__(self, also: Observer | None = None) -> None:
        context = FlowRunContext.get()
        assert context
        assert context.flow_run
        self.line, self._also, run = delivery.Line(), also or Observer(), context.flow_run
        # A runner or worker passes a Cancel on as SIGTERM. Acting first would let that land on the seal.
        # After a server outage it may never come, so it is only waited for so long.
        self._patience = _RUNNER_SECONDS if run.deployment_id else 0
        self._cancel_at = math.inf
        self._watched = [run.id]
        if run.parent_task_run_id:
            self._watched += self.line.attempt(lambda client: _parent(client, run.parent_task_run_id)) or []
        self._bar: UUID | None = None
        self._title, self._share = "progress", 0.0
        self._next_look = self._next_update = time.monotonic() + _CONTACT_SECONDS

    def note(self, message: str) -> None:
        get_run_logger().info("%s", plain(message))
        self._also.note(message)

    def warn(self, message: str) -> None:
        get_run_logger().warning("%s", plain(message))
        self._also.warn(message)

    def phase_started(self, entry: Entry) -> None:
        self._title, self._bar, self._share = entry.phase, None, 0.0
        self._next_update = time.monotonic() + _CONTACT_SECONDS
        get_run_logger().info(
            f"{entry.phase}, attempt {entry.attempt}, has at most {duration(entry.limit_seconds)}"
        )
        self._also.phase_started(entry)
        if entry.phase != "freeze" and not self.line.down:
            delivery.flush(1)  # or Prefect's threads would send it all in the middle of a trial

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        self._also.progress(done, total, seconds_left)
        if time.monotonic() >= self._next_update:
            self._share = done / total if total else 0
            counted = f"{done:,} of {total:,}" if total else f"{done:,} trials"
            self._show(f"{counted}, {max(seconds_left, 0):.0f} s left")
            self.look_for_cancel()
            self._next_update = time.monotonic() + _CONTACT_SECONDS

    def phase_ended(self, entry: Entry) -> None:
        outcome = f"{entry.status} in {duration(entry.charge)}"
        get_run_logger().info(f"{entry.phase} {outcome}")
        self._also.phase_ended(entry)
        if self._bar:
            self._share = 1 if entry.status == "complete" else self._share
            self._show(outcome)

    def pulse(self) -> None:
        self._also.pulse()
        if time.monotonic() >= self._next_look:
            self.look_for_cancel()

    def look_for_cancel(self) -> None:
        """Raise KeyboardInterrupt if this flow run, or its parent, has been cancelled."""

        def cancelled(client: SyncPrefectClient) -> bool:
            states = (client.read_flow_run(each).state for each in self._watched)
            return any(state and (state.is_cancelling() or state.is_cancelled()) for state in states)

        if self.line.attempt(cancelled):
            self._cancel_at = min(self._cancel_at, time.monotonic() + self._patience)
            if time.monotonic() >= self._cancel_at:
                raise KeyboardInterrupt
        self._next_look = time.monotonic() + (self._patience or 2 * _CONTACT_SECONDS)

    def _show(self, text: str) -> None:
        percent, description = round(100 * self._share, 1), f"{self._title}: {text}"
        if bar := self._bar:
            update = ArtifactUpdate(data=percent, description=description)
            self.line.attempt(lambda client: client.update_artifact(bar, update))
        else:
            self._bar = _publish("progress", None, percent, description, self.line)


def _parent(client: SyncPrefectClient, task_run_id: UUID | None) -> list[UUID]:
    parent = client.read_task_run(task_run_id).flow_run_id if task_run_id else None
    return [parent] if parent else []
