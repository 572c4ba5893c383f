"""hyperfine's `--metrics`, as the metrics that `compare` judges."""

from typing import NamedTuple

from benchseal.errors import InputError, suggest
from benchseal.output.terminal import console

_TIMES = {"time_wall_clock": "wall", "time_cpu": "cpu", "time_user": "user", "time_system": "system"}
_MEASURED = {**_TIMES, "memory_peak_resident": "peak_rss", "instructions": "instructions"}
_NAMES = (*_MEASURED, "cpu_cycles", "cache_references", "cache_misses", "branch_misses")
_PRESETS = {"default": ("time_wall_clock", "memory_peak_resident"), "time": tuple(_TIMES), "all": _NAMES}
_TIME_UNITS = {"s": "s", "ms": "ms", "us": "µs", "µs": "µs"}


class Chosen(NamedTuple):
    """The metrics to compare, by benchseal's names, and the unit in which to show times."""

    metrics: tuple[str, ...]
    time_unit: str | None


def _why_left_out(name: str, first: str) -> str | None:
    """Say why a metric cannot be compared in a run whose main metric is `first`, or return None."""
    if name not in _MEASURED:
        return "benchseal does not read that counter"
    if name == first:
        return None
    if "instructions" in (name, first):
        return "instructions are counted in a run of their own"
    if name in ("time_user", "time_system"):
        return "such a time is often zero, which has no ratio; --metric compares it all the same"
    return None


def choose(text: str, *, has_claim: bool) -> Chosen:
    """Parse `NAME[:UNIT],…` or a preset, and warn of each metric that is left out.

    Leaving out the first, or one that a claim would cover, is an error.
    """
    units: dict[str, str] = {}
    for item in _PRESETS.get(text, text.split(",")):
        name, _, unit = item.strip().partition(":")
        if name not in _NAMES:
            raise InputError(f"--metrics has no {name!r}; {suggest(name, _NAMES)}")
        units[name] = unit
    first, left_out = next(iter(units)), dict[str, list[str]]()
    for name in list(units):
        if why := _why_left_out(name, first):
            if name == first or has_claim:
                raise InputError(f"--metrics cannot compare {name} here: {why}. Leave it out.")
            left_out.setdefault(why, []).append(name)
            del units[name]
    for why, names in left_out.items():
        console.note(f"warning: no verdict on {', '.join(names)}: {why}.", "yellow")
    time_unit = next((_TIME_UNITS.get(unit) for name, unit in units.items() if name in _TIMES), None)
    return Chosen(tuple(_MEASURED[name] for name in units), time_unit)
