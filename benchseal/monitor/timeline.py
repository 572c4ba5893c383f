"""The sampled columns as short series, ready to draw."""

from pathlib import Path
from typing import NamedTuple

from benchseal.monitor.csv_reader import DeviceSamples, read_table
from benchseal.monitor.settings import Backend, csv_name
from benchseal.records import DamagedError, Record


class Column(NamedTuple):
    """How a column is drawn. `chart` is the title that columns drawn together share, and `line` its label."""

    chart: str
    line: str
    unit: str


COLUMNS: dict[Backend, dict[str, Column]] = {
    "host": {
        "tree_rss_mb": Column("Memory of the watched processes", "", "MiB"),
        "memory_used_mb": Column("Memory of the machine", "in use", "MiB"),
        "swap_used_mb": Column("Memory of the machine", "swap", "MiB"),
        "tree_cpu_cores": Column("CPU", "watched processes", "cores"),
        "outside_cpu_cores": Column("CPU", "other programs", "cores"),
        "cpu_cores": Column("CPU", "whole machine", "cores"),
        "stolen_cpu_cores": Column("CPU", "taken by the hypervisor", "cores"),
        "tree_read_mb_s": Column("Storage I/O", "read", "MiB/s"),
        "tree_write_mb_s": Column("Storage I/O", "written", "MiB/s"),
        "tree_processes": Column("Watched processes", "", ""),
    },
    "gpu": {
        "memory_used_mb": Column("GPU memory", "", "MiB"),
        "gpu_util_pct": Column("GPU utilisation", "", "%"),
        "sm_clock_mhz": Column("SM clock", "", "MHz"),
        "temperature_c": Column("GPU temperature", "", "°C"),
        "power_w": Column("GPU power", "", "W"),
    },
}


class Track(Record):
    """One column of one device. A point is (seconds since the monitor's start, value or None).

    A rate is the average over the stretch that ends at its point. Tracks that share a `chart` share a unit.
    """

    backend: Backend
    column: str
    chart: str
    name: str
    unit: str
    points: list[tuple[float, float | None]]


class Timeline(Record):
    """A monitor's samples, reduced to as many points as a chart needs."""

    seconds: float
    tracks: list[Track]

    def charts(self) -> dict[str, list[Track]]:
        """Group the tracks by the title of their chart."""
        charts: dict[str, list[Track]] = {}
        for track in self.tracks:
            charts.setdefault(track.chart, []).append(track)
        return charts


def device_name(device: DeviceSamples) -> str:
    return "host" if device.index is None else f"GPU {device.index}"


def timeline_of(tables: dict[Backend, list[DeviceSamples]], points: int) -> Timeline:
    """Return the timeline of each backend's samples, with at most `points` a track."""
    from benchseal.output.pages import downsample  # brings Jinja, which sampling does not need

    tracks = []
    for backend, devices in tables.items():
        for column, (chart, line, unit) in COLUMNS[backend].items():
            for device in (device for device in devices if column in device.columns):
                kept = downsample(device.seconds, device.columns[column], points)
                if any(value is not None for _, value in kept):
                    name = line if backend == "host" else device_name(device)
                    tracks.append(
                        Track(backend=backend, column=column, chart=chart, name=name, unit=unit, points=kept)
                    )
    return Timeline(seconds=max((track.points[-1][0] for track in tracks), default=0), tracks=tracks)


def read_timeline(folder: Path, points: int = 300) -> Timeline:
    """Read what a monitor wrote in `folder`, with at most `points` a track and every peak kept.

    A missing or unreadable file and a column that is blank throughout give no track.
    """
    tables = {}
    for backend, columns in COLUMNS.items():
        try:
            tables[backend] = read_table(folder / csv_name(backend), columns).devices
        except (OSError, DamagedError):
            continue
    return timeline_of(tables, points)
