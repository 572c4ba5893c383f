"""The monitor as stability suites drive it: the script, signals, `run` and the fixture."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import psutil
import pytest
from standin_nvml import gpu, install, needs_no_gpu
from support import BENCHSEAL, cli, cli_json, posix_only, wait_until

from benchseal.monitor import shim_path

SHIM = ["bash", str(shim_path())]


@pytest.fixture(autouse=True)
def root(tmp_path, monkeypatch):
    monkeypatch.setenv("RESOURCE_MONITOR_DATA_ROOT", str(tmp_path / "monitor data"))
    return tmp_path / "monitor data"


@pytest.mark.slow
@pytest.mark.parametrize(("name", "code"), [("SIGTERM", 0), ("SIGINT", 0), ("SIGKILL", -9)])
def test_the_script_starts_quietly_stops_on_a_signal_and_finalizes(tmp_path, monkeypatch, root, name, code):
    install(tmp_path, monkeypatch, gpu(), gpu(used_mb=8000))
    # With an hour between samples, only stopping at once can end it within the test's limit.
    command = [*SHIM, "start", "--backend", "gpu", "1", "3600"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE) as monitor:
        try:
            wait_until((root / "current_run_id").exists)
        finally:
            monitor.send_signal(getattr(signal, name))
        assert (monitor.communicate(), monitor.returncode) == ((b"", b""), code)
    run_id = (root / "current_run_id").read_text(encoding="utf-8").strip()
    done = subprocess.run([*SHIM, "finalize", "--backend", "gpu"], capture_output=True, text=True, check=True)
    bundle = root / f"gpu_monitor_bundle_{run_id}"
    assert done.stdout == f"GPU_MONITOR_BUNDLE_DIR={bundle}\nRESOURCE_MONITOR_BUNDLE_DIR={bundle}\n"
    header, row, *_ = (bundle / "gpu_metrics.csv").read_text(encoding="utf-8").splitlines()
    assert header.startswith(
        "timestamp_iso,timestamp_epoch,gpu_index,memory_used_mb,memory_total_mb,memory_util_pct"
    )
    assert row.split(",")[2:6] == ["1", "8000", "8192", "97"]
    assert (bundle / "report.html").is_file()


def test_asking_for_a_gpu_where_there_is_none_is_an_error(root):
    needs_no_gpu()
    assert "--backend host" in cli("monitor", "start", "--backend", "gpu", expect=3).stderr
    assert not root.exists()


@pytest.mark.slow
def test_a_short_run_cannot_pass_the_leak_gate():
    started = cli_json("monitor", "start", "--backend", "host", "--pid", os.getpid(), "--duration", "0.1")
    bundle = cli_json("monitor", "finalize", "--backend", "host", "--fail-on-leak", expect=1)
    assert (bundle["summary"]["run_id"], bundle["summary"]["leak"]) == (started["run_id"], None)


@pytest.mark.slow
def test_run_passes_arguments_and_the_exit_code_through_and_shows_rows(tmp_path, monkeypatch):
    install(tmp_path, monkeypatch)
    monkeypatch.setenv("GPU_MONITOR_LOG_INTERVAL", "1")
    program = "import sys; print(sys.argv[1:], flush=True); input(); sys.exit(7)"
    command = [
        *BENCHSEAL,
        "monitor",
        "run",
        "--json",
        "--",
        sys.executable,
        "-c",
        program,
        "--help",
        "--",
        "-h",
    ]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True) as run:
        lines = sorted(run.stderr.readline() for _ in range(2))
        result = json.loads(run.communicate("\n")[0])
    assert lines[0] == "['--help', '--', '-h']\n"
    assert lines[1].startswith("[GPU] 2")
    assert run.returncode == result["returncode"] == 7
    assert Path(result["bundle"]["path"], "summary.json").is_file()


@posix_only
def test_a_signal_to_run_reaches_the_whole_command_and_the_bundle_is_built():
    command = [
        *BENCHSEAL,
        "monitor",
        "run",
        "--backend",
        "host",
        "--",
        "sh",
        "-c",
        "sleep 999 & echo $!; wait",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as run:
        sleeper = psutil.Process(int(run.stdout.readline()))
        run.terminate()
        assert run.communicate()[0].startswith("RESOURCE_MONITOR_BUNDLE_DIR=")
    assert run.returncode == 128 + signal.SIGTERM
    wait_until(lambda: not sleeper.is_running() or sleeper.status() == psutil.STATUS_ZOMBIE)


def test_an_unknown_command_is_bad_input(root):
    assert "not a program" in cli("monitor", "run", "--backend", "host", "--", "no-such", expect=2).stderr
    assert not root.exists()


def test_the_fixture_bundles_a_failing_test_and_carries_on_without_a_gpu(tmp_path, root):
    needs_no_gpu()
    suite = """
import sys, pytest

def test_nothing_is_imported_until_it_is_used():
    assert "benchseal.monitor" not in sys.modules

@pytest.mark.resource_monitor("host", interval=0.1)
def test_fails(resource_monitor):
    assert not resource_monitor.csv_path.exists()

def test_without_a_gpu(resource_monitor):
    assert resource_monitor is None
"""
    (tmp_path / "test_suite.py").write_text(suite, encoding="utf-8")
    done = subprocess.run(
        [
            sys.executable,
            "-m",
            "pytest",
            "--strict-markers",
            "-p",
            "benchseal.pytest_plugin",
            "test_suite.py",
        ],
        cwd=tmp_path,
        env={**os.environ, "PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"},
        capture_output=True,
        text=True,
    )
    assert "1 failed, 2 passed, 1 warning" in done.stdout
    assert "runs without the resource monitor" in done.stdout
    assert len(list(root.glob("host_monitor_bundle_*/report.html"))) == 1
