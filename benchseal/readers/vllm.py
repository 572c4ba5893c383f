"""`vllm bench serve --save-result`. One run has many figures; appended runs may be repetitions."""

import re
from collections.abc import Iterator
from typing import Any

from benchseal.readers import load_generators
from benchseal.readers.protocol import Benchmark, Figure, finite, scalars
from benchseal.readers.source import Source

IS_LOAD = True

_RATES = {
    "request_throughput": "requests/s",
    "output_throughput": "tokens/s",
    "total_token_throughput": "tokens/s",
    "request_goodput": "requests/s",
}
_LATENCY = re.compile(r"(?:mean|median|p[0-9.]+)_(?:ttft|tpot|itl|e2el?|e2e_latency)_ms")
# Anything else describes the run: `--metadata` adds keys of the user's own.
_NOT_A_SETTING = re.compile(
    r".*_ms|.*(?:throughput|goodput).*|total_.*|spec_decode_.*|(?:.*_)?(?:date|time|timestamp|seed)|"
    r"(?:run|rep|repeat|repetition|iteration|trial)(?:_(?:number|id|index))?|duration|completed|failed|rtfx|"
    r"max_output_tokens_per_s|max_concurrent_requests|concurrency|accept_length"
)

Run = dict[str, Any]


def matches(source: Source) -> bool:
    return any(_is_result(record) for record in source.records())


def _is_result(record: Run) -> bool:
    return "completed" in record and "request_throughput" in record


def read(source: Source) -> Iterator[Benchmark]:
    return load_generators.separate_unlike_runs(
        [read_run(run, _RATES) for run in source.records() if _is_result(run)]
    )


def read_run(run: Run, rates: dict[str, str]) -> Benchmark:
    """Read one flat record, in the format that SGLang shares. `rates` maps its rates to their units."""
    settings = {key: value for key, value in scalars(run).items() if _is_setting(key, value)}
    if failure := _failure(run):
        return Benchmark("", failure=failure, settings=settings)
    figures = {
        key: Figure([run[key]], unit, "higher", may_be_zero=key == "request_goodput")
        for key, unit in rates.items()
        if run.get(key) is not None
    }
    figures |= {key: Figure([run[key]], "ms", "lower") for key in run if _LATENCY.fullmatch(key)}
    # One-token answers have no time between tokens, which is written as 0.
    main = [key for key in figures if run[key] != 0 or not re.search("_(tpot|itl)_", key)]
    work = load_generators.work(
        run["completed"], run.get("total_input_tokens"), run.get("total_output_tokens")
    )
    return Benchmark("", figures, main, settings=settings, work=work)


def _is_setting(key: str, value: object) -> bool:
    """Whether a key describes the run. A number with many decimals was measured, whatever its name."""
    measured = isinstance(value, float) and key != "request_rate" and round(value, 4) != value
    return not measured and not _NOT_A_SETTING.fullmatch(key)


def _failure(run: Run) -> str | None:
    completed, failed = finite(run["completed"]) or 0, finite(run.get("failed"))
    listed = run["errors"] if isinstance(run.get("errors"), list) else None
    errors = [str(error) for error in listed or () if error]
    if failed is None:
        # `num_prompts` is only what was asked for: a small data set sends fewer, and none has failed.
        sent = len(listed) if listed else finite(run.get("num_prompts")) or 0
        failed = sent - completed
    return load_generators.failure(completed, max(failed, len(errors)), errors[0] if errors else "")
