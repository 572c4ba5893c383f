"""A GPU's state as it is stored, and the warnings that follow from it. Nothing here touches a device."""

import re
from collections.abc import Collection, Mapping, Sequence
from typing import Literal

from pydantic import Field

from benchseal.records import Caveat, Record

# Being idle, clocks set on purpose and a display's floor take nothing from a benchmark.
_HARMLESS = re.compile(r"idle|(applications|display)_clocks?_setting|user_defined_clocks")
_THROTTLES = {
    "sw_power_cap": "its power cap",
    "hw_slowdown": "a hardware slowdown",
    "sync_boost": "another GPU in its sync-boost group",
    "sw_thermal_slowdown": "heat",
    "hw_thermal_slowdown": "overheating",
    "hw_power_brake_slowdown": "the power supply's brake",
}


def throttles(reasons: Collection[str]) -> list[str]:
    """Those of the driver's clock reasons that may slow work down, with any that are new to benchseal.

    A power cap on an idle GPU does not.
    """
    known = [
        name for name in _THROTTLES if name in reasons and (name != "sw_power_cap" or "idle" not in reasons)
    ]
    return known + sorted(
        name for name in reasons if name not in _THROTTLES and not _HARMLESS.fullmatch(name)
    )


class GpuProcess(Record):
    """Inside a container `pid` may be the host's, and then there is no `name`."""

    pid: int
    name: str | None = None
    kind: Literal["compute", "graphics"] = "compute"
    memory_mb: int | None = None

    def describe(self) -> str:
        return f"{self.name} (pid {self.pid})" if self.name else f"pid {self.pid}"


class Device(Record):
    """One GPU. None means that the device, its driver or the file does not say."""

    index: int
    uuid: str | None = None
    name: str | None = None
    sm_clock_mhz: int | None = None
    max_sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    utilization_pct: int | None = None
    memory_used_mb: int | None = None
    memory_total_mb: int | None = None
    idle: bool | None = None
    throttle_reasons: list[str] | None = None
    processes: list[GpuProcess] | None = None
    selected: bool | None = None
    """Whether CUDA_VISIBLE_DEVICES lets a program use it."""

    def describe(self) -> str:
        return self.uuid or f"GPU {self.index}"


class DeviceState(Record):
    """Every GPU at one moment. `problems` says what could not be read."""

    driver: str | None = None
    tools: dict[str, str | None] = Field(default_factory=dict)
    devices: list[Device] = Field(default_factory=list)
    problems: list[str] = Field(default_factory=list)

    def used_devices(self) -> list[Device]:
        """The devices that a program may have used: all but those known to be hidden from it."""
        return [device for device in self.devices if device.selected is not False]

    def used_uuids(self) -> list[str]:
        return [device.uuid for device in self.used_devices() if device.uuid]


def throttle_caveat(device: str, reasons: Collection[str], when: str) -> Caveat:
    if not any(reason in _THROTTLES for reason in reasons):
        return Caveat(
            code="gpu-unknown-reason",
            message=f"The driver limited the clocks of {device} {when}, for a reason that benchseal does not "
            f"know: {', '.join(sorted(reasons))}. It may have slowed the work. See `nvidia-smi -q`.",
        )
    causes = " and ".join(_THROTTLES.get(reason, reason) for reason in sorted(reasons))
    return Caveat(
        code="gpu-throttled",
        message=f"{device} was slowed by {causes} {when}. Its clocks moved, so timings may differ on "
        "another day. Let it cool, or lock lower clocks with `nvidia-smi --lock-gpu-clocks`.",
    )


def neighbour_caveat(device: str, others: Sequence[str], when: str) -> Caveat:
    listed = ", ".join(others[:4]) + (f" and {len(others) - 4} more" if len(others) > 4 else "")
    return Caveat(
        code="gpu-neighbour",
        message=f"{device} was shared with {listed} {when}. Other work on a GPU slows trials unevenly. "
        "Stop it, or choose a free GPU with CUDA_VISIBLE_DEVICES.",
    )


def device_caveats(states: Mapping[str, Sequence[DeviceState]]) -> list[Caveat]:
    """Warnings from the states recorded round each phase, by phase name: one of a kind for each device."""
    throttled: dict[str, dict[str, list[str]]] = {}  # device -> phase -> reasons
    shared: dict[str, dict[str, list[str]]] = {}  # device -> phase -> processes
    drivers: dict[str, list[str]] = {}  # version -> phases
    unseen: dict[str, str] = {}  # phase -> why
    unchecked: dict[str, None] = {}
    for phase, moments in states.items():
        for state in moments:
            if state.driver and phase not in drivers.setdefault(state.driver, []):
                drivers[state.driver].append(phase)
            if not state.used_devices():
                unseen[phase] = state.problems[0] if state.problems else "No device was listed."
            for device in state.used_devices():
                name = device.describe()
                for reason in device.throttle_reasons or ():
                    throttled.setdefault(name, {}).setdefault(phase, []).append(reason)
                for process in device.processes or ():
                    shared.setdefault(name, {}).setdefault(phase, []).append(process.describe())
                if device.throttle_reasons is None:
                    unchecked[f"whether {name} is throttled"] = None
                if device.processes is None:
                    unchecked[f"who else uses {name}"] = None

    caveats = [
        word(name, sorted({item for items in phases.values() for item in items}), f"in {', '.join(phases)}")
        for word, found in ((throttle_caveat, throttled), (neighbour_caveat, shared))
        for name, phases in found.items()
    ]
    if len(drivers) > 1:
        history = "; ".join(f"{version} in {', '.join(phases)}" for version, phases in drivers.items())
        message = (
            f"The GPU driver changed during the run: {history}. Kernels may be compiled and scheduled "
            "differently, so the phases may not agree. Run again on one driver."
        )
        caveats.append(Caveat(code="gpu-driver-changed", message=message))
    if unseen:
        message = (
            f"No usable GPU was seen in {', '.join(unseen)}. {next(iter(unseen.values()))} Nothing shows "
            "which device ran the work, or its state. Check `benchseal doctor --gpu`."
        )
        caveats.append(Caveat(code="gpu-not-seen", message=message))
    if unchecked:
        message = (
            f"The driver does not say {' or '.join(unchecked)}, so the lack of such a warning proves "
            "nothing. Check with `nvidia-smi -q` on the host."
        )
        caveats.append(Caveat(code="gpu-unchecked", message=message))
    return caveats
