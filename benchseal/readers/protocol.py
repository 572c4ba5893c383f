"""What a format provides, and the helpers that formats share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from benchseal.readers.reading import Better
from benchseal.readers.source import Source


@dataclass(frozen=True)
class Figure:
    """One quantity of one benchmark. `values` are its repetitions as the file has them, unchecked."""

    values: Sequence[object]
    unit: str
    better: Better | None
    may_be_zero: bool = False  # true of a count; a time or a rate of zero was never measured


@dataclass(frozen=True)
class Benchmark:
    """One result. Results that share a name and settings are repetitions of one benchmark.

    Neither may depend on the file's other results: they are how two variants' results find each other.
    """

    name: str
    figures: Mapping[str, Figure] = field(default_factory=dict)
    main: Sequence[str] = ()  # the figures reported without `select`; by default the first
    failure: str | None = None
    skipped: str | None = None
    settings: Mapping[str, object] = field(default_factory=dict)  # what it ran with; never a date or a seed
    work: Mapping[str, float] = field(default_factory=dict)  # as in Sample
    note: str | None = None  # what the file cannot show, and how to have it shown
    shown: str | None = None  # the name for people, where the tool has its own way to tell rows apart


class Format(Protocol):
    """A module or object, registered under its name in the `benchseal.readers` entry point group.

    A load generator's format also sets `IS_LOAD = True`. One that is not JSON sets `IS_TEXT = True`, so that
    a printed line that only looks like JSON is no damage.
    """

    def matches(self, source: Source) -> bool:
        """Whether the content is in this format. The file's name is no evidence."""

    def read(self, source: Source) -> Iterable[Benchmark]:
        """Every result, failed and skipped ones included. Raise UnreadableError for a damaged file."""


def finite(value: object) -> float | None:
    """A finite number, or one written as a string; None for anything else."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and "_" not in str(value) else None


def objects(value: object) -> list[dict[str, Any]]:
    """The objects in a JSON array; nothing when `value` is no array."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def mapping(value: object) -> dict[str, Any]:
    """A JSON object; an empty one when `value` is anything else."""
    return value if isinstance(value, dict) else {}


def scalars(value: object) -> dict[str, Any]:
    """A JSON object without its arrays and objects."""
    return {key: item for key, item in mapping(value).items() if not isinstance(item, dict | list)}
