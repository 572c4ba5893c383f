"""A record of the machine at one moment. It holds no user name, host name or path."""

import os
import platform
import subprocess
import sys
from functools import cache
from pathlib import Path

import psutil

from benchseal.schemas.machine import Host

# Variables that change how fast programs run. Beyond these, only what a campaign names is recorded.
SPEED_VARIABLES = (
    "BLIS_NUM_THREADS", "CUBLAS_WORKSPACE_CONFIG", "CUDA_DEVICE_ORDER", "CUDA_LAUNCH_BLOCKING",
    "CUDA_MODULE_LOADING", "CUDA_VISIBLE_DEVICES", "GLIBC_TUNABLES", "GOGC", "GOMAXPROCS",
    "GOMP_CPU_AFFINITY", "KMP_AFFINITY", "LANG", "LC_ALL", "MALLOC_ARENA_MAX", "MALLOC_CONF",
    "MKL_NUM_THREADS", "NUMEXPR_NUM_THREADS", "NVIDIA_TF32_OVERRIDE", "OMP_NUM_THREADS", "OMP_PLACES",
    "OMP_PROC_BIND", "OMP_WAIT_POLICY", "OPENBLAS_CORETYPE", "OPENBLAS_NUM_THREADS",
    "PYTHONDONTWRITEBYTECODE", "PYTHONHASHSEED", "PYTHONMALLOC", "PYTHONOPTIMIZE",
    "PYTORCH_CUDA_ALLOC_CONF", "RAYON_NUM_THREADS", "VECLIB_MAXIMUM_THREADS",
)  # fmt: skip


def snapshot(commit: str | None, dirty: bool | None) -> Host:
    """Describe the machine now, with the project's commit and whether tracked files differ from it."""
    governors = {
        _read(path) for path in Path("/sys/devices/system/cpu/cpufreq").glob("policy*/scaling_governor")
    }
    return Host(
        cpu=_cpu_model(),
        cpus=os.cpu_count(),
        architecture=platform.machine(),
        memory_bytes=psutil.virtual_memory().total,
        system=platform.system(),
        kernel=platform.release(),
        governor=",".join(sorted(governors)) or None,
        load=round(psutil.getloadavg()[0], 2) if os.name == "posix" else None,
        git_commit=commit,
        git_dirty=dirty,
        environment={name: os.environ[name] for name in SPEED_VARIABLES if name in os.environ},
    )


def _read(path: Path) -> str:
    try:
        return path.read_text(encoding="utf-8", errors="replace").strip()
    except OSError:
        return ""


def _output(*argv: str | Path) -> str:
    try:
        done = subprocess.run(argv, stdin=subprocess.DEVNULL, capture_output=True, check=True, timeout=10)
    except (OSError, subprocess.SubprocessError):
        return ""
    return done.stdout.decode("utf-8", "replace")


@cache
def _cpu_model() -> str:
    if sys.platform == "darwin":
        return _output("sysctl", "-n", "machdep.cpu.brand_string").strip() or platform.machine()
    lines = (line.partition(":") for line in _read(Path("/proc/cpuinfo")).splitlines())
    fields = {key.strip(): value.strip() for key, _, value in lines}
    if "model name" not in fields and "CPU part" in fields:  # Arm
        return f"Arm implementer {fields.get('CPU implementer')} part {fields['CPU part']}"
    return fields.get("model name") or platform.processor() or platform.machine()
