"""The resource monitor's CPU time while it samples, beside a plain loop of psutil calls."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from figures import figure

from benchseal.monitor import finalize

SAMPLING_SECONDS = 30
# The usual way to watch a tree with psutil, which reads the whole process table at every sample.
PLAIN_PSUTIL = """
import psutil, sys, time
top = psutil.Process(int(sys.argv[1]))
while True:
    row = [psutil.cpu_times(), psutil.virtual_memory(), psutil.swap_memory()]
    for process in [top, *top.children(recursive=True)]:
        try:
            row += [process.cpu_times(), process.memory_info(), process.io_counters()]
        except psutil.Error:
            pass
    print(row, flush=True)
    time.sleep(1)
"""


def cpu_seconds(pid):
    """From the scheduler's nanoseconds: the usual hundredths are too coarse for this."""
    threads = Path(f"/proc/{pid}/task").iterdir()
    return sum(int((thread / "schedstat").read_text(encoding="ascii").split()[0]) for thread in threads) / 1e9


def sampling(root, processes, at_most):
    watched = subprocess.Popen(["sh", "-c", " | ".join(["cat"] * (processes - 1))], stdin=subprocess.PIPE)
    start = ["monitor", "start", "--backend", "host", "--interval", "1", "--root", root, "--pid", watched.pid]
    commands = [["-m", "benchseal", *start], ["-c", PLAIN_PSUTIL, watched.pid]]
    monitors = [subprocess.Popen([sys.executable, *map(str, c)], stdout=subprocess.DEVNULL) for c in commands]
    try:
        while not (root / "current_run_id").exists() and monitors[0].poll() is None:  # it is still importing
            time.sleep(0.1)
        time.sleep(5)
        everyone = len(psutil.pids())
        before = [cpu_seconds(monitor.pid) for monitor in monitors]
        time.sleep(SAMPLING_SECONDS)
        ours, plain = (
            100 * (cpu_seconds(monitor.pid) - earlier) / SAMPLING_SECONDS
            for monitor, earlier in zip(monitors, before, strict=True)
        )
    finally:
        for monitor in monitors:
            monitor.terminate()
            monitor.wait()
        watched.communicate()
    detail = f"a tree of {processes} among {everyone} processes; a plain psutil loop takes {plain:.2f}%"
    reported = 100 * finalize(backend="host", root=root).summary.monitor_cpu_cores
    name = "Monitor's share of a core at one sample a second" + (f", {processes} processes" * (processes > 5))
    figure(name, ours, "%", at_most=at_most, detail=f"{detail}; it reports {reported:.2f}%")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        sampling(Path(scratch, "few"), 5, at_most=0.5)
        sampling(Path(scratch, "many"), 200, at_most=2)
