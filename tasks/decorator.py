"""The decorator and settings of every task.

A task returns JSON data and is called directly, never submitted.
"""

import functools
from collections.abc import Callable
from typing import Any, ParamSpec, TypeVar

from prefect import task
from prefect.context import TaskRunContext

from benchseal.tasks import delivery
from benchseal.tasks.states import INTERRUPTS, Stopped, state_for_error

P = ParamSpec("P")
T = TypeVar("T")


def _unique_result_key(context: TaskRunContext, _parameters: object) -> str:
    """Return a result key that no other task run shares, and record the task run for `drain`."""
    delivery.started_tasks.append(context.task_run.id)
    return f"benchseal-{context.task_run.id}.json"


FLOW_OPTIONS: dict[str, Any] = {"persist_result": True, "result_serializer": "json", "retries": 0}
# NO_CACHE would store nothing, and the default policy serves an old result when a flow run is retried.
TASK_OPTIONS: dict[str, Any] = {**FLOW_OPTIONS, "refresh_cache": True, "cache_key_fn": _unique_result_key}


def cancellable_task(name: str, run_name: str | None = None) -> Callable[[Callable[P, T]], Callable[P, T]]:
    """Make a function a task that an interrupt leaves Cancelled, not Crashed.

    Its caller then gets Stopped.
    """

    def decorate(work: Callable[P, T]) -> Callable[P, T]:
        @functools.wraps(work)
        def guarded(*args: Any, **kwargs: Any) -> Any:
            try:
                return work(*args, **kwargs)
            except INTERRUPTS as error:
                return state_for_error(error)

        as_task: Any = task(name=name, task_run_name=run_name, **TASK_OPTIONS)(guarded)

        @functools.wraps(work)
        def call(*args: P.args, **kwargs: P.kwargs) -> T:
            state = as_task(*args, **kwargs, return_state=True)
            if state.is_cancelled():
                raise Stopped(state.message)
            result: T = state.result()
            return result

        return call

    return decorate
