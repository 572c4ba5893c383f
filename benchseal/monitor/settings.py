"""The monitor's settings and folder layout, as existing stability suites know them."""

import math
import os
from pathlib import Path
from typing import Literal

from benchseal.errors import InputError

Backend = Literal["gpu", "host"]

CURRENT_RUN_FILE = "current_run_id"
LAUNCH_FILE = "command.json"
_SHORTEST_INTERVAL = 0.01
_LONGEST_INTERVAL = 86400


def _setting(name: str) -> tuple[str, str] | None:
    """Return the variable that is set, and its value. An empty one counts as unset, as in a shell script."""
    variables = (f"RESOURCE_MONITOR_{name}", f"GPU_MONITOR_{name}")
    return next(((key, os.environ[key]) for key in variables if os.environ.get(key)), None)


def _seconds(source: str, value: object, least: float) -> float:
    try:
        seconds = float(str(value))
    except ValueError:
        seconds = math.nan
    if not least <= seconds <= _LONGEST_INTERVAL:
        raise InputError(
            f"{source} is {value!r}. Give seconds from {least:g} to {_LONGEST_INTERVAL}, such as 5."
        )
    return seconds


def backend(given: str | None) -> Backend:
    """Return the given backend, or else the environment's, or else `gpu`."""
    name = given or os.environ.get("RESOURCE_MONITOR_BACKEND") or "gpu"
    if name not in ("gpu", "host"):
        raise InputError(
            f"There is no monitor backend {name!r}. Choose gpu, or host for CPU, memory and I/O."
        )
    return "gpu" if name == "gpu" else "host"


def data_root(given: Path | str | None) -> Path:
    """Return the folder for runs and bundles: the given one, the environment's, or the default."""
    _, default = _setting("DATA_ROOT") or ("", "gpu_monitor_data")
    return Path(given or default).expanduser().absolute()


def interval(given: float | None) -> float:
    """Return the seconds between samples: those given, the environment's, or 5."""
    source, value = ("The interval", given) if given is not None else _setting("INTERVAL") or ("", 5)
    return _seconds(source, value, _SHORTEST_INTERVAL)


def log_interval(given: float | None) -> float:
    """Return the seconds between echoed rows: those given, the environment's, or 15. It is at least 1."""
    source, value = ("The log interval", given) if given is not None else _setting("LOG_INTERVAL") or ("", 15)
    return max(1, _seconds(source, value, 0))


def devices(given: str | None) -> str:
    """Return the GPUs to sample: those given, the environment's, or `all`."""
    return given or os.environ.get("GPU_MONITOR_DEVICES") or "all"


def csv_name(backend: Backend) -> str:
    return f"{backend}_metrics.csv"


def shim_path() -> Path:
    """Return the path of `resource_monitor.sh`, for callers that run the monitor as a script."""
    return Path(__file__).with_name("resource_monitor.sh")
