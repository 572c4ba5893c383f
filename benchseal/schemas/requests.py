"""`requests.jsonl`: one line for each trial of a load, with a record of every request in it."""

import hashlib
from functools import cache
from pathlib import Path

from pydantic import TypeAdapter, ValidationError

from benchseal.core.load_metrics import Batch
from benchseal.records import DamagedError

REQUESTS = "requests.jsonl"


def digest(text: str) -> str:
    """Hash a prompt or a reply, without the white space at its ends, which servers trim differently."""
    return hashlib.sha256(text.strip().encode("utf-8", "replace")).hexdigest()[:16]


@cache
def _adapter() -> TypeAdapter[Batch]:
    return TypeAdapter(Batch)


def append_batch(path: Path, batch: Batch) -> None:
    with path.open("ab") as file:
        file.write(_adapter().dump_json(batch, exclude_none=True) + b"\n")


def read_batches(path: Path) -> list[Batch]:
    """Read every recorded batch. A last line that a crash or a full disk tore was never recorded."""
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
