"""Measure what a process and its descendants use, while they come and go."""

import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass
from typing import NamedTuple

import psutil

# Linux adds a child's CPU time and I/O to its parent's when it is reaped. Elsewhere, what a process
# uses after its last sample is lost, and one that lives between two samples is never seen.
COUNTS_REAPED = sys.platform == "linux"


class ProcessUsage(NamedTuple):
    """One reading of one process.

    `started` tells apart the processes that have had one pid. `io` is bytes read and written, or None if they
    are hidden.
    """

    started: float
    parent: int
    own_cpu: float
    reaped_cpu: float
    rss: int
    io: tuple[int, int] | None


def read_process(pid: int) -> ProcessUsage | None:
    """Read a process's usage, or return None if it has gone.

    On Linux it comes straight from /proc, at a fraction of psutil's cost.
    """
    try:
        return _from_proc(pid) if sys.platform == "linux" else _from_psutil(pid)
    except (psutil.Error, OSError, IndexError):
        return None


def _read_proc_file(pid: int, name: str) -> bytes:
    descriptor = os.open(f"/proc/{pid}/{name}", os.O_RDONLY)
    try:
        return os.read(descriptor, 4096)
    finally:
        os.close(descriptor)


def _from_proc(pid: int) -> ProcessUsage:
    stat = _read_proc_file(pid, "stat").rpartition(b")")[2].split(maxsplit=20)
    rss = int(_read_proc_file(pid, "statm").split()[1]) * os.sysconf("SC_PAGE_SIZE")
    try:
        words = _read_proc_file(pid, "io").split()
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


class _Counters(NamedTuple):
    own_cpu: float = 0
    reaped_cpu: float = 0
    read_bytes: float = 0
    write_bytes: float = 0


@dataclass
class _Member:
    started: float
    parent: int
    counters: _Counters
    rss: int


class TreeUsage(NamedTuple):
    """CPU time and storage I/O since the last reading; memory and processes now."""

    cpu_seconds: float
    read_bytes: float | None
    write_bytes: float | None
    rss_bytes: int
    processes: int


class ProcessTree:
    """Follows `root` and its descendants, orphans included once they have been seen.

    An unrelated process never becomes a descendant, so each pid's parent is looked up only once.
    """

    def __init__(self, root: int) -> None:
        self._members: dict[int, _Member] = {}  # parents come before their children
        self._unrelated: set[int] = set()
        self._io_readable = False
        if member := self._read_member(root, None):
            self._members[root] = member
        self.read()

    def pids(self) -> list[int]:
        return list(self._members)

    def read(self) -> TreeUsage | None:
        """Return the tree's usage since the last reading, or None once every process has gone."""
        before = self._members
        if not before:
            return None
        alive = set(psutil.pids())
        self._unrelated &= alive
        members = self._reread([pid for pid in before if pid in alive])
        survivors = set(members)
        for pid in self._new_descendants(alive, members):
            if member := self._read_member(pid, None):
                members[pid] = member
        self._members = members
        if not members:
            return None

        # What a departed process had used is already counted, and now appears again in its reaper's figures.
        repeated: dict[int, list[_Counters]] = {}
        if COUNTS_REAPED:
            for pid in before.keys() - survivors:
                reaper = pid
                for _ in before:  # climb to the nearest surviving ancestor
                    if reaper in before and reaper not in survivors:
                        reaper = before[reaper].parent
                repeated.setdefault(reaper, []).append(before[pid].counters)
        cpu = read = written = 0.0
        for pid, member in members.items():
            now, old = member.counters, before[pid].counters if pid in survivors else _Counters()
            gone = repeated.get(pid, ())
            cpu += max(0, now.own_cpu - old.own_cpu)
            cpu += max(0, now.reaped_cpu - old.reaped_cpu - sum(c.own_cpu + c.reaped_cpu for c in gone))
            read += max(0, now.read_bytes - old.read_bytes - sum(c.read_bytes for c in gone))
            written += max(0, now.write_bytes - old.write_bytes - sum(c.write_bytes for c in gone))
        rss = sum(member.rss for member in members.values())
        known = self._io_readable
        return TreeUsage(cpu, read if known else None, written if known else None, rss, len(members))

    def _reread(self, pids: list[int]) -> dict[int, _Member]:
        """Read known members. If one leaves meanwhile, its reaper's figures are stale, so read again."""
        while True:
            members = {pid: member for pid in pids if (member := self._read_member(pid, self._members[pid]))}
            if len(members) == len(pids):
                return members
            pids = list(members)

    def _new_descendants(self, alive: set[int], members: dict[int, _Member]) -> Iterator[int]:
        """Yield new descendants, parents first, so that a child reaped meanwhile does not count twice."""
        children: dict[int, list[int]] = {}
        for pid in alive - self._unrelated - members.keys():
            try:
                children.setdefault(psutil.Process(pid).ppid(), []).append(pid)
            except (psutil.Error, OSError):
                continue
        parents = list(members)
        for parent in parents:
            born = children.pop(parent, [])
            parents += born
            yield from born
        # One whose parent has just left may yet be adopted by a member, so it is asked about again.
        for parent, pids in children.items():
            if parent in alive or parent == 0:
                self._unrelated.update(pids)

    def _read_member(self, pid: int, known: _Member | None) -> _Member | None:
        reading = read_process(pid)
        if reading is None or (known and known.started != reading.started):  # or its pid has been reused
            return None
        self._io_readable |= reading.io is not None
        old = known.counters if known else _Counters()
        io = reading.io or (old.read_bytes, old.write_bytes)
        counters = _Counters(reading.own_cpu, reading.reaped_cpu, *io)
        return _Member(reading.started, reading.parent, counters, reading.rss)
