"""The record of the commit that a git revision resolved to when a run began."""

from typing import Any, Literal

from pydantic import SerializerFunctionWrapHandler, model_serializer

from benchseal.core.fairness import Check
from benchseal.records import Record
from benchseal.text import count

WORKTREE = "WORKTREE"


class Trailer(Record):
    """One thing that a commit accepts in a `Benchseal-Accept:` trailer."""

    commit: str
    """The commit that has it."""
    accepts: Check | Literal["slowdown"] | None
    """What it accepts, or null if its first word is none of these."""
    words: tuple[str, ...] = ()
    """The cases of a slowdown, or all that was not understood."""


class Revision(Record):
    """A commit, with a hash of any uncommitted changes on top of it."""

    rev: str
    """The revision as it was given."""
    commit: str
    """Its commit. For `WORKTREE`, the one that was checked out."""
    folder: str = ""
    """Where its commands run, from the repository's top."""
    uncommitted_sha256: str | None = None
    """The hash of the paths, modes and contents that differ from the commit."""
    uncommitted_files: int = 0
    """How many files differ."""
    trailers: tuple[Trailer, ...] = ()
    """Those of the commits that it has and the baseline lacks. Left out if there are none."""

    @model_serializer(mode="wrap")
    def _without_empty_trailers(self, serialize: SerializerFunctionWrapHandler) -> dict[str, Any]:
        return {key: value for key, value in serialize(self).items() if value or key != "trailers"}

    def describe(self, digits: int = 64) -> str:
        if not self.uncommitted_sha256:
            return f"commit {self.commit[:digits]}"
        return (
            f"commit {self.commit[:digits]} with {count(self.uncommitted_files, 'uncommitted file')} "
            f"(sha256 {self.uncommitted_sha256[:digits]})"
        )
