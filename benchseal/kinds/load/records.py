"""`requests.jsonl`: one line for each trial of a load, with a record of every request in it."""

import dataclasses
import hashlib
from functools import cache
from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, TypeAdapter, ValidationError

from benchseal.records import DamagedError, Scalar

REQUESTS = "requests.jsonl"
Seconds = Annotated[float, Field(ge=0, le=1e10)]
BatchKind = Literal["trial", "warmup", "repeat"]
Count = Annotated[int, Field(ge=0, lt=1 << 40)]


@dataclasses.dataclass(slots=True, kw_only=True)
class Request:
    """Times count from the trial's start. A request that failed has a `fault`, and no tokens."""

    due: Seconds
    sent: Seconds
    first: Seconds = 0.0  # its first text
    last: Seconds = 0.0  # its last token
    lag: Seconds = 0.0  # how much of its time may be the client's own
    chunks: Count = 0  # that held text
    input_tokens: Count | None = None
    output_tokens: Count = 0
    first_tokens: Count = 0  # that had come by `first`
    cached_tokens: Count | None = None  # None when the server does not say
    prompt_sha256: str = ""
    reply_sha256: str | None = None
    fault: Literal["failed", "stalled", "abandoned"] | None = None
    error: str | None = None
    prompt: str | None = None  # these two with `store_text`
    reply: str | None = None


@dataclasses.dataclass(slots=True, kw_only=True)
class Batch:
    """One trial's requests. A `repeat` is an earlier trial of the baseline, sent again for its answers."""

    kind: BatchKind
    case: dict[str, Scalar]
    variant: str
    block: int
    seed: int
    model: str | None = None  # as the server names it
    requests: list[Request]


def digest(text: str) -> str:
    """Servers differ in the white space that they trim from a reply's ends."""
    return hashlib.sha256(text.strip().encode("utf-8", "replace")).hexdigest()[:16]


@cache
def _adapter() -> TypeAdapter[Batch]:
    return TypeAdapter(Batch)


def append_batch(path: Path, batch: Batch) -> None:
    with path.open("ab") as file:
        file.write(_adapter().dump_json(batch, exclude_none=True) + b"\n")


def read_batches(path: Path) -> list[Batch]:
    """A last line that a crash or a full disk tore was never recorded."""
    batches = []
    if path.exists():
        with path.open("rb") as lines:
            for number, line in enumerate(lines, 1):
                try:
                    batches.append(_adapter().validate_json(line))
                except ValidationError as error:
                    if line.endswith(b"\n"):
                        first = error.errors()[0]
                        key = ".".join(map(str, first["loc"]))
                        raise DamagedError(
                            f"{path.parent.name}/{path.name} line {number}: {key} {first['msg']}"
                        ) from None
    return batches
