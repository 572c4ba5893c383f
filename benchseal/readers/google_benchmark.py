"""Google Benchmark: `--benchmark_format=json` or `--benchmark_out=FILE`."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any

from benchseal.readers.protocol import Benchmark, Figure, objects, scalars
from benchseal.readers.source import Source

_OLD_AGGREGATE = re.compile(r"(.+)_(mean|median|stddev|cv|BigO|RMS)")
_RATES = {"bytes_per_second": "B/s", "items_per_second": "items/s"}
_VARYING_KEYS = ("date", "mhz_per_cpu")
_BOOKKEEPING = {
    "family_index",
    "per_family_instance_index",
    "repetitions",
    "repetition_index",
    "threads",
    "iterations",
}

Row = dict[str, Any]


def matches(source: Source) -> bool:
    return any(
        "benchmarks" in record
        and ("context" in record or any("real_time" in row for row in objects(record["benchmarks"])))
        for record in source.records()
    )


def read(source: Source) -> Iterator[Benchmark]:
    for record in source.records():
        context = {
            key: value for key, value in scalars(record.get("context")).items() if key not in _VARYING_KEYS
        }
        yield from (replace(benchmark, settings=context) for benchmark in _run(record))


def _run(record: Row) -> Iterator[Benchmark]:
    rows = objects(record.get("benchmarks"))
    names = {str(row.get("name")) for row in rows}
    runs: dict[str, dict[str, list[Row]]] = {}
    for row in rows:
        name, aggregate = _identify(row, names)
        if aggregate not in ("BigO", "RMS"):  # a complexity fit belongs to a family, not to a run
            runs.setdefault(name, {}).setdefault(aggregate, []).append(row)
    for name, kinds in runs.items():
        if len({str(row.get("family_index")) for row in kinds.get("", [])}) > 1:
            yield Benchmark(name, failure="different benchmarks share this name; rename one")
        # The spread aggregates (stddev, cv) are not times.
        chosen = kinds.get("") or kinds.get("median") or kinds.get("mean")
        if chosen:
            yield from (_benchmark(name, row) for row in chosen)
        else:
            yield Benchmark(name)


def _identify(row: Row, names: set[str]) -> tuple[str, str]:
    """Return a row's benchmark, and which aggregate it is; "" for a repetition."""
    name = str(row.get("name"))
    suffixed = _OLD_AGGREGATE.fullmatch(name)
    if row.get("run_type") == "aggregate":
        base, aggregate = suffixed.groups() if suffixed else (name, "other")
        return str(row.get("run_name", base)), str(row.get("aggregate_name", aggregate))
    # Old files mark aggregates by suffix alone. A benchmark really called `x_mean` has no `x_stddev`.
    if "run_type" not in row and suffixed and {f"{suffixed[1]}_stddev", f"{suffixed[1]}_RMS"} & names:
        return suffixed[1], suffixed[2]
    return name, ""


def _benchmark(name: str, row: Row) -> Benchmark:
    if row.get("error_occurred"):
        return Benchmark(name, failure=str(row.get("error_message", "no message")))
    if row.get("skipped"):
        return Benchmark(name, skipped=str(row.get("skip_message", "no reason given")))
    unit = str(row.get("time_unit", "ns"))
    figures = {key: Figure([row.get(key)], unit, "lower") for key in ("real_time", "cpu_time")}
    for key, value in row.items():
        if key in _RATES:
            figures[key] = Figure([value], _RATES[key], "higher")
        elif key not in figures and key not in _BOOKKEEPING and type(value) in (int, float):
            figures[key] = Figure([value], "", None, may_be_zero=True)
    return Benchmark(name, figures, allocations={"allocs": "allocs_per_iter"})
