"""hyperfine: `--export-json FILE`."""

from collections.abc import Iterator
from dataclasses import replace

from benchseal.readers.protocol import Benchmark, Figure, finite, mapping, objects
from benchseal.readers.source import Source


def matches(source: Source) -> bool:
    return any(
        "command" in row and ("times" in row or "mean" in row)
        for record in source.records()
        for row in objects(record.get("results"))
    )


def read(source: Source) -> Iterator[Benchmark]:
    rows = [row for record in source.records() for row in objects(record.get("results"))]
    for row in rows:
        named = Benchmark(
            str(row.get("command")),
            settings=mapping(row.get("parameters")),
            # A lone command is the thing being compared, so its text must not keep two variants apart.
            shown="" if len(rows) == 1 else None,
        )
        codes = row.get("exit_codes")
        if bad := [code for code in (codes if isinstance(codes, list) else []) if finite(code) != 0]:
            how = "was killed by a signal" if bad[0] is None else f"exited with {bad[0]}"
            yield replace(named, failure=f"{len(bad)} of its runs did not succeed; the first {how}")
            continue
        times = row["times"] if isinstance(row.get("times"), list) else [row.get("median")]
        figures = {"median": Figure(times, "s", "lower")}
        for key in ("mean", "min", "max", "user", "system"):
            figures[key] = Figure([row.get(key)], "s", "lower", may_be_zero=key in ("user", "system"))
        if isinstance(memory := row.get("memory_usage_byte"), list):
            figures["memory_usage_byte"] = Figure(memory, "B", "lower")
        yield replace(named, figures=figures)
