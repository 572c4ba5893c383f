"""Go benchmarks: the text of `go test -bench`, with or without `-json`."""

import re
from collections.abc import Iterable, Iterator
from dataclasses import replace

from benchseal.readers.protocol import Benchmark, Better, Figure, finite
from benchseal.readers.source import Source, UnreadableError

IS_TEXT = True

_NAME = r"Benchmark(?![a-z])\S*"
_FIGURES = r"[0-9]+((?:\s+[-+0-9.eEInfNa]+\s+[^\s0-9]\S*)+)\s*"
_RESULT = re.compile(rf"({_NAME})\s+{_FIGURES}")
# A benchmark that prints splits its line: the name comes first and the figures follow the output.
_STARTED = re.compile(rf"({_NAME}) *\t")
_LATE_FIGURES = re.compile(rf"\s*{_FIGURES}")
_OUTCOME = re.compile(rf"--- (FAIL|SKIP): ({_NAME})")
_BROKEN = re.compile(r"FAIL(?:\s|$)|panic: |fatal error: ")
_SETTING = re.compile(r"([a-z][^\sA-Z:]*):(?:[ \t]+(.*))?")
_VARYING_KEYS = ("date", "time", "timestamp", "runstamp", "seed", "run", "go")  # "go: downloading …"
_UNIT_LINE = re.compile(r"Unit\s+(\S+)\s(?:.*\s)?better=(\S*)")
_SAME_UNIT = {"sec/op": "ns/op", "B/s": "MB/s"}  # benchstat's names for them
_UNITS = {"ns/op": "ns", "B/op": "B", "allocs/op": "allocs"}


def matches(source: Source) -> bool:
    return any(
        _RESULT.fullmatch(line) or _OUTCOME.search(line) or line.startswith(("goos: ", "ok  \t", "FAIL\t"))
        for line in _lines(source)
    )


def _lines(source: Source) -> Iterator[str]:
    """Yield the lines of plain output, or those put together from the events of `go test -json`."""
    events = [record for record in source.records() if "Action" in record and "Output" in record]
    if not events:
        yield from source.lines()
        return
    outputs: dict[str, list[str]] = {}
    for event in events:
        outputs.setdefault(str(event.get("Package")), []).append(str(event["Output"]))
    for pieces in outputs.values():
        yield from "".join(pieces).splitlines()


def read(source: Source) -> Iterator[Benchmark]:
    directions = _directions(_lines(source))
    results: list[Benchmark] = []
    configuration, started, broken = _Configuration(), None, None
    for line in _lines(source):
        result = None
        if found := _RESULT.fullmatch(line):
            result = _benchmark(found[1], found[2], directions)
        elif found := _OUTCOME.search(line):
            if found[1] == "FAIL":
                result = Benchmark(found[2], failure="see go's output")
            else:
                result = Benchmark(found[2], skipped="b.Skip")
            started = None
        elif found := _STARTED.match(line):
            if started and not broken:
                broken = f"{started} has no result"
            started = found[1]
        elif started and (found := _LATE_FIGURES.fullmatch(line)):
            result, started = _benchmark(started, found[1], directions), None
        elif _BROKEN.match(line):
            broken = broken or f"go test failed: {line.strip()}"
        elif not started:
            configuration.feed(line)
        if result:
            results.append(replace(result, settings=configuration.settings_for_result()))
    yield from _with_display_names(results)
    if broken:
        raise UnreadableError(broken)
    if started or (configuration.running and "pkg" in configuration.values):
        raise UnreadableError(f"is truncated: it ends {f'in {started}' if started else 'before PASS'}")


class _Configuration:
    """The `key: value` lines in force. Amid a run of `go test`, such a line is a benchmark's own print."""

    def __init__(self) -> None:
        self.values: dict[str, str] = {}
        self.running = False  # between `goos:` and PASS
        self._measuring = False
        self._pending: dict[str, str] = {}  # these count if another run begins next

    def feed(self, line: str) -> None:
        if line.strip() == "PASS" or line.startswith(("ok  ", "ok\t")):
            self.running = self._measuring = False
            self._pending = {}
        elif found := _SETTING.fullmatch(line):
            key, value = found[1], (found[2] or "").strip()
            self._pending[key] = value
            if key in ("goos", "pkg"):
                self.running, self._measuring = self.running or key == "goos", False
            if not self._measuring:
                self.values, self._pending = self.values | self._pending, {}

    def settings_for_result(self) -> dict[str, str]:
        """Note that a result was read, and return the settings that it ran with."""
        self._measuring, self._pending = self.running, {}
        return {key: value for key, value in self.values.items() if value and key not in _VARYING_KEYS}


def _directions(lines: Iterable[str]) -> dict[str, Better]:
    """Read the `Unit hits/op better=higher` lines, which hold for the whole file wherever they stand."""
    directions: dict[str, Better] = {}
    for found in filter(None, map(_UNIT_LINE.match, lines)):
        unit = _SAME_UNIT.get(found[1], found[1])
        if found[2] not in ("lower", "higher"):
            raise UnreadableError(f"{found[0]!r} is no direction; write better=lower or better=higher")
        better: Better = "lower" if found[2] == "lower" else "higher"
        if directions.setdefault(unit, better) != better:
            raise UnreadableError(
                f"its Unit lines say both better=lower and better=higher of {unit}; keep one"
            )
    return directions


def _benchmark(name: str, text: str, directions: dict[str, Better]) -> Benchmark:
    words = text.split()
    figures = {}
    for value, key in zip(words[::2], words[1::2], strict=True):
        usual: Better | None = "higher" if key.endswith("/s") else "lower" if key.endswith("/op") else None
        timed = key == "ns/op" or key.endswith("/s")
        number = value if finite(value) is None else float(value)
        figures[key] = Figure([number], _UNITS.get(key, key), directions.get(key, usual), not timed)
    main = ["ns/op"] if "ns/op" in figures else []
    return Benchmark(name, figures, main, allocations={"bytes": "B/op", "allocs": "allocs/op"})


def _with_display_names(results: list[Benchmark]) -> Iterator[Benchmark]:
    """Show the -GOMAXPROCS suffix unless all share it, and the package where two use one name."""
    suffixes = {_split_procs_suffix(result.name)[1] for result in results if result.figures}
    shared = suffixes.pop() if len(suffixes) == 1 else ""
    packages: dict[str, set[object]] = {}
    for result in results:
        packages.setdefault(result.name.removesuffix(shared), set()).add(result.settings.get("pkg"))
    for result in results:
        shown = result.name.removesuffix(shared)
        bare, suffix = _split_procs_suffix(shown + shared)  # a failure is announced without the suffix
        if len(packages[shown]) > 1:
            shown = f"{result.settings.get('pkg', '')}.{shown}"
        yield replace(
            result, name=bare, shown=shown, settings={**result.settings, "procs": suffix[1:] or "1"}
        )


def _split_procs_suffix(name: str) -> tuple[str, str]:
    """Split off what may be the number of CPUs. Go adds none for one, so `names.pair` has the last word."""
    found = re.fullmatch(r"(.*)(-(?:[2-9]|[1-9][0-9]+))", name)
    return (found[1], found[2]) if found else (name, "")
