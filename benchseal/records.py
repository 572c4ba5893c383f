"""What stored records have in common: validation, a schema version, and caveats."""

import json
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, Self, TypeVar

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    SerializerFunctionWrapHandler,
    ValidationError,
    model_serializer,
)

from benchseal.errors import InputError, OperationError
from benchseal.files import read_json
from benchseal.messages import Message, Text, stored_text

Scalar = bool | int | float | str


class Record(BaseModel):
    """An immutable record. Unknown keys are ignored, so a release may add keys within one schema."""

    model_config = ConfigDict(frozen=True, populate_by_name=True, defer_build=True, allow_inf_nan=False)

    def document(self) -> dict[str, Any]:
        """Return the record as JSON data, under its stored key names."""
        return self.model_dump(mode="json", by_alias=True)


class Versioned(Record):
    """A record that is a whole file.

    The default of `schema_version` is the newest that this release reads and writes. Each family of
    records (runs, monitor bundles, Spark reports, history) raises its own, by overriding that field.
    """

    schema_version: int = Field(default=1, alias="schema")


class Caveat(Record):
    """A warning that travels with a result."""

    code: str
    """A stable name, which is among the [warnings](reasons.md#warnings)."""
    message: str
    """The finding, its consequence and the next step. The words may change between releases."""
    source: dict[str, Any] | None = None
    """The parameters from which benchseal words it again. They may change, and older runs have none."""

    @classmethod
    def of(cls, message: Message, **fields: Any) -> Self:
        """Word a message, and keep its parameters beside the sentence."""
        return cls(**{"code": message.code, "message": str(message), "source": message.document()} | fields)

    @property
    def text(self) -> Text:
        """The warning in a form that can be worded for any surface, or else its stored sentence."""
        return stored_text(self.message, self.source)

    @model_serializer(mode="wrap")
    def _leave_out_absent_source(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if value is not None}


class NewerFormatError(InputError):
    """A file was written by a later release."""


class DamagedError(OperationError):
    """A stored file is missing or does not hold what it should."""


R = TypeVar("R", bound=Record)


def parse(model: type[R], document: object, source: str) -> R:
    """Validate stored JSON data, refusing a schema that this release does not know."""
    version = document.get("schema") if isinstance(document, dict) else None
    field = model.model_fields.get("schema_version")
    if field and isinstance(version, int) and version > field.default:
        raise NewerFormatError(
            f"{source} has schema {version}, and this benchseal reads up to {field.default}. "
            "Upgrade benchseal."
        )
    try:
        return model.model_validate(document)
    except ValidationError as error:
        first = error.errors()[0]
        key = ".".join(map(str, first["loc"])) or "top level"
        raise DamagedError(f"{source} is damaged at {key}: {first['msg']}") from None


def parse_json(model: type[R], data: bytes, source: str) -> R:
    """Validate the bytes of a stored JSON file, as `parse` does its data."""
    try:
        document = json.loads(data)
    except (ValueError, RecursionError) as error:
        raise DamagedError(f"{source} is damaged: {error}") from None
    return parse(model, document, source)


def read_document(path: Path) -> object:
    """Read a stored JSON file, or raise DamagedError."""
    try:
        return read_json(path)
    except (OSError, ValueError, RecursionError) as error:
        cause = error.strerror if isinstance(error, OSError) else error
        raise DamagedError(f"{path.name} cannot be read: {cause}") from None


def read_record(model: type[R], path: Path) -> R:
    """Read a stored JSON file as a record, or raise DamagedError."""
    return parse(model, read_document(path), path.name)


def now() -> str:
    """Return the UTC time in ISO 8601, for people to read. Durations are never computed from it."""
    return datetime.now(UTC).isoformat(timespec="milliseconds")
