"""Copies of a run's sources as they were at the freeze, for `export --with-sources`.

They lie in this user's work folder and in no store, since stores are shared, zipped and uploaded. Each
content is there once, under its hash, however many runs have it.
"""

import contextlib
import hashlib
import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping
from pathlib import Path

from filelock import FileLock

from benchseal.bundle.project_files import SCRIPT, OwnFile, OwnFiles
from benchseal.bundle.sources import Changes
from benchseal.bundle.untracked import UntrackedFiles
from benchseal.config.project import Project
from benchseal.errors import InputError
from benchseal.files import read_json, strict_json, temporary_beside, work_folder
from benchseal.folders import create_file, remove_tree, work_subfolder
from benchseal.freeze.provenance import COMPILED
from benchseal.masking import scan
from benchseal.masking.names import is_credential_file, is_example
from benchseal.records import Record
from benchseal.revisions import object_listing
from benchseal.revisions.checkout_cache import Removal
from benchseal.revisions.git import Repository
from benchseal.schemas.manifest import LARGEST_BYTES
from benchseal.schemas.revision import Revision
from benchseal.store.reader import RunReader
from benchseal.store.run import Run
from benchseal.text import size

MOST_BYTES, MOST_FILES = 64 << 20, 5_000  # of a run's own files, and again of each of its revisions
BOUND_BYTES = 2 << 30  # of all runs together
TOO_LARGE = f"it is larger than {size(LARGEST_BYTES)}"
TOO_MUCH = f"the limit is {size(MOST_BYTES)} and {MOST_FILES:,} files"
CHANGED = "it has changed or gone, and no copy was kept"


class Kept(Record):
    """What is kept of one run."""

    run: str  # its location
    objects: dict[str, int] = {}  # each one's size, by its hash
    executable: list[str] = []  # names in the freeze
    revisions: dict[str, Changes] = {}
    committed_examples: list[str] = []  # names in the freeze, of tests and examples that git has as they are
    private: list[str] = []  # the hashes of files that other users could not read
    left_out: dict[str, str] = {}  # why, by hash
    at_freeze: bool = False  # otherwise an export found them later, and the next may find more


def _home() -> Path:
    return work_folder() / "sources"


def _note(run_id: str) -> Path:
    return _home() / "runs" / f"{hashlib.sha256(run_id.encode()).hexdigest()[:24]}.json"


def _read_note(path: Path) -> Kept | None:
    try:
        return Kept.model_validate(read_json(path))
    except (OSError, ValueError):
        return None


def recall(run_id: str) -> Kept | None:
    return _read_note(_note(run_id))


def content(name: str) -> bytes | None:
    """A kept object. It was written without waiting for the disk, so check it against its hash."""
    try:
        return (_home() / "objects" / name).read_bytes() if name.isalnum() else None
    except OSError:
        return None


def discard(name: str) -> None:
    """An object that is not what its hash says, so that the next run keeps it afresh."""
    (_home() / "objects" / name).unlink(missing_ok=True)


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    for name in ("objects", "runs"):
        work_subfolder(_home().name, name)
    with FileLock(_home() / "lock"):
        yield


def _put(path: Path, data: bytes) -> None:
    (draft := create_file(temporary_beside(path))).write_bytes(data)
    draft.replace(path)


def keep(run: Run, project: Project, paths: Mapping[str, str] | None = None) -> Kept:
    """Copy those that still have their frozen content. At the freeze, `paths` says where they are."""
    contents = RunReader(run.folder)
    with _locked():
        keeper = _Keeper(project, own := OwnFiles(contents))
        keeper.files([each for each in own if each.role != "built"], paths or {})
        for revision in {each.rev: each for each in contents.info.revisions.values()}.values():
            with contextlib.suppress(InputError):  # no such repository or commit: the export says so
                keeper.revision(revision, run.store.root)
        kept = keeper.kept(run.location, at_freeze=paths is not None)
        _put(_note(contents.info.run_id), strict_json(kept.document(), indent=None).encode())
        if keeper.written:
            _grow(keeper.written)
    return kept


class _Keeper:
    def __init__(self, project: Project, own: OwnFiles[RunReader]) -> None:
        self._untracked = UntrackedFiles(project, own)
        self._committed_examples: list[str] = []
        self._project, self._folder, self.written = project, _home() / "objects", 0
        self._objects: dict[str, int] = {}
        self._private: set[str] = set()
        self._executable: set[str] = set()
        self._revisions: dict[str, Changes] = {}
        self._left_out: dict[str, str] = {}

    def kept(self, location: str, *, at_freeze: bool) -> Kept:
        return Kept(
            run=location,
            at_freeze=at_freeze,
            objects=self._objects,
            executable=sorted(self._executable),
            revisions=self._revisions,
            private=sorted(self._private),
            committed_examples=self._committed_examples,
            left_out={name: why for name, why in self._left_out.items() if name not in self._objects},
        )

    def _fitting(self, candidates: Iterable[tuple[str, int, str | None]]) -> dict[str, int]:
        """Choose what to keep, given each file's hash, size and any reason against it, best first."""
        chosen: dict[str, int] = {}
        total = 0
        for name, length, refusal in candidates:
            full = total + length > MOST_BYTES or len(chosen) >= MOST_FILES
            why = TOO_LARGE if length > LARGEST_BYTES else refusal
            if name in chosen:
                continue
            if why or full:
                self._left_out[name] = why or TOO_MUCH
            else:
                chosen[name], total = length, total + length
        return chosen

    def _by_name(self, path: str, *, committed: bool) -> str | None:
        is_suspect = is_credential_file(path, self._project.campaign.not_secret)
        return scan.NAMED_LIKE_A_CREDENTIAL if is_suspect and not (committed and is_example(path)) else None

    def _refusal(self, each: OwnFile, path: str) -> str | None:
        if committed := is_example(each.place) and self._untracked.is_committed(each.place):
            self._committed_examples.append(each.name)
        return self._by_name(each.place, committed=committed) or self._untracked.refusal(each.place, path)

    def _reuse(self, name: str, length: int | None) -> bool:
        """Take another run's copy, if there is one. Without a `length` it is a commit or a tree."""
        try:
            found = (self._folder / name).stat().st_size if name.isalnum() else -1
        except OSError:
            return False
        if found < 0 or length not in (None, found):
            return False
        if length and self._project.masker.holds_secret(self._folder / name):
            self._left_out[name] = scan.HOLDS_A_SECRET
        else:
            self._objects[name] = found
        return True

    def _add(self, name: str, data: bytes, length: int | None) -> None:
        _put(self._folder / name, data)
        self._reuse(name, length)
        if name in self._objects:
            self.written += len(data)
        else:
            (self._folder / name).unlink()

    def files(self, files: Iterable[OwnFile], paths: Mapping[str, str]) -> None:
        places, found = self._project.places(), []
        for each in files:
            path = paths.get(each.name) or places.locate(each.place) or ""
            with contextlib.suppress(OSError, ValueError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    is_code = each.role in ("campaign", "build") or status.st_mode & stat.S_IXUSR
                    is_data = not (is_code or SCRIPT.fullmatch(path) or COMPILED.fullmatch(path))
                    found.append((is_data, status.st_size, each, path, status.st_mode))
        found.sort()
        chosen = self._fitting(
            (each.digest, length, self._refusal(each, path)) for _, length, each, path, _ in found
        )
        for _, length, each, path, mode in found:
            if each.digest in chosen and not self._reuse(each.digest, length):
                with contextlib.suppress(FileNotFoundError, PermissionError):
                    if hashlib.sha256(data := Path(path).read_bytes()).hexdigest() == each.digest:
                        self._add(each.digest, data, length)
            if not mode & stat.S_IROTH:
                self._private.add(each.digest)
            if mode & stat.S_IXUSR and each.digest in self._objects:
                self._executable.add(each.name)

    def revision(self, revision: Revision, store: Path) -> None:
        """Too many files leave it with its uncommitted ones alone, since only those are in no clone."""
        repository = Repository.around(self._project.root)
        found, taken = object_listing.list_objects(revision, repository, [store])
        refused = self._untracked.refusals_in_revision(
            revision.rev, repository.top, taken.untracked if taken else ()
        )
        files = [each for each in found if each.kind == "blob"]
        wanted = [each for each in files if each.size <= LARGEST_BYTES]
        if len(wanted) > MOST_FILES or sum(each.size for each in wanted) > MOST_BYTES:
            self._left_out |= {each.id: TOO_MUCH for each in files if each.committed}
            files = [each for each in files if not each.committed]
        chosen = self._fitting(
            (
                each.id,
                each.size,
                self._by_name(each.path, committed=each.committed)
                or (refused.get(each.path) if each.size else None),
            )
            for each in files
        )
        if taken:
            self._private.update(each.id for each in files if _is_private(repository.top / each.path))
        needed = (each for each in found if each.kind != "blob" or each.id in chosen)
        lacking = [each for each in needed if not self._reuse(each.id, chosen.get(each.id))]
        for each, data in object_listing.read_objects(lacking):
            self._add(each.id, data, chosen.get(each.id))
        self._revisions[revision.rev] = (
            Changes(trees=taken.trees, untracked=taken.untracked) if taken else Changes()
        )


def _is_private(path: Path) -> bool:
    return os.path.lexists(path) and not path.lstat().st_mode & stat.S_IROTH


def _grow(written: int) -> None:
    """A running total spares each run a look at every other's."""
    try:
        total = int((_home() / "bytes").read_bytes()) + written
    except (OSError, ValueError):
        total = written
    _put(_home() / "bytes", b"%d" % total)
    if total > BOUND_BYTES:
        _trim((), BOUND_BYTES * 3 // 4, dry_run=False)


def trim(deleted_runs: Collection[str], *, dry_run: bool = False) -> list[Removal]:
    """Free what only `deleted_runs` had: their sources, and the folders that reproductions ran in."""
    removed = []
    for mark in sorted((work_folder() / "reproductions").glob("*.run")):
        if mark.read_text("utf-8") in deleted_runs:
            folder = mark.with_suffix("")
            length = sum(each.lstat().st_size for each in folder.rglob("*") if not each.is_dir())
            removed.append(Removal(path=str(folder), size_bytes=length, reason="its run is deleted"))
            if not dry_run:
                remove_tree(folder)
                mark.unlink()
    if _home().is_dir():
        with _locked():
            if freed := _trim(deleted_runs, BOUND_BYTES, dry_run=dry_run):
                reason = f"{size(freed)} of sources that no run needs, or beyond {size(BOUND_BYTES)} in all"
                removed.append(Removal(path=str(_home() / "objects" / "*"), size_bytes=freed, reason=reason))
    return removed


def _trim(deleted_runs: Collection[str], bound: int, *, dry_run: bool) -> int:
    """The newest runs' sources stay, as far as `bound`. Returns the bytes that are freed."""
    wanted: dict[str, int] = {}
    total = freed = 0
    for path in sorted((_home() / "runs").iterdir(), key=os.path.getmtime, reverse=True):
        if (kept := _read_note(path)) and kept.run not in deleted_runs:
            total += sum(length for name, length in kept.objects.items() if name not in wanted)
            if total <= bound or not wanted:
                wanted |= kept.objects
                continue
        if not dry_run:
            path.unlink()
    for path in (_home() / "objects").iterdir():
        if path.name not in wanted:
            freed += path.stat().st_size
            if not dry_run:
                path.unlink()
    if not dry_run:
        _put(_home() / "bytes", b"%d" % sum(wanted.values()))
    return freed
