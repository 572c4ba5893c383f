"""A stand-in for NVIDIA's driver library and nvidia-smi, for machines with no GPU.

The real nvidia-ml-py calls this small C library, so its structures and errors are exercised. The devices
come from a file that is read at every call: a test can change them while a monitor runs.

    driver = standin_nvml.install(tmp_path, monkeypatch, gpu(), gpu(reasons=THERMAL))

That serves this process and its children until the test ends. It proves nothing about a real driver.
"""

import ctypes
import os
import subprocess
import sys

import pytest
from support import tool

IDLE, POWER_CAP, THERMAL = 0x1, 0x4, 0x20

_SOURCE = r"""
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
enum { OK = 0, BAD_ARGUMENT = 2, NOT_SUPPORTED = 3, TOO_SMALL = 7, NO_DRIVER = 9 };
typedef unsigned long long u64;

/* The rest of the line that starts "DEVICE KEY ". Device 0 is the system; a handle is its index plus 1. */
static int text(long device, const char *key, char *out, unsigned size) {
    const char *path = getenv("STANDIN_NVML");
    FILE *file = path ? fopen(path, "r") : NULL;
    if (!file) return NO_DRIVER;
    char line[512], start[64];
    int status = NOT_SUPPORTED, length = snprintf(start, sizeof start, "%ld %s ", device, key);
    while (status && fgets(line, sizeof line, file))
        if (!strncmp(line, start, length)) {
            line[strcspn(line, "\n")] = 0;
            snprintf(out, size, "%s", line + length);
            status = OK;
        }
    fclose(file);
    return status;
}
static int big(long device, const char *key, u64 *out) {
    char value[32];
    int status = text(device, key, value, sizeof value);
    if (!status) *out = strtoull(value, NULL, 10);
    return status;
}
static int small(long device, const char *key, unsigned *out) {
    u64 value = 0;
    int status = big(device, key, &value);
    *out = value;
    return status;
}
struct process { unsigned pid; u64 memory; unsigned gpu_instance, compute_instance; };
static int processes(long device, const char *key, unsigned *count, struct process *out) {
    char list[256];
    int status = text(device, key, list, sizeof list);
    if (status) return status;
    unsigned room = *count, pid;
    *count = 0;
    for (char *next = list; (pid = strtoul(next, &next, 10)); ++*count)
        if (*count < room) out[*count] = (struct process){pid, 64 << 20, ~0u, ~0u};
    return *count > room ? TOO_SMALL : OK;
}

int nvmlDeviceGetCount_v2(unsigned *out) { return small(0, "count", out); }
int nvmlInitWithFlags(unsigned flags) { unsigned count; return nvmlDeviceGetCount_v2(&count); }
int nvmlShutdown(void) { return OK; }
const char *nvmlErrorString(int status) { return "Stand-in error"; }
int nvmlSystemGetDriverVersion(char *out, unsigned size) { return text(0, "driver", out, size); }
int nvmlDeviceGetHandleByIndex_v2(unsigned index, long *out) { *out = index + 1; return OK; }
int nvmlDeviceGetUUID(long d, char *out, unsigned size) { return text(d, "uuid", out, size); }
int nvmlDeviceGetName(long d, char *out, unsigned size) { return text(d, "name", out, size); }
int nvmlDeviceGetPowerUsage(long d, unsigned *out) { return small(d, "milliwatts", out); }
int nvmlDeviceGetTemperature(long d, int sensor, unsigned *out) { return small(d, "temperature", out); }
int nvmlDeviceGetTemperatureV(long d, unsigned *out) { return small(d, "temperature", out + 2); }
int nvmlDeviceGetUtilizationRates(long d, unsigned *out) { return small(d, "utilization", out); }
int nvmlDeviceGetMaxClockInfo(long d, int kind, unsigned *out) { return small(d, "max_sm_clock", out); }
int nvmlDeviceGetClockInfo(long d, int kind, unsigned *out) {
    return kind == 1 ? small(d, "sm_clock", out) : kind == 2 ? small(d, "memory_clock", out) : BAD_ARGUMENT;
}
int nvmlDeviceGetCurrentClocksThrottleReasons(long d, u64 *out) { return big(d, "reasons", out); }
int nvmlDeviceGetCurrentClocksEventReasons(long d, u64 *out) {
    return big(d, "old", out) ? big(d, "reasons", out) : NOT_SUPPORTED;
}
int nvmlDeviceGetMemoryInfo(long d, u64 *out) { /* total, free, used */
    int status = big(d, "total_mb", out) ?: big(d, "used_mb", out + 2);
    out[0] <<= 20, out[2] <<= 20;
    return status;
}
int nvmlDeviceGetMemoryInfo_v2(long d, u64 *out) { /* version, total, reserved, free, used */
    int status = !big(d, "old", out + 2) ? NOT_SUPPORTED : big(d, "total_mb", out + 1);
    status = status ?: big(d, "used_mb", out + 4);
    out[1] <<= 20, out[4] <<= 20;
    return status;
}
int nvmlDeviceGetComputeRunningProcesses_v3(long d, unsigned *count, struct process *out) {
    return processes(d, "compute", count, out);
}
int nvmlDeviceGetGraphicsRunningProcesses_v3(long d, unsigned *count, struct process *out) {
    return processes(d, "graphics", count, out);
}
int nvmlDeviceGetComputeRunningProcesses_v2(long d, unsigned *count, struct process *out) {
    return processes(d, "compute", count, out);
}
int nvmlDeviceGetGraphicsRunningProcesses_v2(long d, unsigned *count, struct process *out) {
    return processes(d, "graphics", count, out);
}
"""

_LOG = """
==============NVSMI LOG==============

Driver Version        : {driver}
Attached GPUs         : {count}
"""
_LOG_GPU = """GPU 00000000:0{index}:00.0
    Product Name      : {name}
    GPU UUID          : {uuid}
    Processes         : None
"""


def gpu(**changes):
    """A healthy, unshared device. A field set to None is unsupported; `old=1` has only the older calls."""
    return {
        "name": "Stand-in GPU",
        "used_mb": 1024,
        "total_mb": 8192,
        "utilization": 40,
        "temperature": 50,
        "milliwatts": 120500,
        "sm_clock": 1500,
        "max_sm_clock": 1980,
        "memory_clock": 2600,
        "reasons": 0,
        "compute": [],
        "graphics": [],
        **changes,
    }


def uuid(index):
    return "GPU-" + "-".join(f"{index + 10:x}" * length for length in (8, 4, 4, 4, 12))


class Driver:
    def __init__(self, folder):
        self.folder = folder

    def remove(self, *functions):
        """Build the library again without these, for processes that start from now on."""
        (self.folder / "libnvidia-ml.so.1").unlink()
        _compile(self.folder, *(f"-D{name}=removed_{name}" for name in functions))

    def set(self, *devices, driver="580.1"):
        """Replace the devices, at once for every reader."""
        lines = [f"0 count {len(devices)}", f"0 driver {driver}"]
        log = _LOG.format(driver=driver, count=len(devices))
        for index, device in enumerate(devices):
            fields = {"uuid": uuid(index), **device}
            log += _LOG_GPU.format(index=index, **fields)
            for key, value in fields.items():
                if value is not None:
                    shown = " ".join(map(str, value)) if isinstance(value, list) else value
                    lines.append(f"{index + 1} {key} {shown}")
        (self.folder / "smi.txt").write_text(log, encoding="utf-8")
        (self.folder / "next").write_text("\n".join(lines) + "\n", encoding="utf-8")
        (self.folder / "next").replace(self.folder / "state")


_built = []


def _compile(folder, *flags):
    command = [tool("gcc"), *flags, "-shared", "-fPIC", "-Wl,-soname,libnvidia-ml.so.1", "-x", "c", "-", "-o"]
    subprocess.run([*command, folder / "libnvidia-ml.so.1"], input=_SOURCE.encode(), check=True)


def _library(folder):
    if not _built:
        _compile(folder)
        _built.append((folder / "libnvidia-ml.so.1").read_bytes())
        # Once loaded, it answers to its soname. Outside a test that installed it, it reports no driver.
        ctypes.CDLL(str(folder / "libnvidia-ml.so.1"))
    else:
        (folder / "libnvidia-ml.so.1").write_bytes(_built[0])


def needs_no_gpu():
    """Skip where a real driver would answer."""
    if os.path.exists("/proc/driver/nvidia") or os.path.exists("/dev/dxg"):
        pytest.skip("a real NVIDIA driver is present")


def install(tmp_path, monkeypatch, *devices, driver="580.1"):
    """Give this test these devices, by default one, and return the `Driver` that changes them."""
    if sys.platform != "linux":
        pytest.skip("the stand-in driver is built for Linux")
    needs_no_gpu()
    folder = tmp_path / "standin-driver"
    folder.mkdir()
    _library(folder)
    (folder / "nvidia-smi").write_text('#!/bin/sh\nexec cat "${0%/*}/smi.txt"\n', encoding="utf-8")
    (folder / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("STANDIN_NVML", str(folder / "state"))
    monkeypatch.setenv("LD_LIBRARY_PATH", str(folder), prepend=os.pathsep)
    monkeypatch.setenv("PATH", str(folder), prepend=os.pathsep)
    for name in ("CUDA_VISIBLE_DEVICES", "CUDA_DEVICE_ORDER", "GPU_MONITOR_DEVICES"):
        monkeypatch.delenv(name, raising=False)
    standin = Driver(folder)
    standin.set(*(devices or [gpu()]), driver=driver)
    return standin
