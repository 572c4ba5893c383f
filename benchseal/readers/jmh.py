"""JMH: `-rf json -rff FILE`. The score is a rate or a time, as the benchmark's mode says."""

from collections.abc import Iterator
from typing import Any

from benchseal.readers import units
from benchseal.readers.protocol import Benchmark, Better, Figure, finite, mapping, scalars
from benchseal.readers.source import Source

_SETTINGS = ("mode", "threads", "jvm", "jdkVersion", "vmName", "measurementBatchSize")


def matches(source: Source) -> bool:
    return any(_is_result(record) for record in source.records())


def _is_result(record: dict[str, Any]) -> bool:
    return "benchmark" in record and "primaryMetric" in record


def read(source: Source) -> Iterator[Benchmark]:
    for record in filter(_is_result, source.records()):
        figures = {"score": _figure(record["primaryMetric"], primary=True)}
        for name, metric in mapping(record.get("secondaryMetrics")).items():
            figures.setdefault(name.rpartition("·")[2], _figure(metric, primary=False))
        settings = scalars(record.get("params"))
        settings |= {f"jmh.{key}" if key in settings else key: record.get(key) for key in _SETTINGS}
        if isinstance(arguments := record.get("jvmArgs"), list):
            settings["jvmArgs"] = " ".join(map(str, arguments)) or None
        yield Benchmark(str(record["benchmark"]), figures, settings=settings)


def _figure(metric: object, *, primary: bool) -> Figure:
    """Convert a score to one unit whatever `@OutputTimeUnit` says, since a change may edit that too."""
    score, stated = mapping(metric).get("score"), str(mapping(metric).get("scoreUnit", ""))
    base = units.parse(stated).base
    # A profiler's rates have no direction: faster code allocates more a second.
    better: Better | None = None
    if base == "ops/s":
        unit, better = base, "higher"
    elif base in ("s", "B"):
        unit, better = "ns" if base == "s" else base, "lower"
    else:
        unit = stated
    if (number := finite(score)) is not None:
        score = units.convert(number, stated, unit)
    return Figure([score], unit, better, may_be_zero=not primary)
