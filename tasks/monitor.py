"""The resource monitor as tasks. Each returns what `benchseal monitor run --json` prints."""

import time
from concurrent.futures import ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any

import psutil

from benchseal.errors import InputError
from benchseal.files import tail
from benchseal.masking import Masker
from benchseal.monitor import Bundle, ResourceMonitor, run_monitored
from benchseal.monitor.command import OUTPUT_LOGS, end_tree
from benchseal.tasks import delivery, links
from benchseal.tasks.artifacts import publish_link, publish_markdown
from benchseal.tasks.decorator import cancellable_task
from benchseal.tasks.markdown import escaped, link, table
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.states import INTERRUPTS, Stopped
from benchseal.text import count, duration, number

LEAK = {True: "likely leak", False: "no leak seen", None: "leak unknown"}


def _publish(bundle: Bundle) -> None:
    summary = bundle.summary
    heading = f"{count(summary.samples, 'sample')} over {duration(summary.seconds)}: {LEAK[summary.leak]}"
    parts = [f"**{heading}**", *(escaped(warning.message) for warning in summary.warnings)]
    for device in summary.devices:
        rows = [
            (column, *(number(value) for value in (each.min, each.mean, each.p95, each.max)))
            for column, each in device.statistics.items()
        ]
        parts += [
            f"### {escaped(device.name)}",
            escaped(device.growth.reason),
            table(("column", "min", "mean", "p95", "max"), rows),
        ]
    api = delivery.BestEffortClient(timeout=20)
    address = links.upload_page(lambda: Path(bundle.path, "report.html").read_text("utf-8"), api)
    parts.append(f"The charts are in report.html, in {escaped(bundle.path)}")
    if address:
        parts.insert(1, link("Open the charts", address))
        publish_link("resource-report", "Open the charts", address, api)
    publish_markdown("resource-summary", "\n\n".join(parts), heading, api)


def last_output(folder: str, command: list[str]) -> str:
    """Return the end of a command's stderr, or of its stdout if stderr is empty, with secrets masked."""
    for log in (Path(folder, name) for name in reversed(OUTPUT_LOGS)):
        if text := tail(log):
            return f"The end of {log}:\n{Masker.for_commands([' '.join(command)]).output(text)}"
    return "It printed nothing."


def _stopped(bundle: Bundle | None) -> Stopped:
    return Stopped("Cancelled." + (f" The report is in {bundle.path}" if bundle else ""))


@cancellable_task("monitor-command")
def monitor_command(
    command: list[str], backend: str | None, root: str | None, interval: float | None, gpu_ids: str | None
) -> dict[str, Any]:
    """Run a command under the resource monitor, and publish the summary.

    It is watched from a thread, so that an interrupt can end it and still collect its bundle.
    """
    observer, pids, cancelled = FlowObserver(), list[int](), False
    options: dict[str, Any] = {"root": root, "interval": interval, "devices": gpu_ids, "keep_output": True}
    with ThreadPoolExecutor(1) as threads:
        watching = threads.submit(run_monitored, command, backend, on_start=pids.append, **options)
        try:
            while wait([watching], timeout=0.5).not_done:
                observer.pulse()
        except BaseException as error:
            while not pids and wait([watching], timeout=0.05).not_done:
                pass
            if not watching.done():
                end_tree(pids[0], lambda: not psutil.pid_exists(pids[0]))
            if not (cancelled := isinstance(error, INTERRUPTS)):
                raise
        result = watching.result()
    if result.bundle:
        _publish(result.bundle)
    if cancelled:
        raise _stopped(result.bundle)
    return result.document()


@cancellable_task("sample")
def sample(
    seconds: float,
    pid: int | None,
    backend: str | None,
    root: str | None,
    interval: float | None,
    gpu_ids: str | None,
) -> dict[str, Any]:
    """Sample resources for `seconds`, and publish the summary."""
    monitor = ResourceMonitor(backend, root=root, interval=interval, devices=gpu_ids, pid=pid)
    if monitor.backend == "gpu" and pid is not None:
        raise InputError("The gpu backend watches whole devices. Set backend to host to watch a pid.")
    observer = FlowObserver()
    try:
        with monitor:
            deadline = time.monotonic() + seconds
            while not monitor.error and (left := deadline - time.monotonic()) > 0:
                observer.progress(round(seconds - left), round(seconds), left)
                time.sleep(min(left, 2))
    except INTERRUPTS:
        raise _stopped(monitor.bundle) from None
    finally:
        if monitor.bundle:  # a cancelled run keeps its samples too
            _publish(monitor.bundle)
    return {
        "returncode": None,
        "output_folder": None,
        "bundle": monitor.bundle and monitor.bundle.document(),
        "error": monitor.error,
    }
