"""Decide which of a harness's rows are samples, and store a million of them compactly."""

import json
import re
from array import array
from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from benchseal.errors import suggest
from benchseal.readers.protocol import finite
from benchseal.records import Scalar
from benchseal.text import label, plain, scalar

INTEGER = re.compile(r"-?(?:0|[1-9][0-9]{0,30})")

Fields = Mapping[str, object]


class HarnessRow(NamedTuple):
    """One sample. `value` is None unless the row holds a finite number above zero."""

    case: dict[str, Scalar]
    variant: str
    block: str
    value: float | None


class HarnessColumns:
    """Samples in the order that they were written, at 20 bytes each. Rows share their `case`."""

    def __init__(self) -> None:
        self.series: list[tuple[dict[str, Scalar], str]] = []  # each case and variant, as first seen
        self.series_of = array("I")  # for each row, its place in `series`
        self.blocks: list[str] = []
        self.values = array("d")  # below zero where a row has no number, or a negative one
        self._places: dict[str, int] = {}
        self._blocks: dict[str, str] = {}

    def place(self, case: dict[str, Scalar], variant: str) -> int:
        """Return the index in `series` of a case and variant, adding them if they are new."""
        place = self._places.setdefault(repr((case, variant)), len(self.series))  # repr keeps True from 1
        if place == len(self.series):
            self.series.append((case, variant))
        return place

    def add(self, place: int, block: str, value: float) -> None:
        self.series_of.append(place)
        self.blocks.append(self._blocks.setdefault(block, block))
        self.values.append(value)

    def extend(self, places: Iterable[int], blocks: Iterable[str], values: Iterable[float]) -> None:
        """Add many rows. The caller must pass equal blocks as one string object."""
        self.series_of.extend(places)
        self.blocks.extend(blocks)
        self.values.extend(values)

    def __len__(self) -> int:
        return len(self.values)

    def __iter__(self) -> Iterator[HarnessRow]:
        for place, block, value in zip(self.series_of, self.blocks, self.values, strict=True):
            yield HarnessRow(*self.series[place], block, value if value > 0 else None)


class RowFormat:
    """Which fields make a sample, and which fields have been seen."""

    def __init__(
        self, variant: str, block: str, value: str, case: Sequence[str], where: Mapping[str, Scalar]
    ) -> None:
        self.variant, self.block, self.value, self.case = variant, block, value, case
        self.where = {key: _normalised(wanted) for key, wanted in where.items()}
        self.labels = [variant, block, *case]
        self.columns = list(dict.fromkeys([*self.labels, value, *where]))
        self.series_fields = list(
            dict.fromkeys([variant, *case, *where])
        )  # these decide a row's series, or none
        self.seen: set[str] = set()

    def excludes(self, fields: Fields) -> bool:
        return any(
            key not in fields or _normalised(fields[key]) != wanted for key, wanted in self.where.items()
        )

    def row(self, fields: Fields) -> HarnessRow | None:
        """Return the sample that a row holds, or None if it lacks a field or does not match `where`."""
        if self.excludes(fields) or self.value not in fields:
            return None
        if any(fields.get(key) in (None, "") for key in self.labels):
            return None
        number, name = finite(fields[self.value]), fields[self.variant]
        return HarnessRow(
            case={key: _normalised(fields[key]) for key in self.case},
            variant=plain(name if isinstance(name, str) else scalar(_normalised(name))),
            block=scalar(_normalised(fields[self.block])),
            value=number if number is not None and number > 0 else None,
        )

    def why_empty(self) -> str:
        """Return the likely reason why no row was a sample."""
        if not self.seen:
            return "the files hold no rows"
        if missing := [key for key in self.columns if key not in self.seen]:
            return f"no row has the field {missing[0]!r}: {suggest(missing[0], self.seen)}"
        wanted = f" and {label(self.where)}" if self.where else ""
        return f"no row has all of {', '.join([*self.labels, self.value])}{wanted}"


def _normalised(value: object) -> Scalar:
    """Normalise a value's type, however it was written: 64, 64.0 and "64" are all 64."""
    if isinstance(value, bool | int):
        return value
    if isinstance(value, float):
        if finite(value) is None:
            return str(value)
        return int(value) if value.is_integer() else value
    if not isinstance(value, str):
        return json.dumps(value, sort_keys=True)
    if INTEGER.fullmatch(value):
        return int(value)
    if value.lower() in ("true", "false"):
        return value.lower() == "true"
    number = finite(value)
    return _normalised(number) if number is not None and repr(number) == value else plain(value)
