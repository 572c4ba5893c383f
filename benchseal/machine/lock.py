"""The lock that allows one measurement at a time on a machine, whoever starts it and whatever its store."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import NamedTuple

import psutil
from filelock import FileLock, Timeout

from benchseal.files import read_json, write_json


class ProcessIdentity(NamedTuple):
    """Identifies a process in a way that means the same in every container, and is never reused.

    `pid` counts in `namespace`, since every container has a pid 1. `started` tells apart the processes that
    have had one pid.
    """

    namespace: str
    pid: int
    started: str


def _self_and_ancestors() -> list[ProcessIdentity]:
    """Return this process, then its ancestors as far as they can be seen."""
    found: list[ProcessIdentity] = []
    try:
        if sys.platform == "linux":
            _read_ancestors(found)
        else:
            for process in (psutil.Process(), *psutil.Process().parents()):
                found.append(ProcessIdentity("", process.pid, str(process.create_time())))
    except (OSError, psutil.Error):
        pass  # that ancestor has just ended, or is hidden
    return found


def _read_ancestors(found: list[ProcessIdentity]) -> None:
    """Append this process and its ancestors to `found`, which keeps them if one cannot be read."""
    # From /proc/self, since /proc may be an outer namespace's, where `os.getpid()` names another process.
    folder, depth, namespace = Path("/proc/self"), 0, ""
    while folder.name != "0":
        stat = (folder / "stat").read_bytes().rpartition(b")")[2].split()
        lines = (folder / "status").read_bytes().split(b"\n")
        pids = [line.split()[1:] for line in lines if line.startswith((b"Pid:", b"NSpid:"))][-1]
        if len(pids) != depth:  # else it shares its child's namespace; another user's link is unreadable
            depth, namespace = len(pids), os.readlink(folder / "ns" / "pid")
        found.append(ProcessIdentity(namespace, int(pids[-1]), stat[19].decode()))
        folder = Path("/proc", stat[1].decode())


def lock_folder() -> Path:
    """Return the folder for locks that all the machine's users share, and create it if need be."""
    # Not TMPDIR, which differs between users. Not sticky, since Linux refuses to open for writing
    # another user's file in a sticky folder.
    shared = tempfile.gettempdir() if sys.platform == "win32" else "/tmp"
    folder = Path(os.environ.get("BENCHSEAL_LOCK_DIR") or Path(shared, "benchseal-locks"))
    with contextlib.suppress(FileExistsError):
        folder.mkdir(parents=True)
        folder.chmod(0o777)
    return folder


@contextlib.contextmanager
def machine_lock(who: str, announce: Callable[[str], None], waiting: Callable[[], None]) -> Iterator[None]:
    """Lock the machine. `announce` is told who holds it, and `waiting` is called about once a second.

    The kernel frees the lock when its holder dies. A run started by a command of the holder's is
    part of that measurement, and goes ahead.
    """
    folder = lock_folder()
    lock, note, announced = FileLock(folder / "machine.lock", mode=0o666), folder / "holder.json", None
    ancestry = _self_and_ancestors()
    me = ancestry[0] if ancestry else ProcessIdentity("", os.getpid(), "")
    while True:
        try:
            lock.acquire(timeout=1)
            break
        except Timeout:
            holder = _read_holder(note)
        if holder and holder[1] in ancestry[1:]:
            yield
            return
        if holder and holder != announced:
            name, (namespace, pid, _) = announced = holder
            announce(
                f"{name} (pid {pid}{'' if namespace in ('', me.namespace) else ' in another container'})"
            )
        waiting()
    try:
        with contextlib.suppress(OSError):  # the lock works without the note
            write_json(note, {"who": who, **me._asdict()})
        yield
    finally:
        # Left behind, it would let this process's children skip the next holder's lock.
        with contextlib.suppress(OSError):
            note.unlink()
        lock.release()


def _read_holder(note: Path) -> tuple[str, ProcessIdentity] | None:
    """Read the name and identity of the lock's holder.

    An older release's note has only a pid, which could be any container's, and so matches no ancestor.
    """
    try:
        holder = read_json(note)
        return str(holder["who"]), ProcessIdentity(
            holder.get("namespace", ""), int(holder["pid"]), holder.get("started", "")
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None
