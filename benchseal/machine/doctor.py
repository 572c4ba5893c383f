"""Find what on this machine would stop or spoil a measurement, before anything is spent."""

import os
import shutil
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

import psutil

from benchseal.messages import Message
from benchseal.records import Caveat
from benchseal.text import number

_PROC = Path("/proc")
_CPUS = Path("/sys/devices/system/cpu")
_SAVING_GOVERNORS = ("powersave", "conservative", "ondemand")
_LITTLE_DISK_BYTES = 1 << 30
_NO_DISK_BYTES = 16 << 20  # not enough for the samples, the ledger and the report
_PROFILING_CAPABILITIES = 1 << 21 | 1 << 38  # CAP_SYS_ADMIN, CAP_PERFMON
_INSTALL_HINTS = {
    "nvcc": "It comes with the CUDA Toolkit, often in /usr/local/cuda/bin.",
    "compute-sanitizer": "It comes with the CUDA Toolkit, often in /usr/local/cuda/bin.",
    "ncu": "It comes with Nsight Compute, often in /usr/local/cuda/bin.",
    "nsys": "It comes with Nsight Systems, often in /usr/local/cuda/bin.",
    "nvidia-smi": "It comes with the NVIDIA driver.",
}


class Finding(Caveat):
    """A problem with the machine. After a `fatal` one, a run could not complete."""

    fatal: bool = False


def examine(
    *,
    tools: Sequence[str] = (),
    gpu: bool = False,
    counters: bool = False,
    folders: Sequence[Path] = (),
    watch_seconds: float = 0,
) -> list[Finding]:
    """Check the machine, fatal findings first. Without `gpu` and `watch_seconds` it takes milliseconds.

    Args:
        tools: Programs that must be on PATH.
        gpu: Look for a GPU, throttling and neighbours.
        counters: GPU performance counters are needed, as by ncu.
        folders: Where the run will write. They need not exist yet.
        watch_seconds: Measure load and swapping for this long, in place of the kernel's averages.
    """
    findings = [*_check_tools(tools), *_check_disks(folders)]
    for check in (
        _sample_load(watch_seconds) if watch_seconds else _check_load(),
        _check_governor(),
        _check_battery(),
        _check_memory(),
    ):
        with suppress(OSError, psutil.Error):  # a sandbox may hide any of these readings
            findings.extend(check)
    if gpu:
        findings += _check_gpus()
    if counters:
        findings += _check_counters()
    return sorted(findings, key=lambda finding: not finding.fatal)


def has_nvidia_driver() -> bool:
    return (_PROC / "driver/nvidia").exists() or shutil.which("nvidia-smi") is not None


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def _field(path: Path, name: str) -> str | None:
    """Return a value from a file of `name: value` lines."""
    pairs = (line.partition(":") for line in _read(path).splitlines())
    return next((value.strip() for key, _, value in pairs if key == name), None)


def _check_tools(tools: Sequence[str]) -> Iterator[Finding]:
    for tool in dict.fromkeys(tools):
        if shutil.which(tool) is None:
            hint = f" {_INSTALL_HINTS[tool]}" if tool in _INSTALL_HINTS else None
            yield Finding.of(Message("missing-tool", tool=tool, hint=hint), fatal=True)


def _check_disks(folders: Sequence[Path]) -> Iterator[Finding]:
    seen = set()
    for folder in dict.fromkeys(folder.absolute() for folder in folders):
        existing = next((path for path in (folder, *folder.parents) if os.path.exists(path)), folder)
        if not os.path.isdir(existing) or not os.access(existing, os.W_OK | os.X_OK):
            message = Message("not-writable", existing=existing, folder=folder)
            yield Finding.of(message, fatal=True)
        elif (device := existing.stat().st_dev) not in seen:
            seen.add(device)
            usage = shutil.disk_usage(existing)
            if usage.total and usage.free < _LITTLE_DISK_BYTES:  # some network mounts report no size
                message = Message("little-disk", free=usage.free, folder=folder)
                yield Finding.of(message, fatal=usage.free < _NO_DISK_BYTES)


def _busy_finding(cores: float, culprits: str = "") -> Iterator[Finding]:
    total = os.cpu_count() or 1
    if cores >= max(0.5, total / 10):
        message = Message("busy-machine", busy=number(min(cores, total), 2), cores=total, culprits=culprits)
        yield Finding.of(message)


def _check_load() -> Iterator[Finding]:
    """Check for other work, from the kernel's load average and run queue."""
    # The average alone would blame the run that has just ended, and the run queue alone any passing task.
    if fields := _read(_PROC / "loadavg").split():
        # NumPy's threads spin for a while after it is imported.
        ours = sum(") R " in _read(path) for path in _PROC.glob("self/task/*/stat"))
        yield from _busy_finding(min(float(fields[0]), int(fields[3].partition("/")[0]) - max(1, ours)))


def _cpu_seconds() -> dict[psutil.Process, float]:
    return {
        process: times.user + times.system
        for process in psutil.process_iter(["name", "cpu_times"])
        if (times := process.info["cpu_times"]) and process.pid not in (0, os.getpid())
    }


def _sample_load(seconds: float) -> Iterator[Finding]:
    """Check for other work and for swapping, by sampling the machine for `seconds`."""
    before, swap_before = _cpu_seconds(), _swapped_pages()
    machine_before = psutil.cpu_times()
    time.sleep(seconds)
    machine = psutil.cpu_times()
    used = {key: spent - before.get(key, 0) for key, spent in _cpu_seconds().items()}
    top = [key for key in sorted(used, key=used.__getitem__, reverse=True)[:3] if used[key] > seconds / 10]
    names = ", ".join(f"{process.info['name']} (pid {process.pid})" for process in top)
    busy = sum(getattr(machine, f, 0) - getattr(machine_before, f, 0) for f in ("user", "nice", "system"))
    yield from _busy_finding(busy / seconds, f", most of all {names}" if names else "")
    if (pages := _swapped_pages() - swap_before) > 16:
        message = Message("swapping", pages=pages, seconds=seconds)
        yield Finding.of(message)


def _swapped_pages() -> int:
    lines = _read(_PROC / "vmstat").splitlines()
    return sum(int(line.split()[1]) for line in lines if line.startswith(("pswpin ", "pswpout ")))


def _check_governor() -> Iterator[Finding]:
    for policy in sorted(_CPUS.glob("cpufreq/policy*"))[:: max(1, (os.cpu_count() or 1) // 16)]:
        governor = _read(policy / "scaling_governor")
        # Intel's and AMD's own drivers call their ordinary mode "powersave", and follow this preference.
        if governor in _SAVING_GOVERNORS and _read(policy / "energy_performance_preference") != "performance":
            message = Message("power-saving", governor=governor)
            yield Finding.of(message)
            return


def _check_battery() -> Iterator[Finding]:
    battery = psutil.sensors_battery() if hasattr(psutil, "sensors_battery") else None
    if battery is not None and battery.power_plugged is False:
        message = Message("on-battery")
        yield Finding.of(message)


def _check_memory() -> Iterator[Finding]:
    memory = psutil.virtual_memory()
    total, free = (_field(_PROC / "meminfo", name) or "0" for name in ("SwapTotal", "SwapFree"))
    swapped = (int(total.split()[0]) - int(free.split()[0])) * 1024
    # Kernels park a little unused memory in swap on healthy machines.
    if swapped > memory.total / 20:
        message = Message("swap", swapped=swapped, available=memory.available)
        yield Finding.of(message)
    elif memory.available < min(memory.total / 10, 4 << 30):
        message = Message("little-memory", available=memory.available, total=memory.total)
        yield Finding.of(message)


def _check_gpus() -> Iterator[Finding]:
    from benchseal.machine.devices import device_caveats
    from benchseal.machine.gpu import read_devices

    state = read_devices()
    if not state.used_devices():
        message = Message("gpu-not-seen.check", cause=state.problems[0])
        yield Finding.of(message)
    else:
        for caveat in device_caveats({"this check": [state]}):
            yield Finding(code=caveat.code, message=caveat.message, source=caveat.source)


def _check_counters() -> Iterator[Finding]:
    """Check that this process may read the GPU's performance counters."""
    if _field(_PROC / "driver/nvidia/params", "RmProfilingAdminOnly") != "1":
        return
    held, granted = (
        int(_field(_PROC / "self/status", name) or "0", 16) & _PROFILING_CAPABILITIES
        for name in ("CapEff", "CapBnd")
    )
    if not held:
        advice = Message("counters-denied.not-root") if granted else Message("counters-denied.no-capability")
        message = Message("counters-denied", advice=advice)
        yield Finding.of(message, fatal=True)
