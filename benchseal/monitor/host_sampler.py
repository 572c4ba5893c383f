"""The `host` backend: the machine, and one process tree on it."""

import time
from typing import NamedTuple

import psutil

from benchseal.monitor.process_tree import COUNTS_REAPED, ProcessTree
from benchseal.monitor.recorder import Row

_MB = 1 << 20
_SHORTEST_SECONDS = 0.04  # over less, a rate is mostly the rounding of counters kept in hundredths


class CpuUsage(NamedTuple):
    """CPU seconds in one stretch: used outside the tree (None if unknown), and taken by a hypervisor."""

    seconds: float
    outside: float | None
    stolen: float


class HostSampler:
    """Samples the machine and a process tree.

    Rates are averages since the last row, so the first has none.
    """

    columns = (
        "memory_used_mb",
        "memory_total_mb",
        "memory_util_pct",
        "swap_used_mb",
        "cpu_count",
        "cpu_cores",
        "outside_cpu_cores",
        "stolen_cpu_cores",
        "tree_cpu_cores",
        "tree_rss_mb",
        "tree_read_mb_s",
        "tree_write_mb_s",
        "tree_processes",
    )

    def __init__(self, pid: int | None) -> None:
        self.tree = None if pid is None else ProcessTree(pid)
        self.load: CpuUsage | None = None
        self._cpu_count = psutil.cpu_count()
        self._previous: tuple[float, float, float | None] | None = None
        self._unreported: list[float] = [0, 0, 0]  # the tree's CPU time, reads and writes not yet in a row

    def sample(self) -> list[Row]:
        times = psutil.cpu_times()
        # Interrupts are left out: most serve the watched program, and no process is charged for them.
        busy = times.user + times.system + getattr(times, "nice", 0)
        stolen: float | None = getattr(times, "steal", None)
        now = time.monotonic()
        usage = self.tree.read() if self.tree else None
        memory = psutil.virtual_memory()
        used = memory.total - memory.available
        row: Row = {
            "memory_used_mb": used // _MB,
            "memory_total_mb": memory.total // _MB,
            "memory_util_pct": 100 * used // memory.total,
            "swap_used_mb": _swap_used_mb(),
            "cpu_count": self._cpu_count,
        }
        if usage and usage.rss_bytes:  # a finished process that awaits its parent has no memory
            row |= {"tree_rss_mb": usage.rss_bytes / _MB, "tree_processes": usage.processes}
        self.load = None
        if usage:
            self._unreported = [a + (b or 0) for a, b in zip(self._unreported, usage[:3], strict=True)]
        if self._previous:
            seconds = now - self._previous[0]
            if seconds < _SHORTEST_SECONDS:
                return [row]  # the next row's rates cover this stretch too
            cpu, read, written = self._unreported
            machine = max(0, busy - self._previous[1])
            taken = max(0, (stolen or 0) - (self._previous[2] or 0))
            # It stays signed in `load`, so that the two counters' rounding cancels in a sum.
            outside = machine - cpu if usage and COUNTS_REAPED else None
            self.load = CpuUsage(seconds, outside, taken)
            has_io = usage is not None and usage.read_bytes is not None
            amounts = {
                "cpu_cores": machine,
                "outside_cpu_cores": None if outside is None else max(0, outside),
                "stolen_cpu_cores": None if stolen is None else taken,
                "tree_cpu_cores": cpu if usage else None,
                "tree_read_mb_s": read / _MB if has_io else None,
                "tree_write_mb_s": written / _MB if has_io else None,
            }
            row |= {column: amount / seconds for column, amount in amounts.items() if amount is not None}
        self._previous = (now, busy, stolen)
        self._unreported = [0, 0, 0]
        return [row]


def _swap_used_mb() -> int | None:
    try:
        return psutil.swap_memory().used // _MB
    except (OSError, RuntimeError):  # Windows, with its performance counters turned off
        return None
