"""Private scratch folders in the system's temporary folder, which are cleaned up even after a SIGKILL.

A process locks a marker file in each folder that it uses, and the kernel frees the lock when the process
dies. Whoever makes the next scratch folder first removes this user's unlocked ones.
"""

import contextlib
import json
import os
import re
import shutil
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import BinaryIO

from benchseal.files import work_folder
from benchseal.folders import make_private, remove_tree

if sys.platform == "win32":
    import msvcrt
else:
    import fcntl

KEPT = "kept"  # the subfolder whose files are moved to the work folder after a kill, and not deleted
_MARKER = ".owner"
_NAME = re.compile(r"benchseal-[0-9a-f]{16}")
_CREATION_SECONDS = 60  # a younger folder with no marker may be about to get one
_RESCUE_SECONDS = 30 * 24 * 3600

_markers: dict[Path, BinaryIO] = {}  # this process's, by folder


def location(identifier: str) -> Path:
    """Return the path of the scratch folder with an identifier of 16 hexadecimal digits."""
    return Path(tempfile.gettempdir()).resolve() / f"benchseal-{identifier}"


def kept_folders(folder: Path) -> list[Path]:
    """Return the folders that hold a scratch folder's KEPT files: its own, or the one rescued from it."""
    places = [folder, *(each / folder.name for each in _rescue_folders())]
    return [place / KEPT for place in places if os.path.isdir(place / KEPT)]


def _rescue_folders() -> list[Path]:
    """Return the folder where killed processes' KEPT files wait, or nothing for a user with no home."""
    try:
        return [work_folder().resolve() / "interrupted"]
    except RuntimeError:
        return []


def create(folder: Path) -> None:
    """Make the scratch folder at a `location`. It is this process's until `remove`, or until it dies."""
    _remove_abandoned(folder.parent)
    folder.mkdir(mode=0o700)
    marker = _markers[folder] = (folder / _MARKER).open("xb", buffering=0)
    with contextlib.suppress(OSError):  # where there are no locks, nobody can take it for abandoned either
        _lock(marker)
    marker.write(json.dumps([str(each / folder.name) for each in _rescue_folders()]).encode())


def remove(folder: Path) -> None:
    """Delete a scratch folder as far as possible, with any files that were rescued from it."""
    for each in _rescue_folders():
        with contextlib.suppress(OSError):
            remove_tree(each / folder.name)
    _delete(folder, _markers.pop(folder, None))


@contextlib.contextmanager
def temporary_folder() -> Iterator[Path]:
    """Yield an empty private folder, and delete it afterwards."""
    folder = location(os.urandom(8).hex())
    try:
        create(folder)
        (folder / "tmp").mkdir(mode=0o700)
        yield folder / "tmp"
    finally:
        remove(folder)


def _lock(marker: BinaryIO) -> None:
    """Lock an open file until it is closed. Raises OSError if it is locked already."""
    if sys.platform == "win32":
        msvcrt.locking(marker.fileno(), msvcrt.LK_NBLCK, 1)
    else:
        fcntl.flock(marker, fcntl.LOCK_EX | fcntl.LOCK_NB)


def _delete(folder: Path, marker: BinaryIO | None) -> None:
    """Delete a folder, its marker last, so that another process can finish what this one could not."""
    with contextlib.suppress(OSError):
        with marker or contextlib.nullcontext():
            for path in folder.iterdir():
                if path.is_dir() and not path.is_symlink():
                    remove_tree(path)
                elif path.name != _MARKER:
                    path.unlink()
        remove_tree(folder)


def _remove_abandoned(parent: Path) -> None:
    """Delete this user's scratch folders whose processes have died, and rescued files that nobody wanted."""
    with contextlib.suppress(OSError):
        for folder in (parent / name for name in os.listdir(parent) if _NAME.fullmatch(name)):
            with contextlib.suppress(OSError, ValueError):  # it is in use, or another process was quicker
                if folder not in _markers and _is_own(folder):
                    _remove_if_abandoned(folder)
    with contextlib.suppress(OSError):
        for folder in (path for each in _rescue_folders() for path in each.iterdir()):
            if _NAME.fullmatch(folder.name) and _age(folder) > _RESCUE_SECONDS:
                remove_tree(folder)


def _is_own(folder: Path) -> bool:
    return not folder.is_symlink() and (sys.platform == "win32" or folder.stat().st_uid == os.geteuid())


def _age(folder: Path) -> float:
    return time.time() - folder.stat().st_mtime


def _remove_if_abandoned(folder: Path) -> None:
    """Delete a scratch folder whose marker is unlocked, first moving its KEPT files to safety."""
    path = folder / _MARKER
    if not path.exists() or not path.stat().st_size:
        if _age(folder) > _CREATION_SECONDS:
            path.unlink(missing_ok=True)
            folder.rmdir()  # which refuses if it holds anything
        return
    with path.open("r+b", buffering=0) as marker:
        _lock(marker)
        if any(each.is_file() for each in (folder / KEPT).rglob("*")):
            (destination,) = map(Path, json.load(marker))  # with none, the files stay where they are
            make_private(destination)
            remove_tree(destination / KEPT)
            shutil.move(folder / KEPT, destination / KEPT)
        _delete(folder, marker)
