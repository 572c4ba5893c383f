"""A revision's files in a private folder, with a git folder of their own for builds that ask git."""

import contextlib
import hashlib
import json
import os
import shutil
import time
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from importlib import resources
from pathlib import Path
from typing import NamedTuple, Self

from benchseal.files import write_atomic
from benchseal.folders import remove_tree, restrict_to
from benchseal.revisions import checkout_cache, large_files, snapshot
from benchseal.revisions.git import HOOK_VARIABLES, GitError, Repository, git, init_repository
from benchseal.revisions.snapshot import Snapshot
from benchseal.schemas.revision import Revision

_OLDER_NS = 2 * 10**9  # than a checked-out file, however coarse the file system's times


class Part(NamedTuple):
    """The repository, or one of its submodules."""

    prefix: str
    repository: Repository | None  # None for a submodule that the user works without
    commit: str
    tree: str


def parts_of(repository: Repository, commit: str, taken: Snapshot | None, prefix: str = "") -> list[Part]:
    """Return the repository and its submodules at a commit. Raises GitError if a submodule's is missing."""
    tree = taken.trees.get(prefix, commit) if taken else commit
    parts = [Part(prefix, repository, commit, tree)]
    env = repository.with_objects(taken.objects) if taken else None
    for path, wanted in repository.submodules(tree, env).items():
        clones = repository.clones_of(path, commit)
        if inner := next((each for each in clones if each.find(wanted)), None):
            parts += parts_of(inner, wanted, taken, f"{prefix}{path}/")
        elif not clones and (repository.top / path).is_dir() and not os.listdir(repository.top / path):
            parts.append(Part(f"{prefix}{path}/", None, wanted, wanted))
        else:
            raise GitError(
                f"Commit {commit[:12]} needs commit {wanted[:12]} of its submodule {prefix}{path}, "
                "which this clone lacks. "
                + (
                    f"Fetch it: git --git-dir {clones[0].git_dir} fetch origin {wanted}"
                    if clones
                    else "Switch to that commit once, and run: git submodule update --init --recursive"
                )
            )
    return parts


@dataclass(frozen=True)
class Checkout:
    """One revision's private folder, for one way of building it."""

    revision: Revision
    folder: Path  # its entry in the checkout cache

    @classmethod
    def of(cls, revision: Revision, recipe: object) -> Self:
        """Name the checkout of a revision, and make nothing yet.

        `recipe` is JSON data that says how it is built.
        """
        key = json.dumps([revision.commit, revision.uncommitted_sha256, revision.folder, recipe])
        return cls(
            revision,
            checkout_cache.cache_folder()
            / hashlib.sha256(key.encode()).hexdigest()[: checkout_cache.KEY_LENGTH],
        )

    @property
    def top(self) -> Path:
        """The top of its working tree."""
        return self.folder / "tree"

    @property
    def base(self) -> Path:
        """Its counterpart of the campaign's folder."""
        return self.top / self.revision.folder

    @property
    def startup(self) -> Path:
        """The folder of the `sitecustomize.py` that steers Python's imports into it."""
        return self.folder / "python"

    def import_roots(self) -> list[Path]:
        """Return the folders where a Python project's code may be, the nearest first."""
        folders = [each for each in (self.base, *self.base.parents) if each.is_relative_to(self.top)]
        return [root for folder in folders for root in (folder / "src", folder)]

    def environment(self, given: Mapping[str, str], cwd: Path) -> dict[str, str]:
        """Return a command's variables, without those that lead back to the user's files.

        PWD is set too, since a Makefile's $(PWD) is a variable.
        """
        env = {name: value for name, value in given.items() if name not in HOOK_VARIABLES}
        paths = [self.startup, *filter(None, [env.get("PYTHONPATH")]), *self.import_roots()]
        return env | {"PWD": str(cwd), "PYTHONPATH": os.pathsep.join(map(str, paths))}

    def write_sitecustomize(self, repository: Repository) -> None:
        """Write the module that each Python under `environment` imports as it starts."""
        source = resources.files("benchseal.revisions").joinpath("_sitecustomize.py").read_text("utf-8")
        places = (str(repository.top), str(self.top), list(map(str, self.import_roots())))
        text, path = f"{source}\n\ninstall(*{places!a})\n", self.startup / "sitecustomize.py"
        if not path.exists() or path.read_text("utf-8") != text:
            remove_tree(self.startup)
            self.startup.mkdir()
            write_atomic(path, text)

    def parts(self, repository: Repository, leave_out: Sequence[Path]) -> tuple[list[Part], Snapshot | None]:
        """Return the repositories to check out, and the snapshot of any uncommitted changes.

        Raises GitError if this machine cannot give exactly the pinned files.
        """
        revision, taken = self.revision, None
        if not repository.find(revision.commit):
            raise GitError(
                f"{revision.rev} was commit {revision.commit} when the run began, and {repository.top} "
                f"lacks it. Fetch it: git fetch origin {revision.commit}"
            )
        if digest := revision.uncommitted_sha256:
            taken = snapshot.find_kept(digest, repository) or snapshot.take(repository, leave_out)
            if taken.sha256 != digest:
                raise GitError(
                    f"{revision.rev} was {revision.describe(12)} when the run began. This machine has no "
                    f"copy of those files, and the ones in {repository.top} differ. Bring the same changes "
                    "here, or commit them and start a new run."
                )
        return parts_of(repository, revision.commit, taken), taken

    def fill(self, parts: Sequence[Part], taken: Snapshot | None) -> None:
        """Write the revision's files afresh, none of them more readable than the user's own."""
        assert parts[0].repository
        originals = parts[0].repository.top
        large_files.forget(self.folder)
        remove_tree(self.top)
        before = time.time_ns() - _OLDER_NS
        for part in parts:
            _write(part, self.top / part.prefix, taken)
        # An untracked file may be a stale product of the user's own build, which make must not trust.
        for name, changed in taken.untracked.items() if taken else ():
            path, mtime_ns = self.top / name, min(changed, before)
            if taken and (file := taken.large.get(name)):
                large_files.check_out(file._replace(mtime_ns=mtime_ns), originals / name, path, self.folder)
            elif not path.is_symlink():
                os.utime(path, ns=(mtime_ns, mtime_ns))
                if not os.path.lexists(originals / name):
                    restrict_to(path, 0)
        for parent, folders, files in os.walk(self.top):
            folders[:] = [name for name in folders if name != ".git"]
            inner = os.path.relpath(parent, self.top)
            self._restrict((os.path.join(inner, name) for name in folders + files), originals)

    def refresh(self, repository: Repository, user: str) -> None:
        """Prepare a kept checkout for a phase of the run `user`, which holds it.

        It gets its large files back, and untracked files that the user has since made private become so.
        """
        large_files.get_back(self.folder)
        if (digest := self.revision.uncommitted_sha256) and (taken := snapshot.find_kept(digest, repository)):
            self._restrict(taken.untracked, repository.top)
            for file in taken.large.values():
                with checkout_cache.held(
                    checkout_cache.snapshot_folder(file.id), user
                ):  # so that `prune` knows whose it is
                    pass

    def _restrict(self, names: Iterable[str], originals: Path) -> None:
        """Make the named files no more readable than those of the same names under `originals`."""
        for name in names:
            with contextlib.suppress(OSError):  # one of the two is not there
                restrict_to(os.path.join(self.top, name), os.stat(os.path.join(originals, name)).st_mode)


def _write(part: Part, target: Path, taken: Snapshot | None) -> None:
    """Write one repository's files, with a git folder of their own.

    The user's repository writes the files, since it knows its filters and where missing objects are.
    """
    target.mkdir(parents=True, exist_ok=True)
    if (repository := part.repository) is None:
        return
    own = target / ".git"
    init_repository(target, part.commit)
    sources = [repository.common / "objects", *([taken.objects] if taken else [])]
    (own / "objects" / "info" / "alternates").write_bytes(b"".join(bytes(each) + b"\n" for each in sources))
    if (repository.common / "shallow").exists():
        shutil.copy(repository.common / "shallow", own)
    git(target, "update-ref", "--no-deref", "HEAD", part.commit)
    tags = repository.ask("for-each-ref", "--format=create %(refname) %(objectname)", "refs/tags")
    git(target, "update-ref", "--stdin", feed=tags and tags + "\n")
    env = {"GIT_INDEX_FILE": str(own / "index"), **(repository.with_objects(taken.objects) if taken else {})}
    tree = taken.stored_trees.get(part.prefix, part.tree) if taken else part.tree
    repository.ask("read-tree", "--reset", "-u", tree, tree=target, env=env)
