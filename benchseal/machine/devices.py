"""The warnings that follow from a GPU's stored state. Nothing here touches a device."""

import re
from collections.abc import Collection, Mapping, Sequence

from benchseal.records import Caveat
from benchseal.schemas.machine import DeviceState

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


def throttling_reasons(reasons: Collection[str]) -> list[str]:
    """Return those of the driver's clock reasons that may slow work down, and any unknown ones.

    A power cap on an idle GPU does not.
    """
    known = [
        name for name in _THROTTLES if name in reasons and (name != "sw_power_cap" or "idle" not in reasons)
    ]
    return known + sorted(
        name for name in reasons if name not in _THROTTLES and not _HARMLESS.fullmatch(name)
    )


def throttle_caveat(device: str, reasons: Collection[str], when: str) -> Caveat:
    """Return the warning that a GPU's clocks were limited. `when` is a phrase such as "in pilot"."""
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
    """Return the warning that other processes used a GPU. `when` is a phrase such as "in pilot"."""
    listed = ", ".join(others[:4]) + (f" and {len(others) - 4} more" if len(others) > 4 else "")
    return Caveat(
        code="gpu-neighbour",
        message=f"{device} was shared with {listed} {when}. Other work on a GPU slows trials unevenly. "
        "Stop it, or choose a free GPU with CUDA_VISIBLE_DEVICES.",
    )


def device_caveats(states: Mapping[str, Sequence[DeviceState]]) -> list[Caveat]:
    """Return the warnings from the GPU states recorded round each phase, one of a kind for each device.

    `states` is keyed by the phase's name.
    """
    throttled: dict[str, dict[str, list[str]]] = {}  # device -> phase -> reasons
    shared: dict[str, dict[str, list[str]]] = {}  # device -> phase -> processes
    drivers: dict[str, list[str]] = {}  # version -> phases
    unseen: dict[str, str] = {}  # phase -> why
    unchecked: dict[str, None] = {}
    for phase, phase_states in states.items():
        for state in phase_states:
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
        make_caveat(
            name, sorted({item for items in phases.values() for item in items}), f"in {', '.join(phases)}"
        )
        for make_caveat, found in ((throttle_caveat, throttled), (neighbour_caveat, shared))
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
