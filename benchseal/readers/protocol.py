"""What a format provides, what reading a file returns, and the helpers that formats share."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, Protocol

from pydantic import Field, model_validator

from benchseal.readers.source import Source
from benchseal.records import Record

Better = Literal["lower", "higher"]
Key = tuple[str, str]


class Sample(Record):
    """One benchmark's figure. `name` is empty when the figure is the only one that was asked for.

    `name` is for people, and says only what tells this file's samples apart. `key` is (group, bare name),
    whatever else the file holds. The group lists every recorded setting, the one that a campaign compares
    included, so two variants' groups need not be equal: `names.pair` says which keys are one benchmark.
    """

    name: str
    value: float
    unit: str
    better: Better | None
    key: Key = ("", "")
    work: dict[str, float] = Field(default_factory=dict)  # completed requests, input_tokens, output_tokens
    allocations: dict[str, float] = Field(default_factory=dict, exclude=True)  # as in Benchmark

    @model_validator(mode="before")
    @classmethod
    def _key_defaults_to_name(cls, fields: Any) -> Any:
        return {"key": ("", fields.get("name")), **fields} if isinstance(fields, dict) else fields


class Reading(Record):
    """What one output file yields.

    `ok` means that there are samples and no problems. Samples beside a problem are for display only.
    """

    format: str
    ok: bool
    problems: list[str] = Field(default_factory=list)
    samples: list[Sample] = Field(default_factory=list)
    skipped: list[str] = Field(default_factory=list)  # each is "name: reason"
    figures: list[str] = Field(default_factory=list)  # what `select` can name in this file
    notes: list[str] = Field(default_factory=list)  # limits of this file that fail nothing
    is_load: bool = False  # a load generator wrote it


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
    allocations: Mapping[str, str] = field(default_factory=dict)  # which figures are `bytes` and `allocs`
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
        """Yield every result, failed and skipped ones included. Raise UnreadableError for a damaged file."""


def finite(value: object) -> float | None:
    """Return a finite number, also one written as a string, and None for anything else."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if math.isfinite(number) and "_" not in str(value) else None


def objects(value: object) -> list[dict[str, Any]]:
    """Return the objects in a JSON array, or nothing when `value` is no array."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def mapping(value: object) -> dict[str, Any]:
    """Return `value` if it is a JSON object, or else an empty one."""
    return value if isinstance(value, dict) else {}


def scalars(value: object) -> dict[str, Any]:
    """Return a JSON object without its arrays and objects."""
    return {key: item for key, item in mapping(value).items() if not isinstance(item, dict | list)}
