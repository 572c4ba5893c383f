"""What a sanitizer or a profiler reported."""

from typing import Literal

from pydantic import Field

from benchseal.records import Record

MAX_FINDINGS = 20
MAX_KERNELS = 50

Status = Literal["clean", "findings", "recorded", "unavailable"]


class Kernel(Record):
    """One kernel over all of its launches. `metrics` are means per launch, in base units."""

    name: str
    launches: int
    total_ns: float | None = None
    mean_ns: float | None = None
    grid: str | None = None
    block: str | None = None
    metrics: dict[str, float] = Field(default_factory=dict)


class EvidenceReading(Record):
    """What a tool's output says.

    `clean` and `recorded` need proof that the tool did its job; without it the status is `unavailable`.
    The counts cover the whole output. `findings` holds the first distinct ones and `kernels` the costliest.
    """

    format: str
    status: Status
    errors: int = 0
    warnings: int = 0
    findings: list[str] = Field(default_factory=list)
    kernels: list[Kernel] = Field(default_factory=list)
    kernels_omitted: int = 0
    problems: list[str] = Field(default_factory=list)

    @property
    def ok(self) -> bool:
        return self.status in ("clean", "recorded")
