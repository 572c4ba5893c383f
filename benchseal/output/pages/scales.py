"""Axes: where a value lies, in percent of the axis, and which values get a label."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

_TIME_UNITS = (("d", 86400), ("h", 3600), ("min", 60), ("s", 1))
_TIME_STEPS = (10, 15, 30, 60, 120, 300, 600, 900, 1800, 3600, 7200, 10800, 21600, 43200, 86400)


class Tick(NamedTuple):
    """A label on an axis. `at` is its place, in percent."""

    value: float
    at: float
    label: str


@dataclass(frozen=True)
class Scale:
    """An axis, with its range and its labels."""

    low: float
    high: float
    log: bool = False
    labels: tuple[tuple[float, str], ...] = ()

    def at(self, value: float) -> float:
        """Return the percent of the way from `low` to `high`. A value beyond either end stays at that end."""
        value = min(max(value, self.low), self.high)
        if self.log:
            return round(100 * math.log(value / self.low) / math.log(self.high / self.low), 2)
        return round(100 * (value - self.low) / (self.high - self.low), 2)

    def down(self, value: float) -> float:
        """Return the percent from the top, for a vertical axis."""
        return round(100 - self.at(value), 2)

    @property
    def ticks(self) -> list[Tick]:
        return [Tick(value, self.at(value), label) for value, label in self.labels]


def _round_step(least: float) -> float:
    """Return the smallest step of 1, 2 or 5 times a power of ten that is at least `least`."""
    power = 10.0 ** math.floor(math.log10(least))
    return next(factor * power for factor in (1, 2, 5, 10, 20) if factor * power >= least * (1 - 1e-9))


def _multiples(low: float, high: float, step: float) -> list[float]:
    """Return the multiples of `step` from `low` to `high`."""
    return [index * step for index in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _label(value: float, step: float) -> str:
    """Format a tick with just enough digits to tell ticks `step` apart."""
    decimals = -math.floor(math.log10(step) + 1e-9)
    if value and not -7 < decimals < 7:
        return f"{value:.{max(1, math.floor(math.log10(abs(value))) + decimals + 1)}g}"
    return f"{value:,.{max(0, decimals)}f}" if value else "0"


def linear_scale(
    low: float, high: float, *, ticks: int = 5, label: Callable[[float], str] | None = None
) -> Scale:
    """Return an axis over `low` to `high`, widened to round numbers, with about `ticks` steps."""
    if high - low <= 1e-12 * max(abs(low), abs(high)):
        pad = abs(low) / 20
        low, high = (low - pad, low + pad) if pad else (0, 1)
    step = _round_step((high - low) / ticks)
    low, high = math.floor(low / step + 1e-9) * step, math.ceil(high / step - 1e-9) * step
    values = [low + index * step for index in range(round((high - low) / step) + 1)]
    values = [round(value / step) * step for value in values]
    return Scale(low, high, labels=tuple((v, label(v) if label else _label(v, step)) for v in values))


def log_scale(
    low: float, high: float, *, ticks: int = 5, label: Callable[[float], str] | None = None
) -> Scale:
    """Return a logarithmic axis over the positive `low` to `high`, with a little room at both ends."""
    if low <= 0:
        raise ValueError(f"A logarithmic axis cannot hold {low}.")
    room = max((high / low) ** 0.04, 1.002)
    low, high = low / room, high * room
    if high / low < 8:  # too narrow for the 1, 2, 5 series to give three labels
        step = _round_step((high - low) / ticks)
        steps = [(value, step) for value in _multiples(low, high, step) if value]
    else:
        powers = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
        steps = [(f * 10.0**p, 10.0**p) for p in powers for f in (1, 2, 5) if low <= f * 10.0**p <= high]
        if len(steps) > ticks + 2:
            stride = math.ceil(math.log10(high / low) / ticks)
            steps = [(10.0**p, 10.0**p) for p in powers if p % stride == 0 and low <= 10.0**p <= high]
    return Scale(low, high, True, tuple((v, label(v) if label else _label(v, step)) for v, step in steps))


def time_scale(low: float, high: float, *, ticks: int = 6) -> Scale:
    """Return an axis over exactly `low` to `high` seconds, labelled in seconds, minutes, hours or days."""
    if high <= low:
        high = low + 1
    least = (high - low) / ticks
    if least <= 5:
        step = _round_step(least)
    else:
        step = next((s for s in _TIME_STEPS if s >= least), 0) or 86400 * _round_step(least / 86400)
    name, seconds = next((unit for unit in _TIME_UNITS if unit[1] <= step), _TIME_UNITS[-1])
    labels = [(v, f"{_label(v / seconds, step / seconds)} {name}") for v in _multiples(low, high, step)]
    return Scale(low, high, labels=tuple(labels))
