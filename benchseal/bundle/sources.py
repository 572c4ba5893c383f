"""The `sources/` folder that a bundle may have beside `data/`.

The seal does not cover it, and need not: the freeze has the hash of every file in it. Its index adds only
what no hash covers, such as why a file was left out.
"""

import hashlib
import unicodedata
from collections.abc import Callable, Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchseal.bundle import seal
from benchseal.bundle.project_files import ProjectFile, ProjectFiles
from benchseal.files import is_regular_file
from benchseal.records import DamagedError, Record, Versioned, read_record
from benchseal.schemas import git_objects
from benchseal.schemas.git_objects import RepositoryTree
from benchseal.schemas.manifest import LARGEST_BYTES
from benchseal.schemas.revision import Revision
from benchseal.schemas.stored_run import StoredRun
from benchseal.text import file_name

INDEX = f"{seal.SOURCES}index.json"
_LARGEST_INDEX = 64 << 20


class UncommittedChanges(Record):
    """What a revision has beyond its commit."""

    trees: dict[str, str] = {}  # for the repository, "", and each submodule, by its prefix
    untracked: dict[str, int] = {}  # each one's time of last change


class Index(Versioned):
    """The content of sources/index.json."""

    executable: list[str] = []  # names in the freeze
    revisions: dict[str, UncommittedChanges] = {}  # those that are here
    # Why, by a name in the freeze. A revision's file is `REV:PATH`, and so is a submodule that was empty.
    left_out: dict[str, str] = {}


class BundledRevision(NamedTuple):
    """A revision that the bundle holds."""

    parts: list[RepositoryTree]
    empty: list[str]  # submodules
    changes: UncommittedChanges


def file_member(each: ProjectFile) -> str:
    """Return a file's name in a bundle, in a form that any file system and any archive can hold."""
    start = "_/" if each.stored_path.startswith("/") else ""
    parts = unicodedata.normalize("NFC", start + each.stored_path.lstrip("/")).split("/")
    return f"{seal.SOURCES}files/" + "/".join(file_name("up!" if part == ".." else part) for part in parts)


def object_member(name: str) -> str:
    """Return a git object's name in a bundle."""
    return f"{seal.SOURCES}git/{name}"


def revisions_of(reader: StoredRun) -> list[Revision]:
    """List a run's distinct revisions."""
    return list({each.rev: each for each in reader.info.revisions.values()}.values())


class BundledSources:
    """Reads and checks a run's `sources/`, which may be absent. Only files found in it are ever opened."""

    def __init__(self, reader: StoredRun) -> None:
        self._reader = reader
        self.converted: set[str] = set()  # of the members that were read
        found = seal.entries(reader.folder).items()
        self.members = {name: path for name, path in found if name.startswith(seal.SOURCES)}
        if irregular := [name for name, path in self.members.items() if not is_regular_file(path)]:
            raise DamagedError(f"{irregular[0]} is not a regular file")

    @cached_property
    def index(self) -> Index:
        if (path := self.members.get(INDEX)) and path.stat().st_size > _LARGEST_INDEX:
            raise DamagedError(f"{INDEX} is larger than any that benchseal writes")
        return read_record(Index, path) if path else Index()

    def _read(self, path: Path | None) -> bytes | None:
        if path and path.stat().st_size > LARGEST_BYTES:
            name = path.relative_to(self._reader.folder).as_posix()
            raise DamagedError(f"{name} is larger than any source that benchseal takes")
        return path.read_bytes() if path else None

    def file(self, each: ProjectFile) -> bytes | None:
        """Return a project file's content, or None if the bundle lacks it. The caller checks its hash."""
        return self._read_with_original_endings(
            file_member(each), lambda data: hashlib.sha256(data).hexdigest() == each.digest
        )

    def object(self, name: str) -> bytes | None:
        """Return a git object's content, or None if the bundle lacks it. The caller checks its hash."""

        def is_right(data: bytes) -> bool:
            return any(git_objects.object_id(kind, data, name) == name for kind in ("blob", "tree", "commit"))

        return self._read_with_original_endings(object_member(name), is_right)

    def _read_with_original_endings(self, member: str, is_right: Callable[[bytes], bool]) -> bytes | None:
        """Read a member, undoing any conversion of its line endings by a git checkout."""
        if (data := self._read(self.members.get(member))) is None or is_right(data):
            return data
        for ending in (b"\n", b"\r\n"):
            if is_right(other := data.replace(b"\r\n", b"\n").replace(b"\n", ending)):
                self.converted.add(member)
                return other
        return data

    def revision(self, revision: Revision) -> BundledRevision | None:
        """Return a revision as the bundle holds it, or None if it does not."""
        if (changes := self.index.revisions.get(revision.rev)) is None:
            return None
        return BundledRevision(*git_objects.read_repositories(revision, changes.trees, self.object), changes)

    def problems(self) -> Iterator[str]:
        """Name each source that was changed, added or removed."""
        if INDEX not in self.members or not self._reader.frozen:
            yield from (f"{name} was added" for name in self.members)
            return
        known, left_out = {INDEX}, self.index.left_out
        for each in (each for each in ProjectFiles(self._reader) if each.role != "built"):
            known.add(member := file_member(each))
            if (data := self.file(each)) is None:
                if each.name not in left_out:
                    yield f"{member} is missing"
            elif hashlib.sha256(data).hexdigest() != each.digest:
                yield f"{member} is not the {each.name} that was frozen"
        for revision in revisions_of(self._reader):
            if rebuilt := self.revision(revision):
                yield from self._revision_problems(revision.rev, rebuilt, known)
            elif f"{revision.rev}:" not in left_out:
                yield f"the sources lack the revision {revision.rev}"
        yield from (f"{name} was added" for name in self.members if name not in known)

    def _revision_problems(self, rev: str, rebuilt: BundledRevision, known: set[str]) -> Iterator[str]:
        absent = list(rebuilt.empty)
        for part in rebuilt.parts:
            known.update(map(object_member, part.structure))
            for path, name in part.blobs():
                if (member := object_member(name)) not in self.members:
                    absent.append(path)
                elif (
                    member not in known
                    and git_objects.object_id("blob", self.object(name) or b"", name) != name
                ):
                    yield f"{member} is not {path} as {rev} has it"
                known.add(member)
        yield from (
            f"the sources lack {path} of {rev}"
            for path in absent
            if f"{rev}:{path}" not in self.index.left_out
        )
