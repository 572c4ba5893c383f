"""What a process and its descendants use, while they come and go."""

import sys
from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import psutil

from benchseal.monitor.usage import read_process

# Linux adds a child's CPU time and I/O to its parent's when it is reaped. Elsewhere, what a process
# uses after its last sample is lost, and one that lives between two samples is never seen.
COUNTS_REAPED = sys.platform == "linux"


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


class Usage(NamedTuple):
    """CPU time and storage I/O since the last reading; memory and processes now."""

    cpu_seconds: float
    read_bytes: float | None
    write_bytes: float | None
    rss_bytes: int
    processes: int


class ProcessTree:
    """Follows `root` and its descendants, orphans included once they have been seen.

    A stranger can never become a descendant, so each pid's parent is looked up once, not at every sample.
    """

    def __init__(self, root: int) -> None:
        self._members: dict[int, _Member] = {}  # parents come before their children
        self._strangers: set[int] = set()
        self._io_readable = False
        if member := self._look(root, None):
            self._members[root] = member
        self.read()

    def pids(self) -> list[int]:
        return list(self._members)

    def read(self) -> Usage | None:
        """None once every process has gone."""
        before = self._members
        if not before:
            return None
        alive = set(psutil.pids())
        self._strangers &= alive
        members = self._reread([pid for pid in before if pid in alive])
        survivors = set(members)
        for pid in self._newcomers(alive, members):
            if member := self._look(pid, None):
                members[pid] = member
        self._members = members
        if not members:
            return None

        # What a departed process had used is already counted, and now appears again in its reaper's figures.
        repeated: dict[int, list[_Counters]] = {}
        for pid in before.keys() - survivors if COUNTS_REAPED else ():
            heir = pid
            for _ in before:
                if heir in before and heir not in survivors:
                    heir = before[heir].parent
            repeated.setdefault(heir, []).append(before[pid].counters)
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
        return Usage(cpu, read if known else None, written if known else None, rss, len(members))

    def _reread(self, pids: list[int]) -> dict[int, _Member]:
        """Read known members. If one leaves meanwhile, its reaper's figures are stale, so read again."""
        while True:
            members = {pid: member for pid in pids if (member := self._look(pid, self._members[pid]))}
            if len(members) == len(pids):
                return members
            pids = list(members)

    def _newcomers(self, alive: set[int], members: dict[int, _Member]) -> Iterator[int]:
        """New descendants, parents first: a child reaped between the two readings must not count twice."""
        children: dict[int, list[int]] = {}
        for pid in alive - self._strangers - members.keys():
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
                self._strangers.update(pids)

    def _look(self, pid: int, known: _Member | None) -> _Member | None:
        reading = read_process(pid)
        if reading is None or (known and known.started != reading.started):  # or its pid has been reused
            return None
        self._io_readable |= reading.io is not None
        old = known.counters if known else _Counters()
        io = reading.io or (old.read_bytes, old.write_bytes)
        counters = _Counters(reading.own_cpu, reading.reaped_cpu, *io)
        return _Member(reading.started, reading.parent, counters, reading.rss)
