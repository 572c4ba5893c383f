"""pyperf and pyperformance: `-o FILE`. Warm-ups and calibration runs are no measurements."""

from collections.abc import Iterator
from typing import Any

from benchseal.readers.names import key_of
from benchseal.readers.protocol import Benchmark, Figure, finite, mapping, objects
from benchseal.readers.source import Source

_UNITS = {"second": "s", "byte": "B", "integer": ""}
# `--append` adds runs to a benchmark of the same name, even when they time other code.
_SETTINGS = ("timeit_stmt", "timeit_setup", "command", "python_implementation", "python_version", "hostname")


def matches(source: Source) -> bool:
    return any(
        "version" in record and any("runs" in row for row in objects(record.get("benchmarks")))
        for record in source.records()
    )


def read(source: Source) -> Iterator[Benchmark]:
    for record in source.records():
        for row in objects(record.get("benchmarks")):
            common = mapping(record.get("metadata")) | mapping(
                row.get("common_metadata", row.get("metadata"))
            )
            kinds: dict[object, tuple[dict[str, Any], list[object]]] = {}
            for run in objects(row.get("runs")):
                if isinstance(values := run.get("values", run.get("samples")), list):
                    metadata = common | mapping(run.get("metadata"))
                    kinds.setdefault(key_of("", _settings(metadata)), (metadata, []))[1].extend(values)
            for metadata, values in kinds.values() or [(common, [])]:
                yield _benchmark(metadata, values)


def _settings(metadata: dict[str, Any]) -> dict[str, object]:
    return {key: metadata.get(key) for key in _SETTINGS}


def _benchmark(metadata: dict[str, Any], values: list[object]) -> Benchmark:
    stated = str(metadata.get("unit", "second"))
    unit = _UNITS.get(stated, stated)
    numbers = [number for value in values if (number := finite(value)) is not None and number > 0]
    series = dict.fromkeys(("median", "mean", "min", "max"), values)
    if numbers and len(numbers) == len(values):
        series |= {"mean": [sum(numbers) / len(numbers)], "min": [min(numbers)], "max": [max(numbers)]}
    figures = {key: Figure(each, unit, "lower" if unit else None) for key, each in series.items()}
    return Benchmark(str(metadata.get("name", "")), figures, settings=_settings(metadata))
