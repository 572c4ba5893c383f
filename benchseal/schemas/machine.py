"""The stored state of the machine and of its GPUs."""

from collections.abc import Sequence
from typing import Literal

from pydantic import Field

from benchseal.records import Record

# The driver's reasons for lowering a GPU's clocks that are known to slow work down.
THROTTLE_REASONS = frozenset(
    [
        "sw_power_cap",
        "hw_slowdown",
        "sync_boost",
        "sw_thermal_slowdown",
        "hw_thermal_slowdown",
        "hw_power_brake_slowdown",
    ]
)


class Host(Record):
    """The machine at one moment. A figure is null where the system does not give it."""

    cpu: str
    """The processor's model."""
    cpus: int | None
    """The number of CPUs."""
    architecture: str
    """Such as `x86_64`."""
    memory_bytes: int
    """Its memory."""
    system: str
    """The operating system."""
    kernel: str
    """The kernel's release."""
    governor: str | None
    """The CPU frequency governor."""
    load: float | None
    """The one-minute load average."""
    git_commit: str | None
    """The commit that the campaign's folder had checked out."""
    git_dirty: bool | None
    """Whether tracked files differed from it."""
    environment: dict[str, str]
    """Those environment variables that are known to affect speed."""

    @property
    def hardware(self) -> str:
        return f"{self.cpu}, {self.cpus or '?'} CPUs, {round(self.memory_bytes / 2**30)} GiB"

    def hardware_with(self, gpus: Sequence[str]) -> str:
        """Name the GPUs, as in `2 × NVIDIA H100`, and then the host."""
        cards = [f"{gpus.count(each)} × {each}".removeprefix("1 × ") for each in dict.fromkeys(gpus)]
        return ", ".join([*cards, self.hardware])


class GpuProcess(Record):
    """A process on a GPU. Inside a container `pid` may be the host's, and then there is no `name`."""

    pid: int
    name: str | None = None
    kind: Literal["compute", "graphics"] = "compute"
    memory_mb: int | None = None

    def describe(self) -> str:
        return f"{self.name} (pid {self.pid})" if self.name else f"pid {self.pid}"


class Device(Record):
    """One GPU. None means that the device, its driver or the file does not say."""

    index: int
    uuid: str | None = None
    name: str | None = None
    sm_clock_mhz: int | None = None
    max_sm_clock_mhz: int | None = None
    memory_clock_mhz: int | None = None
    temperature_c: int | None = None
    power_w: float | None = None
    utilization_pct: int | None = None
    memory_used_mb: int | None = None
    memory_total_mb: int | None = None
    idle: bool | None = None
    throttle_reasons: list[str] | None = None
    processes: list[GpuProcess] | None = None
    selected: bool | None = None
    """Whether CUDA_VISIBLE_DEVICES lets a program use it."""

    def describe(self) -> str:
        return self.uuid or f"GPU {self.index}"


class DeviceState(Record):
    """Every GPU at one moment. `problems` says what could not be read."""

    driver: str | None = None
    tools: dict[str, str | None] = Field(default_factory=dict)
    devices: list[Device] = Field(default_factory=list)
    problems: list[str] = Field(default_factory=list)

    def used_devices(self) -> list[Device]:
        """The devices that a program may have used: all but those known to be hidden from it."""
        return [device for device in self.devices if device.selected is not False]

    def used_names(self) -> list[str]:
        return [device.name or device.describe() for device in self.used_devices()]

    def used_uuids(self) -> list[str]:
        return [device.uuid for device in self.used_devices() if device.uuid]
