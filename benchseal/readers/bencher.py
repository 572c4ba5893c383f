"""Bencher Metric Format: benchmarks by name, each with its measures, or with a list of parameter sets."""

from collections.abc import Iterator
from typing import Any

from benchseal.readers.protocol import Benchmark, Better, Figure, mapping, objects, scalars
from benchseal.readers.source import Source

# The file states no units. These are the ones that Bencher gives its own measures.
_MEASURES: dict[str, tuple[str, Better]] = {
    "latency": ("ns", "lower"),
    "throughput": ("ops/s", "higher"),
    "build-time": ("s", "lower"),
    "file-size": ("B", "lower"),
    "instructions": ("instructions", "lower"),
}


def matches(source: Source) -> bool:
    return any(
        document and isinstance(document, dict) and all(map(_is_benchmark, document.values()))
        for document in source.documents
    )


def _is_benchmark(entry: object) -> bool:
    if isinstance(entry, list):
        return bool(entry) and all(mapping(mapping(each).get("measures")) for each in entry)
    return bool(mapping(entry)) and all("value" in mapping(each) for each in mapping(entry).values())


def read(source: Source) -> Iterator[Benchmark]:
    for document in source.documents:
        for name, entry in mapping(document).items():
            for row in objects(entry) or [{"measures": entry}]:
                figures = dict(_figures(mapping(row.get("measures"))))
                main = ["latency"] if "latency" in figures else []
                yield Benchmark(name, figures, main, settings=scalars(row.get("parameters")))


def _figures(measures: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    """Yield each measure's `value` under the measure's name, and any other as in `latency.p99`."""
    for measure, values in measures.items():
        known = measure.lower().replace(" ", "-")
        unit, better = _MEASURES.get(known, ("", None))
        name = known if unit else measure
        for key, value in sorted(mapping(values).items(), key=lambda item: item[0] != "value"):
            if key not in ("lower_value", "upper_value"):
                figure = Figure([value], unit, better, may_be_zero=not unit)
                yield name if key == "value" else f"{name}.{key}", figure
