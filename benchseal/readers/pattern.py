"""Find figures in free text, by a regular expression with one group round the number."""

import math
import re
from collections.abc import Sequence
from pathlib import Path
from statistics import median

from benchseal.files import open_text
from benchseal.readers import units
from benchseal.readers.names import key_of, tell_apart
from benchseal.readers.pattern_labels import Label, label_numbers
from benchseal.readers.pattern_numbers import PrintedNumber, read_printed
from benchseal.readers.protocol import Reading, Sample
from benchseal.readers.source import UnreadableError
from benchseal.text import plain

FORMAT = "pattern"


def read_pattern(
    paths: Sequence[Path], pattern: str, unit: str | None = None, *, is_count: bool = False
) -> Reading:
    """Return one sample for each benchmark that matches, from the first file that has a match.

    A benchmark's matches are inner repetitions, and count once, by their median. A sample is in the
    declared `unit` where what was printed converts to it or has no unit, and otherwise in a unit that
    never rescales: "s", "B", "B/s". Samples can be compared only if their units are equal.
    Only a count may be zero.
    """
    try:
        for path in filter(Path.is_file, map(Path, paths)):
            with open_text(path) as stream:
                text = plain(stream.read())
            if found := [read_printed(match) for match in re.finditer(pattern, text, re.MULTILINE)]:
                if not is_count and not all(each.number for each in found):
                    raise UnreadableError(
                        "it is 0, and a ratio needs a finite value above zero; for a count, set exact = true"
                    )
                return Reading(format=FORMAT, ok=True, samples=_samples(text, found, unit or ""))
        problem = f"nothing in the output matches {pattern!r}"
    except UnreadableError as error:
        problem = str(error)
    except OSError as error:
        problem = f"{error.filename} cannot be read ({error.strerror})"
    return Reading(format=FORMAT, ok=False, problems=[problem])


def _samples(text: str, found: Sequence[PrintedNumber], declared: str) -> list[Sample]:
    benchmarks: dict[object, tuple[Label, list[PrintedNumber]]] = {}
    for label, printed in zip(
        label_numbers(text, [(each.start, each.end) for each in found]), found, strict=True
    ):
        benchmarks.setdefault((label.name, frozenset(label.settings.items())), (label, []))[1].append(printed)
    names = tell_apart([label for label, _ in benchmarks.values()]) if len(benchmarks) > 1 else [""]
    samples = []
    for name, (label, repetitions) in zip(names, benchmarks.values(), strict=True):
        values, unit_names = zip(*(_in_unit(printed, declared) for printed in repetitions), strict=True)
        for other, unit in zip(repetitions, unit_names, strict=True):
            if unit != unit_names[0]:
                lines = " and ".join(_quoted(text, printed) for printed in (repetitions[0], other))
                raise UnreadableError(
                    f"the pattern matches figures in different units, {lines}; put one unit in the pattern"
                )
        if (value := median(values)) == math.inf:
            raise UnreadableError(f"it is {value:g}, and a ratio needs a finite value above zero")
        samples.append(Sample(name=name, value=value, unit=unit_names[0], better=None, key=key_of(*label)))
    return samples


def _in_unit(printed: PrintedNumber, declared: str) -> tuple[float, str]:
    """Return a number and its unit, converted to the declared unit where that is of the same kind."""
    base, factor = printed.unit
    if not base and factor == 1:
        return printed.number, declared
    wanted = units.parse(declared)
    # "512M" is of the declared kind, and "tok/s" and "tokens/s" are two spellings.
    counts = all(name.endswith("/s") and not units.is_measure(name) for name in (base, wanted.base))
    if declared and (base in ("", wanted.base) or counts):
        return units.scaled(printed.number, factor / wanted.factor), declared
    return units.scaled(printed.number, factor), base


def _quoted(text: str, printed: PrintedNumber) -> str:
    before = text[max(0, printed.start - 40) : printed.end].rpartition("\n")[2]
    return f"{before.strip()!r} on line {text.count(chr(10), 0, printed.start) + 1}"
