"""The `gpu` backend: one row a device at each sample."""

from collections.abc import Sequence

from benchseal.errors import InputError
from benchseal.machine.nvml import Gpu
from benchseal.monitor.recorder import Row
from benchseal.schemas.machine import Device


def choose_gpus(gpus: Sequence[Gpu], wanted: str) -> list[Gpu]:
    """Return the GPUs that `wanted` names: `all`, or nvidia-smi's indices or UUID prefixes, with commas."""
    if wanted.strip().lower() == "all":
        return list(gpus)
    chosen = {}
    for name in (part.strip() for part in wanted.split(",")):
        by_uuid = name.startswith("GPU-")
        matches = [g for g in gpus if ((g.uuid or "").startswith(name) if by_uuid else str(g.index) == name)]
        if len(matches) != 1:
            raise InputError(
                f"{name!r} does not name one GPU. Give `all`, or some of these indices or UUIDs with commas:",
                (f"{gpu.index}  {gpu.uuid}  {gpu.name}" for gpu in gpus),
            )
        chosen[matches[0].index] = matches[0]
    return list(chosen.values())


class GpuSampler:
    """Samples GPUs. `devices` holds their state at the last sample."""

    # Existing readers expect the first four, in this order and as whole numbers.
    columns = (
        "gpu_index",
        "memory_used_mb",
        "memory_total_mb",
        "memory_util_pct",
        "gpu_uuid",
        "gpu_util_pct",
        "temperature_c",
        "power_w",
        "sm_clock_mhz",
        "memory_clock_mhz",
        "throttle_reasons",
        "compute_processes",
    )

    def __init__(self, gpus: Sequence[Gpu]) -> None:
        self._gpus = gpus
        self.devices: list[Device] = []

    def sample(self) -> list[Row]:
        self.devices = [gpu.read() for gpu in self._gpus]
        return [_row(device) for device in self.devices]


def _row(device: Device) -> Row:
    used, total, reasons = device.memory_used_mb, device.memory_total_mb, device.throttle_reasons
    return {
        "gpu_index": device.index,
        "memory_used_mb": used,
        "memory_total_mb": total,
        "memory_util_pct": 100 * used // total if used is not None and total else None,
        "gpu_uuid": device.uuid,
        "gpu_util_pct": device.utilization_pct,
        "temperature_c": device.temperature_c,
        "power_w": device.power_w,
        "sm_clock_mhz": device.sm_clock_mhz,
        "memory_clock_mhz": device.memory_clock_mhz,
        "throttle_reasons": None if reasons is None else "+".join(reasons) or "none",
        "compute_processes": None if device.processes is None else len(device.processes),
    }
