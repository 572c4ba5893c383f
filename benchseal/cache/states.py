"""Report the page cache's state for a set of files, or set it and then verify it."""

import os
import time
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from pathlib import Path
from typing import NamedTuple

from benchseal.cache import causes, kernel
from benchseal.cache.report import CacheReport, FileResidency, Mode, Progress, StateNotReachedError
from benchseal.cache.selection import DEFAULT_PATTERN, privacy_problems, private_root, select
from benchseal.errors import InputError
from benchseal.messages import Message
from benchseal.records import Caveat
from benchseal.text import abridged

COLD_AT_MOST_PERCENT = 1
WARM_AT_LEAST_PERCENT = 99

_READERS = 8  # they wait on the disk, so the number of cores does not matter
_PIECE_BYTES = 64 << 20
_EVICTION_PAUSES = (0.0, 0.02, 0.1)  # seconds; pages still being read ahead survive a first request
_LISTED_FILES = 10

_UNCONTROLLED = (
    "Not controlled: other files, directory and inode caches, and the caches of drives, controllers, "
    "hypervisors and file servers."
)
_BOUNDARIES: dict[Mode, str] = {
    "status": "Nothing was controlled: these files' pages in this kernel's page cache were only counted.",
    "cold": "These files' pages were dropped from this kernel's page cache, then counted. " + _UNCONTROLLED,
    "warm": "These files were read into this kernel's page cache, then counted; the pages are not locked "
    "there. " + _UNCONTROLLED,
}


class _FileState(NamedTuple):
    path: Path
    filesystem: str
    residency: FileResidency
    first_name: str  # the first of the names that links give this file


def status(paths: Sequence[Path], *, pattern: str = DEFAULT_PATTERN) -> CacheReport:
    """Count the cached pages of files, and of folders' matching files, without changing them."""
    kernel.require_linux()
    started = time.perf_counter()
    if not paths:
        raise InputError("No path was given. Name at least one file or folder.")
    files: dict[str, Path] = {}
    for path in paths:
        found = select(Path(path), pattern)
        # Two snapshots hold the same names, so with several paths each file goes by its whole path.
        files |= found if len(paths) == 1 else {str(file): file for file in found.values()}
    return _report("status", _inspect(files), started)


def cold(
    snapshot: Path, task_root: Path, *, pattern: str = DEFAULT_PATTERN, progress: Progress | None = None
) -> CacheReport:
    """Drop a private copy's pages and verify that at most 1% of each file is left.

    Raises InputError, with no page touched, unless every file is private to `task_root`, and
    StateNotReachedError when a file is not cold or its state cannot be known.
    """
    kernel.require_linux()
    started = time.perf_counter()
    files = select(Path(snapshot), pattern)
    if problems := privacy_problems(Path(snapshot), files.values(), private_root(task_root)):
        raise InputError(
            "Evicting these files could drop someone else's pages, so nothing was touched. "
            "Make a private copy with `benchseal cache stage` and give the path that it prints.",
            abridged(problems, _LISTED_FILES),
        )
    pending = files
    for pause in _EVICTION_PAUSES:
        time.sleep(pause)
        _evict(pending, progress if pending is files else None)
        states = _inspect(files)
        pending = {name: file.path for name, file in states.items() if not _is_cold(file)}
        if not pending:
            return _report("cold", states, started)
    report = _report("cold", states, started)
    mappers = causes.mapping_processes(pending.values())
    reasons = {
        name: causes.why_not_cold(states[name].path, states[name].filesystem, mappers) for name in pending
    }
    raise _not_reached_error(report, states, reasons, f"at most {COLD_AT_MOST_PERCENT}%")


def warm(snapshot: Path, *, pattern: str = DEFAULT_PATTERN, progress: Progress | None = None) -> CacheReport:
    """Read every file and verify that at least 99% of each is cached, or raise StateNotReachedError."""
    kernel.require_linux()
    started = time.perf_counter()
    files = select(Path(snapshot), pattern)
    _load_pages(files, progress)
    states = _inspect(files)  # only now: reading the last file may have pushed out the first
    report = _report("warm", states, started)
    reasons = {
        name: causes.why_not_warm(file.filesystem, report.total.bytes)
        for name, file in states.items()
        if not _is_warm(file)
    }
    if reasons:
        raise _not_reached_error(report, states, reasons, f"at least {WARM_AT_LEAST_PERCENT}%")
    return report


def _is_cold(file: _FileState) -> bool:
    resident, pages = file.residency.resident_pages, file.residency.pages
    if resident is None or (pages and file.filesystem in kernel.IN_MEMORY):  # no disk lies behind it
        return False
    return resident * 100 <= pages * COLD_AT_MOST_PERCENT


def _is_warm(file: _FileState) -> bool:
    resident = file.residency.resident_pages
    return resident is not None and resident * 100 >= file.residency.pages * WARM_AT_LEAST_PERCENT


def _first_names(files: Mapping[str, Path]) -> dict[str, str]:
    """Map each name to the first name that leads to the same file."""
    first: dict[tuple[int, int], str] = {}
    statuses = {name: path.stat() for name, path in files.items()}
    return {name: first.setdefault((each.st_dev, each.st_ino), name) for name, each in statuses.items()}


def _distinct(files: Mapping[str, Path]) -> list[Path]:
    return [files[name] for name, first in _first_names(files).items() if name == first]


def _inspect(files: Mapping[str, Path]) -> dict[str, _FileState]:
    states, first_names = {}, _first_names(files)
    for name, path in files.items():
        with kernel.open_descriptor(path) as descriptor:
            size, filesystem = os.fstat(descriptor).st_size, kernel.filesystem(descriptor)
            resident = kernel.resident_pages(descriptor, size, filesystem)
        residency = FileResidency(bytes=size, pages=-(-size // kernel.PAGE_BYTES), resident_pages=resident)
        states[name] = _FileState(path, filesystem, residency, first_names[name])
    return states


def _evict(files: Mapping[str, Path], progress: Progress | None) -> None:
    sizes = {path: path.stat().st_size for path in _distinct(files)}
    done, total = 0, sum(sizes.values())
    for path, size in sizes.items():
        with kernel.open_descriptor(path) as descriptor:
            kernel.evict(descriptor)
        done += size
        if progress:
            progress(done, total)


def _load_pages(files: Mapping[str, Path], progress: Progress | None) -> None:
    sizes = {path: path.stat().st_size for path in _distinct(files)}
    done, total = 0, sum(sizes.values())
    # A short queue keeps memory flat however large the files are, and lets Ctrl-C end the work soon.
    queued: deque[tuple[Future[None], int]] = deque()

    def finish_oldest() -> None:
        nonlocal done
        piece, length = queued.popleft()
        piece.result()
        done += length
        if progress:
            progress(done, total)

    pool = ThreadPoolExecutor(_READERS)
    try:
        for path, size in sizes.items():
            for offset in range(0, size, _PIECE_BYTES):
                length = min(_PIECE_BYTES, size - offset)
                queued.append((pool.submit(kernel.load, path, offset, length), length))
                if len(queued) > 2 * _READERS:
                    finish_oldest()
        while queued:
            finish_oldest()
    finally:
        pool.shutdown(cancel_futures=True)


def _report(mode: Mode, states: Mapping[str, _FileState], started: float) -> CacheReport:
    unknown = [file.filesystem for file in states.values() if file.residency.resident_pages is None]
    warnings = [
        Caveat.of(Message("residency-unknown", files=unknown.count(kind), cause=causes.why_unknown(kind)))
        for kind in sorted(set(unknown))
    ]
    if mode == "cold":
        warnings += [
            Caveat.of(Message("cache-behind-filesystem", filesystem=kind))
            for kind in sorted({file.filesystem for file in states.values()} & kernel.REMOTE)
        ]
    return CacheReport(
        mode=mode,
        files={_printable(name): file.residency for name, file in states.items()},
        preparation_seconds=time.perf_counter() - started,
        boundary=_BOUNDARIES[mode],
        warnings=tuple(warnings),
        links={
            _printable(name): _printable(file.first_name)
            for name, file in states.items()
            if name != file.first_name
        },
    )


def _printable(name: str) -> str:
    """Escape the bytes of a name that are not UTF-8, which JSON cannot hold."""
    return os.fsencode(name).decode("utf-8", "backslashreplace")


def _not_reached_error(
    report: CacheReport, states: Mapping[str, _FileState], reasons: Mapping[str, str], limit: str
) -> StateNotReachedError:
    lines = []
    for name, reason in reasons.items():
        fraction = states[name].residency.resident_fraction
        if fraction is None:
            lines.append(f"{_printable(name)} is unknown: {causes.why_unknown(states[name].filesystem)}")
        else:
            lines.append(f"{_printable(name)} is {fraction:.1%} resident: {reason}")
    heading = f"The cache is not verified {report.mode}, which takes {limit} of each file resident."
    return StateNotReachedError("\n  - ".join([heading, *abridged(lines, _LISTED_FILES)]), report)
