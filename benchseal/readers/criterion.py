"""criterion.rs: what `cargo bench` prints. Its units change with the value, so they are converted."""

import re
from collections.abc import Iterator
from dataclasses import replace

from benchseal.readers import units
from benchseal.readers.cargo_bench import CargoParser, clean_line
from benchseal.readers.protocol import Benchmark, Better, Figure, finite
from benchseal.readers.source import Source

IS_TEXT = True

# The estimate stands between its bounds. The lines under "change:" look the same, with percentages.
_QUANTITY = r"(\S+) +([^\s\d%+−-][^\s\]]*)"
_ESTIMATE = re.compile(rf"(time|thrpt): +\[ *{_QUANTITY} +{_QUANTITY} +{_QUANTITY} *\]$")
_PROGRESS = re.compile(r"Benchmarking (.+): (?:Warming up for|Collecting [0-9]+ samples|Analyzing$)")
_TRUNCATED = re.compile(r"(?:time|thrpt): +\[[^\]]*$")


def matches(source: Source) -> bool:
    return any(_ESTIMATE.search(line) or _PROGRESS.match(line) for line in map(clean_line, source.lines()))


def read(source: Source) -> Iterator[Benchmark]:
    return _CriterionParser().read(source)


class _CriterionParser(CargoParser):
    """Parses criterion's results and cargo's own, since one `cargo bench` may run both kinds."""

    _previous = ""

    def feed(self, line: str) -> None:
        found = _ESTIMATE.search(line)
        if found and found[1] == "time":
            name = line[: found.start()].strip() or self._previous  # a long name has a line of its own
            if self.started and name.endswith(self.started):
                name = self.started  # the benchmark printed something without a newline
            self.start(name)
            self.add(Benchmark(name, {"time": _figure(found[4], found[5])}))
        elif found and self.results:
            last = self.results[-1]
            throughput = _figure(found[4], found[5], rate=True)
            self.results[-1] = replace(last, figures={**last.figures, "throughput": throughput})
        elif found := _PROGRESS.match(line):
            self.start(found[1])
        elif _TRUNCATED.search(line):
            self.problem = self.problem or f"is truncated at {line[:80]!r}"
        else:
            super().feed(line)
        self._previous = line or self._previous


def _figure(text: str, stated: str, *, rate: bool = False) -> Figure:
    base = units.parse(stated).base
    unit = "ns" if base == "s" else base
    # A custom measurement's "throughput" may be cycles a byte.
    better: Better | None = None if rate else "lower"
    if base.endswith("/s"):
        better = "higher"
    number = finite(text)
    return Figure([text if number is None else units.convert(number, stated, unit)], unit, better)
