"""The warnings that follow from a GPU's stored state. Nothing here touches a device."""

import re
from collections.abc import Collection, Mapping, Sequence

from benchseal.messages import Message
from benchseal.records import Caveat
from benchseal.schemas.machine import DeviceState
from benchseal.text import some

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
        return Caveat.of(
            Message("gpu-unknown-reason", device=device, when=when, reasons=", ".join(sorted(reasons)))
        )
    causes = " and ".join(_THROTTLES.get(reason, reason) for reason in sorted(reasons))
    return Caveat.of(Message("gpu-throttled", device=device, causes=causes, when=when))


def neighbour_caveat(device: str, others: Sequence[str], when: str) -> Caveat:
    """Return the warning that other processes used a GPU. `when` is a phrase such as "in pilot"."""

    return Caveat.of(Message("gpu-neighbour", device=device, others=some(others, 4), when=when))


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
        message = Message("gpu-driver-changed", history=history)
        caveats.append(Caveat.of(message))
    if unseen:
        message = Message("gpu-not-seen.phases", phases=", ".join(unseen), cause=next(iter(unseen.values())))
        caveats.append(Caveat.of(message))
    if unchecked:
        message = Message("gpu-unchecked", questions=" or ".join(unchecked))
        caveats.append(Caveat.of(message))
    return caveats
