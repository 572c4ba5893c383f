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

from benchseal.bundle.project_files import SCRIPT, ProjectFile, ProjectFiles
from benchseal.bundle.sources import UncommittedChanges, revisions_of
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

MAX_BYTES, MAX_FILES = 64 << 20, 5_000  # of a run's own files, and again of each of its revisions
MAX_CACHE_BYTES = 2 << 30  # of all runs together
TOO_LARGE = f"it is larger than {size(LARGEST_BYTES)}"
TOO_MUCH = f"the limit is {size(MAX_BYTES)} and {MAX_FILES:,} files"
CHANGED = "it has changed or gone, and no copy was kept"


class CachedSources(Record):
    """The index of what the cache holds of one run."""

    run: str  # its location
    objects: dict[str, int] = {}  # each one's size, by its hash
    executable: list[str] = []  # names in the freeze
    revisions: dict[str, UncommittedChanges] = {}
    committed_examples: list[str] = []  # names in the freeze, of tests and examples that git has as they are
    private: list[str] = []  # the hashes of files that other users could not read
    left_out: dict[str, str] = {}  # why, by hash
    at_freeze: bool = False  # otherwise an export found them later, and the next may find more


def _cache_folder() -> Path:
    return work_folder() / "sources"


def _index_path(run_id: str) -> Path:
    return _cache_folder() / "runs" / f"{hashlib.sha256(run_id.encode()).hexdigest()[:24]}.json"


def _read_index(path: Path) -> CachedSources | None:
    try:
        return CachedSources.model_validate(read_json(path))
    except (OSError, ValueError):
        return None


def cached_sources(run_id: str) -> CachedSources | None:
    """Return the index of a run's cached sources, or None if there is none."""
    return _read_index(_index_path(run_id))


def read_object(name: str) -> bytes | None:
    """Return a cached object, or None. It was written without fsync, so check it against its hash."""
    try:
        return (_cache_folder() / "objects" / name).read_bytes() if name.isalnum() else None
    except OSError:
        return None


def discard(name: str) -> None:
    """Delete an object that does not match its hash, so that the next run caches it afresh."""
    (_cache_folder() / "objects" / name).unlink(missing_ok=True)


@contextlib.contextmanager
def _locked() -> Iterator[None]:
    for name in ("objects", "runs"):
        work_subfolder(_cache_folder().name, name)
    with FileLock(_cache_folder() / "lock"):
        yield


def _write_private(path: Path, data: bytes) -> None:
    (draft := create_file(temporary_beside(path))).write_bytes(data)
    draft.replace(path)


def keep(run: Run, project: Project, paths: Mapping[str, str] | None = None) -> CachedSources:
    """Cache those of a run's sources that still have their frozen content.

    At the freeze, `paths` says where they are.
    """
    reader = RunReader(run.folder)
    with _locked():
        writer = _CacheWriter(project, project_files := ProjectFiles(reader))
        writer.files([each for each in project_files if each.role != "built"], paths or {})
        for revision in revisions_of(reader):
            with contextlib.suppress(InputError):  # no such repository or commit: the export says so
                writer.revision(revision, run.store.root)
        kept = writer.kept(run.location, at_freeze=paths is not None)
        _write_private(_index_path(reader.info.run_id), strict_json(kept.document(), indent=None).encode())
        if writer.written:
            _add_to_total(writer.written)
    return kept


class _CacheWriter:
    """Copies one run's files and revisions into the cache, and records what it left out."""

    def __init__(self, project: Project, project_files: ProjectFiles[RunReader]) -> None:
        self._untracked = UntrackedFiles(project, project_files)
        self._committed_examples: list[str] = []
        self._project, self._folder, self.written = project, _cache_folder() / "objects", 0
        self._objects: dict[str, int] = {}
        self._private: set[str] = set()
        self._executable: set[str] = set()
        self._revisions: dict[str, UncommittedChanges] = {}
        self._left_out: dict[str, str] = {}

    def kept(self, location: str, *, at_freeze: bool) -> CachedSources:
        return CachedSources(
            run=location,
            at_freeze=at_freeze,
            objects=self._objects,
            executable=sorted(self._executable),
            revisions=self._revisions,
            private=sorted(self._private),
            committed_examples=self._committed_examples,
            left_out={name: why for name, why in self._left_out.items() if name not in self._objects},
        )

    def _choose_within_limits(self, candidates: Iterable[tuple[str, int, str | None]]) -> dict[str, int]:
        """Choose what to keep, given each file's hash, size and any reason against it, best first."""
        chosen: dict[str, int] = {}
        total = 0
        for name, length, refusal in candidates:
            full = total + length > MAX_BYTES or len(chosen) >= MAX_FILES
            why = TOO_LARGE if length > LARGEST_BYTES else refusal
            if name in chosen:
                continue
            if why or full:
                self._left_out[name] = why or TOO_MUCH
            else:
                chosen[name], total = length, total + length
        return chosen

    def _refusal_by_name(self, path: str, *, committed: bool) -> str | None:
        is_suspect = is_credential_file(path, self._project.campaign.not_secret)
        return scan.NAMED_LIKE_A_CREDENTIAL if is_suspect and not (committed and is_example(path)) else None

    def _refusal(self, each: ProjectFile, path: str) -> str | None:
        if committed := is_example(each.stored_path) and self._untracked.is_committed(each.stored_path):
            self._committed_examples.append(each.name)
        return self._refusal_by_name(each.stored_path, committed=committed) or self._untracked.refusal(
            each.stored_path, path
        )

    def _reuse(self, name: str, length: int | None) -> bool:
        """Use an object that is cached already, and return whether it was.

        With no `length` it is a commit or a tree.
        """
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
        _write_private(self._folder / name, data)
        self._reuse(name, length)
        if name in self._objects:
            self.written += len(data)
        else:
            (self._folder / name).unlink()

    def files(self, files: Iterable[ProjectFile], paths: Mapping[str, str]) -> None:
        """Cache the project's files: code before data, and small before large."""
        places, found = self._project.places(), []
        for each in files:
            path = paths.get(each.name) or places.locate(each.stored_path) or ""
            with contextlib.suppress(OSError, ValueError):
                if stat.S_ISREG((status := os.stat(path)).st_mode):
                    is_code = each.role in ("campaign", "build") or status.st_mode & stat.S_IXUSR
                    is_data = not (is_code or SCRIPT.fullmatch(path) or COMPILED.fullmatch(path))
                    found.append((is_data, status.st_size, each, path, status.st_mode))
        found.sort()
        chosen = self._choose_within_limits(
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
        """Cache a revision's git objects.

        If it exceeds the limits, only its uncommitted files are cached, since only those are in no clone.
        """
        repository = Repository.around(self._project.root)
        found, taken = object_listing.list_objects(revision, repository, [store])
        refused = self._untracked.refusals_in_revision(
            revision.rev, repository.top, taken.untracked if taken else ()
        )
        files = [each for each in found if each.kind == "blob"]
        wanted = [each for each in files if each.size <= LARGEST_BYTES]
        if len(wanted) > MAX_FILES or sum(each.size for each in wanted) > MAX_BYTES:
            self._left_out |= {each.id: TOO_MUCH for each in files if each.committed}
            files = [each for each in files if not each.committed]
        chosen = self._choose_within_limits(
            (
                each.id,
                each.size,
                self._refusal_by_name(each.path, committed=each.committed)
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
            UncommittedChanges(trees=taken.trees, untracked=taken.untracked)
            if taken
            else UncommittedChanges()
        )


def _is_private(path: Path) -> bool:
    return os.path.lexists(path) and not path.lstat().st_mode & stat.S_IROTH


def _add_to_total(written: int) -> None:
    """Add to the cache's running total of bytes, and trim the cache if that exceeds its limit.

    The total spares each run a look at every other's index.
    """
    try:
        total = int((_cache_folder() / "bytes").read_bytes()) + written
    except (OSError, ValueError):
        total = written
    _write_private(_cache_folder() / "bytes", b"%d" % total)
    if total > MAX_CACHE_BYTES:
        _trim((), MAX_CACHE_BYTES * 3 // 4, dry_run=False)


def trim(deleted_runs: Collection[str], *, dry_run: bool = False) -> list[Removal]:
    """Free what only `deleted_runs` had: their sources, and the folders that reproductions ran in."""
    removed = []
    for marker in sorted((work_folder() / "reproductions").glob("*.run")):
        if marker.read_text("utf-8") in deleted_runs:
            folder = marker.with_suffix("")
            length = sum(each.lstat().st_size for each in folder.rglob("*") if not each.is_dir())
            removed.append(Removal(path=str(folder), size_bytes=length, reason="its run is deleted"))
            if not dry_run:
                remove_tree(folder)
                marker.unlink()
    if _cache_folder().is_dir():
        with _locked():
            if freed := _trim(deleted_runs, MAX_CACHE_BYTES, dry_run=dry_run):
                reason = (
                    f"{size(freed)} of sources that no run needs, or beyond {size(MAX_CACHE_BYTES)} in all"
                )
                removed.append(
                    Removal(path=str(_cache_folder() / "objects" / "*"), size_bytes=freed, reason=reason)
                )
    return removed


def _trim(deleted_runs: Collection[str], bound: int, *, dry_run: bool) -> int:
    """Keep the newest runs' sources up to `bound` bytes, delete the rest, and return the bytes freed."""
    wanted: dict[str, int] = {}
    total = freed = 0
    for path in sorted((_cache_folder() / "runs").iterdir(), key=os.path.getmtime, reverse=True):
        if (kept := _read_index(path)) and kept.run not in deleted_runs:
            total += sum(length for name, length in kept.objects.items() if name not in wanted)
            if total <= bound or not wanted:
                wanted |= kept.objects
                continue
        if not dry_run:
            path.unlink()
    for path in (_cache_folder() / "objects").iterdir():
        if path.name not in wanted:
            freed += path.stat().st_size
            if not dry_run:
                path.unlink()
    if not dry_run:
        _write_private(_cache_folder() / "bytes", b"%d" % sum(wanted.values()))
    return freed
