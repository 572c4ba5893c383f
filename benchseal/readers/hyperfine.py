"""hyperfine 1.x and 2: `--export-json FILE`."""

from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from benchseal.readers.protocol import Benchmark, Figure, finite, mapping, objects
from benchseal.readers.source import Source, UnreadableError

_WALL = "time_wall_clock"
_UNITS = {"second": "s", "byte": "B", None: ""}
_NEVER_ZERO = (_WALL, "memory_peak_resident", "instructions", "cpu_cycles")


def matches(source: Source) -> bool:
    return any(
        "command" in row and ("times" in row or "mean" in row or _is_version_2(row))
        for record in source.records()
        for row in objects(record.get("results"))
    )


def read(source: Source) -> Iterator[Benchmark]:
    rows = [(record, row) for record in source.records() for row in objects(record.get("results"))]
    for record, row in rows:
        is_new = _is_version_2(row)
        named = Benchmark(
            str(row.get("name") or row.get("command")),
            settings=_settings(row),
            # A lone command is the thing being compared, so its text must not keep two variants apart.
            shown="" if len(rows) == 1 else None,
        )
        runs = objects(row.get("measurements"))
        codes = [run.get("exit_code") for run in runs] if is_new else row.get("exit_codes")
        if bad := [code for code in (codes if isinstance(codes, list) else []) if finite(code) != 0]:
            how = "was killed by a signal" if bad[0] is None else f"exited with {bad[0]}"
            yield replace(named, failure=f"{len(bad)} of its runs did not succeed; the first {how}")
        elif is_new:
            primary = str(record.get("primary_metric") or _WALL)
            main = ["median" if primary == _WALL else primary]
            yield replace(named, figures=_figures_of_version_2(row, runs), main=main)
        else:
            yield replace(named, figures=_figures(row))


def _is_version_2(row: Mapping[str, Any]) -> bool:
    return _WALL in mapping(row.get("summary")) or any(
        _WALL in run for run in objects(row.get("measurements"))
    )


def _settings(row: Mapping[str, Any]) -> dict[str, object]:
    """Return a result's variables and parameters, which tell apart the results of one command."""
    given = mapping(row.get("environment")) | mapping(row.get("parameters"))
    return {key: each.get("value") if isinstance(each, dict) else each for key, each in given.items()}


def _figures(row: Mapping[str, Any]) -> dict[str, Figure]:
    """Return the figures of a result of hyperfine 1.x."""
    times = row["times"] if isinstance(row.get("times"), list) else [row.get("median")]
    figures = {"median": Figure(times, "s", "lower")}
    for key in ("mean", "min", "max", "user", "system"):
        figures[key] = Figure([row.get(key)], "s", "lower", may_be_zero=key in ("user", "system"))
    if isinstance(memory := row.get("memory_usage_byte"), list):
        figures["memory_usage_byte"] = Figure(memory, "B", "lower")
    return figures


def _figures_of_version_2(row: Mapping[str, Any], runs: list[dict[str, Any]]) -> dict[str, Figure]:
    """Return the figures that 1.x has, under the same names, and then each metric under its own."""
    summary = {name: mapping(each) for name, each in mapping(row.get("summary")).items()}
    measured = (name for run in runs for name, each in run.items() if isinstance(each, dict))
    metrics = {}
    for name in dict.fromkeys([_WALL, *summary, *measured]):
        whole = summary.get(name, {})
        taken = [mapping(run.get(name)) for run in runs]
        values = [each.get("value") for each in taken] or [whole.get("median")]
        unit, *others = [each.get("unit") for each in (*taken, whole) if each] or [None]
        if unit not in list(_UNITS) or any(each != unit for each in others):
            raise UnreadableError(f"{name} is not all in seconds or in bytes, as hyperfine writes it")
        metrics[name] = Figure(values, _UNITS[unit], "lower", may_be_zero=name not in _NEVER_ZERO)
    old = {key: summary.get(_WALL, {}).get(key) for key in ("mean", "min", "max")}
    old |= {key: summary.get(f"time_{key}", {}).get("mean") for key in ("user", "system")}
    old["times"] = metrics[_WALL].values
    if memory := metrics.get("memory_peak_resident"):
        old["memory_usage_byte"] = memory.values
    return _figures(old) | metrics
