"""Sampling /proc for what a command's threads do while it runs. Linux only.

A thread that waits for a core counts as runnable, so a busy machine does not make a command seem to sleep.
"""

import contextlib
import mmap
import os
import select
import time
from collections.abc import Callable
from dataclasses import dataclass

from benchseal.process.supervisor import WAITING_INTERVAL, Supervisor

DEVICES = ("/dev/nvidia", "/dev/kfd", "/dev/dri/", "/dev/dxg", "/dev/accel")
_PERIOD, _LOOKS = 2e-4, 1000  # seconds at first; a long command gets about this many looks as its age doubles
_CLOSER_EVERY = 8  # looks


@dataclass
class Activity:
    """How much a command waited and ran in parallel, and what it held."""

    waited: float = 0.0  # seconds in which no thread was runnable
    parallel: float = 0.0  # in which several were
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


def _sample_tree(pid: int) -> tuple[list[str], int | None]:
    """Return the tree's processes, and how many threads are runnable: None once the command has ended."""
    tree, runnable, alive = [str(pid)], 0, False
    for process in tree:
        for thread in _listed(f"/proc/{process}/task"):
            state = _read(f"/proc/{process}/task/{thread}/stat").rpartition(b") ")[2][:1]
            runnable += state == b"R"
            alive |= process == tree[0] and state not in (b"", b"Z", b"X")
            tree += _read(f"/proc/{process}/task/{thread}/children").decode().split()
    return tree, runnable if alive else None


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
    activity, looks, before = Activity(), 0, 1
    began = then = told = time.monotonic()
    while not select.select([supervisor], [], [], period := max(_PERIOD, (then - began) / _LOOKS))[0]:
        tree, runnable = _sample_tree(pid)
        if runnable == 0:  # one thread may have handed over to another in mid-look
            runnable = _sample_tree(pid)[1]
        now = time.monotonic()
        if runnable is None:
            break
        # This process may itself have been kept waiting, and then knows only of the two ends.
        seconds = now - then if min(runnable, 2) == before else min(now - then, 2 * period)
        activity.waited += seconds * (runnable == 0)
        activity.parallel += seconds * (runnable > 1)
        if not looks % _CLOSER_EVERY:
            activity.device = activity.device or _device(tree)
            activity.footprint = max(activity.footprint, _footprint(tree))
        if now - told >= WAITING_INTERVAL:
            told = now
            waiting()
        looks, before, then = looks + 1, min(runnable, 2), now
    return activity
