"""Names for processes that mean the same in every container of a machine, and are never reused."""

import os
import sys
from pathlib import Path
from typing import NamedTuple

import psutil


class Identity(NamedTuple):
    """`pid` counts in `namespace`: every container has a pid 1. `started` tells a pid's users apart."""

    namespace: str
    pid: int
    started: str


def lineage() -> list[Identity]:
    """This process, then its ancestors as far as they can be seen."""
    found: list[Identity] = []
    try:
        if sys.platform == "linux":
            _climb(found)
        else:
            for process in (psutil.Process(), *psutil.Process().parents()):
                found.append(Identity("", process.pid, str(process.create_time())))
    except (OSError, psutil.Error):
        pass  # that ancestor has just ended, or is hidden
    return found


def _climb(found: list[Identity]) -> None:
    # From /proc/self, since /proc may be an outer namespace's, where `os.getpid()` names a stranger.
    folder, depth, namespace = Path("/proc/self"), 0, ""
    while folder.name != "0":
        stat = (folder / "stat").read_bytes().rpartition(b")")[2].split()
        lines = (folder / "status").read_bytes().split(b"\n")
        pids = [line.split()[1:] for line in lines if line.startswith((b"Pid:", b"NSpid:"))][-1]
        if len(pids) != depth:  # else it shares its child's namespace; another user's link is unreadable
            depth, namespace = len(pids), os.readlink(folder / "ns" / "pid")
        found.append(Identity(namespace, int(pids[-1]), stat[19].decode()))
        folder = Path("/proc", stat[1].decode())
