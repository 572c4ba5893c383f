"""SGLang: `python -m sglang.bench_serving --output-file FILE`, which appends one line a run."""

import re
from collections.abc import Iterator
from dataclasses import replace

from benchseal.readers import load_generators
from benchseal.readers.protocol import Benchmark, scalars
from benchseal.readers.source import Source
from benchseal.readers.vllm import Run, read_run

IS_LOAD = True

_RATES = {"request_throughput": "requests/s"} | dict.fromkeys(
    ("output_throughput", "input_throughput", "total_throughput"), "tokens/s"
)
_SECRET_OR_VARYING = re.compile(
    r"(?:.*_)?(?:key|token|secret|password|seed|port|addr|url|time|throughput|max_total_num_tokens)"
)
_UNCOUNTED = (
    "SGLang does not record how many requests failed, so the figures may cover only the survivors. "
    "Give bench_serving --output-details"
)


def matches(source: Source) -> bool:
    return any(_is_result(record) for record in source.records())


def _is_result(record: Run) -> bool:
    return "completed" in record and (
        "total_output_tokens_retokenized" in record
        or ("random_input_len" in record and "model_id" not in record)
    )


def read(source: Source) -> Iterator[Benchmark]:
    records = [record for record in source.records() if _is_result(record)]
    servers = [
        {
            key: value
            for key, value in scalars(record.get("server_info")).items()
            if not _SECRET_OR_VARYING.fullmatch(key)
        }
        for record in records
    ]
    # The server has hundreds of arguments, so only those that changed between runs are kept.
    changed = {key for server in servers for key, _ in server.items() ^ servers[0].items()}
    runs = []
    for record, server in zip(records, servers, strict=True):
        run = read_run(record, _RATES)
        settings = {**{key: server.get(key) for key in changed}, **run.settings}
        counted = any(record.get(key) is not None for key in ("errors", "failed", "num_prompts"))
        runs.append(replace(run, settings=settings, note=None if counted else _UNCOUNTED))
    return load_generators.separate_unlike_runs(runs)
