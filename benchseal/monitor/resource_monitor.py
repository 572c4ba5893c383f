"""The monitor as a context manager, writing the folders that `monitor finalize` reads."""

import os
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Literal, Self

import psutil

from benchseal.errors import BenchsealError, InputError, OperationError
from benchseal.files import write_atomic
from benchseal.messages import Message
from benchseal.monitor import settings
from benchseal.monitor.bundle import finalize
from benchseal.monitor.host_sampler import HostSampler
from benchseal.monitor.process_tree import ProcessTree
from benchseal.monitor.recorder import Sampler, newest_rows, recording, ticks
from benchseal.monitor.records import Bundle

_HANG_SECONDS = 2  # a stuck driver or a full pipe must not keep the monitor from stopping


class ResourceMonitor:
    """Samples on a thread while a `with` block runs, then builds the bundle, however the block ended.

    Entering raises InputError or OperationError if sampling cannot start. Leaving never raises: look at
    `bundle`, and at `error` for why sampling ended early or there is no bundle. Arguments that are left
    out come from the RESOURCE_MONITOR_ variables.

    Args:
        backend: `gpu` or `host`.
        root: The folder for runs and bundles.
        interval: Seconds between samples.
        devices: For `gpu`: `all`, or indices or UUIDs with commas between.
        pid: For `host`: the top of the process tree to watch, or None for the machine alone.
        on_row: Gets `[GPU] <row>` or `[HOST] <row>` for the newest sample, never the same one twice.
        log_interval: Seconds between calls of `on_row`; at least 1.
    """

    def __init__(
        self,
        backend: str | None = None,
        *,
        root: Path | str | None = None,
        interval: float | None = None,
        devices: str | None = None,
        pid: int | Literal["self"] | None = "self",
        on_row: Callable[[str], None] | None = None,
        log_interval: float | None = None,
    ) -> None:
        self.backend = settings.backend(backend)
        self.root = settings.data_root(root)
        self.run_id = f"run_{time.strftime('%Y%m%d_%H%M%S', time.gmtime())}_{os.urandom(3).hex()}"
        self.csv_path = self.root / self.run_id / settings.csv_name(self.backend)
        self.bundle: Bundle | None = None
        self.error: str | None = None
        self._interval = settings.interval(interval)
        self._log_interval = settings.log_interval(log_interval) if on_row else 0
        self._devices = settings.devices(devices)
        self._pid = os.getpid() if pid == "self" else pid
        self._on_row = on_row
        self._sampler: Sampler | None = None
        self._stop = threading.Event()
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
        try:
            self.bundle = finalize(self.run_id, backend=self.backend, root=self.root)
        except (BenchsealError, OSError) as error:
            self.error = self.error or f"The monitor's bundle was not built: {error}"

    def start(self) -> None:
        """Take the first sample, publish the run's id and go on sampling."""
        with ExitStack() as stack:
            self._sampler = self._open_sampler(stack)
            try:
                self.csv_path.parent.mkdir(parents=True)
                record = stack.enter_context(recording(self.csv_path, self._sampler, time.monotonic()))
                record()
                write_atomic(self.root / settings.CURRENT_RUN_FILE, f"{self.run_id}\n")
            except OSError as error:
                raise OperationError(
                    Message("monitor-cannot-write", folder=self.root, cause=error.strerror)
                ) from None
            self._threads = [
                threading.Thread(
                    target=self._sample_until_stopped, args=(record, stack.pop_all()), daemon=True
                )
            ]
        if self._on_row:
            self._threads.append(threading.Thread(target=self._echo_rows, args=(self._on_row,), daemon=True))
        for thread in self._threads:
            thread.start()

    def stop(self) -> None:
        """Take a last sample and stop, without building the bundle."""
        self._stop.set()
        while self._threads:
            self._threads.pop().join(_HANG_SECONDS)

    def watch(self, pid: int) -> None:
        """From now on watch this process's tree, such as a server that a test has started."""
        if isinstance(self._sampler, HostSampler):
            self._sampler.tree = ProcessTree(pid)

    def _open_sampler(self, stack: ExitStack) -> Sampler:
        """Return the backend's sampler. `stack` takes what must be closed after it."""
        if self.backend == "host":
            if self._pid is not None and not (0 < self._pid < 2**31 and psutil.pid_exists(self._pid)):
                raise InputError(f"There is no process {self._pid} to watch. Check the pid.")
            return HostSampler(self._pid)
        from benchseal.machine.nvml import NoGpuError, open_gpus
        from benchseal.monitor.gpu_sampler import GpuSampler, choose_gpus

        try:
            return GpuSampler(choose_gpus(stack.enter_context(open_gpus()), self._devices))
        except NoGpuError as error:
            raise NoGpuError(Message("no-gpu-to-monitor", cause=str(error))) from None

    def _sample_until_stopped(self, record: Callable[[], float], resources: ExitStack) -> None:
        try:
            with resources:
                for _ in ticks(self._interval, self._stop):
                    record()
        except Exception as error:
            self.error = f"Sampling ended early: {error}. The rows so far are in {self.csv_path}."

    def _echo_rows(self, on_row: Callable[[str], None]) -> None:
        """Pass the newest rows to `on_row`.

        It has its own thread, so that a blocked terminal costs no samples.
        """
        shown: list[str] = []
        while not self._stop.wait(self._log_interval):
            if (rows := newest_rows(self.csv_path)) != shown:
                shown = rows
                with suppress(OSError, ValueError):  # the reader has gone
                    for row in rows:
                        on_row(f"[{self.backend.upper()}] {row}")
