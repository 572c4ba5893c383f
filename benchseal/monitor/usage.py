"""One reading of one process. On Linux it comes straight from /proc, at a fraction of psutil's cost."""

import os
import sys
from contextlib import suppress
from typing import NamedTuple

import psutil


class ProcessUsage(NamedTuple):
    """`started` tells a pid's users apart. `io` is bytes read and written, or None if they are hidden."""

    started: float
    parent: int
    own_cpu: float
    reaped_cpu: float
    rss: int
    io: tuple[int, int] | None


def read_process(pid: int) -> ProcessUsage | None:
    """None when the process has gone."""
    try:
        return _from_proc(pid) if sys.platform == "linux" else _from_psutil(pid)
    except (psutil.Error, OSError, IndexError):
        return None


def _proc(pid: int, name: str) -> bytes:
    descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def _from_proc(pid: int) -> ProcessUsage:
    stat = _proc(pid, "stat").rpartition(b")")[2].split(maxsplit=20)
    rss = int(_proc(pid, "statm").split()[1]) * os.sysconf("SC_PAGE_SIZE")
    try:
        words = _proc(pid, "io").split()
        io = int(words[words.index(b"read_bytes:") + 1]), int(words[words.index(b"write_bytes:") + 1])
    except (OSError, ValueError):  # another user's, or a sandbox's empty file
        io = None
    ticks = os.sysconf("SC_CLK_TCK")
    own, reaped = int(stat[11]) + int(stat[12]), int(stat[13]) + int(stat[14])
    return ProcessUsage(int(stat[19]), int(stat[1]), own / ticks, reaped / ticks, rss, io)


def _from_psutil(pid: int) -> ProcessUsage:
    process, io = psutil.Process(pid), None
    with process.oneshot():
        times = process.cpu_times()
        with suppress(psutil.AccessDenied, AttributeError):  # macOS has no such counters
            counters = process.io_counters()
            io = counters.read_bytes, counters.write_bytes
        own, reaped = times.user + times.system, times.children_user + times.children_system
        return ProcessUsage(process.create_time(), process.ppid(), own, reaped, process.memory_info().rss, io)
