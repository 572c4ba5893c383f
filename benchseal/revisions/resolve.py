"""From a revision's name to what it means now."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from benchseal.revisions import snapshot
from benchseal.revisions.checkout import parts_of
from benchseal.revisions.git import Repository
from benchseal.schemas.revision import WORKTREE, Revision


def pin(here: Path, revs: Iterable[str], leave_out: Sequence[Path] = ()) -> dict[str, Revision]:
    """Each of `revs` in the repository round `here`. Raises InputError for one that cannot be had."""
    repository, pinned = Repository.around(here), {}
    folder = "/".join(here.resolve().relative_to(repository.top).parts)
    for rev in sorted(set(revs), key=lambda rev: (rev == WORKTREE, rev)):  # mistakes before the copying
        if rev == WORKTREE:
            taken = snapshot.take(repository, leave_out)
            pinned[rev] = Revision(
                rev=rev,
                commit=taken.commits[""],
                folder=folder,
                uncommitted_sha256=taken.sha256,
                uncommitted_files=taken.files,
            )
        else:
            pinned[rev] = Revision(rev=rev, commit=repository.commit(rev), folder=folder)
            parts_of(repository, pinned[rev].commit, None)
    return pinned
