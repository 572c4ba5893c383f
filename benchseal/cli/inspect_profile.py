"""`benchseal inspect` on a callgrind file or folded stacks: the costliest functions."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchseal.output.terminal import console
from benchseal.profiling.callgrind import read_callgrind
from benchseal.readers.folded_stacks import Stack, UnreadableProfileError, read_folded
from benchseal.text import count, number

_MAX_SHOWN, _MAX_IN_JSON = 20, 1000


def _function_costs(stacks: Mapping[Stack, float]) -> list[dict[str, Any]]:
    """Return each function's `own` and `total` cost, costliest first.

    `total` includes callees, and is known only as far as the stacks name callers.
    """
    own: dict[str, float] = {}
    total: dict[str, float] = {}
    for stack, weight in stacks.items():
        own[stack[-1]] = own.get(stack[-1], 0) + weight
        for name in set(stack):
            total[name] = total.get(name, 0) + weight
    names = sorted(total, key=lambda name: (-own.get(name, 0), -total[name], name))
    return [{"name": name, "own": own.get(name, 0), "total": total[name]} for name in names]


def print_profile(file: Path, *, callgrind: bool, quiet: bool) -> dict[str, Any]:
    """Print a profile's costliest functions unless `quiet`, and return them as JSON data."""
    format, unit, problems = "callgrind" if callgrind else "folded", "weight", []
    stacks: Mapping[Stack, float] = {}
    try:
        unit, stacks = read_callgrind(file) if callgrind else (unit, read_folded(file))
    except UnreadableProfileError as error:
        problems.append(f"{file}: {error}. Record the profile again.")
    unit, whole, functions = (
        {"Ir": "instructions"}.get(unit, unit),
        sum(stacks.values()),
        _function_costs(stacks),
    )
    if not (whole or problems):
        problems.append(f"{file}: it holds no samples. Profile a longer run.")
    if callgrind:  # its file names only the nearest callers, or none
        functions = [{"name": each["name"], "own": each["own"]} for each in functions if each["own"]]
    if not (quiet or problems):
        console.say(f"{format}: {count(len(functions), 'function')}, {unit} {_figure(whole)} in all", "bold")
        headers = ["function", unit, "share", "with callees"][: 3 if callgrind else 4]
        rows = [
            (each["name"], _figure(each["own"]), *(f"{each[key] / whole:.1%}" for key in list(each)[1:]))
            for each in functions[:_MAX_SHOWN]
        ]
        console.print_table(headers, rows, right=headers[1:])
        if cheaper := len(functions[_MAX_SHOWN:]):
            console.say(f"and {count(cheaper, 'cheaper function')}", "dim")
    return {
        "format": format,
        "ok": not problems,
        "status": "unavailable" if problems else "recorded",
        "unit": unit,
        "total": whole,
        "functions": functions[:_MAX_IN_JSON],
        "functions_omitted": len(functions[_MAX_IN_JSON:]),
        "problems": problems,
    }


def _figure(value: float) -> str:
    return f"{value:,.0f}" if value == int(value) else number(value)
