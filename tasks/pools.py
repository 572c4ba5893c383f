"""Sending a phase to a work pool and waiting for it.

Its outcome is read from the ledger, not from Prefect.
"""

import time
from collections.abc import Mapping
from typing import cast
from uuid import UUID

from prefect import runtime
from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowFilter, FlowFilterName
from prefect.client.schemas.objects import FlowRun, State
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelling, Crashed

from benchseal.config.project import Project
from benchseal.errors import InputError, OperationError, suggest
from benchseal.output.summaries import is_alive
from benchseal.runner.attempts import PhaseFailedError
from benchseal.runner.job import Job
from benchseal.schemas.ledger import PHASES, Entry, RefusedError, Review
from benchseal.tasks import delivery
from benchseal.tasks.states import INTERRUPTS

PHASE_FLOW = "campaign-phase"  # deployed once for each pool, under the pool's name
CHECK = "check"  # in place of a phase
_POLL_SECONDS = 2.0
_CHECK_SECONDS = 120
_UPLOAD_SECONDS = 900  # for a worker to upload and report a phase that the ledger shows has ended


def assign(pools: Mapping[str, str], project: Project) -> dict[str, str]:
    """Check `pools`, and return each phase's pool.

    A key is a phase, `measurement` for both replicates, or `default`.
    """
    known = (*PHASES, "measurement", "default")
    problems = [f"pools.{key}: not a phase; {suggest(key, known)}" for key in pools if key not in known]
    for pool in sorted(set(pools.values())):
        try:
            get_client(sync_client=True).read_deployment_by_name(f"{PHASE_FLOW}/{pool}")
        except (ObjectNotFound, ValueError):
            problems.append(
                f"pools: {pool!r} was not deployed as a phase pool; {suggest(pool, _phase_pools())}"
            )
    masked = project.masker.variables(project.overrides)
    if pools and (secret := [name for name, value in project.overrides.items() if masked[name] != value]):
        problems.append(
            f"set.{secret[0]}: a secret is never stored, so no worker could read it. "
            "Put it in each worker's environment, and use ${NAME} in the campaign"
        )
    if problems:
        raise InputError("The phases cannot go to those pools:", problems)
    chosen = {phase: pools.get(phase) or pools.get(phase.partition("-")[0]) for phase in PHASES}
    return {phase: where for phase in PHASES if (where := chosen[phase] or pools.get("default"))}


def _phase_pools() -> list[str]:
    named = FlowFilter(name=FlowFilterName(any_=[PHASE_FLOW]))
    return [each.name for each in get_client(sync_client=True).read_deployments(flow_filter=named)]


def check_workers(job: Job, pools: Mapping[str, str]) -> None:
    """Before a run's first phase, have a worker of each pool look for the campaign's files.

    Raises InputError for what one lacks. A pool that does not answer in time is left to its first phase.
    """
    if not pools or job.run.ledger():
        return
    parameters = {"run": job.run.location, "phase": CHECK, "file": runtime.flow_run.parameters.get("file")}
    name, deadline = f"check of {job.run.id}", time.monotonic() + _CHECK_SECONDS
    waiting = {
        pool: run_deployment(f"{PHASE_FLOW}/{pool}", parameters=parameters, flow_run_name=name, timeout=0)
        for pool in sorted(set(pools.values()))
    }
    api = delivery.BestEffortClient()
    while waiting and time.monotonic() < deadline:
        job.observer.pulse()
        time.sleep(_POLL_SECONDS / 4)
        for pool, sent in list(waiting.items()):
            state = api.read_state(cast(FlowRun, sent).id)
            if state and state.is_failed():
                raise InputError(
                    f"Nothing was charged, since a worker of {pool} cannot run its phases. Put the files "
                    f"there, or send them with `benchseal run --on`. {state.message}"
                )
            if state and state.is_final():
                del waiting[pool]


def run_on(pool: str, job: Job, phase: str, review: Review | None) -> None:
    """Do what `run_phase` does, on one of the pool's workers."""
    earlier = len(job.run.ledger())
    parameters = {
        "run": job.run.location,
        "phase": phase,
        "file": runtime.flow_run.parameters.get("file"),
        "reason": review and review.reason,
        "add_budget": review.added_seconds if review else 0,
    }
    try:
        sent = run_deployment(
            f"{PHASE_FLOW}/{pool}", parameters=parameters, flow_run_name=f"{phase} of {job.run.id}", timeout=0
        )
    except delivery.UNREACHABLE as error:
        refusal = delivery.refusal_in(error)
        cause = f"{error!r}." if refusal is None else delivery.describe_refusal(refusal)
        raise RefusedError(f"{phase} could not be sent to {pool}: {cause} Resume the run later.") from None
    job.observer.note(f"{phase} waits for a worker of {pool}. Waiting is not charged.")
    remote = _RemotePhase(job, cast(FlowRun, sent).id, earlier)
    try:
        while not remote.has_ended():
            job.observer.pulse()
            time.sleep(_POLL_SECONDS)
    except INTERRUPTS:
        remote.cancel()
        raise
    remote.collect(phase, pool)


class _RemotePhase:
    """A phase on another machine, seen through its flow run and through the ledger."""

    def __init__(self, job: Job, flow_run: UUID, earlier: int) -> None:
        self._run, self._flow_run, self._earlier_attempts, self._api = (
            job.run,
            flow_run,
            earlier,
            delivery.BestEffortClient(),
        )
        self._state: State[object] | None = None
        self._entry: Entry | None = None
        self._give_up_at: float | None = None

    def has_ended(self) -> bool:
        """Poll the flow run and the ledger, and return whether there is nothing left to wait for."""
        self._state = self._api.read_state(self._flow_run)
        try:
            entries = self._run.ledger()
        except OperationError:  # the store is away, and the worker may not have noticed
            return False
        self._entry = entries[-1] if len(entries) > self._earlier_attempts else None
        ended = bool(self._state and self._state.is_final())
        if self._entry is None:
            return ended
        if self._entry.status == "running":
            if is_alive(self._run, entries):
                return False
            if not ended:
                self._set_state(Crashed(message="The worker was lost: its phase never ended."))
            return True
        self._give_up_at = self._give_up_at or time.monotonic() + _UPLOAD_SECONDS
        return ended or time.monotonic() > self._give_up_at

    def cancel(self) -> None:
        """Pass a Cancel on, and wait until the worker has settled the ledger."""
        self._set_state(Cancelling())
        while not self.has_ended() and (self._entry or self._state):
            time.sleep(_POLL_SECONDS / 4)

    def _set_state(self, state: State[object]) -> None:
        self._api.attempt(lambda client: client.set_flow_run_state(self._flow_run, state))

    def collect(self, phase: str, pool: str) -> None:
        """Fetch the completed phase's files, or raise the error that says why it did not complete."""
        entry, state = self._entry, self._state
        said = (state and state.message) or "it did not report back"
        if (entry and entry.status == "cancelled") or (not entry and state and state.is_cancelled()):
            raise KeyboardInterrupt
        if entry is None:
            raise RefusedError(f"{phase} did not start on {pool}: {said}")
        if entry.status != "complete":
            raise PhaseFailedError(f"{phase} failed on {pool}: {entry.error or 'its worker was lost'}")
        self._run.store.pull(self._run)
        if not all((self._run.data / name).is_file() for name in entry.outputs):
            raise OperationError(
                f"{phase} is complete on {pool}, and its files have not arrived: {said}. On that worker: "
                f"benchseal upload {self._run.location}. Then resume the run."
            )
