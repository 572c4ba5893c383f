"""Where the run was measured: the host, its GPUs, the page cache and a proxy's counters."""

import statistics
from collections.abc import Iterator, Sequence
from typing import Any

from markupsafe import Markup

from benchseal.output.messages.source import measured_files
from benchseal.output.report.links import Links
from benchseal.output.report.markup import aside, facts, fill, fold, join, more, note, short, table, titled
from benchseal.schemas.documents import PhaseStatus
from benchseal.schemas.ledger import REPLICATES
from benchseal.schemas.machine import Device, Host
from benchseal.schemas.stored_run import StoredAttempt
from benchseal.store.reader import RunReader
from benchseal.text import duration, label, number, size

_MOST_ROWS = 200


def machine_html(contents: RunReader, link: Links) -> Markup:
    """Describe the hosts, GPUs, page cache and proxy."""
    current = [each for each in contents.attempts if each.path == each.entry.phase]
    statuses = [each.status for each in current if each.status]
    measuring = [each for each in current if each.entry.phase in REPLICATES.values()]
    files = measured_files(contents.info.source, in_full=True)
    return join(
        [
            _hosts(statuses),
            note(f"Measured: {files}." if files else ""),
            titled("GPUs", _devices(statuses, link)),
            titled("Page cache", _cache(measuring), "Counted before each trial, after the state was set."),
            titled("Proxy counters", _proxy(statuses), "The change over each replicate."),
        ]
    )


def _describe(host: Host) -> dict[str, object]:
    """Return a host's facts, by their labels."""
    return {
        "Processor": f"{host.cpu}, {host.cpus or '?'} CPUs, {host.architecture}",
        "Memory": size(host.memory_bytes),
        "System": f"{host.system} {host.kernel}",
        "CPU governor": host.governor or "not reported",
        "Environment": host.environment and fill("<code>{}</code>", label(host.environment)),
    }


def _hosts(statuses: Sequence[PhaseStatus]) -> Markup:
    """Describe the machine, or each one that a phase ran on."""
    hosts: dict[Markup, list[str]] = {}
    loads = []
    for status in statuses:
        if host := status.machine.get("before"):
            hosts.setdefault(facts(_describe(host) | {"Timer": status.timer}), []).append(status.phase)
        if status.phase in REPLICATES.values():
            seen = [f"{each.load:g} {when}" for when, each in status.machine.items() if each.load is not None]
            loads += [f"{' and '.join(seen)} {status.phase}"] if seen else []
    parts = [titled(", ".join(phases), each) if len(hosts) > 1 else each for each, phases in hosts.items()]
    return join([*parts, note(f"Load average: {'; '.join(loads)}." if loads else "")])


def _device_cells(device: Device) -> Iterator[object]:
    """Yield a GPU's cells in the table of states."""
    yield join([device.name or f"GPU {device.index}", aside(device.uuid)])
    for value, unit in (
        (device.sm_clock_mhz, "MHz"),
        (device.temperature_c, "°C"),
        (device.power_w, "W"),
        (device.memory_used_mb, "MiB"),
    ):
        yield None if value is None else f"{value:,.0f} {unit}"
    others = None if device.processes is None else [each.describe() for each in device.processes]
    for names in (device.throttle_reasons, others):
        yield (
            "unknown"
            if names is None
            else fill('<span class="warn">{}</span>', short(", ".join(names)))
            if names
            else "none"
        )


def _devices(statuses: Sequence[PhaseStatus], link: Links) -> Markup:
    """Describe the GPUs, and tabulate their state before and after each phase."""
    states = [(status.phase, when, state) for status in statuses for when, state in status.devices.items()]
    rows = [
        (f"{when} {phase}", *_device_cells(device))
        for phase, when, state in states
        for device in state.used_devices()
    ]
    tools = (
        f"{name} {version or 'not found'}" for *_, state in states for name, version in state.tools.items()
    )
    saved = (
        f"{phase}/{path.name}"
        for phase, when, _ in states
        for path in sorted((link.data / phase).glob(f"device-{when}*"))
    )
    known = {
        "Device": join(
            dict.fromkeys(
                device.name or device.describe() for *_, state in states for device in state.used_devices()
            ),
            ", ",
        ),
        "Driver": ", ".join(dict.fromkeys(state.driver for *_, state in states if state.driver)),
        "Tools": "; ".join(dict.fromkeys(tools)),
        "Not read": " ".join(dict.fromkeys(problem for *_, state in states for problem in state.problems)),
    }
    figures = ("SM clock", "Temperature", "Power", "Memory in use")
    body = table(("When", "Device", *figures, "Throttled by", "Other processes"), rows, figures) + link.files(
        "", saved
    )
    return facts(known) + (
        body and fold("The state before and after each phase", body, shown=len(rows) <= 10)
    )


def _cache(measuring: Sequence[StoredAttempt]) -> Markup:
    """Tabulate how much of each variant's files was in the page cache."""
    seen: dict[tuple[str, str], list[dict[str, Any]]] = {}
    for attempt in measuring:
        for trial in attempt.trials:
            if trial.cache and trial.kind == "trial":
                seen.setdefault((trial.variant, label(trial.case)), []).append(trial.cache)
    rows = []
    for (variant, case), states in list(seen.items())[:_MOST_ROWS]:
        shares = [
            each["resident_pages"] / each["pages"]
            for each in states
            if each["pages"] and each["resident_pages"] is not None
        ]
        rows.append(
            (
                short(variant),
                short(case),
                states[0]["mode"],
                size(states[0]["bytes"]),
                f"{min(shares):.1%} – {max(shares):.1%}" if len(shares) == len(states) else "unknown",
                duration(statistics.median(each["preparation_seconds"] for each in states)),
                f"{len(states):,}",
            )
        )
    figures = ("Files", "Resident", "Preparation, untimed", "Trials")
    return table(("Variant", "Case", "State", *figures), rows, figures) + more(
        len(seen) - _MOST_ROWS, "series", "samples.jsonl"
    )


def _change(amount: float | None, rate: float | None) -> Markup:
    """Write a counter's change, with its rate."""
    return join(
        [
            "unknown" if amount is None else f"{amount:,}",
            aside(None if rate is None else f"{number(rate)} a second"),
        ]
    )


def _proxy(statuses: Sequence[PhaseStatus]) -> Markup:
    """Tabulate the changes of the proxy's counters."""
    changes = {status.phase: status.proxy for status in statuses if status.proxy}
    if not changes:
        return Markup()
    found, names = changes.values(), sorted({name for each in changes.values() for name in each["counters"]})
    rows: list[Sequence[object]] = [
        ("respawned", *("yes" if each["respawned"] else "no" for each in found)),
        ("rounds", *(_change(each["rounds"], each["rounds_per_second"]) for each in found)),
    ]
    rows += [
        # Counters are sparse: one that is absent has not counted.
        (
            short(name),
            *(
                _change(each["counters"].get(name, None if each["respawned"] else 0), each["rates"].get(name))
                for each in found
            ),
        )
        for name in names[:_MOST_ROWS]
    ]
    return table(("Counter", *changes), rows, changes) + more(
        len(names) - _MOST_ROWS, "counters", "phase-status.json"
    )
