"""github-action-benchmark's custom format: an array of objects with `name`, `unit` and `value`."""

from collections.abc import Iterator

from benchseal.readers import units
from benchseal.readers.protocol import Benchmark, Better, Figure, finite, mapping, objects
from benchseal.readers.source import Source


def matches(source: Source) -> bool:
    return any(
        document
        and isinstance(document, list)
        and all({"name", "unit", "value"} <= mapping(row).keys() for row in document)
        for document in source.documents
    )


def read(source: Source) -> Iterator[Benchmark]:
    for document in source.documents:
        for row in objects(document):
            figure = _figure(row.get("value"), str(row.get("unit")))
            # One name may have a row for its time and another for its memory.
            yield Benchmark(str(row.get("name")), {"value": figure}, settings={"unit": figure.unit})


def _figure(value: object, stated: str) -> Figure:
    """Convert a time, a size or a rate to one unit. Only the unit can say which way is better."""
    base = units.parse(stated).base
    better: Better | None = "lower" if base in ("s", "B") else "higher" if base.endswith("/s") else None
    if better is None:
        return Figure([value], stated, None, may_be_zero=True)
    if (number := finite(value)) is not None:
        value = units.convert(number, stated, base)
    return Figure([value], base, better, may_be_zero=base == "B")
