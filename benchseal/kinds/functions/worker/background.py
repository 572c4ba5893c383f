"""The CPU time of a worker's other threads and child processes, and waiting until they are idle."""

from __future__ import annotations

import contextlib
import os
import sys
import time

PATIENCE = 1.5  # seconds. OpenMP's threads spin for at most 0.2 by default
_PAUSE = 0.002  # seconds between two looks
_IDLE_SHARE = 0.05  # of a pause, that idle threads may use
_IS_LINUX = sys.platform == "linux"
if sys.platform == "linux":
    from resource import RUSAGE_THREAD, getrusage


def _children() -> list[int]:
    """Return the other processes of the worker's group, on Linux."""
    found = []
    for pid in map(int, filter(str.isdigit, os.listdir("/proc") if _IS_LINUX else ())):
        with contextlib.suppress(OSError):
            if pid != os.getpid() and os.getpgid(pid) == os.getpgrp():
                found.append(pid)
    return found


def has_children() -> bool:
    """Whether the worker has a child process, on Linux. One that has ended is left for its owner to reap."""
    if sys.platform == "linux":
        with contextlib.suppress(ChildProcessError):
            os.waitid(os.P_ALL, 0, os.WEXITED | os.WNOHANG | os.WNOWAIT)
            return True
    return False


def _runnable_threads(pid: int) -> int:
    """Count a process's threads that run or wait for a core, on Linux."""
    count = 0
    with contextlib.suppress(OSError):
        for thread in os.listdir(f"/proc/{pid}/task"):
            with contextlib.suppress(OSError), open(f"/proc/{pid}/task/{thread}/stat", "rb") as file:
                count += file.read().rpartition(b") ")[2].startswith(b"R")
    return count


class Background:
    """Watches all of a worker but its main thread, with clocks from before the user's code was loaded."""

    def __init__(self) -> None:
        self._now, self._sleep, self._process = time.perf_counter, time.sleep, time.process_time
        self.own_seconds = getattr(time, "thread_time", self._process)  # macOS has it from Python 3.10
        self._children: list[int] = []

    def switches(self) -> tuple[int, int] | None:
        """Return how often this thread has slept, and how often it has been preempted. Only Linux tells."""
        if sys.platform == "linux":
            usage = getrusage(RUSAGE_THREAD)
            return usage.ru_nvcsw, usage.ru_nivcsw
        return None

    def thread_seconds(self) -> float:
        """Return the CPU time of the other threads."""
        return self._process() - self.own_seconds()

    def seconds(self) -> float:
        """Return the CPU time of the other threads, and of children that ended or that `settle` saw."""
        total = self.thread_seconds() + sum(os.times()[2:4])
        for pid in self._children if sys.platform == "linux" else ():
            with contextlib.suppress(OSError):
                total += time.clock_gettime(~pid << 3 | 2)  # the id that clock_getcpuclockid gives
        return total

    def settle(self) -> bool:
        """Wait until the other threads and the children are idle. Return False if they go on too long."""
        end = self._now() + PATIENCE
        while self._now() < end:
            self._children = _children()
            before = self.seconds()
            self._sleep(_PAUSE)
            # On a busy machine, a thread with work to do may get no CPU time in a pause.
            runnable = sum(map(_runnable_threads, [os.getpid(), *self._children]))
            if runnable <= 1 and self.seconds() - before < _IDLE_SHARE * _PAUSE:
                return True
        return False
