"""Read an output file into one checked sample for each benchmark."""

import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median, median_low

from benchseal.errors import InputError, suggest
from benchseal.readers import formats, keypath
from benchseal.readers.names import key_of, tell_apart
from benchseal.readers.protocol import Benchmark, Figure, Key, Reading, Sample, finite
from benchseal.readers.source import Source, UnreadableError
from benchseal.text import abridged, plain

UNKNOWN = "unknown"
MAX_PROBLEMS = 20

Groups = dict[str, list[Benchmark]]


def read_samples(path: Path | str, *, select: str | None = None, format: str | None = None) -> Reading:
    """Read a benchmark's output. Bad content and a missing file are problems in the reading.

    `select` is tried as a figure of the format, a benchmark's name, `BENCHMARK:FIGURE`, and a key path,
    in that order. `*` in a name matches anything. Only an unknown `format` raises (InputError).
    """
    if format is not None and format not in formats.BUILT_IN and format not in formats.format_names():
        raise InputError(f"There is no format {format!r}: {suggest(format, formats.format_names())}")
    reader = _Reader(Source(Path(path)), select or None, format)
    try:
        reader.read()
    except UnreadableError as error:
        reader.problems.append(str(error))
    except FileNotFoundError:
        reader.problems.append("was not written. Check that the command writes its results to this path")
    except OSError as error:
        reader.problems.append(f"cannot be read ({error.strerror})")
    problems = abridged(list(dict.fromkeys(reader.problems)), MAX_PROBLEMS, " problems")
    return Reading(
        format=reader.format or UNKNOWN,
        ok=not problems,
        problems=[plain(f"{path}: {problem[:600]}") for problem in problems],
        samples=reader.samples,
        skipped=[plain(note) for note in reader.skipped],
        figures=[plain(figure) for figure in reader.figures],
        notes=[plain(note) for note in reader.notes],
        is_load=reader.is_load,
    )


class _Reader:
    def __init__(self, source: Source, select: str | None, format: str | None) -> None:
        self.source, self.select, self.format = source, select, format
        self.problems: list[str] = []
        self.samples: list[Sample] = []
        self.skipped: list[str] = []
        self.figures: list[str] = []
        self.notes: list[str] = []
        self.is_load = self.is_text = False

    def read(self) -> None:
        if not any(line.strip() for line in self.source.lines()):
            raise UnreadableError("is empty. Check that the benchmark ran and writes its results here")
        groups = self._benchmarks()
        self.figures = list(dict.fromkeys(key for rows in groups.values() for r in rows for key in r.figures))
        if not self.is_text and self.source.damage:
            self.problems.append(self.source.damage)
        if self.format == formats.KEY_PATH or (self.format is None and self.source.documents):
            self.format = formats.KEY_PATH
            self._read_key_path(groups)
        elif self.format is None:
            self.problems = self.problems or [
                f"is in no format that benchseal knows ({', '.join(formats.format_names())}). "
                "Have the tool write JSON, or read the figure with a pattern"
            ]
        elif choice := self._choose(groups):
            names, figure, single = choice
            for name in names:
                self._read_benchmark(name, groups[name], figure, single)
        else:
            self._read_key_path(groups)
        if not self.samples and not self.problems:
            why = f": everything was skipped ({self.skipped[0]})" if self.skipped else ""
            self.problems.append(f"holds no result{why}. Check the benchmark's filter and its stderr")

    def _benchmarks(self) -> Groups:
        if self.format is None:
            self.format = next((name for name in formats.detection_order() if self._matches(name)), None)
        groups: Groups = {}
        if self.format in (None, formats.KEY_PATH):
            return groups
        assert self.format is not None
        rows: list[Benchmark] = []
        try:
            reader = formats.load(self.format)
            self.is_load = bool(getattr(reader, "IS_LOAD", False))
            self.is_text = bool(getattr(reader, "IS_TEXT", False))
            for benchmark in reader.read(self.source):
                rows.append(benchmark)  # one by one: the results before any damage are still shown
        except UnreadableError as error:
            self.problems.append(str(error))
        except Exception as error:
            self._report_plugin_error(self.format, error)
        names = tell_apart(
            [(plain(row.name if row.shown is None else row.shown), row.settings) for row in rows]
        )
        for name, row in zip(names, rows, strict=True):
            groups.setdefault(plain(name), []).append(row)
        self.notes = list(dict.fromkeys(row.note for row in rows if row.note))
        return groups

    def _matches(self, name: str) -> bool:
        try:
            return formats.load(name).matches(self.source)
        except Exception:
            if name in formats.BUILT_IN:
                raise
            return False  # one broken package must not stop other formats; naming it in `format` shows why

    def _report_plugin_error(self, name: str, error: Exception) -> None:
        if name in formats.BUILT_IN:
            raise error
        self.problems.append(f"the {name} reader failed: {error!r}")

    def _choose(self, groups: Groups) -> tuple[list[str], str | None, bool] | None:
        """Return the benchmarks and the figure that `select` asks for, and whether it named just one."""
        select = self.select
        if select is None or select in self.figures:
            return list(groups), select, False
        head, _, tail = select.rpartition(":")
        interpretations: list[tuple[str, str | None]] = [(select, None)]
        if head and tail in self.figures:
            interpretations.append((head, tail))
        for wanted, figure in interpretations:
            if wanted in groups:
                return [wanted], figure, True
            # The bare name counts too, so that a row added to the file hides no other from `select`.
            fits = re.compile(".*".join(map(re.escape, re.split(r"\*+", wanted)))).fullmatch
            if names := [name for name, rows in groups.items() if fits(name) or fits(plain(rows[0].name))]:
                return names, figure, False
        return None

    def _read_benchmark(self, name: str, rows: Sequence[Benchmark], figure: str | None, single: bool) -> None:
        shown = name or "the benchmark"
        if self._report_failure(name, rows):
            return
        measured = [row for row in rows if row.skipped is None]
        if not measured:
            self.skipped.append(f"{shown}: {rows[0].skipped}")
            return
        keys = [figure] if figure else list(measured[0].main or list(measured[0].figures)[:1])
        if not keys:
            self.problems.append(f"{shown} has no measurement")
        for key in keys:
            parts = [row.figures[key] for row in measured if key in row.figures]
            if len(parts) < len(measured):
                self.problems.append(f"{shown} has no {key}. {self._missing_figure_advice(key, measured[0])}")
                continue
            label, bare = "" if single else name, measured[0].name
            if len(keys) > 1:
                label, bare = plain(f"{label} {key}".strip()), f"{bare} {key}".strip()
            identity = key_of(bare, measured[0].settings)
            self._add(label, identity, f"{key} of {shown}", parts, measured)

    def _missing_figure_advice(self, key: str, row: Benchmark) -> str:
        if key in self.figures:
            return f"Name the benchmarks that do: 'NAME*:{key}'"
        return f"Name another figure with select: {suggest('', row.figures)}"

    def _report_failure(self, name: str, rows: Sequence[Benchmark]) -> bool:
        failure = next((row.failure for row in rows if row.failure is not None), None)
        if failure is not None:
            self.problems.append(f"{name or 'the benchmark'} failed: {failure}")
        return failure is not None

    def _add(
        self, name: str, key: Key, what: str, parts: Sequence[Figure], rows: Sequence[Benchmark]
    ) -> None:
        first = parts[0]
        if any(part.unit != first.unit for part in parts):
            self.problems.append(f"{what} is given in different units")
            return
        numbers = []
        for value in (value for part in parts for value in part.values):
            number = finite(value)
            if number is None or (number <= 0 and not first.may_be_zero):
                spelled = "missing" if value is None else repr(value)[:40]
                self.problems.append(f"{what} is {spelled}, which is not a measurement")
                return
            numbers.append(number)
        if not numbers or finite(middle := median(numbers)) is None:
            self.problems.append(f"{what} has no values")
            return
        self.samples.append(
            Sample(
                name=name,
                value=middle,
                unit=plain(first.unit),
                better=first.better,
                key=key,
                work=_work(rows),
                allocations=_allocations(rows),
            )
        )

    def _read_key_path(self, groups: Groups) -> None:
        # A path cannot tell a failed benchmark's placeholder from a figure, so any failure counts.
        for name, rows in groups.items():
            self._report_failure(name, rows)
        if self.problems:
            return
        if self.select and (found := keypath.find(self.source.documents, self.select)):
            self._add_found(found, groups)
            return
        if self.format == formats.KEY_PATH:
            self.figures = keypath.numeric_paths(self.source.documents)
        known = [*self.figures, *filter(None, groups)]
        if not known:
            self.problems.append("holds no result. Check the benchmark's filter and its stderr")
        elif self.select is None:
            self.problems.append(
                f"is JSON of no known benchmark tool. Name the figure with select: {suggest('', known)}"
            )
        else:
            self.problems.append(f"has nothing called {self.select!r}: {suggest(self.select, known)}")

    def _add_found(self, found: Sequence[keypath.KeyPathMatch], groups: Groups) -> None:
        """Add the samples at a key path. Documents are repetitions only if they hold the same benchmarks."""
        what = f"the value at {self.select!r}"
        if len(groups) > 1 and any(len(rows) < len(found) for rows in groups.values()):
            self.problems.append(
                f"{what} is in runs that differ ({', '.join(list(groups)[:3])}). "
                f"Give each its own file, or select a figure: {suggest('', self.figures)}"
            )
            return
        kinds: dict[Key, list[keypath.KeyPathMatch]] = {}
        for each in found:
            kinds.setdefault(key_of("", {} if groups else each.settings), []).append(each)
        results = [row for rows in groups.values() for row in rows]
        names = tell_apart([("", alike[0].settings) for alike in kinds.values()])
        for name, (key, alike) in zip(names, kinds.items(), strict=True):
            parts = [Figure(each.values, "", None, self.format == formats.KEY_PATH) for each in alike]
            self._add(plain(name), key, what, parts, results)


def _work(repetitions: Sequence[Benchmark]) -> dict[str, float]:
    """Return the work of one repetition, as the median over all of them."""
    counts: dict[str, list[float]] = {}
    for row in repetitions:
        for key, value in row.work.items():
            if (count := finite(value)) is not None:
                counts.setdefault(key, []).append(count)
    return {key: median_low(values) for key, values in counts.items()}


def _allocations(repetitions: Sequence[Benchmark]) -> dict[str, float]:
    """Return the least of each count of allocations that the repetitions give, since noise only adds."""
    least: dict[str, float] = {}
    for row in repetitions:
        for name, key in row.allocations.items():
            if key in row.figures and (count := finite(row.figures[key].values[0])) is not None:
                least[name] = min(count, least.get(name, count))
    return least
