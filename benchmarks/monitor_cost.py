"""What the resource monitor costs: CPU while it samples, and whether a week of samples slows anything."""

import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil
from figures import figure

from benchseal.machine.doctor import examine
from benchseal.monitor import PhaseMonitor, finalize
from benchseal.monitor.gpu_sampler import GpuSampler
from benchseal.monitor.recorder import newest_rows

SAMPLING_SECONDS = 30
HOUR, WEEK = 3600, 7 * 86400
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


def sampling(root, processes=5, at_most=0.5):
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


def sampling_a_crowd(root):
    sampling(root / "crowd", 200, at_most=2)


def seconds_of(action):
    started = time.perf_counter()
    action()
    return time.perf_counter() - started


def round_a_phase(root):
    def enter_and_leave():
        monitor = PhaseMonitor(root / "phase")
        entering = seconds_of(monitor.__enter__)
        time.sleep(0.1)
        return entering + seconds_of(monitor.__exit__)

    typical = statistics.median(enter_and_leave() for _ in range(15))
    figure("Monitor's time added to a phase", 1000 * typical, " ms", detail="entering and leaving")
    typical = statistics.median(seconds_of(lambda: examine(tools=["sh"], folders=[root])) for _ in range(15))
    figure("Machine checks before a run", 1000 * typical, " ms", detail="without a GPU")


def write_samples(root, seconds):
    """One GPU at one sample a second, with jitter in every column and frequent periods of full memory."""
    path = root / f"run_{seconds}" / "gpu_metrics.csv"
    path.parent.mkdir()
    pick = random.Random(0).randrange
    with path.open("w", encoding="utf-8") as stream:
        print(
            "timestamp_iso", "timestamp_epoch", *GpuSampler.columns, "elapsed_seconds", sep=",", file=stream
        )
        for second in range(seconds):
            used = 80000 if second % 125 == 0 else pick(30000, 50000)
            stamp = time.strftime("%Y-%m-%dT%H:%M:%S.000+00:00", time.gmtime(second))
            readings = f"{pick(100)},{pick(40, 80)},{pick(100, 700)},{pick(1400, 1980)},2619,none,1"
            stream.write(f"{stamp},{second},0,{used},81559,{used // 816},GPU-0,{readings},{second}\n")
        stream.flush()
        os.fsync(stream.fileno())
    return path


def after_a_week(root):
    paths = [write_samples(root, seconds) for seconds in (HOUR, WEEK)]
    rounds = [[seconds_of(lambda path=path: newest_rows(path)) for path in paths] for _ in range(500)]
    hour, week = (statistics.median(times) for times in zip(*rounds, strict=True))
    detail = f"{week * 1e6:.0f} µs against {hour * 1e6:.0f} µs"
    figure("Showing the newest row, after a week against an hour", week / hour, at_most=1.2, detail=detail)

    sizes = []
    for path in paths:
        started = time.perf_counter()
        bundle = finalize(path.parent.name, backend="gpu", root=root)
        took = time.perf_counter() - started
        sizes.append(Path(bundle.path, "report.html").stat().st_size)
    detail = f"{sizes[1] / 1024:.0f} KiB against {sizes[0] / 1024:.0f} KiB"
    figure(
        "Monitor report's size, after a week against an hour", sizes[1] / sizes[0], at_most=1.2, detail=detail
    )
    figure("Finalizing a week of samples", took, " s", at_most=60, detail=f"{WEEK:,} rows")


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        for part in (sampling, sampling_a_crowd, round_a_phase, after_a_week):
            part(Path(scratch))
