"""Best-effort calls to the Prefect server. A run never depends on them, since its folder is the record."""

import contextlib
import queue
import time
from collections import deque
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar
from uuid import UUID

import httpx
from prefect.client.orchestration import SyncPrefectClient, get_client
from prefect.client.schemas.filters import TaskRunFilter, TaskRunFilterId
from prefect.client.schemas.objects import State
from prefect.context import SettingsContext, get_settings_context
from prefect.events.worker import EventsWorker
from prefect.exceptions import ObjectNotFound
from prefect.logging.handlers import APILogWorker
from prefect.states import Cancelled

from benchseal.text import plain

T = TypeVar("T")

UNREACHABLE = (httpx.HTTPError, ObjectNotFound)
_DELETED = "Deleted"
_DRAIN_SECONDS = 30
_BUSY_PAUSES = (0, 0.05, 0.2, 0.5, 1)  # a server on SQLite answers 503 while its database is locked
_BACKOFF_SECONDS = 15  # between tries at a server that did not answer

started_tasks: deque[UUID] = deque(maxlen=100)  # the newest task runs of this process


def refusal_in(error: BaseException | None) -> httpx.Response | None:
    """Return the 4xx response that caused an error, however deeply Prefect has wrapped it, or None."""
    while error is not None:
        if isinstance(error, httpx.HTTPStatusError):
            return error.response if error.response.is_client_error else None
        error = error.__cause__ or getattr(error, "http_exc", None)
    return None


def describe_refusal(refusal: httpx.Response) -> str:
    """Return the server's own reason for a refusal, as a sentence."""
    try:
        body = refusal.json()
        words = body.get("detail") or body["exception_message"]
    except (ValueError, AttributeError, KeyError):
        words = refusal.reason_phrase
    return f"{' '.join(plain(words).split())[:500].rstrip('.')} ({refusal.status_code})."


class BestEffortClient:
    """A Prefect client that gives up at once.

    Prefect's own retries for a minute, which would be charged to the running phase.
    """

    def __init__(self, timeout: float = 5) -> None:
        context = get_settings_context()
        self._timeout, self._profile = timeout, context.profile
        # `copy_with_update` would read and validate every setting again, which takes a tenth of a second.
        client = context.settings.client.model_copy(update={"max_retries": 0})
        self._settings = context.settings.model_copy(update={"client": client})
        self._retry_at = 0.0
        self.refusal: httpx.Response | None = None  # of the last attempt

    @cached_property
    def _client(self) -> SyncPrefectClient:
        return get_client(sync_client=True, httpx_settings={"timeout": self._timeout})

    @contextlib.contextmanager
    def open(self) -> Iterator[SyncPrefectClient]:
        """Yield the underlying client, with Prefect's retries switched off."""
        with SettingsContext(profile=self._profile, settings=self._settings):
            yield self._client

    @property
    def down(self) -> bool:
        """Whether the server failed to answer so recently that calls are still being skipped."""
        return time.monotonic() < self._retry_at

    def attempt(self, call: Callable[[SyncPrefectClient], T]) -> T | None:
        """Return the call's result, or None if the server is unreachable or refuses.

        Only an unreachable server makes later calls be skipped.
        """
        self.refusal = None
        if self.down:
            return None
        for pause in _BUSY_PAUSES:
            time.sleep(pause)
            try:
                with self.open() as client:
                    return call(client)
            except UNREACHABLE as error:
                refusal = refusal_in(error)
                if refusal is not None and refusal.status_code != 429:
                    self.refusal = refusal
                    return None
                if not (
                    isinstance(error, httpx.HTTPStatusError) and error.response.status_code in (429, 503)
                ):
                    break
        self._retry_at = time.monotonic() + _BACKOFF_SECONDS
        return None

    def read_state(self, flow_run_id: UUID) -> State[Any] | None:
        """Return a flow run's state, or None if the server does not say. A deleted one is Cancelled."""
        if flow_run := self.attempt(lambda client: client.read_flow_run(flow_run_id)):
            return flow_run.state
        # A proxy may answer 404 for a server that is down, which must not stop a measurement.
        if self.refusal is not None and self.refusal.status_code == 404 and "Flow run" in self.refusal.text:
            return Cancelled(name=_DELETED, message="Its flow run was deleted.")
        return None


def is_deleted(state: State[Any] | None) -> bool:
    """Whether `read_state` found that the flow run no longer exists."""
    return state is not None and state.name == _DELETED


def flush(seconds: float) -> None:
    """Send the log lines and events that wait in Prefect's background threads."""
    deadline = time.monotonic() + seconds
    APILogWorker.drain_all(timeout=seconds)
    while any(each.unfinished_tasks for each in _event_queues()) and time.monotonic() < deadline:
        time.sleep(0.002)


def _event_queues() -> list["queue.Queue[object]"]:
    # Prefect has no public way to wait on these with a time limit, or to give their contents up.
    workers = list(getattr(EventsWorker, "_instances", {}).values())
    return [worker._queue for worker in workers if isinstance(worker, EventsWorker)]  # type: ignore[misc]


def drain(*, recorded: bool = True) -> None:
    """Send all queued logs and events, unless the server is unreachable.

    With `recorded`, also wait until it has stored the task runs.
    """
    api, ids = BestEffortClient(), list(set(started_tasks)) if recorded else []
    started_tasks.clear()
    if api.attempt(lambda client: client.hello()):
        flush(_DRAIN_SECONDS)
        deadline, mine = time.monotonic() + _DRAIN_SECONDS, TaskRunFilter(id=TaskRunFilterId(any_=ids))
        while ids and time.monotonic() < deadline:
            runs = api.attempt(lambda client: client.read_task_runs(task_run_filter=mine))
            if runs is None or sum(bool(run.state and run.state.is_final()) for run in runs) == len(ids):
                break
            time.sleep(0.05)
    for waiting in _event_queues():  # each would hold the exit up for another eight seconds of retries
        with contextlib.suppress(queue.Empty):
            while True:
                waiting.get_nowait()
                waiting.task_done()
    EventsWorker.drain_all(timeout=0 if api.down else _DRAIN_SECONDS)
