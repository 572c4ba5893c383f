"""`samples.jsonl`: one line a trial, appended as it ends."""

import dataclasses
import math
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache, cached_property
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Annotated, Any, ClassVar, Literal, cast

from pydantic import Field, TypeAdapter, ValidationError

from benchseal.files import signature
from benchseal.method.terms import Kind
from benchseal.records import DamagedError, Scalar

TrialStatus = Literal[
    "ok", "crash", "timeout", "wrong-answer", "no-metric", "hook-failed", "request-failed", "client-lagged"
]
_SYNC_SECONDS = 5.0
_AT_ONCE = 2000  # trials
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]
Amount = Seconds
_PLAIN_BLOCK = rb'("[ !#-\[\]-~]*")'
_PLAIN_NUMBER = rb"((?:0|[1-9][0-9]{0,20})(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,3})?)"


@dataclasses.dataclass(slots=True)
class Value:
    metric: str
    value: Annotated[float, Field(ge=1e-100, le=1e100)]  # so that no ratio or sum overflows
    unit: str
    better: Literal["lower", "higher"]
    benchmark: str | None = None  # set when one output holds several
    mean: Annotated[float, Field(ge=1e-100, le=1e100)] | None = None  # of a harness's rows, where it differs
    work: dict[str, Amount] | None = None  # the requests and tokens that the figure stands for
    origin: tuple[str, str, str] | None = None  # in the pilot: the reader's group, bare name and name for it


@dataclasses.dataclass(slots=True, kw_only=True)
class Trial:
    """A harness's rows become trials too, with none of the supervisor's figures."""

    kind: Kind
    case: dict[str, Scalar]
    variant: str
    config: dict[str, Scalar]
    block: int | str
    seed: int | None = None
    warmed: bool | None = None  # its block gave each trial a warm-up of its own
    set: int | None = None
    layout: Annotated[int, Field(ge=0)] | None = None
    turn: Seconds | None = None  # it ran in lockstep. `wall` is then the sum of its turns
    status: TrialStatus
    values: list[Value]
    start: Seconds | None = None  # since the phase's monitor started
    wall: Seconds | None = None
    calls: Annotated[int, Field(ge=1)] | None = None  # of a function, which together took `wall`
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
    waited: Seconds | None = None  # in the pilot's check for lockstep: while none of its threads could run
    parallel: Seconds | None = None  # likewise, while several could
    device: str | None = None  # likewise, an accelerator that it had open
    trace: int | None = None  # likewise, the bytes of its own that it held


# A large replicate that this process wrote is analysed without being parsed again. `verify` does parse it.
_just_written: deque[tuple[object, list[Trial]]] = deque(maxlen=2)


def usable(value: float | None) -> bool:
    """Whether a ratio can be taken of it: not missing, zero, negative or non-finite."""
    return value is not None and 1e-100 <= value <= 1e100


@cache
def _adapter() -> TypeAdapter[Trial]:
    return TypeAdapter(Trial)


def _line(trial: Trial) -> bytes:
    return _adapter().dump_json(trial, exclude_none=True) + b"\n"


@cache
def _json_of(kind: Any) -> Callable[[object], bytes]:
    return TypeAdapter(kind).serializer.to_json


@dataclasses.dataclass
class RowKind:
    """All that a harness's rows of one variant on one case have in common."""

    case: dict[str, Scalar]
    variant: str
    metric: str
    unit: str
    better: Literal["lower", "higher"]

    def whole(self, block: str, number: float) -> Trial:
        """The trial that a row of it stands for."""
        values = [Value(self.metric, number, self.unit, self.better)]
        return Trial(
            kind="trial",
            case=self.case,
            variant=self.variant,
            config={},
            block=block,
            status="ok",
            values=values,
        )

    @cached_property
    def frame(self) -> tuple[bytes, bytes, bytes]:
        """Its rows' line: before the block, between that and the number, and after the number."""
        head, block, rest = _line(self.whole("", 1.0)).rpartition(b',"block":')
        middle, value, tail = rest.removeprefix(b'""').partition(b',"value":')
        return head + block, middle + value, tail.removeprefix(b"1.0")


@dataclasses.dataclass(slots=True)
class _Row:
    """Reads as a `Trial` does, in a sixth of the memory. A harness may write a million.

    A method may take `number` as the value, once it has seen another row of the same `series`.
    """

    series: RowKind
    block: str
    number: float

    kind: ClassVar[Kind] = "trial"
    status: ClassVar[TrialStatus] = "ok"
    config: ClassVar[dict[str, Scalar]] = {}
    case = property(attrgetter("series.case"))
    variant = property(attrgetter("series.variant"))

    @property
    def values(self) -> list[Value]:
        series = self.series
        return [Value(series.metric, self.number, series.unit, series.better)]


for _field in dataclasses.fields(Trial):
    if _field.default is not dataclasses.MISSING:
        setattr(_Row, _field.name, _field.default)


def rows_of(series: Iterable[RowKind], blocks: Iterable[str], numbers: Iterable[float]) -> list[Trial]:
    """Trials that succeeded, from their columns. They are not to be changed."""
    return cast("list[Trial]", list(map(_Row, series, blocks, numbers)))


def write_trials(path: Path, trials: list[Trial]) -> None:
    """Append trials that have all ended, such as a harness's. They are on the disk when this returns."""
    text, numbers = cache(_json_of(str)), _json_of(list[float])
    with path.open("ab", buffering=1 << 20) as file:
        is_whole = not file.tell()
        for start in range(0, len(trials), _AT_ONCE):
            for kind, some in groupby(trials[start : start + _AT_ONCE], type):
                if kind is not _Row:
                    file.writelines(map(_line, some))
                    continue
                rows = cast("list[_Row]", list(some))
                heads, middles, tails = zip(*(row.series.frame for row in rows), strict=True)
                blocks, digits = (
                    map(text, map(attrgetter("block"), rows)),
                    numbers([row.number for row in rows])[1:-1].split(b","),
                )
                file.write(
                    b"".join(chain.from_iterable(zip(heads, blocks, middles, digits, tails, strict=True)))
                )
        file.flush()
        os.fsync(file.fileno())
    if is_whole and len(trials) > _AT_ONCE:
        _just_written.append(((path, signature(path)), trials))


class SampleWriter:
    """Each line reaches the kernel at once, so it survives a kill, and the disk within seconds."""

    def __init__(self, path: Path) -> None:
        self._file = path.open("ab", buffering=0)
        self._synced = time.monotonic()

    def add(self, trial: Trial) -> None:
        line = _line(trial)
        while line:
            line = line[self._file.write(line) :]
        if time.monotonic() - self._synced > _SYNC_SECONDS:
            os.fsync(self._file.fileno())
            self._synced = time.monotonic()

    def close(self) -> None:
        with self._file:
            os.fsync(self._file.fileno())


class _Reader:
    """The schema is the rule. A line escapes it only when, but for a plain block and a plain number,
    it is byte for byte the line of a series that the schema has accepted."""

    def __init__(self) -> None:
        self._cases: dict[str, dict[str, Scalar]] = {}
        self._series: dict[bytes, RowKind] = {}  # by how their lines begin
        self._ending: list[bytes] = []  # the rest of their frame: a harness has one metric and one unit
        self._row: re.Pattern[bytes] | None = None

    def trials(self, lines: Iterable[bytes]) -> Iterator[Trial | _Row]:
        known, name = self._series.get, cache(lambda block: block[1:-1].decode())
        for line in lines:
            if self._row and (found := self._row.fullmatch(line)):
                head, block, digits = found.groups()
                if (series := known(head)) and usable(number := float(digits)):
                    yield _Row(series, name(block), number)
                    continue
            try:
                yield self._lean(_adapter().validate_json(line))
            except ValidationError:
                if line.endswith(b"\n"):
                    raise

    def _lean(self, trial: Trial) -> Trial | _Row:
        trial.case = self._cases.setdefault(repr(trial.case), trial.case)  # repr keeps True from 1
        if not (isinstance(trial.block, str) and len(trial.values) == 1 and _finite(trial.case)):
            return trial
        (value,) = trial.values
        series = RowKind(trial.case, trial.variant, value.metric, value.unit, value.better)
        if series.whole(trial.block, value.value) != trial:
            return trial
        head, *ending = series.frame
        if not self._row:
            self._ending, (middle, tail) = ending, map(re.escape, ending)
            self._row = re.compile(b'(.*,"block":)' + _PLAIN_BLOCK + middle + _PLAIN_NUMBER + tail)
        if ending != self._ending:
            return trial
        return _Row(self._series.setdefault(head, series), trial.block, value.value)


def _finite(case: dict[str, Scalar]) -> bool:
    """Infinity is written as null, so a line with it cannot be told from one that the schema refuses."""
    return all(math.isfinite(each) for each in case.values() if isinstance(each, float))


def read_trials(path: Path) -> list[Trial]:
    """Every recorded trial. A last line that a crash or a full disk tore was never recorded.

    Trials of one case share their `case`, so it is not to be changed.
    """
    trials: list[Trial] = []
    if path.exists():
        for place, (identity, written) in enumerate(_just_written):
            if identity == (path, signature(path)):
                del _just_written[place]
                return written
        with path.open("rb", buffering=1 << 20) as stream:
            try:
                trials.extend(cast("Iterator[Trial]", _Reader().trials(stream)))
            except ValidationError as error:
                first = error.errors()[0]
                key = ".".join(map(str, first["loc"]))
                raise DamagedError(
                    f"{path.parent.name}/{path.name} line {len(trials) + 1}: {key} {first['msg']}"
                ) from None
    return trials
