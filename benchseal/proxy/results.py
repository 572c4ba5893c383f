"""Captured stats, and what changed between two captures."""

from typing import Any

from benchseal.errors import InputError
from benchseal.messages import Message
from benchseal.records import Caveat, Record

Number = int | float


class Capture(Record):
    """One flush's stats, as the proxy wrote them, and when it acknowledged."""

    pid: int  # as this machine numbers it; the stats hold the pid in the proxy's own namespace
    taken_at: str
    monotonic_seconds: float
    channel: str  # identifies the shared memory, which outlives a respawn
    stats: dict[str, Any]


class Difference(Record):
    """What the proxy did between two captures. None stands for a change that cannot be known."""

    seconds: float
    respawned: bool
    rounds: Number | None
    rounds_per_second: float | None
    counters: dict[str, Number | None]
    rates: dict[str, float | None]  # each counter's change per second
    warnings: tuple[Caveat, ...] = ()


class Series(Record):
    """Captures in order. `differences` has one entry a step, and `overall` runs from first to last."""

    captures: tuple[Capture, ...]
    differences: tuple[Difference, ...]
    overall: Difference | None
    respawned: bool


def difference(before: Capture, after: Capture) -> Difference:
    """Subtract two captures' counters. Nothing is subtracted across a respawn."""
    seconds = after.monotonic_seconds - before.monotonic_seconds
    if seconds <= 0:
        raise InputError(
            "The second capture is not later than the first, so there is no interval. "
            "Give two captures from one boot of one machine, the earlier one first."
        )
    respawned = _process_identity(before) != _process_identity(after)

    def change(old: object, new: object) -> Number | None:
        first, last = _number(old), _number(new)
        return None if respawned or first is None or last is None or last < first else last - first

    def rate(amount: Number | None) -> float | None:
        return None if amount is None else amount / seconds

    old, new = _section(before, "counters"), _section(after, "counters")
    # Counters are sparse: one that has never counted is absent.
    counters = {name: change(old.get(name, 0), new.get(name, 0)) for name in sorted(old | new)}
    rounds = change(before.stats.get("rounds"), after.stats.get("rounds"))
    unknown = [name for name, amount in counters.items() if amount is None]
    if rounds is None and "rounds" in before.stats:
        unknown.insert(0, "rounds")
    warnings = []
    if respawned:
        warnings.append(
            Caveat.of(Message("proxy-respawned.captures", before=_describe(before), after=_describe(after)))
        )
    elif unknown:
        warnings.append(Caveat.of(Message("proxy-counter-unusable", names=", ".join(unknown))))
    return Difference(
        seconds=seconds,
        respawned=respawned,
        rounds=rounds,
        rounds_per_second=rate(rounds),
        counters=counters,
        rates={name: rate(amount) for name, amount in counters.items()},
        warnings=tuple(warnings),
    )


def _number(value: object) -> Number | None:
    return value if isinstance(value, int | float) and not isinstance(value, bool) else None


def _section(capture: Capture, key: str) -> dict[str, Any]:
    section = capture.stats.get(key)
    return section if isinstance(section, dict) else {}


def _process_identity(capture: Capture) -> tuple[object, ...]:
    """Return what changes when the proxy is respawned."""
    process = _section(capture, "async_proxy_process")
    return capture.pid, capture.channel, process.get("pid"), process.get("generation")


def _describe(capture: Capture) -> str:
    return f"pid {capture.pid}, generation {_section(capture, 'async_proxy_process').get('generation')}"
