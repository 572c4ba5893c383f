"""Monitor the machine while a campaign's phase runs."""

import os
import threading
import time
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from benchseal.machine.devices import neighbour_caveat, throttle_caveat
from benchseal.messages import Message
from benchseal.monitor.host_sampler import CpuUsage, HostSampler
from benchseal.monitor.process_tree import COUNTS_REAPED, ProcessTree
from benchseal.monitor.recorder import cost_caveats, recording, ticks
from benchseal.monitor.settings import csv_name
from benchseal.records import Caveat
from benchseal.schemas.machine import Device
from benchseal.text import number

# Outside load counts when it is steady, or comes in bursts. An idle desktop stays below both.
_STEADY_CORES = 0.3
_BURST_CORES = 0.75
_BURST_SECONDS = 3
_KERNEL_SHARE = 0.05  # of a core, for each that the machine has beyond four: its housekeeping grows
_LEAST_CPU_SECONDS = 0.25  # well above the rounding of counters kept in hundredths
_HANG_SECONDS = 2  # a stuck driver must not hold up the phase
_DEVICE_FILES = "/dev/nvidia"


class PhaseMonitor:
    """Samples the machine and this process's tree into `folder` for as long as a `with` block lasts.

    It writes `host_metrics.csv`, and with `gpu` also `gpu_metrics.csv`. Their `elapsed_seconds` count from
    entering the block. All work happens on a thread that sleeps between samples, and no failure of it
    reaches the block: it becomes a caveat. `env` is the environment that the phase's commands get.
    """

    def __init__(
        self, folder: Path, *, gpu: bool = False, interval: float = 1.0, env: Mapping[str, str] | None = None
    ) -> None:
        self._folder = folder
        self._gpu = gpu
        self._interval = interval
        self._env = os.environ if env is None else env
        self._stop = threading.Event()
        self._thread = threading.Thread(target=self._run, name="benchseal-phase-monitor", daemon=True)
        self._started = 0.0
        self._failure: str | None = None
        self._loads: list[CpuUsage] = []
        self._cost = (0.0, 0.0)  # CPU seconds spent on sampling, and the seconds that it spanned
        self._devices = _GpuDisturbances()

    def __enter__(self) -> Self:
        self._started = time.monotonic()
        try:
            self._thread.start()
        except RuntimeError as error:
            self._failure = str(error)
        return self

    def __exit__(self, *_: object) -> None:
        self._stop.set()
        if self._thread.is_alive():
            self._thread.join(_HANG_SECONDS)
        if self._thread.is_alive():
            self._failure = f"a sample took over {_HANG_SECONDS} s"

    def caveats(self) -> list[Caveat]:
        """Return what disturbed the phase, or kept the monitor from knowing. Call it after the block."""
        caveats = [*load_caveats(self._loads, os.cpu_count() or 1), *self._devices.caveats()]
        caveats += cost_caveats(*self._cost, Message("monitor-cost.cpus"))
        reason = self._failure or (None if COUNTS_REAPED else "only Linux accounts for finished processes")
        if reason:
            message = Message("not-monitored", cause=reason)
            caveats.append(Caveat.of(message))
        return caveats

    def _run(self) -> None:
        try:
            with ExitStack() as stack:
                self._folder.mkdir(parents=True, exist_ok=True)
                host = HostSampler(os.getpid())
                record = stack.enter_context(recording(self._folder / csv_name("host"), host, self._started))
                record()
                record_gpus = self._open_gpus(stack, host.tree) if self._gpu else None
                for _ in ticks(self._interval, self._stop):
                    spent = record() + (record_gpus() if record_gpus else 0)
                    self._cost = (spent, time.monotonic() - self._started)
                    if host.load:
                        self._loads.append(host.load)
        except Exception as error:
            self._failure = getattr(error, "strerror", None) or repr(error)

    def _open_gpus(self, stack: ExitStack, tree: ProcessTree | None) -> Callable[[], float] | None:
        """Start recording the GPUs, and return the function that takes a sample.

        Returns None when there is no GPU to watch, which `device_caveats` reports.
        """
        from benchseal.machine import nvml
        from benchseal.monitor.gpu_sampler import GpuSampler

        try:
            gpus = stack.enter_context(nvml.open_gpus())
        except nvml.NoGpuError:
            return None
        choices = zip(gpus, nvml.cuda_selection(gpus, self._env), strict=True)
        if not (used := [gpu for gpu, selected in choices if selected is not False]):
            return None
        sampler = GpuSampler(used)
        record = stack.enter_context(recording(self._folder / csv_name("gpu"), sampler, self._started))

        def record_and_judge() -> float:
            spent = record()
            self._devices.add(sampler.devices, tree.pids() if tree else [], nvml.pids_are_local())
            return spent

        record_and_judge()
        return record_and_judge


def load_caveats(loads: Sequence[CpuUsage], cpu_count: int) -> list[Caveat]:
    """Return the `outside-load` warning, if other work took enough CPU time in these stretches."""
    known = [(load.seconds, load.outside + load.stolen) for load in loads if load.outside is not None]
    seconds, outside = sum(s for s, _ in known), sum(cpu for _, cpu in known)
    allowance = min(2, _KERNEL_SHARE * max(0, cpu_count - 4))
    bursts = [(s, cpu) for s, cpu in known if cpu >= (_BURST_CORES + allowance) * s]
    burst_seconds = sum(s for s, _ in bursts)
    if outside >= max(_LEAST_CPU_SECONDS, (_STEADY_CORES + allowance) * seconds):
        amount = Message(
            "outside-load.steady", busy=number(outside / seconds, 2), cores=cpu_count, seconds=seconds
        )
    elif burst_seconds >= _BURST_SECONDS:
        cores = number(sum(cpu for _, cpu in bursts) / burst_seconds, 2)
        amount = Message(
            "outside-load.bursts", busy=cores, cores=cpu_count, burst_seconds=burst_seconds, seconds=seconds
        )
    else:
        return []
    if sum(load.stolen for load in loads) > outside / 2:
        return [Caveat.of(Message("outside-load.virtual-machines", amount=amount))]

    return [Caveat.of(Message("outside-load.programs", amount=amount))]


class _GpuDisturbances:
    """Detects throttling, and other processes on a GPU, from a series of readings.

    A trial can start or end between NVML's list and the tree's, so a process counts as a neighbour only
    when it is still there a sample later.
    """

    def __init__(self) -> None:
        self._samples = 0
        self._throttled: Counter[str] = Counter()
        self._reasons: dict[str, set[str]] = {}
        self._neighbours: dict[str, set[str]] = {}
        self._suspects: dict[str, set[int]] = {}
        self._once_ours: set[int] = set()

    def add(self, devices: Sequence[Device], ours: Sequence[int], pids_are_local: bool) -> None:
        self._samples += 1
        for device in devices:
            name = device.describe()
            if device.throttle_reasons:
                self._throttled[name] += 1
                self._reasons.setdefault(name, set()).update(device.throttle_reasons)
            listed = device.processes or []
            # The driver goes on listing a finished process while it frees that one's memory.
            self._once_ours.update(process.pid for process in listed if process.pid in ours)
            suspects = [process for process in listed if process.pid not in self._once_ours]
            lasting = [process for process in suspects if process.pid in self._suspects.get(name, ())]
            if pids_are_local:
                found = [process.describe() for process in lasting]
            else:
                # With the host's pids, ours cannot be picked out. But ours can be counted.
                unnamed = [pid for pid in ours if pid not in self._once_ours] if suspects else []
                holders = sum(map(_holds_a_gpu, unnamed))
                suspects = suspects if len(suspects) > holders else []
                found = ["a process that is not part of the run"] if len(lasting) > holders else []
            if found:
                self._neighbours.setdefault(name, set()).update(found)
            self._suspects[name] = {process.pid for process in suspects}

    def caveats(self) -> list[Caveat]:
        return [
            *(
                throttle_caveat(name, self._reasons[name], f"in {count} of {self._samples} samples")
                for name, count in self._throttled.items()
            ),
            *(neighbour_caveat(name, sorted(who), "as work ran") for name, who in self._neighbours.items()),
        ]


def _holds_a_gpu(pid: int) -> bool:
    if pid == os.getpid():  # NVML has the device open, but is not listed on it
        return False
    try:
        descriptors = list(Path(f"/proc/{pid}/fd").iterdir())
    except OSError:
        return True  # it cannot be ruled out
    return any(os.path.realpath(descriptor).startswith(_DEVICE_FILES) for descriptor in descriptors)
