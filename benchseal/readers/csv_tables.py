"""Read CSV as programs and spreadsheets write it: any common delimiter, and numbers in any locale."""

import csv
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from pathlib import Path

from benchseal.files import read_lines
from benchseal.readers.protocol import finite
from benchseal.readers.source import UnreadableError

_DELIMITERS = ",;\t|"
_SPACING = re.compile("(?<=[0-9])[ '\u00a0\u202f\u2019](?=[0-9]{3}(?![0-9]))")
_AMBIGUOUS = re.compile("[1-9][0-9]{0,2}[.,][0-9]{3}")
_WRITTEN_WITH = {
    mark: re.compile(
        rf"[-+]?(?:[0-9]*|[1-9][0-9]{{0,2}}(?:[{group}][0-9]{{2}})*(?:[{group}][0-9]{{3}})+)"
        rf"(?:[{mark}][0-9]*)?(?:[eE][-+]?[0-9]+)?"
    )
    for mark, group in (".,", ",.")
}


@dataclass(frozen=True)
class CsvTable:
    """A table whose header is at line `start`. Titles and log lines may come before it."""

    path: Path
    start: int
    delimiter: str
    header: list[str]

    @classmethod
    def find(cls, path: Path, columns: Sequence[str]) -> "CsvTable | None":
        """Find the table whose header has all of `columns`, whatever their case."""
        wanted = {column.casefold(): column for column in columns}
        for number, line in enumerate(read_lines(path), 1):
            folded = line.casefold()
            if all(column in folded for column in wanted):
                for delimiter in _DELIMITERS:
                    cells = split(line.removeprefix("#"), delimiter)
                    header = [cell if cell in columns else _respell(cell, cells, wanted) for cell in cells]
                    if all(column in header for column in columns):
                        while not header[-1]:
                            header.pop()
                        if twice := [column for column in columns if header.count(column) > 1]:
                            raise UnreadableError(f"line {number}: two columns are called {twice[0]!r}")
                        return cls(path, number, delimiter, header)
        return None

    @property
    def usual_mark(self) -> str:
        """The decimal mark that goes with the delimiter, for a number that could be read either way."""
        return "," if self.delimiter == ";" else "."

    def rows(self) -> Iterator[tuple[int, list[str]]]:
        """Yield line numbers and cells, without blank rows, comments and repeated headers."""
        lines = (line + "\n" for line in islice(read_lines(self.path), self.start, None))
        reader = csv.reader(lines, delimiter=self.delimiter, skipinitialspace=True, strict=True)
        folded = [name.casefold() for name in self.header]
        try:
            for raw in reader:
                cells = [cell.strip().lstrip("\ufeff") for cell in raw]
                if len(cells) == len(folded) and cells[0] and cells[0].casefold() != folded[0]:
                    yield self.start + reader.line_num, cells
                    continue
                while len(cells) > len(self.header) and not cells[-1]:
                    cells.pop()
                comment = len(cells) != len(folded) and cells[:1] and cells[0].startswith("#")
                if any(cells) and not comment and [cell.casefold() for cell in cells] != folded:
                    yield self.start + reader.line_num, cells
        except csv.Error as error:
            line = self.start + reader.line_num
            raise UnreadableError(f"line {line} is truncated or badly quoted ({error})") from None

    def record(self, line: int, cells: Sequence[str]) -> dict[str, str]:
        """Return a row by column name. Raise if cells may have shifted, rather than guess."""
        if len(cells) != len(self.header):
            cause = "the row is truncated"
            if len(cells) > len(self.header):
                cause = f"a value holds an unquoted {self.delimiter!r}, as with a decimal comma"
            raise UnreadableError(
                f"line {line} has {len(cells)} cells and the header has {len(self.header)}: {cause}"
            )
        return dict(zip(self.header, cells, strict=True))


def _respell(cell: str, cells: Sequence[str], wanted: dict[str, str]) -> str:
    column = wanted.get(cell.casefold(), cell)
    return cell if column in cells else column


def split(line: str, delimiter: str = ",") -> list[str]:
    """Return one line's cells, or nothing when it is not CSV."""
    try:
        cells = next(csv.reader([line], delimiter=delimiter, skipinitialspace=True), [])
    except csv.Error:
        return []
    return [cell.strip() for cell in cells]


def _values_by_mark(text: str) -> dict[str, float]:
    """Return the number that `text` is under each decimal mark that fits it."""
    text = _SPACING.sub("", text.strip().replace("−", "-"))
    found = {}
    for mark, group in (".,", ",."):
        if _WRITTEN_WITH[mark].fullmatch(text):
            number = finite(text.replace(group, "").replace(mark, "."))
            if number is not None:
                found[mark] = number
    return found


def is_number(text: str) -> bool:
    """Whether some locale writes a number this way."""
    return bool(_values_by_mark(text))


def decimal_mark(texts: Iterable[str]) -> str | None:
    """Return the decimal mark that the numbers prove, or None when they prove neither or both."""
    proven: set[str] = set()
    for text in texts:
        separators = text.count(".") + text.count(",")
        # A lone separator can prove only itself, and in 1.234 not even that.
        if separators == 1 and (("." if "." in text else ",") in proven or _AMBIGUOUS.fullmatch(text)):
            continue
        if separators and len(candidates := _values_by_mark(text)) == 1:
            proven.update(candidates)
    return proven.pop() if len(proven) == 1 else None


def read_number(text: str, mark: str | None, usual: str | None = None) -> float | None:
    """Parse a number in any locale, or return None when `text` is not one.

    `1,234` is read by the file's proven `mark`, or else as a fraction if its separator is the `usual`
    one. Otherwise it raises UnreadableError: a guess could be wrong by a factor of 1000.
    """
    candidates = _values_by_mark(text)
    if len(set(candidates.values())) <= 1:
        return next(iter(candidates.values()), None)
    if mark is not None:
        return candidates[mark]
    if usual is not None and usual in text:
        return candidates[usual]
    low, high = sorted(candidates.values())
    raise UnreadableError(
        f"{text!r} could be {low:g} or {high:g}. Write plain CSV: commas between cells, a decimal point, "
        "and no thousands separators"
    )
