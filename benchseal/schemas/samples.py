"""`samples.jsonl`: one line a trial, appended as it ends."""

import math
import os
import re
import time
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from functools import cache
from itertools import chain, groupby
from operator import attrgetter
from pathlib import Path
from typing import Any, cast

from pydantic import TypeAdapter, ValidationError

from benchseal.core.trials import CompactRow, RowSeries, Trial, usable
from benchseal.files import signature
from benchseal.records import DamagedError, Scalar

_SYNC_SECONDS = 5.0
_AT_ONCE = 2000  # trials
_PLAIN_BLOCK = rb'("[ !#-\[\]-~]*")'
_PLAIN_NUMBER = rb"((?:0|[1-9][0-9]{0,20})(?:\.[0-9]+)?(?:e[+-]?[0-9]{1,3})?)"


# A large replicate that this process wrote is analysed without being parsed again. `verify` does parse it.
_just_written: deque[tuple[object, list[Trial]]] = deque(maxlen=2)


@cache
def _adapter() -> TypeAdapter[Trial]:
    return TypeAdapter(Trial)


def _line(trial: Trial) -> bytes:
    return _adapter().dump_json(trial, exclude_none=True) + b"\n"


@cache
def _json_of(kind: Any) -> Callable[[object], bytes]:
    return TypeAdapter(kind).serializer.to_json


def _frame(series: RowSeries) -> tuple[bytes, bytes, bytes]:
    """Split the line of a series' rows: before the block, between that and the number, and after it."""
    head, block, rest = _line(series.whole("", 1.0)).rpartition(b',"block":')
    middle, value, tail = rest.removeprefix(b'""').partition(b',"value":')
    return head + block, middle + value, tail.removeprefix(b"1.0")


def write_trials(path: Path, trials: list[Trial]) -> None:
    """Append trials that have all ended, such as a harness's. They are on the disk when this returns."""
    text, numbers = cache(_json_of(str)), _json_of(list[float])
    frames: dict[int, tuple[bytes, bytes, bytes]] = {}

    def frame(series: RowSeries) -> tuple[bytes, bytes, bytes]:
        return frames.get(id(series)) or frames.setdefault(id(series), _frame(series))

    with path.open("ab", buffering=1 << 20) as file:
        is_whole = not file.tell()
        for start in range(0, len(trials), _AT_ONCE):
            for kind, some in groupby(trials[start : start + _AT_ONCE], type):
                if kind is not CompactRow:
                    file.writelines(map(_line, some))
                    continue
                rows = cast("list[CompactRow]", list(some))
                heads, middles, tails = zip(*(frame(row.series) for row in rows), strict=True)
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
    """Appends trials. Each reaches the kernel at once, to survive a kill, and the disk within seconds."""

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
    """Parses lines of trials, taking a short cut for a harness's rows.

    A line skips validation only when, but for a plain block and a plain number, it is byte for byte the line
    of a series that has been validated.
    """

    def __init__(self) -> None:
        self._cases: dict[str, dict[str, Scalar]] = {}
        self._series: dict[bytes, RowSeries] = {}  # by how their lines begin
        self._ending: list[bytes] = []  # the rest of their frame: a harness has one metric and one unit
        self._row: re.Pattern[bytes] | None = None

    def trials(self, lines: Iterable[bytes]) -> Iterator[Trial | CompactRow]:
        known, name = self._series.get, cache(lambda block: block[1:-1].decode())
        for line in lines:
            if self._row and (found := self._row.fullmatch(line)):
                head, block, digits = found.groups()
                if (series := known(head)) and usable(number := float(digits)):
                    yield CompactRow(series, name(block), number)
                    continue
            try:
                yield self._lean(_adapter().validate_json(line))
            except ValidationError:
                if line.endswith(b"\n"):
                    raise

    def _lean(self, trial: Trial) -> Trial | CompactRow:
        trial.case = self._cases.setdefault(repr(trial.case), trial.case)  # repr keeps True from 1
        if not (isinstance(trial.block, str) and len(trial.values) == 1 and _finite(trial.case)):
            return trial
        (value,) = trial.values
        series = RowSeries(trial.case, trial.variant, value.metric, value.unit, value.better)
        if series.whole(trial.block, value.value) != trial:
            return trial
        head, *ending = _frame(series)
        if not self._row:
            self._ending, (middle, tail) = ending, map(re.escape, ending)
            self._row = re.compile(b'(.*,"block":)' + _PLAIN_BLOCK + middle + _PLAIN_NUMBER + tail)
        if ending != self._ending:
            return trial
        return CompactRow(self._series.setdefault(head, series), trial.block, value.value)


def _finite(case: dict[str, Scalar]) -> bool:
    """Whether a case has no infinity. That is written as null, like a value that validation refuses."""
    return all(math.isfinite(each) for each in case.values() if isinstance(each, float))


def read_trials(path: Path) -> list[Trial]:
    """Read every recorded trial. A last line that a crash or a full disk tore was never recorded.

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
