"""What a revision's name meant when a run began."""

from benchseal.records import Record
from benchseal.text import count

WORKTREE = "WORKTREE"


class Revision(Record):
    """A commit, with a hash of any uncommitted changes on top of it."""

    rev: str  # as it was given
    commit: str  # for WORKTREE, the one that was checked out
    folder: str = ""  # where its commands run, from the repository's top
    uncommitted_sha256: str | None = None  # of the paths, modes and contents that differ from the commit
    uncommitted_files: int = 0

    def describe(self, digits: int = 64) -> str:
        if not self.uncommitted_sha256:
            return f"commit {self.commit[:digits]}"
        return (
            f"commit {self.commit[:digits]} with {count(self.uncommitted_files, 'uncommitted file')} "
            f"(sha256 {self.uncommitted_sha256[:digits]})"
        )
