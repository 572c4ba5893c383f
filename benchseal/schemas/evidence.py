"""What a sanitizer or a profiler reported."""

from typing import Literal

from pydantic import Field

from benchseal.records import Record

MAX_FINDINGS = 20
MAX_KERNELS = 50

Status = Literal["clean", "findings", "recorded", "unavailable"]


class Kernel(Record):
    """One GPU kernel over all of its launches."""

    name: str
    """The kernel's name."""
    launches: int
    """How often it ran."""
    total_ns: float | None = None
    """Its time in all."""
    mean_ns: float | None = None
    """Its time a launch."""
    grid: str | None = None
    """From ncu: its grid's size."""
    block: str | None = None
    """From ncu: its block's size."""
    metrics: dict[str, float] = Field(default_factory=dict)
    """From ncu: [means per launch](evidence.md#kernel-tables), in base units."""


class EvidenceReading(Record):
    """What a tool's output says.

    `clean` and `recorded` need proof that the tool did its job; without it the status is `unavailable`.
    The counts cover the whole output. `findings` holds the first distinct ones and `kernels` the costliest.
    """

    format: str
    """The tool that wrote it."""
    status: Status
    """One of the [statuses of evidence](evidence.md#statuses)."""
    errors: int = 0
    """The number of errors in the whole output."""
    warnings: int = 0
    """The number of warnings."""
    findings: list[str] = Field(default_factory=list)
    """The first 20 distinct findings."""
    kernels: list[Kernel] = Field(default_factory=list)
    """The 50 costliest kernels."""
    kernels_omitted: int = 0
    """How many more there are."""
    problems: list[str] = Field(default_factory=list)
    """Why the tool may not have done its job."""

    @property
    def ok(self) -> bool:
        return self.status in ("clean", "recorded")
