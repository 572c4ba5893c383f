"""Taking a snapshot for WORKTREE: the files as they are now, in a private index and object folder."""

import hashlib
import os
import shutil
import stat
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchseal.files import read_json, work_folder, write_json
from benchseal.folders import remove_tree, work_subfolder
from benchseal.records import Record
from benchseal.revisions import checkout_cache, large_files
from benchseal.revisions.git import GitError, Repository, fields
from benchseal.revisions.large_files import LargeFile

NOTE = "snapshot.json"
_PRIVATE_OBJECTS = "core.sharedRepository=0600"
_NEVER_SOURCES = frozenset([".benchseal", "__pycache__"])


class Snapshot(Record):
    """The state of a working tree and its submodules, as git trees."""

    sha256: str | None  # None when nothing differs from the commit
    files: int
    commits: dict[str, str]  # for the repository, "", and each submodule, by its path
    trees: dict[str, str]
    untracked: dict[str, int]  # each one's time of last change, in nanoseconds
    large: dict[str, LargeFile] = {}  # the untracked files that `trees` name, but whose content git lacks
    stored_trees: dict[str, str] = {}  # where there are such files, the tree without them

    @property
    def objects(self) -> Path:
        return checkout_cache.snapshot_folder(self.sha256 or "") / "objects"


def restored_snapshot_path(repository: Repository, digest: str) -> Path:
    """Return where a repository that was restored from a bundle has a snapshot.

    It holds the objects itself.
    """
    return repository.git_dir / f"benchseal-{digest}.json"


def find_kept(digest: str, repository: Repository) -> Snapshot | None:
    """Return the snapshot that has this digest, if this machine still has it."""
    try:
        if (own := restored_snapshot_path(repository, digest)).exists():
            snapshot = Snapshot.model_validate(read_json(own))
            work_subfolder(*snapshot.objects.parts[-3:])
            return snapshot
        return Snapshot.model_validate(read_json(checkout_cache.snapshot_folder(digest) / NOTE))
    except (OSError, ValueError):
        return None


def take(repository: Repository, leave_out: Sequence[Path] = ()) -> Snapshot:
    """Take a snapshot of the working tree, and keep it if anything is uncommitted.

    `leave_out` are folders whose untracked files are benchseal's own.
    """
    draft = checkout_cache.cache_folder() / os.urandom(checkout_cache.KEY_LENGTH // 2).hex()
    with checkout_cache.held(draft):
        try:
            (draft / "objects").mkdir()
            snapshot = _SnapshotBuilder(draft, [*leave_out, work_folder()]).of(repository)
            if snapshot.sha256:
                with checkout_cache.held(kept := checkout_cache.snapshot_folder(snapshot.sha256)):
                    (kept / NOTE).unlink(missing_ok=True)
                    remove_tree(snapshot.objects)
                    (draft / "objects").rename(snapshot.objects)
                    write_json(kept / NOTE, dict(snapshot))
        finally:
            remove_tree(draft)
    return snapshot


class _SnapshotBuilder:
    """Builds one snapshot, a repository at a time."""

    def __init__(self, draft: Path, leave_out: Sequence[Path]) -> None:
        self._draft, self._leave_out = draft, [folder.resolve() for folder in leave_out]
        self._digest, self._files = hashlib.sha256(), 0
        self._commits: dict[str, str] = {}
        self._trees: dict[str, str] = {}
        self._untracked: dict[str, int] = {}
        self._large: dict[str, LargeFile] = {}
        self._stored_trees: dict[str, str] = {}

    def of(self, repository: Repository) -> Snapshot:
        self._add(repository, "")
        return Snapshot(
            sha256=self._digest.hexdigest() if self._files else None,
            files=self._files,
            commits=self._commits,
            trees=self._trees,
            untracked=self._untracked,
            large=self._large,
            stored_trees=self._stored_trees,
        )

    def _add(self, repository: Repository, prefix: str) -> None:
        commit, index = repository.commit("HEAD"), self._draft / f"index-{len(self._trees)}"
        env = {**repository.with_objects(self._draft / "objects"), "GIT_INDEX_FILE": str(index)}

        def ask(*words: str, paths: Sequence[str] = ()) -> str:
            return repository.ask(
                "-c", _PRIVATE_OBJECTS, *words, env=env, feed="".join(f"{path}\0" for path in paths)
            )

        if (repository.git_dir / "index").exists():
            shutil.copy2(repository.git_dir / "index", index)  # with its time, by which git doubts an entry
        flags = [(row[0], row[2:]) for row in fields(ask("ls-files", "-v", "-z"))]
        # Edits that the user told git to overlook are among the files as they are now.
        overlooked = {
            "--no-assume-unchanged": [path for flag, path in flags if flag.islower()],
            "--no-skip-worktree": [
                path for flag, path in flags if flag in "Ss" and os.path.lexists(repository.top / path)
            ],
        }
        for option, paths in overlooked.items():
            if paths:
                ask("update-index", option, "-z", "--stdin", paths=paths)
        if flags:
            ask("add", "--update")
        new = list(self._sources(repository, fields(ask("ls-files", "-o", "--exclude-standard", "-z"))))
        large = {
            path: large_files.save(repository.top / path, commit)
            for path in new
            if large_files.is_large(repository.top / path)
        }
        if small := [path for path in new if path not in large]:
            ask("update-index", "--add", "--replace", "-z", "--stdin", paths=small)
        self._untracked |= {prefix + path: (repository.top / path).lstat().st_mtime_ns for path in new}
        tree = ask("write-tree")
        if large:
            rows = [
                f"{'100755' if file.mode & stat.S_IXUSR else '100644'} {file.id}\t{path}"
                for path, file in large.items()
            ]
            ask("update-index", "-z", "--index-info", paths=rows)
            self._stored_trees[prefix], tree = tree, ask("write-tree", "--missing-ok")
            self._large |= {prefix + path: file for path, file in large.items()}
        difference = ask("diff-tree", "-r", "-z", "--no-renames", "--ignore-submodules=none", commit, tree)
        if difference or not prefix:
            self._digest.update(os.fsencode(f"{prefix}\0{commit}\0{difference}"))
        self._files += len(fields(difference)) // 2
        self._commits[prefix], self._trees[prefix] = commit, tree
        for path in repository.submodules(tree, env):
            if inner := repository.checked_out(path):
                self._add(inner, f"{prefix}{path}/")

    def _sources(self, repository: Repository, untracked: list[str]) -> Iterator[str]:
        """Yield the untracked files that belong in a snapshot: none of a store or of a Python environment."""
        environments = [path.removesuffix("pyvenv.cfg") for path in untracked if path.endswith("/pyvenv.cfg")]
        own = [
            f"{folder.relative_to(repository.top).as_posix()}/"
            for folder in self._leave_out
            if folder.is_relative_to(repository.top)
        ]
        for path in untracked:
            if path.startswith((*environments, *own)) or not _NEVER_SOURCES.isdisjoint(path.split("/")):
                continue
            if path.endswith("/") and not Repository.around(repository.top / path).find("HEAD"):
                raise GitError(
                    f"{repository.top / path} is a git repository with no commit. Make one there, "
                    "or have git ignore the folder."
                )
            yield path.removesuffix("/")
