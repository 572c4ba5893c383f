"""The folder in which checkouts and snapshots are kept between runs, and its bound."""

import contextlib
import math
import os
import re
import time
from collections.abc import Collection, Iterator
from pathlib import Path

from filelock import FileLock, Timeout

from benchseal.errors import InputError, OperationError
from benchseal.files import read_json, work_folder, write_json
from benchseal.folders import remove_tree, work_subfolder
from benchseal.records import Record

KEY_LENGTH = 16  # the same for all, since the length of a path can change a program's speed
_BOUND, _DEFAULT_GIB = "BENCHSEAL_CHECKOUTS_GIB", 10.0
_USED = "used.json"
_SNAPSHOT = "uncommitted-"
_ENTRY = re.compile(rf"({_SNAPSHOT})?[0-9a-f]{{{KEY_LENGTH}}}")
_PATIENCE_SECONDS = 120


class Removal(Record):
    """Something in the work folder that is removed to make room, and why."""

    path: str
    """Where it was."""
    size_bytes: int
    """Its size."""
    reason: str


def cache_folder() -> Path:
    """Return the cache's folder."""
    return work_folder().resolve() / "checkouts"


def snapshot_folder(digest: str) -> Path:
    """Return the entry of a snapshot of uncommitted changes."""
    return cache_folder() / f"{_SNAPSHOT}{digest[:KEY_LENGTH]}"


def size_limit() -> float:
    """Return the most bytes that the cache may hold. Raises InputError for a bad setting."""
    given = os.environ.get(_BOUND) or _DEFAULT_GIB
    with contextlib.suppress(ValueError):
        if 0 <= float(given) < math.inf:
            return float(given) * 2**30
    raise InputError(f"{_BOUND} is {given!r}. Give a number of GiB, zero or more.")


def _lock(entry: Path) -> FileLock:
    return FileLock(work_subfolder(cache_folder().name, "locks") / entry.name)


@contextlib.contextmanager
def held(entry: Path, user: str | None = None) -> Iterator[None]:
    """Keep other runs, and `trim`, off an entry. `user` is the run that it serves."""
    lock = _lock(entry)
    try:
        lock.acquire(timeout=_PATIENCE_SECONDS)
    except Timeout:
        raise OperationError(
            f"Another run is using {entry}. Wait for it, or give this one its own BENCHSEAL_WORK_DIR."
        ) from None
    try:
        entry.mkdir(mode=0o700, exist_ok=True)
        _note(entry, _users(entry) | ({user} if user else set()), time.time())
        yield
    finally:
        lock.release()


@contextlib.contextmanager
def held_if_idle(entry: Path) -> Iterator[bool]:
    """Hold an entry unless a run is using it, and say which."""
    with contextlib.ExitStack() as stack:
        try:
            stack.enter_context(_lock(entry).acquire(timeout=0))
            is_idle = True
        except Timeout:
            is_idle = False
        yield is_idle


def _read(entry: Path) -> tuple[set[str], float]:
    try:
        note = read_json(entry / _USED)
        return set(note["runs"]), float(note["at"])
    except (OSError, ValueError, KeyError, TypeError):
        return set(), 0


def _users(entry: Path) -> set[str]:
    return _read(entry)[0]


def _note(entry: Path, users: set[str], at: float) -> None:
    write_json(entry / _USED, {"runs": sorted(users), "at": at})


def _size(entry: Path) -> int:
    total = 0
    for parent, _, files in os.walk(entry):
        for name in files:
            with contextlib.suppress(OSError):
                status = os.lstat(os.path.join(parent, name))
                total += status.st_size // max(status.st_nlink, 1)  # hard links share their bytes
    return total


def trim(deleted_runs: Collection[str] = (), *, dry_run: bool = False) -> list[Removal]:
    """Remove what only `deleted_runs` used, and then the least recently used until the rest fits.

    Snapshots go last, since only they cannot be made again. Whatever is in use stays.
    """
    gone, limit = set(deleted_runs), size_limit()
    notes = {entry: _read(entry) for entry in cache_folder().glob("*") if _ENTRY.fullmatch(entry.name)}
    sizes = {entry: _size(entry) for entry in notes}
    unwanted = {entry for entry, (users, _) in notes.items() if users and users <= gone}
    total, removed = sum(sizes.values()), []
    for entry in sorted(
        notes, key=lambda each: (each not in unwanted, each.name.startswith(_SNAPSHOT), notes[each][1])
    ):
        with contextlib.suppress(Timeout), _lock(entry).acquire(timeout=0):
            users, at = _read(entry)
            if entry in unwanted or total > limit:
                reason = "its runs are deleted" if entry in unwanted else f"over {limit / 2**30:g} GiB in all"
                removed.append(Removal(path=str(entry), size_bytes=sizes[entry], reason=reason))
                total -= sizes[entry]
                if not dry_run:
                    _discard(entry)
            elif users & gone and not dry_run:
                _note(entry, users - gone, at)
    return removed


def _discard(entry: Path) -> None:
    """Remove an entry. Its notes go first, so that what a kill leaves is never taken for whole."""
    for note in entry.glob("*.json"):
        note.unlink()
    remove_tree(entry)
