"""Moving what commands wrote from local scratch into the run."""

import os
import shutil
import stat
from collections.abc import Collection, Iterable
from pathlib import Path

from benchseal import scratch
from benchseal.files import replace, temporary_beside
from benchseal.folders import copy_file
from benchseal.masking import WITHHELD, Masker
from benchseal.text import file_name


def store(
    files: Iterable[Path], out: Path, target: Path, masker: Masker, fragile: Collection[Path] = ()
) -> None:
    """Store files of `out` under names that every platform and checksum tool takes.

    A link is stored as the file that it points to, and only if that lies in `out` too. The `fragile`
    files lose only known secrets.
    """
    inside = [path for path in dict.fromkeys(files) if path.is_file() and path.resolve().is_relative_to(out)]
    for path in inside:
        if path.is_symlink() or path.stat().st_nlink > 1:  # a sealed file must not be somebody else's too
            copy_file(path, copy := temporary_beside(path))
            replace(copy, path)
    for path in inside:
        destination = target.joinpath(*map(file_name, path.relative_to(out).parts))
        destination.parent.mkdir(parents=True, exist_ok=True)
        group = stat.S_IRGRP if destination.parent.stat().st_mode & stat.S_ISGID else 0  # a team's store
        os.chmod(path, path.stat().st_mode & 0o644 | 0o600 | group)
        masker.file(
            path, known_only=path in fragile
        )  # before it moves, so that a kill leaves no secret in the run
        if path.exists():
            shutil.move(path, destination)
        else:
            shutil.move(f"{path}{WITHHELD}", f"{destination}{WITHHELD}")


def store_all(out: Path, target: Path, masker: Masker, fragile: Collection[Path] = ()) -> None:
    """Store every file of `out`, as `store` does."""
    store(out.rglob("*"), out, target, masker, fragile)


def clear_scratch(attempt_id: str, folder: Path, logs: Path, masker: Masker) -> None:
    """Store whatever an attempt had yet to, mask its logs, and remove its scratch."""
    own = scratch.location(attempt_id)
    for kept in scratch.kept_folders(own):
        store_all(kept, folder, masker)
    for log in {
        log for each in (folder, logs) for kind in ("*.stdout", "*.stderr") for log in each.glob(kind)
    }:
        masker.file(log)
    scratch.remove(own)
