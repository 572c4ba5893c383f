"""Opening a run from its id, its URL, a folder or an archive."""

import contextlib
import hashlib
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from filelock import FileLock

from benchseal.bundle import seal, transfer_damage, unpacking
from benchseal.bundle.unpacking import INFO, MARKS, TransferReport
from benchseal.errors import InputError
from benchseal.files import is_regular_file
from benchseal.folders import copy_file, work_subfolder
from benchseal.records import DamagedError, read_record
from benchseal.schemas import combined as combined_schema
from benchseal.schemas.combined import GROUP, RUNS, CombinedInfo, is_combined
from benchseal.schemas.documents import SEAL, RunInfo
from benchseal.scratch import temporary_folder
from benchseal.store.folder import Store
from benchseal.store.lookup import check_schema, find_run
from benchseal.store.run import RUN_ID, Run
from benchseal.text import count, file_name

_IN_STORE = re.compile(r"latest|\d{1,8}(-[-\da-f]*)?")
_DEPTHS = ("*", "*/*", "*/*/*")  # as far as a project's folder is from its runs


class OpenedRun(NamedTuple):
    """A run that is ready to read, with what was noticed while opening it."""

    run: Run
    archive: Path | None  # the file that it came out of
    problems: list[str]  # changes that `run` no longer shows: added files, and converted line endings
    notes: list[str]  # what came with the run and was passed over

    @property
    def is_combined(self) -> bool:
        """Whether it is a combined run, even one in a remote store that has not been fetched."""
        return self.run.group == GROUP or is_combined(self.run.folder)


@contextlib.contextmanager
def open_run(
    reference: str | Path, store: str | Path | None = None, *, keep: bool = False, combined: bool = False
) -> Iterator[OpenedRun]:
    """Open a run from anything that `find_run` takes, an archive or folder that holds it, or `ARCHIVE/RUN`.

    Nothing is verified, nothing is written to the original, and a later release's run is refused. Where
    a private copy is needed it is deleted on leaving, unless `keep` asks for paths that stay good.
    A combined run is refused, unless `combined` allows one.
    """
    with _open(reference, store, keep, combined) as opened:
        if not combined and opened.is_combined:
            raise InputError(
                f"{reference} is a combined run. Name one of the runs in it, by its id or by its folder "
                f"under data/{RUNS}."
            )
        yield opened


@contextlib.contextmanager
def _open(reference: str | Path, store: str | Path | None, keep: bool, combined: bool) -> Iterator[OpenedRun]:
    with temporary_folder() as scratch:
        copy = Path(scratch, "run")
        archive, wanted = _archive_in(str(reference))
        if archive:
            report = unpacking.unpack(archive, wanted, copy)
            endings = transfer_damage.converted_line_endings(copy)
        else:
            run = _in_folder(str(reference)) or find_run(reference, store, combined=combined)
            report = TransferReport()
            local = not run.location.startswith("s3://")
            junk, endings = (
                (_junk_files(run.folder), transfer_damage.converted_line_endings(run.folder))
                if local
                else (set(), {})
            )
            if not endings and (keep or not junk):
                yield OpenedRun(run, None, [], [])
                return
            unpacking.note_junk_files(junk, report)
            _copy(run.folder, copy, junk)
        if endings:
            transfer_damage.restore_line_endings(copy, endings)
            report.problems.insert(0, _line_endings_problem(endings))
        with _in_own_store(copy, _persistent_store_for(reference) if keep else Path(scratch, "store")) as run:
            yield OpenedRun(run, archive, report.problems, report.notes)


def _archive_in(text: str) -> tuple[Path | None, str]:
    """Split a reference into the archive that it begins with, if any, and the rest."""
    if text != "latest" and not text.startswith("s3://"):
        path = Path(os.path.expanduser(text))
        for file in filter(os.path.isfile, (path, *path.parents)):
            return file, "/".join(path.relative_to(file).parts)
    return None, ""


def _in_folder(text: str) -> Run | None:
    """Find the run that a folder is or holds. Return None if `text` should be looked up in a store."""
    folder = Path(os.path.expanduser(text))
    if not text or not os.path.isdir(folder):
        return None
    if not any((folder / name).exists() for name in MARKS):
        if _IN_STORE.fullmatch(text):
            return None
        patterns = (*(f"{depth}/{INFO}" for depth in _DEPTHS), f"*/{SEAL}")  # a combined run has no INFO
        found = (path for pattern in patterns for path in folder.glob(pattern))
        if not (runs := unpacking.run_folders(path.relative_to(folder).as_posix() for path in found)):
            raise InputError(
                f"{text} is not a run's folder, which holds bagit.txt and data/, and has none in it."
            )
        folder /= unpacking.choose_run(runs, "", str(folder))
    folder = folder.resolve()
    if is_regular_file(info := folder / INFO):
        check_schema(info.read_bytes(), f"Run {folder.name}")
    return Run(Store(folder.parent.parent), folder.parent.name, folder.name)


def _junk_files(folder: Path) -> set[str]:
    if (listed := unpacking.manifest_names(folder)) is None:
        return set()
    names = seal.entries(folder)
    return {name for name in names.keys() - listed if transfer_damage.is_junk_file(name, names)}


def _copy(folder: Path, copy: Path, without: set[str]) -> None:
    for name, path in seal.entries(folder).items():
        if name not in without:
            if not is_regular_file(path):
                raise DamagedError(f"{name} is not a regular file")
            (copy / name).parent.mkdir(parents=True, exist_ok=True)
            copy_file(path, copy / name)


def _line_endings_problem(endings: dict[str, bytes]) -> str:
    return (
        f"the line endings of {count(len(endings), 'file')} were converted, as a git checkout can do, so "
        "they are not the sealed bytes. They were read with the old endings put back, and `benchseal export` "
        "writes an archive of that. To keep a run whole in git, add `* -text` to a .gitattributes above it"
    )


def _persistent_store_for(reference: str | Path) -> Path:
    return work_subfolder("bundles", hashlib.sha256(os.fsencode(os.path.abspath(reference))).hexdigest()[:12])


@contextlib.contextmanager
def _in_own_store(copy: Path, root: Path) -> Iterator[Run]:
    """Move a copy into a store of its own, under its own name and id. An older copy is never trusted."""
    group, run_id = "run", "unknown"
    with contextlib.suppress(DamagedError):
        if is_combined(copy):
            group, own_id = GROUP, read_record(CombinedInfo, copy / "data" / combined_schema.INFO).run_id
        else:
            info = read_record(RunInfo, copy / INFO)
            group, own_id = file_name(info.name), info.run_id
        run_id = own_id if RUN_ID.fullmatch(own_id) else run_id
    run = Run(Store(root), group, run_id)
    run.folder.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(root / ".lock"):
        if run.folder.exists():
            shutil.rmtree(run.folder)
        shutil.move(copy, run.folder)
        yield run
