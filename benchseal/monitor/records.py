"""What `summary.json` holds."""

from typing import Literal

from benchseal.monitor.settings import Backend
from benchseal.records import Caveat, Record, Versioned


class Statistics(Record):
    """The distribution of one column's values."""

    samples: int
    min: float
    max: float
    mean: float
    p50: float
    p95: float


class Period(Record):
    """A stretch with memory at or above 95% (`high`) or at or below 5% (`low`)."""

    kind: Literal["high", "low"]
    start_seconds: float
    end_seconds: float
    samples: int
    extreme_pct: float


class Growth(Record):
    """The trend of one memory column after warm-up, or on its plateau. None: the samples cannot tell."""

    column: str
    mb_per_hour: float | None
    leak: bool | None
    reason: str


class DeviceSummary(Record):
    """The figures of one GPU, or of the host. `statistics` is keyed by column."""

    name: str
    gpu_index: int | None
    uuid: str | None
    samples: int
    statistics: dict[str, Statistics]
    growth: Growth
    periods: list[Period]


class Launch(Record):
    """`command.json`: what `monitor run` ran, with secrets masked. `returncode` is None until it ends."""

    command: list[str]
    returncode: int | None = None


class Summary(Versioned):
    """The content of `summary.json`.

    `leak` is true if any device leaks, and the growth rate is that of the fastest-growing such device.
    `monitor_cpu_cores` is what sampling itself used. `command` and `returncode` are those of `monitor run`.
    """

    run_id: str
    backend: Backend
    started: str
    seconds: float
    samples: int
    memory_growth_mb_per_hour: float | None
    leak: bool | None
    devices: list[DeviceSummary]
    warnings: list[Caveat]
    monitor_cpu_cores: float | None = None
    command: list[str] | None = None
    returncode: int | None = None


class Bundle(Record):
    """A finalized run. `path` is the folder with the CSV, `summary.json` and `report.html`."""

    path: str
    summary: Summary
