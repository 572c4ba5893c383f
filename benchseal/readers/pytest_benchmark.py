"""pytest-benchmark: `--benchmark-json=FILE`. Its times are seconds, whatever the terminal showed."""

from collections import Counter
from collections.abc import Iterator

from benchseal.readers.protocol import Benchmark, Figure, mapping, objects
from benchseal.readers.source import Source


def matches(source: Source) -> bool:
    return any(
        "benchmarks" in record
        and ("machine_info" in record or any("stats" in row for row in objects(record["benchmarks"])))
        for record in source.records()
    )


def read(source: Source) -> Iterator[Benchmark]:
    rows = [(record, row) for record in source.records() for row in objects(record.get("benchmarks"))]
    name_uses = Counter(
        name for name, _ in {(str(row.get("name")), str(row.get("fullname"))) for _, row in rows}
    )
    for record, row in rows:
        name, stats = str(row.get("name")), mapping(row.get("stats"))
        fullname = str(row.get("fullname", name))
        figures = {key: Figure([stats.get(key)], "s", "lower") for key in ("median", "mean", "min", "max")}
        figures["ops"] = Figure([stats.get("ops")], "ops/s", "higher")
        machine = mapping(record.get("machine_info"))
        settings = {key: machine.get(key) for key in ("node", "python_implementation", "python_version")}
        settings["commit"] = mapping(record.get("commit_info")).get("id")
        settings["file"] = fullname.removesuffix(name).removesuffix("::") or None
        yield Benchmark(name, figures, settings=settings, shown=fullname if name_uses[name] > 1 else None)
