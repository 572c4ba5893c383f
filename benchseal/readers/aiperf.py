"""NVIDIA AIPerf: `profile_export_aiperf.json`. It exits 0 when requests fail."""

import re
from collections.abc import Iterator
from typing import Any

from benchseal.readers import load_generators, units
from benchseal.readers.protocol import Benchmark, Figure, finite, mapping, objects
from benchseal.readers.source import Source

IS_LOAD = True

_STATISTIC = re.compile(r"avg|min|max|p[0-9.]+")
_MAIN = [
    "request_throughput",
    "output_token_throughput",
    *(
        f"{metric}{statistic}"
        for metric in ("time_to_first_token", "inter_token_latency", "request_latency")
        for statistic in ("", ".p50", ".p99")
    ),
]
_WORKLOAD = ("models", "endpoint", "datasets", "phases", "input", "loadgen")
_SECRET_OR_VARYING = re.compile(r"(?:.*[-_])?(?:key|token|secret|password|headers|urls?|seed)", re.IGNORECASE)

Run = dict[str, Any]


def matches(source: Source) -> bool:
    return any(_is_result(record) for record in source.records())


def _is_result(record: Run) -> bool:
    return "input_config" in record and ("aiperf_version" in record or "error_summary" in record)


def read(source: Source) -> Iterator[Benchmark]:
    return load_generators.separate_unlike_runs(
        [_run(record) for record in source.records() if _is_result(record)]
    )


def _run(run: Run) -> Benchmark:
    configuration = mapping(run["input_config"])
    settings = dict(pair for part in _WORKLOAD for pair in _flattened(part, configuration.get(part)))
    if failure := _failure(run):
        return Benchmark("", failure=failure, settings=settings)
    figures: dict[str, Figure] = {}
    for name, metric in run.items():
        stated = str(mapping(metric).get("unit")).replace("/sec", "/s")
        base = units.parse(stated.removesuffix("/user")).base
        if base == "s" or base.endswith("/s"):
            unit = "s" if stated == "sec" else stated
            for statistic in filter(_STATISTIC.fullmatch, metric):
                figure = Figure([metric[statistic]], unit, "lower" if base == "s" else "higher")
                if statistic == "avg":
                    figures[name] = figure
                figures[f"{name}.{statistic}"] = figure
    work = load_generators.work(*(_total(run, name) for name in ("request_count", "total_isl", "total_osl")))
    return Benchmark("", figures, [name for name in _MAIN if name in figures], settings=settings, work=work)


def _total(run: Run, name: str) -> float | None:
    return finite(mapping(run.get(name)).get("avg"))


def _failure(run: Run) -> str | None:
    if run.get("was_cancelled") or run.get("is_complete") is False:
        return "the run was cancelled or did not complete, so the figures cover only a part of it"
    errors = objects(run.get("error_summary"))
    failed = max(
        _total(run, "error_request_count") or 0, sum(finite(error.get("count")) or 1 for error in errors)
    )
    cause = str(mapping(errors[0].get("error_details")).get("message", "")) if errors else ""
    # `request_count` is the requests that succeeded; `completed_request_count` includes the others.
    return load_generators.failure(_total(run, "request_count") or 0, failed, cause)


def _flattened(path: str, node: object, depth: int = 6) -> Iterator[tuple[str, object]]:
    """Yield the nested settings as (dotted path, value), without secrets and those that vary by run."""
    if not isinstance(node, dict | list):
        yield path, node
    elif depth:
        children = node.items() if isinstance(node, dict) else enumerate(node)
        for key, value in children:
            if not _SECRET_OR_VARYING.fullmatch(str(key)):
                yield from _flattened(path if key == 0 else f"{path}.{key}", value, depth - 1)
