"""WORKTREE's large untracked files, which are copied once and not again for each snapshot and checkout.

A snapshot's tree names such a file by its git hash, like any other, but git never stores its content. One
copy lies beside the checkouts, and is hard-linked into one checkout at a time: a command may write to its
files, so no two checkouts may share one. An idle checkout gives it up to the next, and gets it back before
its own next phase.
"""

import contextlib
import hashlib
import os
import shutil
import stat
import time
from pathlib import Path
from typing import NamedTuple

from benchseal.files import read_json, signature, write_json
from benchseal.folders import create_file, remove_tree
from benchseal.revisions import checkout_cache
from benchseal.revisions.git import GitError
from benchseal.schemas.git_objects import object_hash

THRESHOLD_BYTES = 16 << 20  # no larger file is kept with a run's sources either
_SETTLED_NS = 2 * 10**9  # a file's times may be this coarse, so a younger one could change unseen
_CONTENT, _NOTE, _HASHES, _GIVEN_UP = "content", "copy.json", "large-files.json", "given-up"


class LargeFile(NamedTuple):
    """A large untracked file of a snapshot, known by its git hash."""

    id: str  # as a git blob
    size: int
    mode: int  # the permissions of its copy
    mtime_ns: int


def is_large(path: Path) -> bool:
    """Return whether a file is large enough to be kept outside git's objects."""
    status = path.lstat()
    return stat.S_ISREG(status.st_mode) and status.st_size > THRESHOLD_BYTES


def save(original: Path, commit: str) -> LargeFile:
    """Hash a file and copy it, unless that was done before. `commit` is any id of its repository."""
    status = original.stat()
    file = LargeFile(
        _blob_id(original, commit), status.st_size, status.st_mode & 0o755 | 0o600, status.st_mtime_ns
    )
    with checkout_cache.held(entry := checkout_cache.snapshot_folder(file.id)):
        _ensure_copy(entry, file, original)
    return file


def check_out(file: LargeFile, original: Path, target: Path, checkout: Path) -> None:
    """Put a file at `target`, in a checkout whose entry the caller holds."""
    with checkout_cache.held(entry := checkout_cache.snapshot_folder(file.id)):
        _ensure_copy(entry, file, original)
        content = entry / _CONTENT
        target.parent.mkdir(parents=True, exist_ok=True)
        target.unlink(missing_ok=True)
        if not (_take_back(entry, file.id) and _link(content, target)):
            _copy(content, target)
            if not _is_unchanged(entry):
                raise _changing(content)
        target.chmod(file.mode)
        os.utime(target, ns=(file.mtime_ns, file.mtime_ns))
        if target.samefile(content):
            _note(entry, holder=[str(checkout), str(target), str(original)])


def get_back(checkout: Path) -> None:
    """Put back the files that a checkout, whose entry the caller holds, gave up while it was idle."""
    for note in sorted((checkout / _GIVEN_UP).glob("*.json")):
        file, original, target = read_json(note)
        check_out(LargeFile(*file), Path(original), Path(target), checkout)
        note.unlink()


def forget(checkout: Path) -> None:
    """Drop a checkout's claim to the files that it gave up."""
    remove_tree(checkout / _GIVEN_UP)


def _blob_id(path: Path, like: str) -> str:
    """Return a file's git hash, reading it only if it has changed since it was last hashed."""
    try:
        known = dict(read_json(checkout_cache.cache_folder() / _HASHES))
    except (OSError, ValueError):
        known = {}
    before, settled = signature(path), time.time_ns() - _SETTLED_NS
    blob, then = known.get(str(path), ("", None))
    if then != before or len(blob) != len(like):
        with path.open("rb") as stream:
            blob = hashlib.file_digest(stream, lambda: object_hash("blob", before[0], like)).hexdigest()
        if signature(path) != before:
            raise _changing(path)
        if before[3] < settled and os.name != "nt":  # there, ctime is the time of creation
            known = {name: each for name, each in known.items() if os.path.exists(name)}
            write_json(checkout_cache.cache_folder() / _HASHES, known | {str(path): [blob, before]})
    return str(blob)


def _changing(path: Path) -> GitError:
    return GitError(
        f"{path} changed while it was being copied. Wait until it is written, or have git ignore it."
    )


def _note(entry: Path, holder: list[str] | None) -> None:
    write_json(entry / _NOTE, {"stamp": _stamp(entry), "holder": holder})


def _stamp(entry: Path) -> list[int]:
    """Return the copy's size, inode and mtime. Its ctime is left out, since linking changes that."""
    return signature(entry / _CONTENT)[:3]


def _is_unchanged(entry: Path) -> bool:
    try:
        return bool(read_json(entry / _NOTE)["stamp"] == _stamp(entry))
    except (OSError, ValueError):
        return False


def _ensure_copy(entry: Path, file: LargeFile, original: Path) -> None:
    """Copy the original if there is no copy, or if a command has written to it."""
    if _is_unchanged(entry):
        return
    before = signature(original)
    if not original.is_file() or _blob_id(original, file.id) != file.id:
        raise GitError(
            f"{original} has changed or gone since the run began, and this machine no longer has a copy "
            "of it as it was. Put it back, or start a new run."
        )
    (entry / _NOTE).unlink(missing_ok=True)
    _copy(original, entry / _CONTENT)
    if signature(original) != before:
        raise _changing(original)
    _note(entry, holder=None)


def _copy(source: Path, target: Path) -> None:
    """Copy a file and wait for the disk, so that it is not written out during a trial."""
    shutil.copyfile(source, create_file(target))
    with target.open("r+b") as stream:
        os.fsync(stream.fileno())


def _link(content: Path, target: Path) -> bool:
    try:
        os.link(content, target)
    except OSError:  # the file system has no hard links
        return False
    return True


def _take_back(entry: Path, blob: str) -> bool:
    """Unlink the copy from the checkout that has it, if that is idle. Return whether no other has it now."""
    content = entry / _CONTENT
    if holder := read_json(entry / _NOTE)["holder"]:
        checkout, target, original = map(Path, holder)
        with contextlib.suppress(OSError), checkout_cache.held_if_idle(checkout) as is_idle:
            if is_idle and os.path.samestat(status := target.lstat(), content.stat()):
                file = LargeFile(blob, status.st_size, stat.S_IMODE(status.st_mode), status.st_mtime_ns)
                (checkout / _GIVEN_UP).mkdir(exist_ok=True)
                name = hashlib.sha256(bytes(target)).hexdigest()
                write_json(checkout / _GIVEN_UP / f"{name}.json", [file, str(original), str(target)])
                target.unlink()
    return content.stat().st_nlink == 1
