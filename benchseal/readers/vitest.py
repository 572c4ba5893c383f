"""vitest's benchmarks: `bench --outputJson FILE` up to 4, and `--reporter=json` from 5. Times are in ms."""

from collections.abc import Iterator
from os.path import commonprefix
from typing import Any

from benchseal.readers.protocol import Benchmark, Figure, mapping, objects
from benchseal.readers.source import Source

_TIMES = ("mean", "median", "min", "max", "p75", "p99")


def matches(source: Source) -> bool:
    return any(
        any("filepath" in file and "groups" in file for file in objects(record.get("files")))
        or any("benchmarks" in test for _, test in _tests(record))
        for record in source.records()
    )


def read(source: Source) -> Iterator[Benchmark]:
    for record in source.records():
        yield from _version_4(record)
        yield from _version_5(record)


def _version_4(record: dict[str, Any]) -> Iterator[Benchmark]:
    for file in objects(record.get("files")):
        for group in objects(file.get("groups")):
            path, *titles = str(group.get("fullName")).split(" > ")
            for row in objects(group.get("benchmarks")):
                name = " > ".join([*titles, str(row.get("name"))])
                if "mean" in row:
                    yield Benchmark(name, _figures(row, row.get("hz")), settings={"file": path})
                else:  # vitest still exits 0
                    yield Benchmark(name, failure="it has no result, so it threw", settings={"file": path})


def _tests(record: dict[str, Any]) -> Iterator[tuple[dict[str, Any], dict[str, Any]]]:
    for file in objects(record.get("testResults")):
        yield from ((file, test) for test in objects(file.get("assertionResults")))


def _version_5(record: dict[str, Any]) -> Iterator[Benchmark]:
    files = objects(record.get("testResults"))
    paths = _relative_paths([str(file.get("name")) for file in files])
    for file in files:
        if file.get("message"):
            yield Benchmark(paths[str(file.get("name"))], failure=str(file["message"]))
    for file, test in _tests(record):
        settings, parents = {"file": paths[str(file.get("name"))]}, test.get("ancestorTitles")
        title = " > ".join(map(str, [*(parents if isinstance(parents, list) else ()), test.get("title")]))
        if test.get("status") == "failed":
            messages = test.get("failureMessages")
            why = str(messages[0]).partition("\n")[0] if isinstance(messages, list) and messages else ""
            yield Benchmark(title, failure=why or "see vitest's output", settings=settings)
        elif test.get("status") != "passed":
            yield Benchmark(title, skipped=str(test.get("status")), settings=settings)
        for group in objects(test.get("benchmarks")):
            for task in objects(group.get("tasks")):
                if not task.get("fromStore"):  # `bench.from` repeats an earlier run's figures
                    latency = mapping(task.get("latency"))
                    rate = mapping(task.get("throughput")).get("mean")
                    figures = _figures(latency | {"median": latency.get("p50")}, rate)
                    yield Benchmark(f"{title} > {task.get('name')}", figures, settings=settings)


def _relative_paths(paths: list[str]) -> dict[str, str]:
    """Remove the folder that the paths share, which differs between checkouts."""
    shared = commonprefix(paths).rfind("/") + 1  # noqa: RUF071 - commonpath raises on a damaged file
    return {path: path[shared:] for path in paths}


def _figures(times: dict[str, Any], rate: object) -> dict[str, Figure]:
    figures = {key: Figure([times.get(key)], "ms", "lower") for key in _TIMES}
    return figures | {"hz": Figure([rate], "ops/s", "higher")}
