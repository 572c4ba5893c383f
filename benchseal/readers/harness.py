"""Read the samples that a self-timing program wrote, as JSON Lines or CSV.

Sealed runs are verified through this module, so what a file reads as must never change. `RowFormat.row`
decides that. The loops here only cache its answers, for rows that differ from an earlier one in nothing but
a plain block number and a plain value.
"""

import contextlib
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache
from itertools import islice
from operator import itemgetter
from pathlib import Path
from typing import Any

from pydantic_core import from_json

from benchseal.errors import OperationError
from benchseal.files import open_text, read_lines
from benchseal.readers.csv_tables import CsvTable, decimal_mark, read_number
from benchseal.readers.harness_rows import INTEGER, Fields, HarnessColumns, HarnessRow, RowFormat
from benchseal.readers.protocol import finite
from benchseal.readers.source import MAX_JSON_CHARS, Source, UnreadableError, respell_non_finite
from benchseal.records import Scalar
from benchseal.text import plain

__all__ = ["HarnessRow", "HarnessRows", "read_harness_rows"]

_PADDED = re.compile(r"0[0-9]+")
_JSON_DOCUMENT = re.compile(r"\{$|\[\s*(?:[{\]]|$)")
_ARRAY = re.compile(r"\[[ \t]{0,80}[{\n]")
_BETWEEN_ITEMS = re.compile(r"\s*,?\s*")
_DIGIT = re.compile(r"\d")
# A block that reads as it is written: 12, 007, or a word with a number, such as round-3.
_PLAIN_BLOCK = re.compile(r"[0-9]{1,31}|(?![eE])[A-Za-z][A-Za-z_-]*[0-9][A-Za-z0-9_-]*")
_NO_SAMPLE = -1
_MAX_REMEMBERED = 100_000
_BATCH_RECORDS = 500  # records


@dataclass(frozen=True)
class HarnessRows:
    """The samples in a harness's files, and how many rows were left out."""

    rows: HarnessColumns
    skipped: int  # rows of other kinds
    why_empty: str = ""  # the likely cause, when there are no rows


def read_harness_rows(
    paths: Sequence[Path],
    *,
    variant: str,
    block: str,
    value: str,
    case: Sequence[str],
    where: Mapping[str, Scalar],
) -> HarnessRows:
    """Read the rows that have every named field and match `where`; count the others.

    The same data gives equal rows from either format. A torn or ambiguous file raises OperationError.
    """
    reader = _Reader(RowFormat(variant, block, value, case, where))
    for path in paths:
        try:
            reader.read(path)
        except UnreadableError as error:
            raise OperationError(plain(f"{path}: {error}")) from None
        except OSError as error:
            raise OperationError(f"{path} cannot be read ({error.strerror})") from None
    return HarnessRows(
        reader.rows, reader.skipped, "" if reader.rows else plain(reader.row_format.why_empty())
    )


class _Reader:
    def __init__(self, row_format: RowFormat) -> None:
        self.row_format, self.rows, self.skipped = row_format, HarnessColumns(), 0

    def read(self, path: Path) -> None:
        content = (line.strip() for line in read_lines(path))
        first = next((line for line in content if line and not line.startswith("#")), None)
        if first is None:
            return
        if _JSON_DOCUMENT.match(first):
            self._read_json(_json_document(path))
        elif first.startswith("{") or path.suffix.lower() in (".jsonl", ".ndjson"):
            self._read_json(_json_lines(path))
        elif table := CsvTable.find(path, self.row_format.columns):
            self._read_csv(table)
        else:  # a table of some other kind, or a misspelt field
            lines = (line for line in read_lines(path) if line.strip())
            self.row_format.seen.update(name.strip(' "') for name in re.split("[,;\t|]", next(lines, "")))
            self.skipped += sum(1 for _ in lines)

    def _add(self, fields: Fields, known: dict[object, int], key: object) -> None:
        """Add one row through `RowFormat.row`, and cache its series under `key` unless that is None."""
        if not self.rows:
            self.row_format.seen.update(fields)
        if row := self.row_format.row(fields):
            place = self.rows.place(row.case, row.variant)
            self.rows.add(place, row.block, _number(fields[self.row_format.value]))
        else:
            place = _NO_SAMPLE
            self.skipped += 1
        if key is not None and len(known) < _MAX_REMEMBERED:
            known[key] = place

    def _read_json(self, records: Iterator[Fields]) -> None:
        known: dict[object, int] = {}
        spell = lru_cache(_MAX_REMEMBERED)(str)
        while batch := list(islice(records, _BATCH_RECORDS)):
            if not self._add_batch(batch, known, spell):
                self._add_each(batch, known, spell)

    def _add_batch(
        self, records: Sequence[Any], known: Mapping[object, int], spell: Callable[[Any], str]
    ) -> bool:
        """Add a batch by columns, and return whether that was possible.

        Every record must be of a known series, with an integer block and a usable value.
        """
        row_format = self.row_format
        getters = (
            itemgetter(row_format.variant, *row_format.series_fields),
            itemgetter(row_format.block),
            itemgetter(row_format.value),
        )
        try:
            keys, blocks, values = (list(map(each, records)) for each in getters)
            places = list(map(known.__getitem__, keys))
        except (KeyError, TypeError):
            return False
        is_plain = set(map(type, blocks)) == {int} and set(map(type, values)) <= {int, float}
        is_usable = is_plain and all(0 < value < 1e300 for value in values)
        if not is_usable or _NO_SAMPLE in places:
            return False
        self.rows.extend(places, map(spell, blocks), values)
        return True

    def _add_each(
        self, records: Iterable[Mapping[str, Any]], known: dict[object, int], spell: Callable[[Any], str]
    ) -> None:
        row_format, add = self.row_format, self.rows.add
        block_at, value_at, pick = (
            row_format.block,
            row_format.value,
            itemgetter(row_format.variant, *row_format.series_fields),
        )
        for fields in records:
            try:
                block, value, key = fields[block_at], fields[value_at], pick(fields)
                if 0 in key or 1 in key:  # True equals 1, and is another case
                    key += tuple(map(type, key))
                place = known.get(key)
            except (KeyError, TypeError):
                self._add(fields, known, None)
                continue
            if not (type(block) is int or (type(block) is str and _PLAIN_BLOCK.fullmatch(block))):
                self._add(fields, known, None)
            elif place == _NO_SAMPLE and self.rows:
                self.skipped += 1
            elif place is None or place == _NO_SAMPLE or type(value) not in (float, int):
                self._add(fields, known, key)
            else:
                add(place, spell(block), value if 0 < value < 1e300 else _number(value))

    def _read_csv(self, table: CsvTable) -> None:
        row_format, add, width = self.row_format, self.rows.add, len(table.header)
        positions = [table.header.index(key) for key in row_format.columns if key != row_format.variant]
        mark = decimal_mark(cells[at] for _, cells in table.rows() for at in positions if at < len(cells))
        fields_of = _csv_fields(table, row_format, mark)
        is_plain = re.compile(rf"[0-9]{{1,30}}(?:[{mark or table.usual_mark}][0-9]{{0,30}})?").fullmatch
        block_at, value_at = table.header.index(row_format.block), table.header.index(row_format.value)
        series_fields = itemgetter(*map(table.header.index, row_format.series_fields))
        known: dict[object, int] = {}
        for line, cells in table.rows():
            key = None
            if len(cells) == width and is_plain(cells[value_at]) and _PLAIN_BLOCK.fullmatch(cells[block_at]):
                key = series_fields(cells) if block_at != value_at else None
            place = known.get(key)
            if place is None:
                self._add(fields_of(line, cells), known, key)
            elif place == _NO_SAMPLE:
                self.skipped += 1
            else:
                add(place, cells[block_at], float(cells[value_at].replace(",", ".")))


def _number(value: object) -> float:
    """Return a row's value as `HarnessColumns` holds it."""
    return -1.0 if (number := finite(value)) is None else number


def _json_document(path: Path) -> Iterator[Fields]:
    if text := _one_array(path):
        decode, position = json.JSONDecoder().raw_decode, 1
        while text[position := _skip(text, position)] != "]":
            item, position = decode(text, position)
            if isinstance(item, dict):
                yield item
        return
    source = Source(path)
    if source.damage:
        raise UnreadableError(source.damage)
    yield from source.records()


def _one_array(path: Path) -> str | None:
    """Return a file's text if it is one valid array, whose items can then be parsed one at a time."""
    if path.stat().st_size > MAX_JSON_CHARS:
        return None
    with open_text(path) as stream:
        text = stream.read()
    try:
        json.loads(text, object_hook=len)
    except (ValueError, RecursionError):
        return None
    return text if _ARRAY.match(text) else None


def _skip(text: str, position: int) -> int:
    gap = _BETWEEN_ITEMS.match(text, position)
    return gap.end() if gap else position


def _json_lines(path: Path) -> Iterator[Fields]:
    with open_text(path) as stream:
        for number, line in enumerate(stream, 1):
            try:
                record = from_json(line)  # several times quicker, and it refuses whatever is unusual
            except (ValueError, TypeError):
                text = line.strip().lstrip("\ufeff")
                if not text or text[0] == "#":
                    continue
                record = _parse_leniently(text, number, line.endswith("\n"))
            yield record if isinstance(record, dict) else {}


def _parse_leniently(text: str, number: int, whole: bool) -> object:
    """Parse a line that the fast parser refused, allowing C's `nan` and `inf`."""
    with contextlib.suppress(ValueError, RecursionError):
        return json.loads(text)
    try:
        return json.loads(respell_non_finite(text))
    except (ValueError, RecursionError):
        cause = "is not JSON" if whole else "is truncated"
        raise UnreadableError(
            f"line {number} {cause}: {text[:80]!r}. The harness must write one whole object a line"
        ) from None


def _csv_fields(
    table: CsvTable, row_format: RowFormat, mark: str | None
) -> Callable[[int, list[str]], Fields]:
    numeric = [key for key in row_format.columns if key not in (row_format.variant, row_format.value)]
    retype = lru_cache(_MAX_REMEMBERED)(_retyper(mark, table.usual_mark))

    def fields_of(line: int, cells: list[str]) -> Fields:
        fields: dict[str, object] = dict(zip(table.header, cells, strict=False))
        try:
            for key in (key for key in numeric if key in fields):
                fields[key] = retype(key, str(fields[key]))
            if all(key in fields for key in row_format.where) and row_format.excludes(fields):
                return fields  # another kind of row may have its own number of cells
            text = str(fields.get(row_format.value, ""))
            fields[row_format.value] = read_number(text, mark, table.usual_mark)
        except UnreadableError as error:
            raise UnreadableError(f"line {line}: {error}") from None
        table.record(line, cells)
        labelled = all(fields[key] != "" for key in row_format.labels)
        if labelled and fields[row_format.value] is None and _DIGIT.search(text):
            raise UnreadableError(f"line {line}: {row_format.value} is {text[:40]!r}. Write the number alone")
        return fields

    return fields_of


def _retyper(mark: str | None, usual: str) -> Callable[[str, str], object]:
    """Turn CSV labels into the numbers that JSON would have held, without merging 1.1 and 1.10."""
    spellings: dict[tuple[str, float], str] = {}

    def retype(column: str, text: str) -> object:
        if INTEGER.fullmatch(text) or _PADDED.fullmatch(text):
            return text
        number = read_number(text, mark, usual)
        if number is None:
            return text
        if not number.is_integer() and (other := spellings.setdefault((column, number), text)) != text:
            raise UnreadableError(
                f"{column} is both {other!r} and {text!r}, one number. Add a letter to each"
            )
        return number

    return retype
