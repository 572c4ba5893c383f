"""Sampling /proc for what a command's threads do while it runs. Linux only.

A busy machine changes none of the figures. A thread that waits for a core counts as runnable, so it does not
seem to sleep. Parallel work counts in CPU time, so a runtime's helper thread that waits for a core adds none.
"""

import contextlib
import math
import mmap
import os
import re
import select
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchseal.process.supervisor import WAITING_INTERVAL, Supervisor

DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg", "/dev/accel")
_PERIOD, _LOOKS = 2e-4, 1000  # seconds at first; a long command gets about this many looks as its age doubles
_CLOSER_EVERY = 8  # looks
_MIDDLE = (0.3, 0.4, 0.55, 0.7)  # of a command's CPU time: between setting its data up and tearing it down
_GONE = (b"", b"Z", b"X")


@dataclass
class Activity:
    """How much a command waited and ran in parallel, and what it held."""

    waited: float = 0.0  # seconds in which no thread was runnable
    parallel: float = 0.0  # CPU seconds that threads used while another was working too
    device: str | None = None  # an accelerator that it had open, for which it may wait by spinning
    footprint: int = 0  # the most bytes of its own that it held. Unlike `ru_maxrss`, it has no floor
    working_set: int | None = None  # those among them that it touched in the middle of its run


def _read(path: str) -> bytes:
    try:
        with open(path, "rb", buffering=0) as file:
            return file.read(4096)
    except OSError:
        return b""


def _listed(folder: str) -> list[str]:
    try:
        return os.listdir(folder)
    except OSError:
        return []


def _threads(pid: int) -> Iterator[tuple[str, str, bytes]]:
    """Yield the process, the /proc folder and the state of each thread of a command and its descendants."""
    tree = [str(pid)]
    for process in tree:
        for thread in _listed(f"/proc/{process}/task"):
            folder = f"/proc/{process}/task/{thread}"
            yield process, folder, _read(f"{folder}/stat").rpartition(b") ")[2][:1]
            tree += _read(f"{folder}/children").decode().split()


def _sample_tree(pid: int) -> tuple[list[str], list[str] | None]:
    """Return the tree's processes and its runnable threads, which are None once the command has ended."""
    threads = list(_threads(pid))
    alive = any(process == str(pid) and state not in _GONE for process, _, state in threads)
    runnable = [folder for _, folder, state in threads if state == b"R"]
    return list(dict.fromkeys(process for process, _, _ in threads)), runnable if alive else None


def is_asleep(pid: int) -> bool:
    """Whether a command is waiting for something other than a core. It is quick when the command is not."""
    for _ in range(2):  # one thread may have handed over to another in mid-look
        states = set()
        for _, _, state in _threads(pid):
            if state == b"R":
                return False
            states.add(state)
        if states.isdisjoint((b"S", b"D")) or b"T" in states:
            return False
    return True


def _cpu_nanoseconds(threads: list[str]) -> dict[str, int]:
    """Return the CPU time that each of these threads has used, unless it has ended."""
    read = ((each, _read(f"{each}/schedstat").split()) for each in threads)
    return {thread: int(fields[0]) for thread, fields in read if fields}


class _Overlap:
    """Adds up the CPU time that threads could have used at once, had each had a core.

    For as long as a thread stays runnable, that is its own CPU time or the others', whichever is less.
    """

    def __init__(self) -> None:
        self._used: dict[str, int] = {}  # the nanoseconds of each thread that was runnable at the last look
        self._stretches: dict[str, tuple[int, int]] = {}  # its own and the others', since it became runnable
        self._ended = 0

    def look(self, runnable: list[str]) -> None:
        """Take note of the threads that are runnable now."""
        used = _cpu_nanoseconds(runnable) if len(runnable) > 1 else {}
        gained = {thread: used[thread] - self._used[thread] for thread in used.keys() & self._used.keys()}
        for thread in self._stretches.keys() - gained.keys():
            self._ended += min(self._stretches.pop(thread))
        total = sum(gained.values())
        for thread, gain in gained.items():
            own, others = self._stretches.get(thread, (0, 0))
            self._stretches[thread] = (own + gain, others + total - gain)
        self._used = used

    @property
    def seconds(self) -> float:
        """The overlap so far. Both threads of a pair have counted it."""
        return (self._ended + sum(map(min, self._stretches.values()))) / 2e9


def _device(tree: list[str]) -> str | None:
    for process in tree:
        for descriptor in _listed(f"/proc/{process}/fd"):
            with contextlib.suppress(OSError):
                if (name := os.readlink(f"/proc/{process}/fd/{descriptor}")).startswith(DEVICES):
                    return name
    return None


def _footprint(tree: list[str]) -> int:
    pages = (_read(f"/proc/{process}/statm").split() for process in tree)
    return mmap.PAGESIZE * sum(int(each[1]) - int(each[2]) for each in pages if each)


class _WorkingSet:
    """Finds how much of its own memory a command touches in the middle of its run, from its page tables."""

    def __init__(self, usual_cpu: float) -> None:
        self._steps = [share * usual_cpu * 1e9 for share in _MIDDLE]
        self._used: dict[str, int] = {}  # nanoseconds, by thread
        self._is_counting = False
        self.bytes: int | None = None

    def look(self, tree: list[str], runnable: list[str]) -> None:
        """Mark the pages as untouched at the first step, and count the touched ones at each further step."""
        self._used |= _cpu_nanoseconds(runnable if self._steps else [])
        if not self._steps or sum(self._used.values()) < self._steps[0]:
            return
        del self._steps[0]
        if self._is_counting:
            self.bytes = max(self.bytes or 0, sum(map(_touched_bytes, tree)))
        else:
            self._is_counting = all(map(_forget_touches, tree))


def _forget_touches(process: str) -> bool:
    """Mark a process's pages as untouched, and return whether that was possible."""
    try:
        with open(f"/proc/{process}/clear_refs", "wb", buffering=0) as file:
            file.write(b"1")
            file.write(b"4")  # this also empties the TLB, through which a page is used without being marked
    except OSError:
        return False
    return True


def _touched_bytes(process: str) -> int:
    """Return how much of its own memory a process has touched. Other processes mark a shared file's pages."""
    try:
        with open(f"/proc/{process}/smaps", "rb") as file:
            mappings = re.findall(rb"\nReferenced: +(\d+) kB\nAnonymous: +(\d+)", file.read())
    except OSError:
        return 0
    return 1024 * sum(min(map(int, each)) for each in mappings)


def sample_activity(
    supervisor: Supervisor, pid: int, waiting: Callable[[], None], usual_cpu: float = math.inf
) -> Activity:
    """Sample the command that `supervisor` has started, until it ends. `usual_cpu` is an earlier run's."""
    working_set = _WorkingSet(usual_cpu)
    activity, overlap, looks, slept = Activity(), _Overlap(), 0, False
    began = then = told = time.monotonic()
    while not select.select([supervisor], [], [], period := max(_PERIOD, (then - began) / _LOOKS))[0]:
        tree, runnable = _sample_tree(pid)
        if runnable == []:  # one thread may have handed over to another in mid-look
            runnable = _sample_tree(pid)[1]
        now = time.monotonic()
        if runnable is None:
            break
        if not runnable:  # this process may itself have been kept waiting, and then knows only the two ends
            activity.waited += now - then if slept else min(now - then, 2 * period)
        overlap.look(runnable)
        if not looks % _CLOSER_EVERY:
            activity.device = activity.device or _device(tree)
            activity.footprint = max(activity.footprint, _footprint(tree))
            working_set.look(tree, runnable)
        if now - told >= WAITING_INTERVAL:
            told = now
            waiting()
        looks, slept, then = looks + 1, not runnable, now
    activity.parallel, activity.working_set = overlap.seconds, working_set.bytes
    return activity
