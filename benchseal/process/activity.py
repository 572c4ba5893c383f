"""Sampling /proc for what a command's threads do while it runs. Linux only.

A busy machine changes none of the figures. A thread that waits for a core counts as runnable, so it does not
seem to sleep. Parallel work counts in CPU time, so a runtime's helper thread that waits for a core adds none.
"""

import contextlib
import mmap
import os
import select
import time
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from benchseal.process.supervisor import WAITING_INTERVAL, Supervisor

DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg", "/dev/accel")
_PERIOD, _LOOKS = 2e-4, 1000  # seconds at first; a long command gets about this many looks as its age doubles
_CLOSER_EVERY = 8  # looks
_GONE = (b"", b"Z", b"X")


@dataclass
class Activity:
    """How much a command waited and ran in parallel, and what it held."""

    waited: float = 0.0  # seconds in which no thread was runnable
    parallel: float = 0.0  # CPU seconds that threads used while another was working too
    device: str | None = None  # an accelerator that it had open, for which it may wait by spinning
    footprint: int = 0  # the most bytes of its own that it held. Unlike `ru_maxrss`, it has no floor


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
        read = {each: _read(f"{each}/schedstat").split() for each in runnable} if len(runnable) > 1 else {}
        used = {thread: int(fields[0]) for thread, fields in read.items() if fields}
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


def sample_activity(supervisor: Supervisor, pid: int, waiting: Callable[[], None]) -> Activity:
    """Sample the command that `supervisor` has started, until it ends."""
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
        if now - told >= WAITING_INTERVAL:
            told = now
            waiting()
        looks, slept, then = looks + 1, not runnable, now
    activity.parallel = overlap.seconds
    return activity
