"""Read GPUs through NVML. Any single field may be unsupported, and is then None."""

import os
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from typing import Any, Literal

import psutil
import pynvml

from benchseal.errors import OperationError
from benchseal.machine.devices import throttling_reasons
from benchseal.schemas.machine import Device, GpuProcess

# In the order of their bits in NVML's mask.
_CLOCK_REASONS = (
    "idle",
    "applications_clocks_setting",
    "sw_power_cap",
    "hw_slowdown",
    "sync_boost",
    "sw_thermal_slowdown",
    "hw_thermal_slowdown",
    "hw_power_brake_slowdown",
    "display_clocks_setting",
)
_HOST_PID_NAMESPACE = "pid:[4026531836]"  # the kernel's PROC_PID_INIT_INO


class NoGpuError(OperationError):
    """NVML cannot be loaded, or it sees no device."""


def _call(function: str, *arguments: object) -> Any:
    """Call an NVML function. Return None if it fails, or if the driver or nvidia-ml-py lacks it."""
    call = getattr(pynvml, function, None)
    try:
        return call(*arguments) if call else None
    except (pynvml.NVMLError, pynvml.NVMLLibraryMismatchError, UnicodeDecodeError):
        return None


def pids_are_local() -> bool:
    """Whether NVML's pids name this system's processes. Inside a container they may be the host's."""
    try:
        return os.readlink("/proc/self/ns/pid") == _HOST_PID_NAMESPACE
    except OSError:
        return sys.platform != "linux"


def _name_of(pid: int) -> str | None:
    with suppress(psutil.Error):
        return psutil.Process(pid).name() if pids_are_local() else None
    return None


class Gpu:
    """One device, usable while its `open_gpus` block lasts."""

    def __init__(self, index: int, handle: object) -> None:
        self.index = index
        self._handle = handle
        self.uuid: str | None = self._call("GetUUID")
        self.name: str | None = self._call("GetName")
        self._max_clock = self._call("GetMaxClockInfo", pynvml.NVML_CLOCK_SM)

    def _call(self, what: str, *arguments: object) -> Any:
        return _call(f"nvmlDevice{what}", self._handle, *arguments)

    def _call_any(self, names: Sequence[str], *arguments: object) -> Any:
        """Try each of a function's names, and return the first answer."""
        answers = (self._call(name, *arguments) for name in names)
        return next((answer for answer in answers if answer is not None), None)

    def read(self, *, selected: bool | None = None, graphics: bool = False) -> Device:
        """Read the state now.

        Its processes are those that compute, and with `graphics` those that draw too.
        """
        # Version 2 leaves out what the driver reserves, as nvidia-smi does.
        memory = self._call("GetMemoryInfo", pynvml.nvmlMemory_v2) or self._call("GetMemoryInfo")
        rates = self._call("GetUtilizationRates")
        milliwatts = self._call("GetPowerUsage")
        # The second is its name before driver 535.
        mask = self._call_any(("GetCurrentClocksEventReasons", "GetCurrentClocksThrottleReasons"))
        reasons = [
            _CLOCK_REASONS[bit] if bit < len(_CLOCK_REASONS) else f"unknown_{1 << bit:#x}"
            for bit in range(64)
            if (mask or 0) >> bit & 1
        ]
        processes = self._processes("compute")
        if graphics and processes is not None:
            computing = {process.pid for process in processes}
            processes += [p for p in self._processes("graphics") or () if p.pid not in computing]
        return Device(
            index=self.index,
            uuid=self.uuid,
            name=self.name,
            sm_clock_mhz=self._call("GetClockInfo", pynvml.NVML_CLOCK_SM),
            max_sm_clock_mhz=self._max_clock,
            memory_clock_mhz=self._call("GetClockInfo", pynvml.NVML_CLOCK_MEM),
            temperature_c=self._call_any(("GetTemperature", "GetTemperatureV"), pynvml.NVML_TEMPERATURE_GPU),
            power_w=None if milliwatts is None else milliwatts / 1000,
            utilization_pct=None if rates is None else rates.gpu,
            memory_used_mb=None if memory is None else memory.used >> 20,
            memory_total_mb=None if memory is None else memory.total >> 20,
            idle=None if mask is None else "idle" in reasons,
            throttle_reasons=None if mask is None else throttling_reasons(reasons),
            processes=processes,
            selected=selected,
        )

    def _processes(self, kind: Literal["compute", "graphics"]) -> list[GpuProcess] | None:
        function = f"Get{kind.title()}RunningProcesses"
        found = self._call_any((function, f"{function}_v2"))  # drivers before 510 have only the second
        if found is None:
            return None
        return [
            GpuProcess(
                pid=entry.pid,
                name=_name_of(entry.pid),
                kind=kind,
                memory_mb=None if entry.usedGpuMemory is None else entry.usedGpuMemory >> 20,
            )
            for entry in found
        ]


@contextmanager
def open_gpus() -> Iterator[list[Gpu]]:
    """Yield every GPU that this process may read, in PCI order, or raise NoGpuError.

    No CUDA context is made.
    """
    try:
        pynvml.nvmlInit()
    except pynvml.NVMLError as error:
        raise NoGpuError(f"No NVIDIA GPU can be read: NVML answers '{error}'.") from None
    try:
        indices = range(_call("nvmlDeviceGetCount") or 0)
        handles = [(index, _call("nvmlDeviceGetHandleByIndex", index)) for index in indices]
        gpus = [Gpu(index, handle) for index, handle in handles if handle is not None]
        if not gpus:
            raise NoGpuError("No NVIDIA GPU can be read: the driver is loaded but offers no device.")
        yield gpus
    finally:
        _call("nvmlShutdown")


def driver_version() -> str | None:
    """Return the driver's version. Call it inside an `open_gpus` block."""
    version: str | None = _call("nvmlSystemGetDriverVersion")
    return version


def cuda_selection(gpus: Sequence[Gpu | Device], env: Mapping[str, str]) -> list[bool | None]:
    """Whether a CUDA program started with `env` sees each GPU, or None where that cannot be told.

    NVML ignores CUDA_VISIBLE_DEVICES and counts in PCI order, while CUDA counts fastest first unless told
    otherwise. So a number names a known device only when the orders are the same.
    """
    setting = env.get("CUDA_VISIBLE_DEVICES")
    if setting is None:
        return [True] * len(gpus)
    same_order = env.get("CUDA_DEVICE_ORDER") == "PCI_BUS_ID" or len({gpu.name for gpu in gpus}) == 1
    chosen: set[int] = set()
    unknown = False
    for entry in (part.strip() for part in setting.split(",")):
        matches = [at for at, gpu in enumerate(gpus) if (gpu.uuid or "").startswith(entry)]
        if entry.isdecimal() and int(entry) < len(gpus):
            if same_order:
                chosen.add(int(entry))
            else:
                unknown = True
        elif entry.startswith("GPU-") and len(matches) == 1:
            chosen.update(matches)
        elif entry.startswith("MIG-"):
            unknown = True
        else:
            break  # CUDA ignores everything from the first entry that names no device
    return [True if at in chosen else None if unknown else False for at in range(len(gpus))]
