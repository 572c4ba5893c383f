"""Read a metrics CSV into compact columns, whoever wrote it and however its writer ended."""

import csv
import math
from array import array
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TextIO

from benchseal.files import open_text
from benchseal.records import DamagedError

_CHUNK_ROWS = 2000
_NOT_SUPPORTED = {"", "N/A", "[N/A]", "[Not Supported]", "[Unknown Error]", "[GPU is lost]"}


@dataclass
class DeviceSamples:
    """One device's rows. `seconds` count from the monitor's start, and a blank is NaN."""

    index: int | None
    uuid: str | None
    seconds: "array[float]" = field(default_factory=lambda: array("d"))
    columns: "dict[str, array[float]]" = field(default_factory=dict)


@dataclass
class SampleTable:
    """The samples of a CSV file by device, with counts of what could not be read."""

    devices: list[DeviceSamples] = field(default_factory=list)
    started_epoch: float | None = None
    skipped_rows: int = 0
    unreadable_cells: int = 0


def read_table(path: Path, wanted: Collection[str], *, shown_as: Path | None = None) -> SampleTable:
    """Read the `wanted` columns that the file has. Damaged rows, such as a cut-off last one, are counted."""
    table = SampleTable()
    devices: dict[str, DeviceSamples] = {}
    waiting: dict[str, list[list[str]]] = {}
    with open_text(path) as stream:
        header = [name.strip().strip('"') for name in stream.readline().split(",")]
        if header == [""]:
            return table
        if "timestamp_epoch" not in header or "memory_used_mb" not in header:
            raise DamagedError(
                f"{shown_as or path} does not start with a comma-separated header that has timestamp_epoch "
                "and memory_used_mb. Use the file as the monitor wrote it, not a spreadsheet's copy."
            )
        at = {name: position for position, name in enumerate(header)}
        # The wall clock can be set back, so it is only for files that older monitors wrote.
        clock = at.get("elapsed_seconds", at["timestamp_epoch"])
        origin = 0.0
        places = {name: at[name] for name in wanted if name in at}
        device_at = at.get("gpu_index")
        for row in _rows(stream, table):
            try:
                if len(row) != len(header) or not 0 <= (moment := float(row[clock])) < 1e11:
                    raise ValueError
                if table.started_epoch is None:
                    if not 0 <= (epoch := float(row[at["timestamp_epoch"]])) < 1e11:
                        raise ValueError
                    origin = 0 if "elapsed_seconds" in at else moment
                    table.started_epoch = epoch - (moment - origin)
                key = "" if device_at is None else row[device_at].strip()
                if key not in devices:
                    uuid = row[at["gpu_uuid"]].strip() if "gpu_uuid" in at else ""
                    devices[key] = DeviceSamples(None if device_at is None else int(key), uuid or None)
                    waiting[key] = []
            except ValueError:
                if any(cell.strip() for cell in row):
                    table.skipped_rows += 1
                continue
            devices[key].seconds.append(moment - origin)
            waiting[key].append(row)
            if len(waiting[key]) == _CHUNK_ROWS:
                _convert(waiting[key], places, devices[key], table)
    for key, rows in waiting.items():
        _convert(rows, places, devices[key], table)
    table.devices = sorted(devices.values(), key=lambda device: device.index or 0)
    return table


def _rows(stream: TextIO, table: SampleTable) -> Iterator[list[str]]:
    for line in stream:
        if not line.endswith("\n"):  # its last number may be cut short
            table.skipped_rows += 1
        elif '"' not in line:
            yield line.split(",")
        else:
            try:
                yield next(csv.reader([line]))  # alone, so that a stray quote spoils one row only
            except csv.Error:
                table.skipped_rows += 1


def _convert(
    rows: list[list[str]], places: dict[str, int], device: DeviceSamples, table: SampleTable
) -> None:
    """Append the rows' numbers to the device's columns, and empty `rows`."""
    for name, position in places.items():
        cells = [row[position] for row in rows]
        try:
            numbers: Sequence[float] = array("d", map(float, cells))
            if not math.isfinite(sum(numbers)):
                raise ValueError
        except ValueError:
            numbers = [_number(cell, table) if cell else math.nan for cell in cells]
        device.columns.setdefault(name, array("d")).extend(numbers)
    rows.clear()


def _number(cell: str, table: SampleTable) -> float:
    if cell.strip() in _NOT_SUPPORTED:
        return math.nan
    try:
        if math.isfinite(value := float(cell)):
            return value
    except ValueError:
        pass
    table.unreadable_cells += 1
    return math.nan
