"""A loop's own snapshots of the user's files. Taking one writes nothing to their repository."""

import contextlib
import hashlib
import os
import shutil
from collections.abc import Iterator
from pathlib import Path

from benchseal.fairness.file_kinds import is_build_product
from benchseal.files import replace, temporary_beside
from benchseal.folders import remove_tree
from benchseal.loop.folder import LoopFolder
from benchseal.revisions import checkout_cache, snapshot
from benchseal.revisions.checkout import Part, parts_of
from benchseal.revisions.git import GitError, Repository, git, using_repository
from benchseal.revisions.snapshot import Snapshot
from benchseal.schemas.loop import Version
from benchseal.schemas.revision import WORKTREE, Revision

_AUTHOR = ("-c", "user.name=benchseal", "-c", "user.email=benchseal@localhost", "-c", "commit.gpgsign=false")


def is_tracked(root: Path) -> bool:
    """Whether a folder lies in a git repository that has a commit, and that does not ignore the folder."""
    try:
        repository = Repository.around(root)
    except GitError:
        return False
    with contextlib.suppress(GitError):  # which is how git says no
        git(root, "check-ignore", "-q", ".")
        return False
    return bool(repository.find("HEAD"))


class Snapshots:
    """Takes and keeps the versions of one loop.

    A version is a commit and the difference from it, as WORKTREE is. The checkout cache may drop that
    difference, so the loop's folder has a copy.
    """

    def __init__(self, folder: LoopFolder, root: Path, *, has_own_repository: bool) -> None:
        self._folder, self._root = folder, root
        key = hashlib.sha256(os.fsencode(os.path.relpath(root, folder.home))).hexdigest()[:8]
        self._own = Repository(root, folder.path / f"git-{key}" / ".git") if has_own_repository else None
        self.repository = self._own or Repository.around(root)

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        """Have runs take their revisions from this loop's repository."""
        with using_repository(self._own) if self._own else contextlib.nullcontext():
            yield

    def create_own_repository(self) -> None:
        """Give a folder that git does not track a repository in the store, and commit its sources there.

        Products of the user's own build stay untracked, so that a checkout's build does not trust them.
        """
        repository = self.repository
        repository.git_dir.parent.mkdir(exist_ok=True)
        git(repository.git_dir.parent, "init", "-q", "--template=")
        repository.ask(*_AUTHOR, "commit", "-q", "--allow-empty", "-m", "Start")
        taken = snapshot.take(repository, [self._folder.store.root])
        new = [name for name in taken.untracked if name not in taken.large]
        sources = "".join(f"{name}\0" for name in new if not is_build_product(str(self._root / name)))
        repository.ask("update-index", "--add", "--replace", "-z", "--stdin", feed=sources)
        repository.ask(*_AUTHOR, "commit", "-q", "--allow-empty", "-m", "Add the sources")

    def look(self) -> Version:
        """Return the files as they are now, without keeping them."""
        taken = snapshot.take(self.repository, [self._folder.store.root])
        revision = Revision(
            rev=WORKTREE,
            commit=taken.commits[""],
            folder="/".join(self._root.relative_to(self.repository.top).parts),
            uncommitted_sha256=taken.sha256,
            uncommitted_files=taken.files,
        )
        digest = hashlib.sha256(ascii(sorted(taken.trees.items())).encode()).hexdigest()
        return Version(revision=revision, files_sha256=digest)

    def take(self) -> Version:
        """Return the files as they are now, and keep them. The caller holds the lock on the files."""
        version = self.look()
        if (digest := version.revision.uncommitted_sha256) and not (kept := self._copy(digest)).exists():
            with checkout_cache.held(entry := checkout_cache.snapshot_folder(digest)):
                kept.parent.mkdir(exist_ok=True)
                shutil.copytree(
                    entry, draft := temporary_beside(kept), ignore=shutil.ignore_patterns("used.*")
                )
                replace(draft, kept)
        return version

    def make_available(self, version: Version) -> Snapshot | None:
        """Put a version's difference back in the checkout cache if it has gone, and return it."""
        if not (digest := version.revision.uncommitted_sha256):
            return None
        with checkout_cache.held(entry := checkout_cache.snapshot_folder(digest)):
            if not snapshot.find_kept(digest, self.repository):
                remove_tree(entry / "objects")
                shutil.copytree(self._copy(digest) / "objects", entry / "objects")
                shutil.copy(self._copy(digest) / snapshot.NOTE, entry)  # last, since it marks the entry whole
            return snapshot.find_kept(digest, self.repository)

    def parts(self, version: Version) -> tuple[list[Part], Snapshot | None]:
        """Return the repository and the submodules of a version, and its uncommitted difference."""
        taken = self.make_available(version)
        return parts_of(self.repository, version.revision.commit, taken), taken

    def _copy(self, digest: str) -> Path:
        return self._folder.path / "snapshots" / digest[: checkout_cache.KEY_LENGTH]
