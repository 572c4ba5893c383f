"""Restoring the original's revisions into a git repository, to be checked out and built like any others.

Git gets a bundle's objects only after their hashes and paths were checked, and none of its settings or hooks.
"""

import hashlib
import os
import shutil
import zlib
from collections.abc import Iterable
from pathlib import Path

from benchseal.bundle import source_cache
from benchseal.bundle.project_files import ProjectFiles
from benchseal.bundle.sources import BundledRevision, BundledSources, object_member
from benchseal.config.portable_paths import REVISION
from benchseal.errors import InputError
from benchseal.files import write_json
from benchseal.folders import copy_file
from benchseal.reproduce.workspace import Workspace
from benchseal.revisions import snapshot
from benchseal.revisions.checkout import Checkout
from benchseal.revisions.git import GitError, Repository, init_repository
from benchseal.revisions.snapshot import Snapshot
from benchseal.schemas import git_objects
from benchseal.schemas.git_objects import OBJECT_ID, RepositoryTree
from benchseal.schemas.revision import Revision
from benchseal.store.reader import RunReader

_MAX_CHECKOUT_BYTES = 4 << 30  # one file may be named any number of times
LFS_POINTER = b"version https://git-lfs"


class RestoredRepository:
    """Rebuilds a run's revisions in the workspace, from the bundle's sources or the user's clone.

    `left_out` lists, as `REV:PATH`, the files and submodules that the checkouts will lack.
    """

    def __init__(self, original: ProjectFiles[RunReader], workspace: Workspace) -> None:
        self._original, self._workspace, self._sources = original, workspace, BundledSources(original.reader)
        self._clone = workspace.local_repo.repository() if workspace.local_repo else None
        self.left_out: list[str] = []

    def restore(self) -> None:
        """Restore every revision, adding a problem to the workspace for each that cannot be."""
        revisions = self._original.reader.info.revisions
        for revision in {each.rev: each for each in revisions.values()}.values():
            variants = [name for name, each in revisions.items() if each.rev == revision.rev]
            self._top = top_of(revision, self._workspace.root, self._workspace.top)
            try:
                if rebuilt := self._sources.revision(revision):
                    self._restore_from_bundle(revision, rebuilt, variants)
                elif self._clone:
                    self._restore_from_clone(revision, self._clone)
                else:
                    raise GitError(f"the revision {revision.rev}, {revision.describe()}, is missing")
            except GitError as error:
                self._workspace.problems.append(str(error))

    def _restore_from_clone(self, revision: Revision, clone: Repository) -> None:
        parts, uncommitted = Checkout.of(revision, None).parts(clone, [])
        for part in parts:
            if part.repository is None:
                (self._top / part.prefix).mkdir(parents=True, exist_ok=True)
                self.left_out.append(f"{revision.rev}:{part.prefix.rstrip('/')}")
                continue
            repository = init_restored(self._top / part.prefix, part.commit, part.repository)
            if uncommitted:
                shutil.copytree(
                    uncommitted.objects,
                    repository.git_dir / "objects",
                    dirs_exist_ok=True,
                    copy_function=_copy_if_absent,
                )
        if uncommitted:
            save_snapshot(self._top, uncommitted)

    def _restore_from_bundle(self, revision: Revision, rebuilt: BundledRevision, variants: list[str]) -> None:
        missing_paths: set[str] = set()
        members = [
            self._sources.members.get(object_member(name))
            for each in rebuilt.parts
            for _, name in each.blobs()
        ]
        if sum(path.stat().st_size for path in members if path) > _MAX_CHECKOUT_BYTES:
            raise GitError(f"a checkout of {revision.rev} would take more than 4 GiB")
        for part in rebuilt.parts:
            repository = init_restored(self._top / part.prefix, part.commit, self._clone_at(part.prefix))
            if paths := write_objects(repository, part, self._sources.object):
                missing_paths.update(paths)
                hide_files(repository, part, paths)
        for path in rebuilt.empty:
            (self._top / path).mkdir(parents=True, exist_ok=True)
        self._check_used_files(revision, rebuilt, variants, missing_paths)
        if revision.uncommitted_sha256:
            present = {path for part in rebuilt.parts for path, _ in part.blobs()} - missing_paths
            save_snapshot(
                self._top,
                Snapshot(
                    sha256=revision.uncommitted_sha256,
                    files=revision.uncommitted_files,
                    commits={part.prefix: part.commit for part in rebuilt.parts},
                    trees={part.prefix: part.tree for part in rebuilt.parts},
                    untracked={
                        path: max(0, at) for path, at in rebuilt.changes.untracked.items() if path in present
                    },
                ),
            )

    def _clone_at(self, prefix: str) -> Repository | None:
        return self._clone.checked_out(prefix) if self._clone and prefix else self._clone

    def _check_used_files(
        self, revision: Revision, rebuilt: BundledRevision, variants: list[str], missing_paths: set[str]
    ) -> None:
        """Record the files that a checkout lacks, and those that the reproduction must use.

        A missing key or large file is a problem only if the original's commands were seen to use it.
        """
        workspace, rev, reasons = self._workspace, revision.rev, self._sources.index.left_out
        if any(
            reasons.get(f"{rev}:{path}") in (source_cache.TOO_MUCH, source_cache.CHANGED)
            for path in missing_paths
        ):
            raise GitError(
                f"the bundle holds only a part of {rev}, and needs a clone with commit {revision.commit}"
            )
        frozen = self._original.observed.watched | self._original.manifest.files
        for path, blob in (pair for part in rebuilt.parts for pair in part.blobs()):
            used = [name for variant in variants if (name := f"{REVISION}{variant}:{path}") in frozen]
            data = self._sources.object(blob) if used else None
            if used and path in missing_paths:
                workspace.problems.append(
                    f"{path} of {rev} is missing. It was left out: {reasons.get(f'{rev}:{path}')}"
                )
            elif path in missing_paths:
                self.left_out.append(f"{rev}:{path}")
            elif data and data.startswith(LFS_POINTER):
                workspace.problems.append(
                    f"{path} of {rev} is missing: it is kept in Git LFS, which is not fetched"
                )
            else:  # a file that the build rewrites is a build product, not an input
                workspace.inputs += [
                    name for name in used if data is None or hashlib.sha256(data).hexdigest() == frozen[name]
                ]


def top_of(revision: Revision, root: Path, highest: Path) -> Path:
    """Return where in `highest` a revision's repository belongs, if its commands run in `root`."""
    named = (revision.commit, revision.uncommitted_sha256 or revision.commit)
    if not all(map(OBJECT_ID.fullmatch, named)) or not git_objects.is_safe(revision.folder or "top"):
        raise InputError(f"The bundle's revision {revision.rev!r} is not one that git could have named.")
    depth = len(revision.folder.split("/")) if revision.folder else 0
    if depth > len(root.relative_to(highest).parts):
        raise InputError(f"The bundle's revision {revision.rev!r} runs too deep in its repository.")
    return (root, *root.parents)[depth]


def init_restored(top: Path, commit: str, clone: Repository | None) -> Repository:
    """Create a repository that borrows the clone's objects and tags.

    A commit that no clone has is marked as shallow, since its history is missing.
    """
    top.mkdir(parents=True, exist_ok=True)
    init_repository(top, commit)
    repository, shallow_commits = Repository(top, top / ".git"), [commit]
    if clone:
        _append_new_lines(
            repository.git_dir / "objects" / "info" / "alternates", [str(clone.common / "objects")]
        )
        tags = clone.ask("for-each-ref", "--format=update %(refname) %(objectname)", "refs/tags")
        repository.ask("update-ref", "--stdin", feed=tags and tags + "\n")
        shallow = clone.common / "shallow"
        shallow_commits = shallow.read_text("ascii").split() if shallow.exists() else []
        if not clone.find(commit):
            shallow_commits.append(commit)
    if shallow_commits:
        _append_new_lines(repository.git_dir / "shallow", shallow_commits)
    return repository


def save_snapshot(top: Path, uncommitted: Snapshot) -> None:
    """Record a revision's uncommitted changes in the restored repository at `top`."""
    path = snapshot.restored_snapshot_path(Repository(top, top / ".git"), uncommitted.sha256 or "")
    write_json(path, dict(uncommitted))


def write_objects(repository: Repository, part: RepositoryTree, read: git_objects.Read) -> list[str]:
    """Write the objects of a revision that `read` has, and return the paths of the files still missing."""
    kinds = {name: "blob" for _, name in part.blobs()} | part.structure
    for name, kind in kinds.items():
        if (data := read(name)) is not None:
            _write_object(repository, kind, data, name)
    asked = "".join(f"{name}\n" for name, kind in kinds.items() if kind == "blob")
    answers = repository.ask("cat-file", "--batch-check", feed=asked).splitlines()
    absent = {line.split()[0] for line in answers if line.endswith(" missing")}
    return [path for path, name in part.blobs() if name in absent]


def _append_new_lines(path: Path, lines: Iterable[str]) -> None:
    known = os.fsdecode(path.read_bytes()).splitlines() if path.exists() else []
    path.write_bytes(os.fsencode("".join(f"{line}\n" for line in dict.fromkeys([*known, *lines]))))


def _copy_if_absent(source: str, target: str) -> None:
    if not os.path.exists(target):  # git's objects are read-only
        copy_file(source, target)


def _write_object(repository: Repository, kind: str, data: bytes, like: str) -> None:
    """Write a loose git object, with the hash algorithm of the object id `like`."""
    name = git_objects.object_id(kind, data, like)
    (folder := repository.git_dir / "objects" / name[:2]).mkdir(exist_ok=True)
    if not (folder / name[2:]).exists():
        (folder / name[2:]).write_bytes(zlib.compress(b"%s %d\0%s" % (kind.encode(), len(data), data), 1))


def tree_without(repository: Repository, part: RepositoryTree, paths: list[str]) -> str:
    """Write a revision's tree without these files, and return its id."""
    env = {"GIT_INDEX_FILE": str(repository.git_dir / "benchseal-index")}
    repository.ask("read-tree", part.tree, env=env)
    gone = "".join(f"{path.removeprefix(part.prefix)}\0" for path in paths)
    repository.ask("update-index", "--force-remove", "-z", "--stdin", env=env, feed=gone)
    return repository.ask("write-tree", "--missing-ok", env=env)


def hide_files(repository: Repository, part: RepositoryTree, paths: list[str]) -> None:
    """Make git read a tree without these files wherever the revision's own tree is asked for."""
    if (tree := tree_without(repository, part, paths)) != part.tree:
        repository.ask("update-ref", f"refs/replace/{part.tree}", tree)
    repository.ask("config", "core.useReplaceRefs", "true")
