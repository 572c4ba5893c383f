"""Where the current flow run is being executed, for a run's record."""

import os

from prefect.context import FlowRunContext

from benchseal.schemas.documents import Source


def worker_name() -> str | None:
    """Return the name of the worker that started this process, if one did."""
    return os.environ.get("PREFECT__WORKER_NAME")


def seconds_queued() -> float:
    """Return how long the current flow run waited for a worker."""
    context = FlowRunContext.get()
    run = context.flow_run if context else None
    if not (run and run.start_time and run.expected_start_time):
        return 0
    return round(max(0, (run.start_time - run.expected_start_time).total_seconds()), 1)


def workers_own_files() -> Source | None:
    """Return the source of a run that a deployment started, which measures the files where it lands."""
    context = FlowRunContext.get()
    if not (context and context.flow_run and context.flow_run.deployment_id):
        return None
    pool = context.flow_run.work_pool_name
    return Source(files="worker", pool=pool, worker=worker_name(), waited_seconds=seconds_queued())
