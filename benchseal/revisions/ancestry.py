"""The commits between two others, as one line that a bisection can search."""

from benchseal.errors import InputError
from benchseal.messages import Message
from benchseal.revisions.git import GitError, Repository
from benchseal.schemas.revision import WORKTREE


def range_ends(repository: Repository, good: str, bad: str) -> tuple[str, str]:
    """Return the commits of a range's ends.

    Raises InputError unless they share an ancestor, and `bad` has some of its own.
    """
    if WORKTREE in (good, bad):
        raise InputError(Message("worktree-is-no-commit", worktree=WORKTREE))
    first, last = repository.commit(good), repository.commit(bad)
    if first == last:
        raise InputError(f"{good} and {bad} are both commit {first[:12]}. Give an older one first.")
    if (base := merge_base(repository, first, last)) == last:
        raise InputError(
            f"{bad} is an ancestor of {good}. Give the older one first: a gain is found as a loss is."
        )
    if base is None:
        shallow = (repository.common / "shallow").exists()
        raise InputError(
            f"{good} and {bad} have no commit in common. "
            + ("This is a shallow clone: run `git fetch --unshallow`." if shallow else "Check the names.")
        )
    return first, last


def merge_base(repository: Repository, one: str, other: str) -> str | None:
    """Return the newest commit that both have."""
    try:
        return repository.ask("merge-base", one, other)
    except GitError:
        return None


def commit_chain(repository: Repository, first: str, last: str) -> list[str]:
    """Return the commits from `first` to its descendant `last`, each the parent of the next.

    First parents are preferred.
    """
    rows = repository.ask("rev-list", "--ancestry-path", "--parents", f"{first}..{last}", "--").splitlines()
    parents_of = {commit: others for commit, *others in map(str.split, rows)}
    commits = [last]
    while commits[-1] != first:
        commits.append(next(each for each in parents_of[commits[-1]] if each == first or each in parents_of))
    return commits[::-1]


def commits_between(repository: Repository, first: str, last: str) -> list[str]:
    """Return the commits that `last` has and `first` lacks, those of merged branches too, oldest first."""
    return repository.ask("rev-list", "--reverse", "--topo-order", f"{first}..{last}", "--").split()


def parents(repository: Repository, commit: str) -> list[str]:
    """Return a commit's parents, in order."""
    return repository.ask("rev-parse", f"{commit}^@").split()


def commit_subject(repository: Repository, commit: str) -> str:
    """Return the first line of a commit's message. Bytes that are not UTF-8 are replaced."""
    text = repository.ask("rev-list", "--max-count=1", "--format=%s", "--encoding=UTF-8", commit, "--")
    return text.partition("\n")[2].encode("utf-8", "replace").decode()
