"""`cargo bench` with Rust's own `#[bench]`, the bencher crate, or criterion's `--output-format bencher`."""

import re
from collections.abc import Iterator
from dataclasses import replace

from benchseal.readers.protocol import Benchmark, Figure, finite
from benchseal.readers.source import Source, UnreadableError
from benchseal.text import plain

IS_TEXT = True

_TEST = re.compile(r"test (.+?) \.\.\.(?: (.*))?")
_FIGURES = re.compile(r"bench: +([0-9][0-9,.]*) (\S+)/iter \(\+/- [0-9,.]+\)(?: = ([0-9]+) MB/s)?$")
_BEGIN = re.compile(r"running [0-9]+ tests?")
_SUMMARY = re.compile(r"test result: (ok|FAILED)\..* ([0-9]{1,9}) measured")
_TARGET = re.compile(r"Running .*[/\\]deps[/\\](([^/\\]+)-[0-9a-f]{16})(?:\.exe)?\)?")
_BROKEN = re.compile(r"error: (?:bench failed|could not compile|[0-9]+ targets? failed)")


def matches(source: Source) -> bool:
    return any(
        _FIGURES.search(line) or (_SUMMARY.match(line) and not source.documents)
        for line in map(clean_line, source.lines())
    )


def clean_line(line: str) -> str:
    """Strip a line of its colours and its surrounding space."""
    return (plain(line) if "\x1b" in line else line).strip()


def read(source: Source) -> Iterator[Benchmark]:
    return CargoParser().read(source)


class CargoParser:
    """Parses what one `cargo bench` prints: the results of one program after another."""

    def __init__(self) -> None:
        self.results: list[Benchmark] = []
        self.started: str | None = None  # a benchmark whose result has not come yet
        self.problem: str | None = None
        self._target: str | None = None
        self._programs: dict[str, list[str]] = {}
        self._measured: int | None = None  # results since "running N tests"; None outside such a block
        self._seen: set[str] = set()

    def read(self, source: Source) -> Iterator[Benchmark]:
        for line in source.lines():
            self.feed(clean_line(line))
        yield from self.results
        if self.problem:
            raise UnreadableError(self.problem)
        if self.started or self._measured is not None:
            place = f"in {self.started}" if self.started else "before the test result"
            raise UnreadableError(f"is truncated: it ends {place}. Read the benchmark's stderr")

    def feed(self, line: str) -> None:
        if found := _TEST.fullmatch(line):
            self.start(found[1].strip())
            line = found[2] or ""
        if self.started and (found := _FIGURES.search(line)):
            figures = {"time": Figure([_number(found[1])], found[2], "lower")}
            if found[3]:
                figures["throughput"] = Figure([_number(found[3] + "000000")], "B/s", "higher")
            if self._measured is not None:
                self._measured += 1
            self.add(Benchmark(self.started, figures))
        elif self.started and line == "FAILED":
            self.add(Benchmark(self.started, failure="see cargo's output"))
        elif line == "ok" or line.startswith("ignored"):  # as every unit test is, under `cargo bench`
            self.started = None
        elif _BEGIN.fullmatch(line):
            self._end_block()
            self._measured = 0
        elif found := _SUMMARY.match(line):
            self._summary(found[1], int(found[2]))
        elif found := _TARGET.fullmatch(line):
            self._end_block()
            # The hash changes with the build, so programs of one name are known by their order.
            same_name = self._programs.setdefault(found[2], [])
            if found[1] not in same_name:
                same_name.append(found[1])
            place = same_name.index(found[1]) + 1
            self._target, self._seen = found[2] + (f"#{place}" if place > 1 else ""), set()
        elif _BROKEN.match(line):
            self.problem = self.problem or f"cargo bench failed: {line}"

    def start(self, name: str) -> None:
        """Note that a benchmark began. An earlier one that is still open has failed."""
        if self.started not in (None, name):
            self.add(Benchmark(str(self.started), failure="it has no result"))
        self.started = name

    def add(self, result: Benchmark) -> None:
        """Record a result, as a failure if its program already has one of that name."""
        if result.name in self._seen:
            why = "two results have this name. Add 2>&1, so that cargo names the program that each is from"
            result = Benchmark(result.name, failure=why)
        self._seen.add(result.name)
        self.results.append(replace(result, settings={"target": self._target}))
        self.started = None

    def _summary(self, outcome: str, measured: int) -> None:
        if outcome == "FAILED" and not any(result.failure for result in self.results):
            self.problem = self.problem or "cargo bench failed: its test result is FAILED"
        elif self._measured not in (None, measured):
            self.problem = self.problem or (
                f"says {measured} measured, but {self._measured} can be read. Run it without --quiet"
            )
        self._measured = None

    def _end_block(self) -> None:
        if self._measured is not None:
            self.problem = (
                self.problem or "has a program that stopped before its test result. Read its stderr"
            )


def _number(text: str) -> object:
    """Parse a number, or return the text if it is none. Rust groups digits with commas in every locale."""
    grouped = re.fullmatch(r"[0-9]{1,3}(?:,[0-9]{3})+(?:\.[0-9]+)?", text)
    number = finite(text.replace(",", "") if grouped else text)
    return text if number is None else number
