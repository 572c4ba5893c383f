"""The types of a campaign file's values, and the base class of its tables."""

import itertools
import math
import re
from collections.abc import Mapping, Sequence
from typing import Annotated

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, GetPydanticSchema
from pydantic_core import core_schema

from benchseal.core.study import MOST_SHARDS, Shard
from benchseal.records import Scalar

MAX_COMBINATIONS = 10_000  # of cases, of one variant's configurations, or of one evidence matrix


def either(expected: str) -> GetPydanticSchema:
    """Give a union type one plain error, in place of one for each of its members."""
    return GetPydanticSchema(
        lambda source, handler: core_schema.custom_error_schema(
            handler(source), "wrong_shape", custom_error_message=f"should be {expected}"
        )
    )


def parse_shard(text: str) -> Shard:
    """Read a shard that is written as I/N. Raises ValueError for anything else."""
    found = re.fullmatch(r"([0-9]{1,3})/([0-9]{1,3})", text)
    if not (found and 1 <= int(found[1]) <= int(found[2]) <= MOST_SHARDS):
        raise ValueError(f"should be I/N, such as 1/3, with I from 1 to N and N at most {MOST_SHARDS}")
    return Shard(int(found[1]), int(found[2]))


ShardText = Annotated[str, AfterValidator(lambda text: str(parse_shard(text)))]
Text = Annotated[str, Field(min_length=1, pattern=r"^[^\x00]*$")]
Word = Annotated[str, Field(pattern=r"^[^\x00]*$")]
Value = Annotated[bool | int | float | Word, either("a string, a finite number or a boolean")]
Values = Annotated[list[Value], Field(min_length=1)]
Template = Annotated[
    Text | Annotated[list[Value], Field(min_length=1)],
    either("a command: a string or a list of words, not empty"),
]
Seconds = Annotated[float, Field(gt=0, le=1e9)]


class Table(BaseModel):
    """The base of every TOML table: immutable, strictly typed, and refusing unknown keys."""

    model_config = ConfigDict(frozen=True, extra="forbid", strict=True, allow_inf_nan=False, defer_build=True)


def product(axes: Mapping[str, Sequence[Scalar]]) -> list[dict[str, Scalar]]:
    """Return every combination of the axes' values, each as a dict."""
    return [dict(zip(axes, values, strict=True)) for values in itertools.product(*axes.values())]


def combinations(axes: Mapping[str, Sequence[Scalar]]) -> int:
    """Count the combinations of the axes' values, without listing them."""
    return math.prod(map(len, axes.values()))
