import os
import subprocess
import sys

import pynvml
import pytest
from standin_nvml import IDLE, POWER_CAP, THERMAL, gpu, install, needs_no_gpu, uuid
from support import posix_only, tool

from benchseal.machine.devices import device_caveats
from benchseal.machine.gpu import read_devices, record_devices
from benchseal.machine.nvml import cuda_selection
from benchseal.schemas.machine import Device, DeviceState, GpuProcess


def state(driver="580.1", **fields):
    device = Device(**{"index": 0, "uuid": "GPU-a", "throttle_reasons": [], "processes": [], **fields})
    return DeviceState(driver=driver, devices=[device])


def messages(states):
    return {caveat.code: caveat.message for caveat in device_caveats(states)}


def test_the_state_is_read_through_nvml_and_the_log_is_saved(tmp_path, monkeypatch):
    busy = gpu(reasons=THERMAL, compute=[os.getpid(), 4_000_001], graphics=[4_000_001, 4_000_002])
    install(tmp_path, monkeypatch, gpu(), busy)
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    found = record_devices(tmp_path / "pilot", "before")
    assert "NVSMI LOG" in (tmp_path / "pilot" / "device-before.txt").read_text(encoding="utf-8")
    assert (found.driver, found.problems, found.used_uuids()) == ("580.1", [], [uuid(1)])
    device = found.devices[1]
    assert (device.sm_clock_mhz, device.memory_clock_mhz, device.temperature_c) == (1500, 2600, 50)
    assert (device.memory_used_mb, device.memory_total_mb, device.power_w) == (1024, 8192, 120.5)
    assert device.throttle_reasons == ["sw_thermal_slowdown"]
    assert [(p.pid, p.kind) for p in device.processes] == [(4_000_001, "compute"), (4_000_002, "graphics")]
    assert DeviceState.model_validate(found.document()) == found


def test_an_old_driver_and_unsupported_fields_still_read(tmp_path, monkeypatch):
    blind = gpu(used_mb=None, reasons=None, compute=None, milliwatts=None)
    install(tmp_path, monkeypatch, gpu(old=1, reasons=POWER_CAP), blind, gpu(reasons=IDLE | POWER_CAP))
    found = read_devices()
    old, unsupported, idle = found.devices
    assert (old.memory_used_mb, old.throttle_reasons) == (1024, ["sw_power_cap"])
    assert (unsupported.memory_used_mb, unsupported.throttle_reasons, unsupported.processes) == (None,) * 3
    assert (idle.idle, idle.throttle_reasons) == (True, [])
    assert set(messages({"pilot": [found]})) == {"gpu-throttled", "gpu-unchecked"}


def listings(*versions):
    return [f"nvmlDeviceGet{kind}RunningProcesses_v{n}" for kind in ("Compute", "Graphics") for n in versions]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("removed", "pids"),
    [
        ([*listings(3), "nvmlDeviceGetCurrentClocksEventReasons", "nvmlDeviceGetMemoryInfo_v2"], [7, 8]),
        (["nvmlDeviceGetTemperature", "nvmlDeviceGetCurrentClocksThrottleReasons"], [7, 8]),
        (listings(2, 3), None),
    ],
    ids=["older", "newer", "oldest"],
)
def test_a_driver_that_lacks_a_function_is_read_another_way(tmp_path, monkeypatch, removed, pids):
    install(tmp_path, monkeypatch, gpu(reasons=THERMAL, compute=[7], graphics=[8])).remove(*removed)
    script = "from benchseal.machine.gpu import read_devices; print(read_devices().model_dump_json())"
    (device,) = DeviceState.model_validate_json(
        subprocess.check_output([sys.executable, "-c", script])
    ).devices
    assert (device.processes and [process.pid for process in device.processes]) == pids
    assert (device.temperature_c, device.memory_used_mb) == (50, 1024)
    assert device.throttle_reasons == ["sw_thermal_slowdown"]


def test_a_function_that_nvidia_ml_py_has_dropped_is_no_error(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    for name in ("nvmlDeviceGetTemperature", "nvmlDeviceGetPowerUsage"):
        monkeypatch.delattr(pynvml, name)
    (device,) = read_devices().devices
    assert (device.temperature_c, device.power_w) == (50, None)


def test_a_clock_reason_that_is_new_is_recorded_and_not_called_a_slowdown(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, gpu(reasons=0x400 | 0x100 | 0x2))
    found = read_devices()
    assert found.devices[0].throttle_reasons == ["unknown_0x400"]
    (caveat,) = device_caveats({"pilot": [found]})
    assert (caveat.code, "unknown_0x400" in caveat.message) == ("gpu-unknown-reason", True)


def test_no_gpu_is_a_problem_and_not_an_error(tmp_path):
    needs_no_gpu()
    found = record_devices(tmp_path, "after", env={"PATH": str(tmp_path)})
    assert found.devices == []
    assert found.tools == {"nvcc": None, "nsys": None, "ncu": None, "compute-sanitizer": None}
    assert "No NVIDIA GPU" in messages({"pilot": [found]})["gpu-not-seen"]


def test_the_log_stands_in_when_nvml_cannot_be_used(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    monkeypatch.delenv("STANDIN_NVML")
    assert record_devices(tmp_path, "before").used_uuids() == [uuid(0)]


def test_hiding_every_gpu_is_reported(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    found = read_devices({"CUDA_VISIBLE_DEVICES": ""})
    assert "hides every GPU" in messages({"pilot": [found]})["gpu-not-seen"]


@posix_only
def test_broken_tools_are_named(tmp_path):
    scripts = {
        "nvidia-smi": "echo no driver; exit 9",
        "ncu": "exit 1",
        "nsys": "echo NVIDIA Nsight Systems version 2025.3.2.474-253236389321v0",
    }
    for name, body in scripts.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{body}\n", encoding="utf-8")
        (tmp_path / name).chmod(0o755)
    found = record_devices(tmp_path, "before", env={"PATH": str(tmp_path)})
    assert (found.tools["nsys"], found.tools["ncu"]) == ("2025.3.2.474", "unknown")
    assert "`nvidia-smi -q` exited 9: no driver" in found.problems


@pytest.mark.slow
@pytest.mark.parametrize("name", ["nvcc", "ncu", "compute-sanitizer"])
def test_the_real_tools_give_their_versions(tmp_path, name):
    tool(name)
    assert int(record_devices(tmp_path, "before").tools[name].partition(".")[0]) >= 10


@pytest.mark.parametrize(
    ("names", "setting", "order", "expected"),
    [
        ("AAA", None, "", [True, True, True]),
        ("AAA", "", "", [False, False, False]),
        ("AAA", "2,0", "", [True, False, True]),
        ("AAA", "0,-1,1", "", [True, False, False]),
        ("AAA", "7,1", "", [False, False, False]),
        ("ABA", "1", "", [None, None, None]),
        ("ABA", "1", "PCI_BUS_ID", [False, True, False]),
        ("ABA", "GPU-bbb", "", [False, True, False]),
        ("ABA", "GPU-", "", [False, False, False]),
        ("AAA", "MIG-1234", "", [None, None, None]),
    ],
)
def test_cuda_visible_devices_is_read_as_cuda_reads_it(names, setting, order, expected):
    devices = [Device(index=index, uuid=uuid(index), name=name) for index, name in enumerate(names)]
    env = {"CUDA_DEVICE_ORDER": order} | ({} if setting is None else {"CUDA_VISIBLE_DEVICES": setting})
    assert cuda_selection(devices, env) == expected


def test_a_quiet_device_and_trouble_on_an_unused_one_give_no_warning():
    unused = state(selected=False, uuid="GPU-b", throttle_reasons=["hw_slowdown"]).devices
    assert device_caveats({"a": [state(), DeviceState(devices=[*state().devices, *unused])]}) == []


def test_each_kind_of_trouble_is_one_warning_that_names_its_phases():
    hot = state(throttle_reasons=["sw_thermal_slowdown"])
    shared = state("590.2", processes=[GpuProcess(pid=7, name="trainer")])
    states = {"pilot": [hot, hot], "measurement-a": [hot], "measurement-b": [shared]}
    found = messages(states)
    assert len(device_caveats(states)) == 3
    assert "GPU-a was slowed by heat in pilot, measurement-a." in found["gpu-throttled"]
    assert "trainer (pid 7) in measurement-b" in found["gpu-neighbour"]
    assert "580.1 in pilot, measurement-a; 590.2 in measurement-b" in found["gpu-driver-changed"]
