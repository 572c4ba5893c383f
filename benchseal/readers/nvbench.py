"""NVBench: `--json FILE`. Each state of a benchmark is one result."""

import re
from collections.abc import Iterator
from typing import Any

from benchseal.readers.protocol import Benchmark, Better, Figure, mapping, objects
from benchseal.readers.source import Source

_HINTS: dict[str, tuple[str, Better]] = {
    "duration": ("s", "lower"),
    "item_rate": ("items/s", "higher"),
    "byte_rate": ("B/s", "higher"),
}
_MAIN = [
    f"nv/{measure}/{statistic}"
    for measure in ("cold/time/gpu", "batch/time/gpu", "cpu_only/time/cpu")
    for statistic in ("median", "mean")
]
_TAGS_OF_2021 = {
    "Average GPU Time (Cold)": "nv/cold/time/gpu/mean",
    "Average CPU Time (Cold)": "nv/cold/time/cpu/mean",
    "Average GPU Time (Batch)": "nv/batch/time/gpu/mean",
    "Element Throughput": "nv/cold/bw/item_rate",
    "Average Global Memory Throughput": "nv/cold/bw/global/bytes_per_second",
}
# NVBench catches a benchmark's exception and records it as a skip.
_FAILURE = re.compile(r"unexpected error|cuda api call returned error|cudaError", re.IGNORECASE)
_NO_TIME = "it has no time in a known layout. Run it again without --profile, on NVBench of 2021 or later"


def matches(source: Source) -> bool:
    return any("states" in row for record in source.records() for row in objects(record.get("benchmarks")))


def read(source: Source) -> Iterator[Benchmark]:
    states = [
        (str(benchmark.get("name")), state)
        for record in source.records()
        for benchmark in objects(record.get("benchmarks"))
        for state in _states(benchmark.get("states")) or [{}]
    ]
    for family, state in states:
        name = f"{family} {re.sub(r'^Device=[0-9]+ ?', '', str(state.get('name', '')))}".strip()
        settings = {"Device": state.get("device")}
        if not state.get("is_skipped"):
            figures = dict(_figures(state))
            if not figures:
                yield Benchmark(name, failure=_NO_TIME, settings=settings)
                continue
            main = [tag for tag in _MAIN if tag in figures][:1] or _MAIN[1:2]
            yield Benchmark(name, figures, main, settings=settings)
        elif _FAILURE.search(reason := str(state.get("skip_reason", "no reason given"))):
            yield Benchmark(name, failure=reason, settings=settings)
        else:
            yield Benchmark(name, skipped=reason, settings=settings)


def _states(states: object) -> list[dict[str, Any]]:
    """Return a benchmark's states as a list. Until 2022 they were an object, keyed by their names."""
    return objects(states) or [{**mapping(state), "name": name} for name, state in mapping(states).items()]


def _figures(state: dict[str, Any]) -> Iterator[tuple[str, Figure]]:
    for name, summary in mapping(state.get("summaries")).items():
        hint, value = (mapping(mapping(summary).get(key)).get("value") for key in ("hint", "value"))
        if meaning := _HINTS.get(str(hint)):
            yield _TAGS_OF_2021.get(name, name), Figure([value], *meaning)
    for summary in objects(state.get("summaries")):
        values = [item.get("value") for item in objects(summary.get("data")) if item.get("name") == "value"]
        if meaning := _HINTS.get(str(summary.get("hint"))):
            yield str(summary.get("tag")), Figure(values, *meaning)
