"""Recording which process runs a flow run, since Prefect misses one that is killed with its runner."""

import platform

import psutil
from prefect import runtime
from prefect.client.schemas.objects import FlowRun

from benchseal.tasks import delivery

_LABEL = "benchseal.process"
_CLOCK_SLACK = 60  # seconds: a process's start time moves when the clock is set


def label_flow_run() -> None:
    """Label the current flow run with this process."""
    me = psutil.Process()
    label: dict[str, bool | int | float | str] = {
        _LABEL: f"{me.pid} {me.create_time():.0f} {platform.node()}"
    }
    delivery.BestEffortClient().attempt(
        lambda client: client.update_flow_run_labels(runtime.flow_run.id, label)
    )


def is_gone(run: FlowRun) -> bool | None:
    """Whether the process that last announced itself has ended. None unless it did so on this machine."""
    pid, _, rest = str(run.labels.get(_LABEL, "")).partition(" ")
    began, _, machine = rest.partition(" ")
    if machine != platform.node() or not (pid.isdigit() and began.isdigit()):
        return None
    try:
        process = psutil.Process(int(pid))
        return (
            process.status() == psutil.STATUS_ZOMBIE or abs(process.create_time() - int(began)) > _CLOCK_SLACK
        )
    except psutil.NoSuchProcess:
        return True
    except psutil.Error:
        return None
