"""Compute statistics, notable periods and the trend of memory from samples. Pure functions."""

from datetime import UTC, datetime
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from benchseal.messages import Message
from benchseal.monitor.csv_reader import DeviceSamples, SampleTable
from benchseal.monitor.leak_detection import Floats, memory_growth
from benchseal.monitor.recorder import COST_COLUMN, cost_caveats
from benchseal.monitor.records import DeviceSummary, Launch, Period, Statistics, Summary
from benchseal.monitor.settings import Backend
from benchseal.monitor.timeline import device_name
from benchseal.records import Caveat

HIGH_PCT = 95
LOW_PCT = 5
MERGE_SECONDS = 120


def memory_periods(seconds: Floats, percent: Floats) -> list[Period]:
    """Return the stretches of nearly full or nearly empty memory, merged across gaps of up to two minutes."""
    interval = _usual_interval(seconds)
    # Sampled more rarely than that, neighbouring samples still belong together.
    gap = MERGE_SECONDS if interval < MERGE_SECONDS - 1 else 1.5 * interval
    kinds: dict[Literal["high", "low"], NDArray[np.bool_]] = {
        "high": percent >= HIGH_PCT,
        "low": percent <= LOW_PCT,
    }
    periods = []
    for kind, inside in kinds.items():
        moments, values = seconds[inside], percent[inside]
        breaks = np.flatnonzero(np.diff(moments) > gap) + 1
        periods += [
            Period(
                kind=kind,
                start_seconds=times[0],
                end_seconds=times[-1],
                samples=len(times),
                extreme_pct=round(float(levels.max() if kind == "high" else levels.min()), 2),
            )
            for times, levels in zip(np.split(moments, breaks), np.split(values, breaks), strict=True)
            if len(times)
        ]
    return sorted(periods, key=lambda period: period.start_seconds)


def _usual_interval(seconds: Floats) -> float:
    return float(np.median(np.diff(seconds))) if len(seconds) > 1 else 0


def _statistics(values: Floats) -> Statistics:
    figures = (values.min(), values.max(), values.mean(), *np.percentile(values, [50, 95]))
    low, high, mean, p50, p95 = (round(float(figure), 3) for figure in figures)
    return Statistics(samples=len(values), min=low, max=high, mean=mean, p50=p50, p95=p95)


def _summarize_device(device: DeviceSamples) -> DeviceSummary:
    seconds = np.frombuffer(device.seconds)
    columns = {name: np.frombuffer(values) for name, values in device.columns.items()}
    columns.pop(COST_COLUMN, None)
    total = columns.pop("memory_total_mb", np.full(len(seconds), np.nan))
    # The file's own percentage is rounded down, which would call 5.9% "at or below 5%".
    columns["memory_util_pct"] = 100 * columns["memory_used_mb"] / np.where(total > 0, total, np.nan)
    known = {name: values[~np.isnan(values)] for name, values in columns.items()}
    statistics = {name: _statistics(values) for name, values in known.items() if len(values)}
    memory = "tree_rss_mb" if "tree_rss_mb" in statistics else "memory_used_mb"
    return DeviceSummary(
        name=device_name(device),
        gpu_index=device.index,
        uuid=device.uuid,
        samples=len(seconds),
        statistics=statistics,
        growth=memory_growth(memory, seconds, columns[memory]),
        periods=memory_periods(seconds, columns["memory_util_pct"]),
    )


def _caveats(table: SampleTable, devices: list[DeviceSummary]) -> list[Caveat]:
    caveats = []
    if table.skipped_rows or table.unreadable_cells:
        message = Message("damaged-rows", rows=table.skipped_rows, values=table.unreadable_cells)
        caveats.append(Caveat.of(message))
    seconds = np.frombuffer(table.devices[0].seconds)
    gaps = np.diff(seconds)
    if len(gaps) and gaps.max() > max(5, 5 * _usual_interval(seconds)):
        message = Message("sampling-gap", seconds=float(gaps.max()), start=float(seconds[gaps.argmax()]))
        caveats.append(Caveat.of(message))
    if len(gaps) and gaps.min() < 0:
        message = Message("clock-changed")
        caveats.append(Caveat.of(message))
    if names := [device.name for device in devices if "memory_used_mb" not in device.statistics]:
        message = Message("memory-unsupported", devices=", ".join(names))
        caveats.append(Caveat.of(message))
    return caveats


def _sampling_cost(device: DeviceSamples) -> tuple[float, float]:
    """Return the CPU seconds that sampling took, and the seconds it spanned. Older monitors wrote neither."""
    spent = np.array(device.columns.get(COST_COLUMN, ()))
    if len(known := np.flatnonzero(~np.isnan(spent))) < 2:
        return 0, 0
    first, last = known[0], known[-1]
    return float(spent[last] - spent[first]), device.seconds[last] - device.seconds[first]


def summarize(table: SampleTable, run_id: str, backend: Backend, launch: Launch | None = None) -> Summary:
    """Summarize a run's samples. `table` must have at least one row."""
    devices = [_summarize_device(device) for device in table.devices]
    flags = {device.growth.leak for device in devices}
    leak = True if True in flags else None if None in flags else False
    rates = [device.growth.mb_per_hour for device in devices if device.growth.leak or not leak]
    spent, over = _sampling_cost(table.devices[0])
    return Summary(
        run_id=run_id,
        backend=backend,
        started=datetime.fromtimestamp(table.started_epoch or 0, UTC).isoformat(timespec="milliseconds"),
        seconds=max(device.seconds[-1] for device in table.devices),
        samples=max(device.samples for device in devices),
        memory_growth_mb_per_hour=max((rate for rate in rates if rate is not None), default=None),
        leak=leak,
        devices=devices,
        warnings=[*_caveats(table, devices), *cost_caveats(spent, over, Message("monitor-cost.interval"))],
        monitor_cpu_cores=round(spent / over, 5) if over > 0 else None,
        command=launch.command if launch else None,
        returncode=launch.returncode if launch else None,
    )
