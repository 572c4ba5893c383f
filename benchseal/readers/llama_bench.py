"""llama.cpp's llama-bench: `-o json`, `-o jsonl` or `-o csv`."""

import re
from collections.abc import Iterator
from typing import Any

from benchseal.readers.csv_tables import CsvTable, decimal_mark, read_number
from benchseal.readers.protocol import Benchmark, Figure, finite
from benchseal.readers.source import Source, UnreadableError

_COLUMNS = ("n_prompt", "n_gen", "avg_ts")
_NOT_A_SETTING = re.compile(r"(avg|stddev|samples)_(ns|ts)|test_time|model_(size|n_params|type)")


def matches(source: Source) -> bool:
    return bool(_json_rows(source)) or CsvTable.find(source.path, _COLUMNS) is not None


def read(source: Source) -> Iterator[Benchmark]:
    for row in _json_rows(source) or _csv_rows(source):
        yield Benchmark(
            _test_name(row),
            {
                "tokens_per_second": Figure(_repetitions(row, "ts"), "tokens/s", "higher"),
                "time": Figure(_repetitions(row, "ns"), "ns", "lower"),
                "avg_ts": Figure([row["avg_ts"]], "tokens/s", "higher"),
                "avg_ns": Figure([row.get("avg_ns")], "ns", "lower"),
            },
            settings={key: row[key] for key in row if not _NOT_A_SETTING.fullmatch(key)},
        )


def _json_rows(source: Source) -> list[dict[str, Any]]:
    return [record for record in source.records() if all(key in record for key in _COLUMNS)]


def _csv_rows(source: Source) -> list[dict[str, Any]]:
    table = CsvTable.find(source.path, _COLUMNS)
    if table is None:
        return []
    rows: list[tuple[int, dict[str, Any]]] = []
    for line, cells in table.rows():
        if len(cells) == 1 and not cells[0].isalnum():  # a log line, when stderr went to the same file
            continue
        rows.append((line, table.record(line, cells)))
    numbers = [(line, row, key) for line, row in rows for key in ("avg_ts", "avg_ns") if key in row]
    mark = decimal_mark(row[key] for _, row, key in numbers)
    for line, row, key in numbers:
        try:
            row[key] = read_number(row[key], mark, table.usual_mark)
        except UnreadableError as error:
            raise UnreadableError(f"line {line}: {error}") from None
    return [row for _, row in rows]


def _test_name(row: dict[str, Any]) -> str:
    """Return the name that llama-bench's own table gives a test."""
    prompt, generated, depth = (int(finite(row.get(key)) or 0) for key in ("n_prompt", "n_gen", "n_depth"))
    parts = [f"{kind}{tokens}" for kind, tokens in (("pp", prompt), ("tg", generated)) if tokens]
    return "+".join(parts) + (f" @ d{depth}" if depth else "")


def _repetitions(row: dict[str, Any], suffix: str) -> list[object]:
    # CSV has only the mean. For a single repetition the mean is the same figure with more digits.
    samples = row.get(f"samples_{suffix}")
    return samples if isinstance(samples, list) and len(samples) > 1 else [row.get(f"avg_{suffix}")]
