"""Starting a part on its work pool, and following it from another machine."""

import contextlib
import time
from typing import cast
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import FlowRun, State, WorkerStatus, WorkPool
from prefect.deployments import run_deployment
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Cancelling, Crashed

from benchseal.attempt.observer import Observer
from benchseal.errors import InputError, OperationError
from benchseal.records import read_record
from benchseal.remote.parts import Part, PartStatus, read_status
from benchseal.schemas import documents
from benchseal.schemas.result import Result
from benchseal.store.folder import Store
from benchseal.tasks import delivery
from benchseal.tasks.states import INTERRUPTS

REMOTE_FLOW = "remote-campaign"  # deployed once for each pool, under the pool's name
POLL_SECONDS = 0.5
LOST_SECONDS = 45.0  # without a report, which a worker makes every three
_POOL_CHECK_SECONDS = 15.0


def has_worker(client: SyncPrefectClient, pool: WorkPool) -> bool:
    """Whether anything will take a pool's flow runs. Prefect Cloud itself does so for some types of pool."""
    if pool.is_push_pool or pool.is_managed_pool:
        return True
    return any(each.status == WorkerStatus.ONLINE for each in client.read_workers_for_work_pool(pool.name))


def start_part(part: Part, store: Store, *, reason: str | None = None, add_budget: float = 0) -> Part:
    """Start a flow run for a part, and return the part with its id. Inside a flow, it is a subflow.

    If the part's run exists, the flow run goes on with it, and `reason` allows a failed phase again.
    """
    part.save(store)
    parameters: dict[str, object] = {"run": part.run_id, "store": store.location}
    parameters |= {"reason": reason, "add_budget": add_budget} if reason else {}
    name = f"{part.name} {part.run_id}"
    started = run_deployment(
        f"{REMOTE_FLOW}/{part.pool}", parameters=parameters, flow_run_name=name, timeout=0
    )
    part = part.model_copy(update={"flow_run_id": str(cast(FlowRun, started).id)})
    part.save(store)
    return part


class RemotePart:
    """A part that has been started, seen through its flow run and its status in the store.

    Its run needs nobody to follow it, and either the server or the store may be away for a while.
    """

    def __init__(self, part: Part, store: Store, observer: Observer) -> None:
        self.part, self.run = part, part.run_in(store)
        self.is_lost = False  # its process stopped reporting, and Prefect never saw it end
        self.was_cancelled = False  # from here
        self._store, self._observer, self._api = store, observer, delivery.BestEffortClient()
        self._id = UUID(part.flow_run_id)
        self._state: State[object] | None = None
        self._status, self._silent_polls = PartStatus(), 0
        self._pool_checked, self._said_waiting = time.monotonic(), False
        self._is_cut_off = False

    @property
    def has_crashed(self) -> bool:
        """Whether its flow run ended because its process or its machine went away."""
        return bool(self._state and self._state.is_crashed())

    def follow(self) -> None:
        """Show the part's progress until it ends. Ctrl-C cancels it."""
        try:
            self.wait()
        except INTERRUPTS:
            self._observer.queued("Cancelling. Press Ctrl-C again to stop waiting for the worker.")
            self.cancel()
            self.wait()

    def wait(self) -> None:
        while not self.has_ended():
            time.sleep(POLL_SECONDS)

    def has_ended(self) -> bool:
        """Look once, pass any news on to the observer, and return whether the flow run is over."""
        seen = self._api.read_state(self._id)
        if delivery.is_deleted(seen):
            if self._state is None:
                seen = Crashed(message="Its flow run is not on this Prefect server.")
            elif self._status.beats and not self._status.finished:
                seen = Cancelling()  # the worker notices too, and seals the run
        self._state = state = seen or self._state
        try:
            self._pass_on(read_status(self._store, str(self._id)))
        except (OperationError, OSError):  # such as a laptop that has lost its network
            self._show_outage(f"the store {self._store.location}")
            return bool(state and state.is_final())
        self._show_outage("the Prefect server" if self._api.down else None)
        if state and (state.is_final() or state.is_paused()):
            return True
        if self._status.finished and seen is None:
            return True
        if state and (state.is_scheduled() or state.is_pending()):
            self._silent_polls = 0
            self._show_wait()
        elif state is None and not self._status.beats:  # for all that is known, it is still queued
            self._silent_polls = 0
        # Polls are counted, since the clock may have run on while this machine slept.
        elif self._silent_polls * POLL_SECONDS > LOST_SECONDS:
            self.is_lost = not self._status.finished
            if self.is_lost:
                cause = f"It has died, or cannot reach the store {self._store.location}."
                self._set_state(
                    Crashed(message=f"The worker has not reported for {LOST_SECONDS:g} s. {cause}")
                )
            return True
        return False

    def _pass_on(self, status: PartStatus) -> None:
        before, self._status = self._status, status
        self._silent_polls = self._silent_polls + 1 if status.beats == before.beats else 0
        for event in status.events[len(before.events) :]:
            event.tell(self._observer)
        if status.progress and status.progress != before.progress:
            self._observer.progress(*status.progress)

    def _show_outage(self, away: str | None) -> None:
        """Say once what cannot be reached, so that a run which shows no progress does not look stuck."""
        if away and not self._is_cut_off:
            self._observer.queued(f"Cannot reach {away}. The run goes on, and this command keeps trying.")
        self._is_cut_off = bool(away)

    def _show_wait(self) -> None:
        """Say that the flow run is queued, and give it up if its pool has lost every worker."""
        pool, now = self.part.pool, time.monotonic()
        if now - self._pool_checked > _POOL_CHECK_SECONDS:
            self._pool_checked = now
            if self._api.attempt(lambda client: has_worker(client, client.read_work_pool(pool))) is False:
                self._set_state(Cancelled(message=f"The last worker of the pool {pool} has gone."))
        if not self._said_waiting:
            self._said_waiting = True
            self._observer.note(f"Waiting for a worker of {pool}. Waiting is not charged.")

    def _set_state(self, state: State[object]) -> None:
        self._state = state
        with get_client(sync_client=True) as client, contextlib.suppress(*delivery.UNREACHABLE):
            client.set_flow_run_state(self._id, state, force=state.is_final())

    def cancel(self) -> None:
        """Ask the worker to stop the run and seal it. One that no worker has taken ends at once."""
        self.was_cancelled = True
        try:
            with (
                get_client(sync_client=True) as client,
                contextlib.suppress(ObjectNotFound),
            ):  # it was deleted
                if (state := client.read_flow_run(self._id).state) and not state.is_final():
                    client.set_flow_run_state(self._id, Cancelled() if state.is_scheduled() else Cancelling())
        except delivery.UNREACHABLE:
            raise OperationError(
                f"The Prefect server did not take the cancellation, so the run on {self.part.pool} goes on. "
                "Cancel it in the UI, or `benchseal resume` it later and press Ctrl-C again."
            ) from None

    def fetch(self) -> Result:
        """Bring the ended part's run to this machine, and return its result. Raises why there is none."""
        run, state, pool = self.run, self._state, self.part.pool
        said = (state and state.message) or "It did not say why."
        if not self.part.has_run(self._store):
            if state and state.is_cancelled() and not state.message:
                said = "It was cancelled."
            if self.is_lost:  # it may only have been cut off, and yet begin
                raise OperationError(f"Nothing has run on {pool} so far. {said}{self._advice('resume {}')}")
            error = InputError if state and state.name == "Invalid" else OperationError
            raise error(f"Nothing was run on {pool}, or charged. {said}")
        self._store.pull(run)
        if run.sealed and not (state and state.name in ("Invalid", "Refused")):
            return read_record(Result, run.data / documents.RESULT)
        verb = 'retry {} --reason "…"' if run.ledger() and not run.sealed else "resume {}"
        advice = "" if run.sealed else self._advice(verb)
        raise OperationError(f"Run {run.id} stopped on {pool}. {said}{advice}")

    def _advice(self, verb: str) -> str:
        """Word the command that goes on with the run. `verb` has {} where the run's id belongs."""
        return f" To go on: benchseal {verb.format(self.run.id)} --store {self._store.location}"
