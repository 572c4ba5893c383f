"""Starting a job's runs on their work pools, following them, and publishing their combined result."""

import time
from collections.abc import Mapping
from typing import Any

from prefect import get_run_logger
from prefect.client.schemas.objects import WorkerStatus

from benchseal.attempt.observer import Observer
from benchseal.config import shell
from benchseal.core.combination import PlannedRun
from benchseal.errors import BenchsealError
from benchseal.output.combined.text import combined_markdown
from benchseal.output.combined.view import CombinedView
from benchseal.records import read_record
from benchseal.remote.job import RemoteJob
from benchseal.schemas import documents
from benchseal.schemas.ledger import Entry
from benchseal.schemas.result import Result
from benchseal.store.folder import Store, StoreError
from benchseal.store.run import Run
from benchseal.tasks import delivery, links
from benchseal.tasks.artifacts import publish_link, publish_markdown
from benchseal.tasks.decorator import cancellable_task
from benchseal.tasks.markdown import fenced, link
from benchseal.tasks.remote import POLL_SECONDS, RemotePart, start_part
from benchseal.tasks.states import INTERRUPTS
from benchseal.text import plain

_REMINDER_SECONDS = 300  # some CI systems end a job that has printed nothing for ten minutes


class _RunObserver(Observer):
    """Keeps the phase that one of a job's runs is in. Its messages are on its own flow run's page."""

    phase = "waiting"

    def phase_started(self, entry: Entry) -> None:
        self.phase = entry.phase


class JobFollower:
    """Takes a job's runs to their end. `results` then has those that were sealed, and `errors` the others.

    A shard that is lost is run again, once. A job that is picked up runs anything again that was lost.
    """

    def __init__(self, job: RemoteJob, store: Store, observer: Observer) -> None:
        self._job, self._store, self._observer = job, store, observer
        self.results: dict[PlannedRun, Run] = {}
        self.errors: dict[PlannedRun, BenchsealError] = {}
        self.is_cancelled = False
        self._under_way: dict[PlannedRun, RemotePart] = {}
        self._observers = {each: _RunObserver() for each in job.plan.runs}
        self._may_rerun = {each for each in job.plan.runs if each.shard}

    def follow(self) -> None:
        """Start what has not been started, and wait for every run. Ctrl-C or Cancel stops them all."""
        try:
            for planned in self._job.plan.runs:
                self._take_up(planned)
            self._wait()
        except INTERRUPTS:
            self._observer.queued("Cancelling. Press Ctrl-C again to stop waiting for the workers.")
            self.is_cancelled = True
            for remote in self._under_way.values():
                remote.cancel()
            self._wait()

    def _take_up(self, planned: PlannedRun) -> None:
        """Start a planned run, or follow the flow run that was started for it earlier."""
        part = self._job.part(planned, self._store)
        was_started = bool(part.flow_run_id)
        part = part if was_started else start_part(part, self._store)
        self._observers[planned] = _RunObserver()
        self._under_way[planned] = remote = RemotePart(part, self._store, self._observers[planned])
        if was_started:
            self._may_rerun.add(planned)
            if remote.has_ended():
                self._settle(planned, was_over=True)

    def _wait(self) -> None:
        shown, reminded = "", time.monotonic()
        while self._under_way:
            time.sleep(POLL_SECONDS)
            for planned in [each for each, remote in self._under_way.items() if remote.has_ended()]:
                self._settle(planned, was_over=False)
            status = ", ".join(f"{name_of(key)}: {each.phase}" for key, each in self._observers.items())
            if time.monotonic() - reminded > _REMINDER_SECONDS:
                reminded = time.monotonic()
                self._observer.queued(status)
            elif status != shown:
                self._observer.note(shown := status)
            if not self.is_cancelled:
                self._observer.pulse()

    def _settle(self, planned: PlannedRun, *, was_over: bool) -> None:
        """Fetch a run whose flow run has ended, or run it again. `was_over` says that it ended unwatched."""
        remote, result = self._under_way.pop(planned), None
        try:
            remote.fetch()
        except StoreError:  # the run may well have a result, so this must not count as its loss
            raise
        except BenchsealError as error:
            self.errors[planned] = error
        if remote.run.sealed:  # even if its newest flow run was refused
            result = read_record(Result, remote.run.data / documents.RESULT)
            self.results[planned] = remote.run
            self.errors.pop(planned, None)
        self._observers[planned].phase = result.status if result else "no result"
        is_due = _was_cut_short(result) and (was_over or remote.has_crashed)
        if is_due and planned in self._may_rerun and not self.is_cancelled:
            self._observer.queued(f"{name_of(planned)} was lost, and is run again.")
            self._may_rerun.remove(planned)
            self.errors.pop(planned, None)
            self.results.pop(planned, None)
            self._job = self._job.with_rerun(planned, self._store)
            self._take_up(planned)

    def error_texts(self) -> Mapping[str, str]:
        """Say why each run without a result has none, by the id that was planned for it."""
        return {planned.run_id or "": str(error) for planned, error in self.errors.items()}


def _was_cut_short(result: Result | None) -> bool:
    """Whether a run was stopped from outside. One that failed, or found a fault, has given its answer."""
    return result is None or (result.status not in ("complete", "failed") and result.exit_code() != 1)


def name_of(planned: PlannedRun) -> str:
    """Name a planned run by its pool and its shard."""
    return " ".join(filter(None, [planned.pool, planned.shard]))


def count_workers(pool: str) -> int:
    """Count a pool's workers that are online. It is 0 if the server does not say."""
    workers = delivery.BestEffortClient().attempt(lambda client: client.read_workers_for_work_pool(pool))
    return sum(each.status == WorkerStatus.ONLINE for each in workers or ())


@cancellable_task("verdict")
def publish_verdict(view: CombinedView, run: Run) -> dict[str, Any]:
    """Publish a combined run's table, and the link to its report."""
    result, api = view.result, delivery.BestEffortClient(timeout=20)
    get_run_logger().info("%s", plain(view.answer))
    address = links.in_store(run.store, f"{run.key}/data/{documents.REPORT}", api)
    commands = [shell.display(["benchseal", verb, run.location]) for verb in ("report", "show", "verify")]
    parts = [f"**{link('Open the full report', address)}**"] if address else []
    parts += [combined_markdown(view), fenced("\n".join(commands))]
    publish_markdown(f"{result.name}-combined", "\n\n".join(parts), str(view.answer), api)
    if address:
        publish_link(f"{result.name}-combined-report", "Open the report", address, api)
    return {**result.document(), "path": run.location}
