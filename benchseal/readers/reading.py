"""What one output file yields."""

from typing import Any, Literal

from pydantic import Field, model_validator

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

    @model_validator(mode="before")
    @classmethod
    def _key_defaults_to_name(cls, fields: Any) -> Any:
        return {"key": ("", fields.get("name")), **fields} if isinstance(fields, dict) else fields


class Reading(Record):
    """`ok` means that there are samples and no problems. Samples beside a problem are for display only."""

    format: str
    ok: bool
    problems: list[str] = Field(default_factory=list)
    samples: list[Sample] = Field(default_factory=list)
    skipped: list[str] = Field(default_factory=list)  # each is "name: reason"
    figures: list[str] = Field(default_factory=list)  # what `select` can name in this file
    notes: list[str] = Field(default_factory=list)  # limits of this file that fail nothing
    is_load: bool = False  # a load generator wrote it
