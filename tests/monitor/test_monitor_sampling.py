import csv
import json
import os
import signal
import subprocess
import sys
import time

import psutil
import pytest
from standin_nvml import THERMAL, gpu, install, needs_no_gpu, uuid
from support import linux_only, posix_only, wait_until

from benchseal.errors import InputError, OperationError
from benchseal.machine import nvml
from benchseal.monitor import (
    PhaseMonitor,
    ResourceMonitor,
    phase_monitor,
    process_tree,
    read_timeline,
    run_monitored,
    settings,
)
from benchseal.monitor.host_sampler import CpuUsage, HostSampler
from benchseal.monitor.process_tree import ProcessTree
from benchseal.monitor.recorder import newest_rows

BURN = "import time\nwhile time.process_time() < {}: pass"


def rows(path):
    return list(csv.DictReader(path.read_text(encoding="utf-8").splitlines())) if path.exists() else []


def more_rows(path, count):
    wanted = len(rows(path)) + count
    wait_until(lambda: len(rows(path)) >= wanted)


def codes(monitor):
    return [
        caveat.code for caveat in monitor.caveats() if caveat.code not in ("outside-load", "monitor-cost")
    ]


@linux_only
def test_children_that_come_and_go_are_counted_exactly_once():
    script = 'for i in 1 2 3; do "$0" -c "$1"; done & for i in $(seq 400); do /bin/true; done; wait'
    child = subprocess.Popen(["sh", "-c", f"read go; {script}", sys.executable, BURN.format(0.2)], stdin=-1)
    tree = ProcessTree(child.pid)
    child.stdin.close()
    counted, most = 0, 0
    while True:
        ended = os.waitid(os.P_PID, child.pid, os.WEXITED | os.WNOWAIT | os.WNOHANG)
        usage = tree.read()
        counted, most = counted + usage.cpu_seconds, max(most, usage.processes)
        if ended:
            break
        time.sleep(0.01)
    by_the_kernel = sum(psutil.Process(child.pid).cpu_times()[:4])
    child.wait()
    assert most >= 3
    assert by_the_kernel > 0.55
    assert counted == pytest.approx(by_the_kernel, abs=0.08)
    assert tree.read() is None


@linux_only
def test_an_orphan_stays_in_the_tree_and_its_end_takes_nothing_back():
    script = "sleep 60 & echo $!; read go"
    with subprocess.Popen(["sh", "-c", script], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as child:
        orphan = int(child.stdout.readline())
        tree = ProcessTree(child.pid)
    try:
        assert tree.read().cpu_seconds >= 0
        assert tree.pids() == [orphan]
    finally:
        os.kill(orphan, signal.SIGKILL)


@linux_only
def test_work_outside_the_tree_becomes_a_warning(tmp_path, monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 2)
    started = subprocess.run(["sh", "-c", "while :; do :; done >&- 2>&- & echo $!"], capture_output=True)
    hog = psutil.Process(int(started.stdout))
    try:
        with PhaseMonitor(tmp_path, interval=0.1) as monitor:
            more_rows(tmp_path / "host_metrics.csv", 1)
            enough = sum(hog.cpu_times()[:2]) + 0.6
            wait_until(lambda: sum(hog.cpu_times()[:2]) > enough)
    finally:
        hog.kill()
    assert {caveat.code for caveat in monitor.caveats()} - {"monitor-cost"} == {"outside-load"}
    assert "other programs" in [track.name for track in read_timeline(tmp_path).charts()["CPU"]]


@pytest.mark.parametrize(
    ("loads", "expected"),
    [
        ([CpuUsage(1, 0.1, 0)] * 60, None),
        ([CpuUsage(0.1, 0.1, 0)], None),
        ([CpuUsage(1, 0.6, 0), CpuUsage(1, -0.6, 0)] * 30, None),
        ([CpuUsage(1, None, 0)] * 60, None),
        ([CpuUsage(1, 1, 0)] * 4, "Other programs took 1.0 of 2 cores on average"),
        ([CpuUsage(1, 1, 0)] * 5 + [CpuUsage(1, 0, 0)] * 95, "1.0 of 2 cores for 5.00 s out of 100 s"),
        ([CpuUsage(1, 0, 0.5)] * 10, "Other virtual machines"),
    ],
)
def test_steady_load_and_bursts_warn_but_rounding_does_not(loads, expected):
    found = [expected in caveat.message for caveat in phase_monitor.load_caveats(loads, 2)]
    assert found == ([True] if expected else [])


def test_a_monitor_that_cannot_write_does_not_fail_the_phase(tmp_path):
    (tmp_path / "file").touch()
    with PhaseMonitor(tmp_path / "file" / "pilot") as monitor:
        pass
    assert codes(monitor) == ["not-monitored"]
    assert read_timeline(tmp_path / "file" / "pilot").tracks == []


def test_a_phase_keeps_its_exception_and_writes_no_gpu_file_without_a_gpu(tmp_path):
    needs_no_gpu()
    with pytest.raises(KeyError), PhaseMonitor(tmp_path, gpu=True):
        raise KeyError
    assert [path.name for path in tmp_path.iterdir()] == ["host_metrics.csv"]
    assert len(rows(tmp_path / "host_metrics.csv")) == 2


@pytest.mark.parametrize("in_container", [False, True])
def test_throttling_and_a_neighbour_are_seen_but_our_own_trial_is_not(tmp_path, monkeypatch, in_container):
    driver = install(tmp_path, monkeypatch)
    device_file = tmp_path.resolve() / "nvidia0"
    monkeypatch.setattr(nvml, "pids_are_local", lambda: not in_container)
    monkeypatch.setattr(phase_monitor, "_DEVICE_FILES", str(device_file))

    def watch(name, *devices):
        driver.set(gpu(), gpu())
        env = {"CUDA_VISIBLE_DEVICES": "0"}
        with PhaseMonitor(tmp_path / name, gpu=True, interval=0.02, env=env) as monitor:
            more_rows(tmp_path / name / "gpu_metrics.csv", 1)
            driver.set(*devices)
            more_rows(tmp_path / name / "gpu_metrics.csv", 4)
            driver.set(gpu(), gpu())
        return codes(monitor)

    with (
        device_file.open("w") as held,
        subprocess.Popen(["cat"], stdin=subprocess.PIPE, stdout=held) as trial,
    ):
        ours = 4_000_002 if in_container else trial.pid
        assert watch("quiet", gpu(compute=[ours]), gpu(reasons=THERMAL, compute=[4_000_001])) == []
        troubled = gpu(compute=[ours, 4_000_001], reasons=THERMAL)
        assert watch("troubled", troubled, gpu()) == ["gpu-throttled", "gpu-neighbour"]
    assert read_timeline(tmp_path / "quiet").charts()["SM clock"][0].points[0][1] == 1500


def test_an_unsupported_field_is_blank_and_sampling_goes_on(tmp_path, monkeypatch):
    driver = install(tmp_path, monkeypatch, gpu(), gpu(used_mb=None, milliwatts=None))
    with ResourceMonitor("gpu", root=tmp_path, interval=0.02, devices=uuid(1)[:8]) as monitor:
        driver.set(gpu(), gpu(used_mb=4096, temperature=None))
        more_rows(monitor.csv_path, 2)
    first, *_, last = rows(monitor.csv_path)
    fields = ("gpu_index", "memory_used_mb", "memory_util_pct", "power_w", "temperature_c", "gpu_uuid")
    assert [first[name] for name in fields] == ["1", "", "", "", "50", uuid(1)]
    assert [last[name] for name in fields] == ["1", "4096", "50", "120.5", "", uuid(1)]
    assert monitor.bundle.summary.devices[0].statistics["memory_used_mb"].min == 4096


def test_a_start_that_fails_leaves_nothing_behind(tmp_path, monkeypatch):
    driver = install(tmp_path, monkeypatch)
    with pytest.raises(InputError, match=uuid(0)):
        ResourceMonitor("gpu", root=tmp_path / "data", devices="0,3").start()
    with pytest.raises(InputError, match="no process"):
        ResourceMonitor("host", root=tmp_path / "data", pid=2**30).start()
    driver.set()
    with pytest.raises(OperationError, match="no device"):
        run_monitored(["touch", str(tmp_path / "data")], "gpu", root=tmp_path / "data")
    assert not (tmp_path / "data").exists()


def test_settings_fall_back_to_their_gpu_names(monkeypatch):
    monkeypatch.setenv("GPU_MONITOR_INTERVAL", "2")
    monkeypatch.setenv("RESOURCE_MONITOR_INTERVAL", "")
    monkeypatch.setenv("GPU_MONITOR_LOG_INTERVAL", "9")
    monkeypatch.setenv("RESOURCE_MONITOR_LOG_INTERVAL", "0")
    assert (settings.interval(None), settings.interval(3), settings.log_interval(None)) == (2, 3, 1)
    for bad in ("soon", "nan", "0", "-1", "inf"):
        monkeypatch.setenv("GPU_MONITOR_INTERVAL", bad)
        with pytest.raises(InputError, match="GPU_MONITOR_INTERVAL"):
            settings.interval(None)


def test_the_newest_sample_is_shown_once(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch, gpu(), gpu())
    monkeypatch.setattr(settings, "log_interval", lambda _: 0.01)
    shown = []
    with ResourceMonitor("gpu", root=tmp_path, interval=0.2, on_row=shown.append) as monitor:
        wait_until(lambda: len(shown) >= 4)
    written = monitor.csv_path.read_text(encoding="utf-8").splitlines()
    assert len(set(shown)) == len(shown)
    assert set(shown) <= {f"[GPU] {line}" for line in written[1:]}
    assert newest_rows(monitor.csv_path) == written[-2:]


# steps.py ROOT STEPS MIB takes more memory after each sample, however busy the machine is.
STEPS = """
import glob, sys, time
held, (path,) = [], glob.glob(sys.argv[1] + '/run_*/host_metrics.csv')
for _ in range(int(sys.argv[2])):
    held.append(b'x' * (int(sys.argv[3]) << 20))
    size = len(open(path).read())
    while len(open(path).read()) == size: time.sleep(0.002)
"""


def test_a_real_leak_in_a_grandchild_is_flagged(tmp_path):
    parent = "import subprocess, sys; subprocess.run(sys.argv[1:]); sys.exit(5)"
    python = [sys.executable, "-S", "-c"]
    command = [*python, parent, *python, STEPS, str(tmp_path), "50", "3"]
    result = run_monitored(command, "host", root=tmp_path, interval=0.03)
    assert (result.returncode, result.error, result.bundle.summary.leak) == (5, None, True)
    assert result.bundle.summary.devices[0].statistics["tree_rss_mb"].max > 100


@pytest.mark.slow
@posix_only
def test_a_real_leak_is_flagged_though_clean_up_follows(tmp_path):
    """The clean-up lasts for a third as many samples as the leak did."""
    (tmp_path / "steps.py").write_text(STEPS)
    script = '"$0" -S "$1/steps.py" "$1" 45 3; "$0" -S "$1/steps.py" "$1" 15 0'
    result = run_monitored(
        ["sh", "-c", script, sys.executable, str(tmp_path)], "host", root=tmp_path, interval=0.03
    )
    (device,) = result.bundle.summary.devices
    assert (device.growth.leak, "left out" in device.growth.reason) == (True, True), device.growth.reason


@linux_only
def test_proc_and_psutil_read_a_process_alike(tmp_path):
    (tmp_path / "a) b (c").symlink_to(sys.executable)
    script = f"{BURN.format(0.1)}\nprint(flush=True); input()"
    with subprocess.Popen([tmp_path / "a) b (c", "-S", "-c", script], stdin=-1, stdout=-1) as child:
        child.stdout.readline()
        wait_until(lambda: psutil.Process(child.pid).status() == psutil.STATUS_SLEEPING)
        ours, theirs = process_tree.read_process(child.pid), process_tree._from_psutil(child.pid)
        child.stdin.write(b"\n")
    assert (ours.parent, ours.rss, ours.io) == (os.getpid(), theirs.rss, theirs.io)
    assert ours.own_cpu == pytest.approx(theirs.own_cpu)
    assert process_tree.read_process(child.pid) is None


@pytest.mark.slow
def test_costly_sampling_is_a_warning_in_a_phase_and_in_a_bundle(tmp_path, monkeypatch):
    sample = HostSampler.sample

    def costly(sampler):
        until = time.thread_time() + 0.1
        while time.thread_time() < until:
            pass
        return sample(sampler)

    monkeypatch.setattr(HostSampler, "sample", costly)
    with PhaseMonitor(tmp_path, interval=0.01) as in_phase:
        more_rows(tmp_path / "host_metrics.csv", 4)
    with ResourceMonitor("host", root=tmp_path, interval=0.01) as alone:
        more_rows(alone.csv_path, 3)
    for caveats in (in_phase.caveats(), alone.bundle.summary.warnings):
        assert "monitor-cost" in [caveat.code for caveat in caveats]


def test_a_cancelled_command_is_ended_and_still_gets_its_bundle(tmp_path):
    pids = []

    def cancel(pid):
        pids.append(pid)
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        run_monitored(
            [sys.executable, "-c", "import time; time.sleep(99)"], "host", root=tmp_path, on_start=cancel
        )
    assert not psutil.pid_exists(pids[0])
    (page,) = tmp_path.glob("host_monitor_bundle_*/report.html")
    assert json.loads(page.with_name("summary.json").read_bytes())["returncode"] not in (None, 0)
