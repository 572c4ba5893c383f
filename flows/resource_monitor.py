"""The `resource-monitor` flow."""

import math
from typing import Any, Literal

from prefect.client.schemas.objects import State

from benchseal.config import shell
from benchseal.config.placeholders import Scope
from benchseal.errors import InputError, OperationError
from benchseal.flows.forms import form_flow
from benchseal.tasks import monitor
from benchseal.tasks.states import EXPECTED_ERRORS, completed, failed_verdict, state_for_error

_DEFAULT_SECONDS = 60.0


@form_flow("resource-monitor", alternatives=[("command",), ("duration", "pid")])
def resource_monitor(
    command: str | list[str] | None = None,
    duration: float | None = None,
    backend: Literal["gpu", "host"] | None = None,
    pid: int | None = None,
    interval: float | None = None,
    gpu_ids: str | int | None = None,
    root: str | None = None,
    fail_on_leak: bool = False,
) -> State[Any]:
    """Sample GPU or host resources, for a while or for as long as a command runs, and build the report.

    Args:
        command: A command to run and watch: one line, or a list of arguments, which never meets a shell.
        duration: Without a command, the seconds to sample for. Default: 60.
        backend: gpu or host. Default: RESOURCE_MONITOR_BACKEND or gpu.
        pid: With the host backend and no command, also watch this process and its descendants.
        interval: Seconds a sample. Default: RESOURCE_MONITOR_INTERVAL or 5.
        gpu_ids: all, or indices or UUIDs with commas. Default: GPU_MONITOR_DEVICES or all.
        root: Where runs go. Default: RESOURCE_MONITOR_DATA_ROOT or gpu_monitor_data.
        fail_on_leak: Fail unless the samples show that there is no leak.
    """
    devices = None if gpu_ids is None else str(gpu_ids)  # `-p gpu_ids=0` arrives as a number
    try:
        if command and (duration is not None or pid is not None):
            raise InputError(
                "A command is watched until it ends. Leave out duration and pid, or the command."
            )
        if duration is not None and not 0 < duration < math.inf:
            raise InputError(f"The duration is {duration:g}. Give a number of seconds above 0.")
        argv = _argv(command or [])
        if command:
            result = monitor.monitor_command(argv, backend, root, interval, devices)
        else:
            result = monitor.sample(duration or _DEFAULT_SECONDS, pid, backend, root, interval, devices)
        where = f" The report is in {result['bundle']['path']}" if result["bundle"] else ""
        if result["returncode"]:
            output = monitor.last_output(result["output_folder"], argv)
            raise OperationError(
                f"The command exited with code {result['returncode']}. {output}\n{where.strip()}"
            )
        if result["error"]:
            raise OperationError(f"{result['error']}{where}")
    except EXPECTED_ERRORS as error:
        return state_for_error(error)
    leak = result["bundle"]["summary"]["leak"]
    message = f"{monitor.LEAK[leak].capitalize()}.{where}"
    if fail_on_leak and leak is not False:
        return failed_verdict("Leak" if leak else "LeakUnknown", message)
    return completed(message, result)


def _argv(command: str | list[str]) -> list[str]:
    try:
        return shell.argv(command, Scope({})) if isinstance(command, str) else command
    except ValueError as error:
        raise InputError(f"The command cannot be read: {error}. Check its quotes.") from None
