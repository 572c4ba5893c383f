"""One measurement at a time on a machine, whoever starts it and whatever its store."""

import contextlib
import os
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from benchseal.files import read_json, write_json
from benchseal.machine.process_identity import Identity, lineage


def lock_folder() -> Path:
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
    """Hold the machine. `announce` hears who is in the way, and `waiting` is called about once a second.

    The kernel frees the lock when its holder dies. A run started by a command of the holder's is
    part of that measurement, and goes ahead.
    """
    folder = lock_folder()
    lock, note, announced = FileLock(folder / "machine.lock", mode=0o666), folder / "holder.json", None
    family = lineage()
    me = family[0] if family else Identity("", os.getpid(), "")
    while True:
        try:
            lock.acquire(timeout=1)
            break
        except Timeout:
            holder = _holder(note)
        if holder and holder[1] in family[1:]:
            yield
            return
        if holder and holder != announced:
            name, (namespace, pid, _) = announced = holder
            announce(
                f"{name} (pid {pid}{'' if namespace in ('', me.namespace) else ' in another container'})"
            )
        waiting()
    try:
        with contextlib.suppress(OSError):  # the note is a courtesy
            write_json(note, {"who": who, **me._asdict()})
        yield
    finally:
        # Left behind, it would let this process's children walk past the next holder.
        with contextlib.suppress(OSError):
            note.unlink()
        lock.release()


def _holder(note: Path) -> tuple[str, Identity] | None:
    """An older release's note has only a pid, which could be any container's. It matches no ancestor."""
    try:
        holder = read_json(note)
        return str(holder["who"]), Identity(
            holder.get("namespace", ""), int(holder["pid"]), holder.get("started", "")
        )
    except (OSError, ValueError, KeyError, TypeError):
        return None
