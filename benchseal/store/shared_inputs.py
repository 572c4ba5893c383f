"""Folders of inputs that benchseal wrote outside the store, and removes with the last run that uses them."""

import shutil
from pathlib import Path

from benchseal.files import read_json
from benchseal.store.run import Run

_NOTE = "shared-inputs.json"
_USERS = "runs"  # the subfolder with an empty file for each run


def keep(folder: Path, run: Run) -> None:
    """Keep a folder until this run is deleted."""
    (folder / _USERS).mkdir(exist_ok=True)
    (folder / _USERS / run.id).touch()
    run.remember(_NOTE, {"folder": str(folder)})


def release(run: Run) -> None:
    """End a run's use of its folder, if it has one."""
    if (run.state / _NOTE).exists():
        folder = Path(read_json(run.state / _NOTE)["folder"])
        if (mark := folder / _USERS / run.id).exists():
            mark.unlink()
            remove_if_unused(folder)


def remove_if_unused(folder: Path) -> None:
    """Remove a folder, unless a run still uses it."""
    if not any(folder.glob(f"{_USERS}/*")):
        shutil.rmtree(folder, ignore_errors=True)
