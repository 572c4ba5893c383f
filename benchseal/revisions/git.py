"""Asking git about the user's repository, without ever writing to its working tree, index or refs."""

import contextlib
import os
import shlex
import subprocess
from collections.abc import Iterator, Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Self

from benchseal.errors import InputError, suggest

# Git sets these for a hook. They would point any git that is started elsewhere at the user's repository.
HOOK_VARIABLES = (
    "GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_PREFIX", "GIT_OBJECT_DIRECTORY",
    "GIT_QUARANTINE_PATH", "GIT_SHALLOW_FILE",
)  # fmt: skip
# Of git's variables, benchseal's own git gets only those that begin like these. They say where git, its
# settings and its objects are, and how to fetch. Any other could change what a command does or prints.
_INHERITED_VARIABLES = (
    "GIT_CONFIG_", "GIT_EXEC_PATH", "GIT_ATTR_NOSYSTEM", "GIT_CEILING_DIRECTORIES", "GIT_DISCOVERY_",
    "GIT_ALTERNATE_OBJECT_DIRECTORIES", "GIT_NO_", "GIT_SSH", "GIT_SSL", "GIT_HTTP", "GIT_PROXY",
    "GIT_ASKPASS", "GIT_ALLOW_PROTOCOL", "GIT_PROTOCOL_FROM_USER", "GIT_LFS_",
)  # fmt: skip
_SETTINGS = (
    f"core.hooksPath={os.devnull}",
    "core.fsmonitor=false",
    "core.splitIndex=false",
    "core.sparseCheckout=false",
    "core.safecrlf=false",
    "index.sparse=false",
    "submodule.recurse=false",
    "gc.auto=0",
)
_SUBMODULE_MODE = "160000"
_SHA256_DIGITS = 64
_IN_USE: "ContextVar[Repository | None]" = ContextVar("repository", default=None)


class GitError(InputError):
    """Git refused, or the repository lacks what was asked for."""


class UntrustedRepositoryError(InputError):
    """Git will not use a repository that another user owns."""

    def __init__(self, folder: Path) -> None:
        top = _top_of(folder) or folder
        super().__init__(
            f"Another user owns the repository {top}, so git refuses it: its settings could run that user's "
            "programs. If you trust it, run: "
            f"git config --global --add safe.directory {shlex.quote(top.as_posix())}"
        )


def _top_of(folder: Path) -> Path | None:
    """Return the nearest folder, from this one upwards, that has a `.git`."""
    folder = folder.resolve()
    return next((each for each in (folder, *folder.parents) if os.path.exists(each / ".git")), None)


def git(folder: Path, *words: str, env: Mapping[str, str] | None = None, feed: str = "") -> str:
    """Run git in a folder, with no hooks and no prompts, and return its output. Raises GitError."""
    inherited = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("GIT_") or name.startswith(_INHERITED_VARIABLES)
    }
    settings = [word for setting in _SETTINGS for word in ("-c", setting)]
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-C", folder, *settings, *words],
            env={**inherited, "GIT_TERMINAL_PROMPT": "0", **(env or {})},
            input=os.fsencode(feed),
            capture_output=True,
            check=False,
        )
    except FileNotFoundError:
        raise InputError("Reading a repository needs git, which is not on PATH. Install it.") from None
    if done.returncode and b"safe.directory" in done.stderr:  # the setting's name, in every language
        raise UntrustedRepositoryError(folder)
    if done.returncode:
        raise GitError(f"git failed in {folder}: {done.stderr.decode('utf-8', 'replace').strip()}")
    return os.fsdecode(done.stdout).removesuffix("\n")


def init_repository(folder: Path, commit: str) -> None:
    """Make an empty repository that can hold `commit`, whatever the user's defaults for new ones are."""
    formats = {
        "GIT_DEFAULT_HASH": "sha256" if len(commit) == _SHA256_DIGITS else "sha1",
        "GIT_DEFAULT_REF_FORMAT": "files",  # which every build tool can read
    }
    git(folder, "init", "-q", "--template=", env=formats)


def head_state(folder: Path) -> tuple[str | None, bool | None]:
    """Return the commit of the repository that holds `folder`, and whether tracked files differ from it.

    Both are None without a repository or a commit. Raises InputError if there is one that git cannot read.
    """
    if _top_of(folder) is None:
        return None, None
    lines = git(folder, "status", "--porcelain=v2", "--branch", "--no-ahead-behind", "-uno").splitlines()
    commit = next(line.split()[2] for line in lines if line.startswith("# branch.oid "))
    if commit == "(initial)":
        return None, None
    return commit, any(not line.startswith("#") for line in lines)


def fields(listing: str) -> list[str]:
    """Split what git printed under `-z`."""
    return listing.split("\0")[:-1]


@dataclass(frozen=True)
class Repository:
    """A git repository of the user's, or one of its submodules."""

    top: Path  # of its working tree, which a submodule of an older revision may no longer have
    git_dir: Path

    @classmethod
    def around(cls, folder: Path) -> Self:
        """Return the repository that holds a folder. Raises GitError if there is none."""
        if (given := _IN_USE.get()) and given.top == folder.resolve():
            return cls(given.top, given.git_dir)
        try:
            top, git_dir = git(folder, "rev-parse", "--show-toplevel", "--absolute-git-dir").split("\n")
        except GitError as error:
            raise GitError(
                f"Revisions come from the git repository that holds {folder}, and there is none to use. "
                f"Go to a clone of the project. ({error})"
            ) from None
        return cls(Path(top).resolve(), Path(git_dir))

    def ask(
        self, *words: str, tree: Path | None = None, env: Mapping[str, str] | None = None, feed: str = ""
    ) -> str:
        """Run git in the repository and return its output. `tree` stands in for its working tree."""
        tree = tree or (self.top if self.top.is_dir() else self.git_dir)
        return git(tree, f"--git-dir={self.git_dir}", f"--work-tree={tree}", *words, env=env, feed=feed)

    @cached_property
    def common(self) -> Path:
        """The git folder that all its worktrees share."""
        link = self.git_dir / "commondir"
        return (
            (self.git_dir / os.fsdecode(link.read_bytes()).strip()).resolve()
            if link.exists()
            else self.git_dir
        )

    def with_objects(self, folder: Path) -> dict[str, str]:
        """Return variables under which git reads its objects, and writes new ones to `folder`."""
        own = (self.common / "objects").as_posix().replace("\\", "\\\\").replace('"', '\\"')
        return {"GIT_OBJECT_DIRECTORY": str(folder), "GIT_ALTERNATE_OBJECT_DIRECTORIES": f'"{own}"'}

    def _object(self, name: str) -> str | None:
        try:
            return self.ask("rev-parse", "--verify", "--quiet", "--end-of-options", name)
        except GitError:
            return None

    def find(self, rev: str) -> str | None:
        """Return the commit that a name means, or None.

        It takes two steps, since a suffix would become part of the pattern in `:/text`.
        """
        found = self._object(rev)
        return self._object(f"{found}^{{commit}}") if found and found.isalnum() else None

    def commit(self, rev: str) -> str:
        """Return the commit that a name means, or raise GitError with advice."""
        if found := self.find(rev):
            return found
        raise GitError(f"{rev!r} is no commit in {self.top}. {self._advice(rev)}")

    def _advice(self, rev: str) -> str:
        names = self.ask("for-each-ref", "--format=%(refname:short)").splitlines()
        if remote := [name for name in names if name.partition("/")[2] == rev]:
            return f"Did you mean {remote[0]!r}?"
        if ".." in rev:
            return "Give each end of a range as a revision of its own."
        if not names and not self.find("HEAD"):
            return "The repository has no commits yet. Make one."
        if (self.common / "shallow").exists():
            return (
                "This is a shallow clone, which lacks older commits and most branches. Fetch them with "
                "`git fetch --unshallow origin '+refs/heads/*:refs/remotes/origin/*'`, "
                "or set `fetch-depth: 0` in actions/checkout."
            )
        return f"Fetch it, or check its spelling: {suggest(rev, [*names, 'HEAD', 'WORKTREE'])}"

    def submodules(self, tree: str, env: Mapping[str, str] | None = None) -> dict[str, str]:
        """Return the commit of each submodule in a tree, by its path."""
        rows = (row.split("\t", 1) for row in fields(self.ask("ls-tree", "-r", "-z", tree, env=env)))
        return {path: facts.split()[2] for facts, path in rows if facts.startswith(_SUBMODULE_MODE)}

    def checked_out(self, path: str) -> "Repository | None":
        """Return the submodule that is at `path` now."""
        return Repository.around(self.top / path) if (self.top / path / ".git").exists() else None

    def clones_of(self, path: str, commit: str) -> list["Repository"]:
        """Return the clones of the submodule that `commit` has at `path`, even if it has moved or gone."""
        try:
            rows = fields(
                self.ask("config", "-z", "--blob", f"{commit}:.gitmodules", "--get-regexp", r"\.path$")
            )
        except GitError:
            rows = []
        keys = (key for key, _, value in (row.partition("\n") for row in rows) if value == path)
        names = [key.removeprefix("submodule.").removesuffix(".path") for key in keys]
        folders = [base / "modules" / name for base in (self.git_dir, self.common) for name in names]
        kept = [Repository(self.top / path, each) for each in folders if (each / "HEAD").is_file()]
        return [*filter(None, [self.checked_out(path)]), *kept]


@contextlib.contextmanager
def using_repository(repository: Repository) -> Iterator[None]:
    """Have `Repository.around` give this repository for its top folder, which has no `.git` to lead to it."""
    token = _IN_USE.set(repository)
    try:
        yield
    finally:
        _IN_USE.reset(token)
