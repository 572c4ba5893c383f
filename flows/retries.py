"""What Retry and Resume need, since they run a flow again from its start, under the same flow run's id."""

from prefect import runtime
from prefect.context import FlowRunContext

_SUBFLOWS_PER_TRY = 1_000_000


def is_first_try() -> bool:
    """Whether the current flow run has been neither retried nor resumed."""
    return bool(runtime.flow_run.run_count <= 1)


def progress_key() -> str:
    """Return the key in the store under which the current flow run notes what it has begun."""
    return f".flow-runs/{runtime.flow_run.id}"


class _Counters(dict[str, str | int]):
    """Counters that all begin at `start`."""

    def __init__(self, start: int) -> None:
        self._start = start

    def __contains__(self, key: object) -> bool:
        return True

    def __missing__(self, key: str) -> int:
        return self._start


def number_subflows_afresh() -> None:
    """Give this try's subflows numbers that no earlier try has used.

    Prefect knows a subflow only by its number. It would skip one whose number an earlier try has completed,
    though that may have been another campaign.
    """
    if (context := FlowRunContext.get()) and not is_first_try():
        context.task_run_dynamic_keys = _Counters(runtime.flow_run.run_count * _SUBFLOWS_PER_TRY)
