import json
import os
import shutil
import subprocess
import sys
from types import SimpleNamespace

import psutil
import pytest
from standin_nvml import THERMAL, gpu, install, needs_no_gpu
from support import cli, cli_json, linux_only

from benchseal.machine import doctor
from benchseal.machine.doctor import examine

GIB = 1 << 30


@pytest.fixture
def kernel(tmp_path, monkeypatch):
    """A healthy two-core machine whose /proc and /sys a test may fill."""
    monkeypatch.setattr(doctor, "_PROC", tmp_path / "proc")
    monkeypatch.setattr(doctor, "_CPUS", tmp_path / "cpu")
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * GIB, available=8 * GIB))
    monkeypatch.setattr(psutil, "sensors_battery", lambda: None, raising=False)

    def write(files):
        for name, content in files.items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(content, encoding="utf-8")

    return write


def codes(**options):
    return {finding.code: finding.fatal for finding in examine(**options)}


OUR_THREADS = {f"proc/self/task/{tid}/stat": f"{tid} (python) {state} 1" for tid, state in enumerate("RRS")}
POLICY = "cpu/cpufreq/policy0"
ADMIN_ONLY = {"proc/driver/nvidia/params": "ModifyDeviceFiles: 1\nRmProfilingAdminOnly: 1\n"}


@pytest.mark.parametrize(
    ("files", "expected"),
    [
        ({}, {}),
        ({"proc/loadavg": "1.90 1.0 1.0 3/99 7"}, {"busy-machine": False}),
        ({"proc/loadavg": "1.90 1.0 1.0 1/99 7"}, {}),
        ({"proc/loadavg": "0.05 1.0 1.0 3/99 7"}, {}),
        ({"proc/loadavg": "1.90 1.0 1.0 2/99 7", **OUR_THREADS}, {}),
        ({"proc/loadavg": "1.90 1.0 1.0 3/99 7", **OUR_THREADS}, {"busy-machine": False}),
        ({f"{POLICY}/scaling_governor": "powersave\n"}, {"power-saving": False}),
        ({f"{POLICY}/scaling_governor": "performance\n"}, {}),
        (
            {
                f"{POLICY}/scaling_governor": "powersave",
                f"{POLICY}/energy_performance_preference": "performance",
            },
            {},
        ),
        ({"proc/meminfo": "SwapTotal: 4000000 kB\nSwapFree: 1000000 kB"}, {"swap": False}),
        ({"proc/meminfo": "SwapTotal: 4000000 kB\nSwapFree: 3990000 kB"}, {}),
        ({**ADMIN_ONLY, "proc/self/status": "CapEff:\t00000000a80425fb"}, {"counters-denied": True}),
        ({**ADMIN_ONLY, "proc/self/status": "CapEff:\t00000000a82425fb"}, {}),
        ({"proc/driver/nvidia/params": "RmProfilingAdminOnly: 0"}, {}),
    ],
)
def test_kernel_settings(kernel, files, expected):
    kernel(files)
    assert codes(counters=True) == expected


@pytest.mark.parametrize(("granted", "advice"), [("a82425fb", "Run as root"), ("a80425fb", "--user root")])
def test_a_capability_is_never_advised_without_the_user_that_holds_it(kernel, granted, advice):
    kernel({**ADMIN_ONLY, "proc/self/status": f"CapEff:\t0000000000000000\nCapBnd:\t00000000{granted}"})
    assert advice in examine(counters=True)[0].message


def test_little_memory_and_a_battery(kernel, monkeypatch):
    monkeypatch.setattr(psutil, "virtual_memory", lambda: SimpleNamespace(total=16 * GIB, available=GIB))
    monkeypatch.setattr(psutil, "sensors_battery", lambda: SimpleNamespace(power_plugged=False))
    assert codes() == {"little-memory": False, "on-battery": False}


def test_swapping_is_seen_while_watching(kernel, monkeypatch):
    kernel({"proc/vmstat": "pswpin 5\npswpout 5\n"})
    monkeypatch.setattr(doctor.time, "sleep", lambda _: kernel({"proc/vmstat": "pswpin 505\npswpout 5\n"}))
    assert "swapping" in codes(watch_seconds=1)


def test_a_missing_tool_is_fatal_and_comes_first(kernel):
    kernel({f"{POLICY}/scaling_governor": "powersave"})
    first, _ = examine(tools=[sys.executable, "no-such-tool", "no-such-tool"])
    assert (first.code, first.fatal) == ("missing-tool", True)
    assert "no-such-tool" in first.message


@pytest.mark.parametrize(
    ("free", "expected"), [(9 * GIB, {}), (GIB // 2, {"little-disk": False}), (4096, {"little-disk": True})]
)
def test_disk_space_for_a_folder_that_does_not_exist_yet(kernel, tmp_path, monkeypatch, free, expected):
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(total=99 * GIB, free=free))
    assert codes(folders=[tmp_path / "a" / "b"]) == expected
    assert not (tmp_path / "a").exists()


def test_gpu_trouble_warns(kernel, tmp_path, monkeypatch):
    driver = install(tmp_path, monkeypatch)
    assert codes(gpu=True) == {}
    driver.set(gpu(reasons=THERMAL, compute=[4_000_001]))
    assert codes(gpu=True) == {"gpu-throttled": False, "gpu-neighbour": False}


@linux_only
def test_a_real_busy_process_is_named(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 1)
    with subprocess.Popen(["sh", "-c", "while :; do :; done"]) as hog:
        try:
            # The machine may be crowded enough for others to be named in its place.
            assert any(
                f"pid {hog.pid}" in finding.message
                for _ in range(40)
                for finding in examine(watch_seconds=0.3)
            )
        finally:
            hog.kill()


def test_warnings_leave_the_exit_code_at_zero(tmp_path):
    needs_no_gpu()
    result = cli_json("doctor", "--gpu", cwd=tmp_path)
    assert result["ok"]
    assert {"gpu-not-seen", "missing-tool"} <= {finding["code"] for finding in result["findings"]}
    assert list(tmp_path.iterdir()) == []


def test_a_fatal_finding_exits_one(tmp_path):
    (tmp_path / "file").touch()
    done = cli("doctor", "--store", tmp_path / "file" / "store", "--json", expect=1)
    assert json.loads(done.stdout)["findings"][0]["code"] == "not-writable"


def test_a_campaign_is_checked_with_its_overrides(tmp_path):
    campaign = 'name = "x"\n[vars]\nprogram = "python"\n[variants.a]\ncommand = "{program} -V"\n'
    (tmp_path / "c.toml").write_text(campaign, encoding="utf-8")
    assert cli_json("doctor", "c.toml", cwd=tmp_path)["ok"]
    assert "no-such" in cli("doctor", "c.toml", "--set", "program=no-such", cwd=tmp_path, expect=2).stderr
