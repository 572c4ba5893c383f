"""Ending flow runs whose process was killed along with `serve`. Prefect would call them Running for ever."""

from collections.abc import Collection
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterState, FlowRunFilterStateType
from prefect.client.schemas.objects import FlowRun, StateType
from prefect.states import Cancelled, Crashed

from benchseal.tasks import process_label

_UNDER_WAY = [StateType.PENDING, StateType.RUNNING, StateType.PAUSED, StateType.CANCELLING]
_MESSAGE = "Its process ended without a word, as when `serve` is killed. What it had written is kept."


def end_orphaned_runs(client: SyncPrefectClient, exclusive_deployments: Collection[UUID]) -> int:
    """Mark the flow runs that lost their process as Crashed, and count them.

    `exclusive_deployments` are the deployments that no other process can be running.
    """
    under_way = FlowRunFilter(state=FlowRunFilterState(type=FlowRunFilterStateType(any_=_UNDER_WAY)))
    runs: list[FlowRun] = []
    while page := client.read_flow_runs(flow_run_filter=under_way, offset=len(runs), sort=None):
        runs += page
    lost = [run for run in runs if _is_orphaned(run, exclusive_deployments)]
    for run in lost:
        ended = Cancelled if run.state and run.state.is_cancelling() else Crashed
        way = " To go on, choose Retry in its menu." if run.deployment_id else ""
        client.set_flow_run_state(run.id, ended(message=_MESSAGE + way), force=True)
    return len(lost)


def _is_orphaned(run: FlowRun, exclusive_deployments: Collection[UUID]) -> bool:
    """Whether a flow run that Prefect takes to be under way has no process."""
    state = run.state
    if state is None or run.work_pool_name or state.state_details.pause_reschedule:
        return False  # a worker watches its own, and a suspended run needs no process
    # A run that is Pending has not announced itself yet, and any label is from before a Retry.
    gone = None if state.is_pending() else process_label.is_gone(run)
    return run.deployment_id in exclusive_deployments if gone is None else gone
