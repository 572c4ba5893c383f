"""Catch2's benchmarks: `--reporter xml`. Its JSON reporter leaves them out. Times are in nanoseconds."""

import re
from collections.abc import Iterator
from xml.etree import ElementTree

from benchseal.readers.protocol import Benchmark, Figure, finite
from benchseal.readers.source import Source, UnreadableError

IS_TEXT = True

_ROOT = re.compile(r"<(Catch2TestRun|Catch) name=.*?(?:</\1>|\Z)", re.DOTALL)  # of version 3, and of 2
_TABLE = re.compile(r"benchmark name +samples +iterations ")


def matches(source: Source) -> bool:
    return any(_ROOT.match(line) or _TABLE.match(line) for line in source.lines())


def read(source: Source) -> Iterator[Benchmark]:
    runs = [found[0] for found in _ROOT.finditer("\n".join(source.lines()))]
    if not runs:  # the table wraps long names, at any letter
        raise UnreadableError("is not Catch2's XML. Run the program with --reporter xml")
    for text in runs:
        try:
            root = ElementTree.fromstring(text)
        except (ElementTree.ParseError, ValueError) as error:
            raise UnreadableError(f"is truncated, or mixed with a log: {error}") from None
        for test in root.iter("TestCase"):
            yield from _test_case(test)


def _test_case(test: ElementTree.Element) -> Iterator[Benchmark]:
    """Yield a test's benchmarks, each named after the test and the sections around it."""
    failed = test.find("OverallResult[@success='false']") is not None
    why = test.findtext(".//Exception", "").strip() or "an assertion in its test failed"
    title = test.get("name", "")
    found = list(_results(test, title))
    if failed and not found:
        yield Benchmark(title, failure=why)
    for name, result in found:
        mean = result.find("mean")
        if failed or mean is None:
            yield Benchmark(name, failure=why if failed else "it has no result")
        else:
            yield Benchmark(name, {"mean": Figure([finite(mean.get("value"))], "ns", "lower")})


def _results(parent: ElementTree.Element, path: str) -> Iterator[tuple[str, ElementTree.Element]]:
    for child in parent:
        name = f"{path}/{child.get('name')}"
        if child.tag == "BenchmarkResults":
            yield name, child
        elif child.tag == "Section":
            yield from _results(child, name)
