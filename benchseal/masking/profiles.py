"""Profiles, which are partly compressed. Masking cannot reach into one, so it is withheld instead."""

import mmap
import shutil
import tempfile
from pathlib import Path

from benchseal.errors import OperationError
from benchseal.folders import work_subfolder

WITHHELD = ".withheld.txt"  # ends the name of the note that stands in for a profile
ISOLATED_MARK = "BENCHSEAL_ISOLATED_PROFILE"  # a variable of an nsys that could see no other process
_NSYS_REPORTS = (".nsys-rep", ".qdrep", ".qdstrm")
_NSYS_EXPORTS = (".sqlite", ".h5", ".arrows")


def file_contains(path: Path, *values: bytes) -> bool:
    """Whether a file holds any of these values."""
    if not values or not path.stat().st_size:
        return False
    with path.open("rb") as stream, mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ) as content:
        return any(content.find(value) >= 0 for value in values)


def _is_by_nsys(path: Path) -> bool:
    return path.suffix in _NSYS_REPORTS or (
        path.suffix in _NSYS_EXPORTS and file_contains(path, b"TARGET_INFO_SYSTEM_ENV")
    )


def is_profile(path: Path) -> bool:
    """Whether a file is an Nsight Compute or Nsight Systems profile, or an export of the latter."""
    return path.suffix == ".ncu-rep" or _is_by_nsys(path)


def withhold_if_unsafe(path: Path, secrets: list[bytes]) -> None:
    """Replace a profile by a note if it may hold a secret."""
    if _is_by_nsys(path) and not file_contains(path, ISOLATED_MARK.encode()):
        _withhold(path, "nsys could see other processes, and records their variables and arguments")
    elif file_contains(path, *secrets):
        _withhold(path, "the profiled command had a secret in its arguments or its variables")


def _withhold(path: Path, why: str) -> None:
    """Move a file to a folder that only this user can read, and leave a note in its place."""
    try:
        folder = tempfile.mkdtemp(dir=work_subfolder("withheld"))
        fate = f"It is on the machine that made it, as {shutil.move(path, folder)}"
    except (OSError, OperationError, RuntimeError) as error:  # RuntimeError: there is no home folder
        path.unlink()
        fate = f"It could not be kept elsewhere ({error}). Set BENCHSEAL_WORK_DIR to a folder with room"
    note = f"{path.name} is not part of this run: {why}. Masking cannot reach into a profile.\n{fate}\n"
    path.with_name(f"{path.name}{WITHHELD}").write_text(note, "utf-8", "replace")
