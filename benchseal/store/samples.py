"""`samples.jsonl`: one line a trial, appended as it ends."""

import dataclasses
import os
import time
from functools import cache
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from benchseal.records import DamagedError, Scalar

TrialKind = Literal["trial", "warmup", "tune"]
TrialStatus = Literal["ok", "crash", "timeout", "wrong-answer", "no-metric", "hook-failed"]
_SYNC_SECONDS = 5.0
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Amount = Seconds


@dataclasses.dataclass(slots=True)
class Value:
    metric: str
    value: Annotated[float, Field(ge=1e-100, le=1e100)]  # so that no ratio or sum overflows
    unit: str
    better: Literal["lower", "higher"]
    benchmark: str | None = None  # set when one output holds several
    work: dict[str, Amount] | None = None  # the requests and tokens that the figure stands for
    origin: tuple[str, str, str] | None = None  # in the pilot: the reader's group, bare name and name for it


@dataclasses.dataclass(slots=True, kw_only=True)
class Trial:
    """A harness's rows become trials too, with none of the supervisor's figures."""

    kind: TrialKind
    case: dict[str, Scalar]
    variant: str
    config: dict[str, Scalar]
    block: int | str
    seed: int | None = None
    warmed: bool | None = None  # its block gave each trial a warm-up of its own
    status: TrialStatus
    values: list[Value]
    start: Seconds | None = None  # since the phase's monitor started
    wall: Seconds | None = None
    user: Seconds | None = None
    system: Seconds | None = None
    peak_rss_bytes: int | None = None
    peak_rss_is_upper_bound: bool | None = None
    returncode: int | None = None
    error: str | None = None
    cache: dict[str, Any] | None = None  # the verified state of the variant's files
    lingered: Seconds | None = None  # how long its descendants outlived the command
    leftovers: int | None = None  # how many of them had to be killed
    leftovers_idle: bool | None = None  # those had used next to no CPU
    stale: bool | None = None  # its check read another variant's file, and none that this trial wrote
    stderr: str | None = None  # the most telling line, when it is new for this variant and case
    output_sha256: str | None = None  # with `same_output`


def usable(value: float | None) -> bool:
    """Whether a ratio can be taken of it: not missing, zero, negative or non-finite."""
    return value is not None and 1e-100 <= value <= 1e100


@cache
def _adapter() -> TypeAdapter[Trial]:
    return TypeAdapter(Trial)


class SampleWriter:
    """Each line reaches the kernel at once, so it survives a kill, and the disk within seconds."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._synced = time.monotonic()

    def add(self, trial: Trial) -> None:
        line = _adapter().dump_json(trial, exclude_none=True) + b"\n"
        while line:
            line = line[self._file.write(line) :]
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())


def read_trials(path: Path) -> list[Trial]:
    """Every recorded trial. A last line that a crash or a full disk tore was never recorded."""
    trials = []
    if path.exists():
        with path.open("rb") as stream:
            for number, line in enumerate(stream, 1):
                try:
                    trials.append(_adapter().validate_json(line))
                except ValidationError as error:
                    if line.endswith(b"\n"):
                        first = error.errors()[0]
                        key = ".".join(map(str, first["loc"]))
                        raise DamagedError(
                            f"{path.parent.name}/{path.name} line {number}: {key} {first['msg']}"
                        ) from None
    return trials
