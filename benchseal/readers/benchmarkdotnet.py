"""BenchmarkDotNet: the report that `--exporters json` writes. Times are in nanoseconds."""

from collections.abc import Iterator

from benchseal.readers.protocol import Benchmark, Figure, mapping, objects
from benchseal.readers.source import Source


def matches(source: Source) -> bool:
    return any("HostEnvironmentInfo" in record and "Benchmarks" in record for record in source.records())


def read(source: Source) -> Iterator[Benchmark]:
    for record in source.records():
        for row in objects(record.get("Benchmarks")):
            name = str(row.get("FullName") or row.get("Method"))
            # DisplayInfo is "Type.Method: JOB [N=10]". FullName lacks the job, and may shorten parameters.
            job = str(row.get("DisplayInfo", "")).partition(": ")[2].partition(" [")[0]
            settings = {"job": job or None, "parameters": row.get("Parameters") or None}
            if not (statistics := mapping(row.get("Statistics"))):
                yield Benchmark(name, failure="it has no result; see its log", settings=settings)
                continue
            figures = {
                key.lower(): Figure([statistics.get(key)], "ns", "lower")
                for key in ("Mean", "Median", "Min", "Max")
            }
            if (allocated := mapping(row.get("Memory")).get("BytesAllocatedPerOperation")) is not None:
                figures["allocated"] = Figure([allocated], "B", "lower", may_be_zero=True)
            yield Benchmark(name, figures, settings=settings, allocations={"bytes": "allocated"})
