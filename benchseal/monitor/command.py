"""Run one command under the monitor."""

import os
import shutil
import signal
import subprocess
import sys
import time
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

import psutil

from benchseal.errors import InputError
from benchseal.files import write_json
from benchseal.masking import Masker
from benchseal.monitor import settings
from benchseal.monitor.records import Bundle, Launch
from benchseal.monitor.resource_monitor import ResourceMonitor
from benchseal.records import Record

OUTPUT_LOGS = ("stdout.log", "stderr.log")
_GRACE_SECONDS = 5


class MonitoredCommand(Record):
    """The result of `run_monitored`.

    `returncode` is as a shell gives it: 128 + N after signal N. `error` is the monitor's own.
    """

    returncode: int
    bundle: Bundle | None
    error: str | None
    output_folder: str | None = None


def _tree(pid: int) -> list[psutil.Process]:
    try:
        top = psutil.Process(pid)
        return [top, *top.children(recursive=True)]
    except psutil.Error:
        return []


def signal_tree(pid: int, number: int) -> None:
    """Signal a command and its descendants. A shell would not pass the signal on by itself."""
    for process in _tree(pid):
        with suppress(psutil.Error):
            process.send_signal(signal.SIGTERM if sys.platform == "win32" else number)


def end_tree(pid: int, has_ended: Callable[[], bool]) -> None:
    """Ask a command and its descendants to stop, and kill those that have not after a while."""
    processes, deadline = _tree(pid), time.monotonic() + _GRACE_SECONDS
    signal_tree(pid, signal.SIGTERM)
    while not has_ended() and time.monotonic() < deadline:
        time.sleep(0.05)
    if not has_ended():
        processes += _tree(pid)  # with any that were started meanwhile
    for process in processes:
        with suppress(psutil.Error):
            process.kill()


def _end(child: subprocess.Popen[bytes]) -> None:
    end_tree(child.pid, lambda: child.poll() is not None)
    child.wait()


def _shell_exit_code(code: int) -> int:
    return 128 - code if code < 0 else code


def _record_launch(monitor: ResourceMonitor, command: Sequence[str], code: int | None) -> None:
    """Record the command beside the samples. A full disk must not cost it its exit code."""
    words = [os.fsencode(word).decode("utf-8", "backslashreplace") for word in command]
    launch = Launch(
        command=Masker.for_commands([" ".join(words)]).command(words),
        returncode=None if code is None else _shell_exit_code(code),
    )
    with suppress(OSError):
        write_json(monitor.csv_path.with_name(settings.LAUNCH_FILE), launch.document())


def run_monitored(
    command: Sequence[str],
    backend: str | None = None,
    *,
    root: Path | str | None = None,
    interval: float | None = None,
    devices: str | None = None,
    on_row: Callable[[str], None] | None = None,
    log_interval: float | None = None,
    on_start: Callable[[int], None] | None = None,
    stdout: int | None = None,
    keep_output: bool = False,
) -> MonitoredCommand:
    """Run `command`, without a shell, inside a `ResourceMonitor` that watches its tree.

    The command is not started unless sampling has. An exception here, such as a cancellation, ends the
    command's tree and still builds the bundle. `on_start` gets the command's pid, and `stdout` is a file
    descriptor for its output in place of ours. With `keep_output`, its output goes to `stdout.log` and
    `stderr.log` in the run's folder, which the result names as `output_folder`.
    """
    if not command:
        raise InputError("There is no command to run. Put it after `--`: benchseal monitor run -- CMD.")
    if shutil.which(command[0]) is None:
        raise InputError(f"{command[0]!r} is not a program on PATH. For shell syntax, run `sh -c '…'`.")
    monitor = ResourceMonitor(
        backend,
        root=root,
        interval=interval,
        devices=devices,
        pid=None,
        on_row=on_row,
        log_interval=log_interval,
    )
    with monitor, ExitStack() as logs:
        _record_launch(monitor, command, None)
        folder, stderr = monitor.csv_path.parent, None
        if keep_output:
            stdout, stderr = (logs.enter_context((folder / name).open("wb")).fileno() for name in OUTPUT_LOGS)
        try:
            # Inherited descriptors stay open, as `CMD <(…)` and make's job server need.
            child = subprocess.Popen(command, stdout=stdout, stderr=stderr, close_fds=False)
        except OSError as error:
            raise InputError(f"{command[0]!r} cannot be run: {error.strerror}. Check its #! line.") from None
        try:
            if on_start:
                on_start(child.pid)
            monitor.watch(child.pid)
            if sys.platform == "linux":
                # Until it is reaped, the last sample can still read what it used.
                with suppress(ChildProcessError):
                    os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT)
                monitor.stop()
            code = child.wait()
        except BaseException:
            _end(child)
            raise
        finally:
            _record_launch(monitor, command, child.returncode)
    return MonitoredCommand(
        returncode=_shell_exit_code(code),
        bundle=monitor.bundle,
        error=monitor.error,
        output_folder=str(folder) if keep_output else None,
    )
