"""`monitor`: recording the machine's use of resources.

Commands install their signal handlers before they import the library.
"""

import os
import signal
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from queue import Empty, SimpleQueue
from typing import TYPE_CHECKING, Annotated

from cyclopts import App, Parameter

from benchseal.cli.options import Json
from benchseal.errors import InputError, OperationError

if TYPE_CHECKING:
    from benchseal.monitor import Bundle

app = App(name="monitor", help="Sample GPU or host resources and report on them.")

BackendOption = Annotated[
    str | None, Parameter(help="gpu or host. Default: RESOURCE_MONITOR_BACKEND or gpu.")
]
RootOption = Annotated[
    Path | None, Parameter(help="Where runs go. Default: RESOURCE_MONITOR_DATA_ROOT or gpu_monitor_data.")
]
Interval = Annotated[
    float | None, Parameter(help="Seconds a sample. Default: RESOURCE_MONITOR_INTERVAL or 5.")
]
GpuIds = Annotated[
    str | None, Parameter(help="all, or indices or UUIDs with commas. Default: GPU_MONITOR_DEVICES or all.")
]


def _on_signals(handler: Callable[[int], None]) -> None:
    for name in ("SIGTERM", "SIGINT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), lambda number, _frame: handler(number))


@app.command
def start(
    gpu_ids: GpuIds = None,
    interval: Interval = None,
    *,
    backend: BackendOption = None,
    root: RootOption = None,
    pid: int | None = None,
    duration: float | None = None,
    json: Json = False,
) -> int:
    """Record the use of the GPUs or the host, until SIGTERM or Ctrl-C.

    For example:
        benchseal monitor start --backend host --interval 1

    Args:
        pid: With the host backend, also watch this process and its descendants.
        duration: Stop after this many seconds.
    """
    signals: SimpleQueue[int] = SimpleQueue()  # unlike an Event, safe to use inside a signal handler
    _on_signals(signals.put)
    from benchseal.monitor import ResourceMonitor

    monitor = ResourceMonitor(backend, root=root, interval=interval, devices=gpu_ids, pid=pid)
    if monitor.backend == "gpu" and pid is not None:
        raise InputError("The gpu backend watches whole devices. Add --backend host to use --pid.")
    if monitor.backend == "host" and gpu_ids not in (None, "", "all"):
        raise InputError(f"The host backend has no GPU {gpu_ids!r}. For an interval, use --interval.")
    if duration is not None and not duration > 0:
        raise InputError(f"--duration is {duration:g}. Give a number of seconds above 0.")
    monitor.start()
    if sys.stderr.isatty():  # callers pipe stderr and never read it
        print(f"Sampling into {monitor.csv_path}. Press Ctrl-C to stop.", file=sys.stderr)
    deadline = time.monotonic() + (duration or float("inf"))
    while not monitor.error and (left := deadline - time.monotonic()) > 0:
        with suppress(Empty):
            signals.get(timeout=min(left, 0.5 if sys.platform == "win32" else 5))
            break
    monitor.stop()
    if monitor.error:
        raise OperationError(monitor.error)
    if json:
        from benchseal.output.terminal.console import print_json

        print_json({"run_id": monitor.run_id, "backend": monitor.backend, "csv": str(monitor.csv_path)})
    return 0


@app.command
def finalize(
    run_id: str | None = None,
    /,
    *,
    backend: BackendOption = None,
    root: RootOption = None,
    fail_on_leak: bool = False,
    json: Json = False,
) -> int:
    """Write the summary.json and the report.html of a recording, beside its CSV.

    For example:
        benchseal monitor finalize --backend host

    Args:
        run_id: Default: the run started last.
        fail_on_leak: Exit 1 unless the samples show that there is no leak.
    """
    from benchseal import monitor
    from benchseal.output.terminal import console

    bundle = monitor.finalize(run_id, backend=backend, root=root)
    if json:
        console.print_json(bundle.document())
    else:
        _show(bundle)
    return int(fail_on_leak and bundle.summary.leak is not False)


@app.command
def run(
    *command: str,
    backend: BackendOption = None,
    root: RootOption = None,
    interval: Interval = None,
    gpu_ids: GpuIds = None,
    json: Json = False,
) -> int:
    """Record the use of the GPUs or the host while a command runs, and exit with the command's code.

    For example:
        benchseal monitor run --backend host -- python train.py

    Args:
        command: The command, after --. With --json its output goes to stderr.
    """
    received: list[int] = []
    running: list[int] = []

    def forward_signal(number: int) -> None:
        received.append(number)
        if not running:
            if len(received) > 1:
                raise KeyboardInterrupt
        elif len(received) > 1:
            signal_tree(running[0], getattr(signal, "SIGKILL", signal.SIGTERM))
        elif number != signal.SIGINT or not _is_in_foreground():  # Ctrl-C reaches the command by itself
            signal_tree(running[0], number)

    def started(pid: int) -> None:
        running.append(pid)
        if received:  # it came while the command was being started
            signal_tree(pid, received[0])

    _on_signals(forward_signal)
    from benchseal.monitor.command import run_monitored, signal_tree
    from benchseal.output.terminal import console

    if received:
        raise KeyboardInterrupt
    result = run_monitored(
        command,
        backend,
        root=root,
        interval=interval,
        devices=gpu_ids,
        on_row=_show_row,
        on_start=started,
        stdout=sys.stderr.fileno() if json else None,
    )
    if result.error:
        console.note(f"warning: {result.error}", style="yellow")
    if json:
        console.print_json(result.document())
    elif result.bundle:
        _show(result.bundle)
    return result.returncode


@app.command
def shim() -> int:
    """Print the path of resource_monitor.sh, for callers that run the monitor as a script.

    For example:
        benchseal monitor shim
    """
    from benchseal.monitor import shim_path

    print(shim_path())
    return 0


def _is_in_foreground() -> bool:
    if sys.platform != "win32":
        with suppress(OSError), open("/dev/tty", "rb", buffering=0) as terminal:
            return os.tcgetpgrp(terminal.fileno()) == os.getpgrp()
    return sys.platform == "win32"


def _show_row(line: str) -> None:
    # Bypass sys.stderr's lock, which a thread blocked on a full pipe would hold for ever.
    os.write(sys.stderr.fileno(), f"{line}\n".encode())


def _show(bundle: "Bundle") -> None:
    from benchseal.output.terminal import console
    from benchseal.text import size

    for device in bundle.summary.devices:
        growth = device.growth
        peak = device.statistics.get(growth.column)
        finding = {True: "likely leak", False: "no leak seen", None: "leak unknown"}[growth.leak]
        host = "Watched processes" if growth.column == "tree_rss_mb" else "Whole machine"
        name = host if bundle.summary.backend == "host" else device.name
        line = f"{name}: {f'peak {size(peak.max * 2**20)}, ' if peak else ''}{finding}. {growth.reason}"
        console.note(line, style="red" if growth.leak else "")
    if (cores := bundle.summary.monitor_cpu_cores) is not None:
        console.note(f"The monitor used {cores:.2%} of a core.", style="dim")
    for warning in bundle.summary.warnings:
        console.note(f"warning: {warning.message}", style="yellow")
    if bundle.summary.backend == "gpu":
        print(f"GPU_MONITOR_BUNDLE_DIR={bundle.path}")
    print(f"RESOURCE_MONITOR_BUNDLE_DIR={bundle.path}", flush=True)
