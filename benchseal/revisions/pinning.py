"""Pinning revisions: turning each name, such as a branch or WORKTREE, into the files that it means now."""

from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from benchseal.config.project import Project
from benchseal.revisions import checkout_cache, snapshot
from benchseal.revisions.checkout import parts_of
from benchseal.revisions.git import Repository
from benchseal.schemas.documents import RunInfo
from benchseal.schemas.revision import WORKTREE, Revision


def pin(here: Path, revs: Iterable[str], leave_out: Sequence[Path] = ()) -> dict[str, Revision]:
    """Pin each of `revs` in the repository that holds `here`.

    Raises InputError for one that cannot be had.
    """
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


def pin_variants(project: Project, store: Path, before: Mapping[str, Revision]) -> dict[str, Revision]:
    """Pin each variant's revision. A name that the run has pinned `before` keeps its meaning."""
    revs, known = project.revs(), {each.rev: each for each in before.values()}
    if new := set(revs.values()) - known.keys():
        checkout_cache.size_limit()
        known |= pin(project.root, new, [store])
    return {variant: known[rev] for variant, rev in revs.items()}


def with_checkouts(project: Project, info: RunInfo, store: Path, *, pin_new: bool) -> Project:
    """Return the project at the revisions that the run began with. With `pin_new`, pin any that it lacks."""
    revisions = pin_variants(project, store, info.revisions) if pin_new else info.revisions
    return project.at(revisions, info.run_id if info.came_with_files else None) if revisions else project


def require_known(project: Project) -> None:
    """Raise InputError for a revision that the repository lacks, without pinning or copying anything."""
    for rev in project.revs().values():
        Repository.around(project.root).commit("HEAD" if rev == WORKTREE else rev)
