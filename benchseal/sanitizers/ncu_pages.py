"""Reading the formats in which ncu prints metrics, as one stream of measurements."""

import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from benchseal.readers.csv_tables import split
from benchseal.readers.source import UnreadableError

_CSV_HEADER = re.compile(r'^"?ID"?([,;\t])"?Process ID"?\1[^\n]*Kernel Name', re.MULTILINE)
_SHAPE = r"\(\d+, \d+, \d+\)"
_TEXT_LAUNCH = re.compile(rf"({_SHAPE})x({_SHAPE}), Context \d+, Stream \d+")
_RULER = re.compile(r" +(-+) (-+) (-+) *")


class Measurement(NamedTuple):
    """One metric of one launch, as ncu printed it."""

    launch: tuple[int, str]  # which table, and which launch in it
    kernel: str
    grid: str
    block: str
    metric: str
    unit: str
    value: str


def is_page(text: str) -> bool:
    """Return whether the text holds the start of one of ncu's tables."""
    if "Process ID" in text and _CSV_HEADER.search(text):
        return True
    return ", Context " in text and bool(_TEXT_LAUNCH.search(text))


def measurements(lines: Iterable[str]) -> Iterator[Measurement]:
    """Yield every metric of every launch. The program's output and ncu's messages may come between them."""
    page: _CsvPage | _TextPage | None = None
    for number, line in enumerate(lines, 1):
        if header := _CSV_HEADER.match(line):
            page = _CsvPage(number, split(line, header[1]), header[1])
        elif ", Context " in line and (launch := _TEXT_LAUNCH.search(line)):
            page = _TextPage(number, line[: launch.start()].strip(), launch[1], launch[2])
        elif page is not None:
            yield from page.read(number, line)
    if isinstance(page, _TextPage) and page.unfinished:
        raise UnreadableError("ncu's output is truncated: it ends inside a table")


class _CsvPage:
    """Reads the rows of one CSV table."""

    def __init__(self, start: int, header: list[str], delimiter: str) -> None:
        self.start, self.header, self.delimiter = start, header, delimiter
        self.units: list[str] | None = None
        self.is_raw = "Metric Value" not in header
        self.row = re.compile(rf'"?\d*"?{delimiter}"?\d*"?{delimiter}')

    def read(self, number: int, line: str) -> Iterator[Measurement]:
        if not self.row.match(line):
            return
        cells = split(line, self.delimiter)
        row = dict(zip(self.header, cells, strict=False))
        if not row.get("ID"):
            self.units = self.units or cells
            return
        # On the details page a whole row is shorter than the header: it leaves out the rule's columns.
        whole = len(cells) >= len(self.header) if self.is_raw else "Metric Value" in row
        if not whole or (line.count('"') % 2 and not row.get("Rule Name")):
            raise UnreadableError(f"ncu's output is truncated at line {number}")
        launch = (
            (self.start, row["ID"]),
            row.get("Kernel Name", ""),
            row.get("Grid Size", ""),
            row.get("Block Size", ""),
        )
        if not self.is_raw:
            if row.get("Metric Name"):
                yield Measurement(
                    *launch, row["Metric Name"], row.get("Metric Unit", ""), row["Metric Value"]
                )
        elif self.units is None:
            raise UnreadableError(f"ncu's raw page has no row of units before line {number}")
        else:
            for metric, unit, value in zip(self.header, self.units, cells, strict=False):
                if "__" in metric:
                    yield Measurement(*launch, metric, unit, value)


class _TextPage:
    """Reads the text tables of a launch.

    One launch. The details page rules each table above and below; the raw page only under its header.
    """

    def __init__(self, start: int, kernel: str, grid: str, block: str) -> None:
        self.launch = ((start, ""), kernel, grid, block)
        self.previous = ""
        self.unit_column: tuple[int, int] | None = None  # set while inside a table
        self.ruled_above = False

    @property
    def unfinished(self) -> bool:
        return self.ruled_above and self.unit_column is not None

    def read(self, number: int, line: str) -> Iterator[Measurement]:
        previous, self.previous = self.previous, line
        if ruler := _RULER.fullmatch(line):
            self.unit_column = ruler.span(2) if previous.lstrip().startswith("Metric Name") else None
        elif not line.strip():
            self.unit_column = None
        elif self.unit_column:
            start, end = self.unit_column
            yield Measurement(*self.launch, line[:start].strip(), line[start:end].strip(), line[end:].strip())
        else:
            self.ruled_above = bool(_RULER.fullmatch(previous))
