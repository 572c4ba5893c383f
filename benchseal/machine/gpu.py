"""Record the GPUs' state and the CUDA tools' versions before and after a phase."""

import os
import re
import shutil
import subprocess
from collections.abc import Mapping
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from pathlib import Path
from typing import Literal

from benchseal.errors import InputError
from benchseal.files import tail
from benchseal.machine.nvml import NoGpuError, cuda_selection, driver_version, open_gpus
from benchseal.machine.smi import read_smi
from benchseal.schemas.machine import DeviceState

TOOLS = ("nvcc", "nsys", "ncu", "compute-sanitizer")
_TIMEOUT_SECONDS = 10
_VERSION = re.compile(r"(?:[Vv]ersion |\bV)(\d+(?:\.\d+)+)")


def read_devices(env: Mapping[str, str] | None = None) -> DeviceState:
    """Return the GPUs' state from NVML, with this process left out of each device's processes."""
    env = os.environ if env is None else env
    try:
        with open_gpus() as gpus:
            driver = driver_version()
            devices = [
                gpu.read(selected=selected, graphics=True)
                for gpu, selected in zip(gpus, cuda_selection(gpus, env), strict=True)
            ]
    except NoGpuError as error:
        return DeviceState(problems=[str(error)])
    for index, device in enumerate(devices):
        if device.processes:
            others = [process for process in device.processes if process.pid != os.getpid()]
            devices[index] = device.model_copy(update={"processes": others})
    problems = []
    if all(device.selected is False for device in devices):
        problems.append(f"CUDA_VISIBLE_DEVICES={env['CUDA_VISIBLE_DEVICES']!r} hides every GPU.")
    return DeviceState(driver=driver, devices=devices, problems=problems)


def record_devices(
    folder: Path, moment: Literal["before", "after"], *, env: Mapping[str, str] | None = None
) -> DeviceState:
    """Save `nvidia-smi -q` as `device-<moment>.txt` in `folder`, and read the devices and tool versions.

    Call it while none of the phase's commands run, since every process on a GPU counts as a neighbour.
    `env` is the whole environment that those commands get, for its PATH and CUDA_VISIBLE_DEVICES.
    A missing GPU or tool is never an error: `problems` says so, and the tool's version is None.
    """
    env = os.environ if env is None else env
    state = read_devices(env)  # first, before the tools wake an idle device
    log = folder / f"device-{moment}.txt"
    programs = [shutil.which(name, path=env.get("PATH")) for name in ("nvidia-smi", *TOOLS)]
    with ThreadPoolExecutor(len(programs)) as pool:
        saving = pool.submit(_save_smi, programs[0], log)
        tools = dict(zip(TOOLS, pool.map(_version, programs[1:]), strict=True))
    problem = saving.result()
    if not state.devices and not problem:
        state = _from_log(log, env) or state
    problems = list(state.problems)
    if problem:
        problems.append(problem)
    problems += [f"`{name} --version` gave no version." for name in TOOLS if tools[name] == "unknown"]
    return state.model_copy(update={"tools": tools, "problems": problems})


def _from_log(log: Path, env: Mapping[str, str]) -> DeviceState | None:
    """Read the devices from a saved log, where nvidia-smi finds NVML and this process does not."""
    try:
        state = read_smi(log)
    except InputError:
        return None
    choices = zip(state.devices, cuda_selection(state.devices, env), strict=True)
    devices = [device.model_copy(update={"selected": selected}) for device, selected in choices]
    return state.model_copy(update={"devices": devices}) if devices else None


def _save_smi(program: str | None, log: Path) -> str | None:
    """Save the output of `nvidia-smi -q`. Return what went wrong, if anything."""
    if program is None:
        return f"nvidia-smi is not on PATH, so {log.name} was not saved."
    try:
        log.parent.mkdir(parents=True, exist_ok=True)
        with log.open("wb") as stream:
            done = subprocess.run(
                [program, "-q"],
                stdin=subprocess.DEVNULL,
                stdout=stream,
                stderr=subprocess.STDOUT,
                timeout=_TIMEOUT_SECONDS,
            )
    except subprocess.TimeoutExpired:
        return f"`nvidia-smi -q` did not answer within {_TIMEOUT_SECONDS} s."
    except OSError as error:
        return f"{log.name} was not saved: {error.strerror}."
    return f"`nvidia-smi -q` exited {done.returncode}: {tail(log, 300)}" if done.returncode else None


def _version(program: str | None) -> str | None:
    if program is None:
        return None
    try:
        return _ask_version(program, os.stat(program).st_ctime_ns)
    except (OSError, subprocess.TimeoutExpired):
        return "unknown"


@cache
def _ask_version(program: str, _changed_ns: int) -> str:
    """Run `program --version`. Cached until the file changes, since it takes time from every phase."""
    done = subprocess.run(
        [program, "--version"], stdin=subprocess.DEVNULL, capture_output=True, timeout=_TIMEOUT_SECONDS
    )
    match = _VERSION.search(done.stdout.decode("utf-8", "replace"))
    return match[1] if match and not done.returncode else "unknown"
