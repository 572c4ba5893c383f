"""Skipping scheduled runs that piled up during downtime."""

from typing import Any

from prefect.client.orchestration import get_client
from prefect.client.schemas.filters import FlowRunFilter, FlowRunFilterDeploymentId, FlowRunFilterStartTime
from prefect.client.schemas.objects import State
from prefect.client.schemas.sorting import FlowRunSort
from prefect.context import FlowRunContext
from prefect.states import Cancelled

_SKIPPED = "Skipped"


def skip_if_backlogged() -> State[Any] | None:
    """Return a Skipped state if this scheduled run was due before an earlier one ended, or else None.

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
    if run.run_count > 1:  # somebody chose Retry, so it is never skipped
        return None
    for other in others:
        if other.end_time and other.end_time > run.expected_start_time and other.state_name != _SKIPPED:
            return Cancelled(name=_SKIPPED, message=f"This run was due before {other.name} ended.")
    return None
