"""Turn a range into a line of commits, and choose those that the first pass measures."""

import itertools
import math
from collections.abc import Collection, Sequence
from datetime import UTC, datetime

from benchseal.backfill.records import Commit
from benchseal.errors import InputError
from benchseal.messages import Message
from benchseal.revisions import ancestry
from benchseal.revisions.git import Repository

# By default the first pass cuts the range into this many stretches. Opposite steps within one can cancel.
_STRETCHES = 20


def split_range(text: str) -> tuple[str, str]:
    """Return the names of the ends of `OLD..NEW`. As in git, `NEW` is HEAD if it is left out."""
    old, dots, new = text.partition("..")
    if not (old and dots) or new.startswith("."):
        raise InputError(f"{text!r} is not a range. Write OLD..NEW, as in v1.0..main or HEAD~100..HEAD.")
    return old, new or "HEAD"


def commit_line(
    repository: Repository, first: str, last: str, known: Sequence[Commit], *, through_tags: bool
) -> list[Commit]:
    """Return the commits from `first` to `last`, widened to take in the `known` line of an earlier backfill.

    Raises InputError if the two do not lie on one line.
    """
    line, tags = [each.commit for each in known] or [first], _tags(repository)
    stops = tags.keys() if through_tags else ()
    if is_ancestor(repository, first, line[0]):
        line = _chain(repository, first, line[0], stops) + line[1:]
    if is_ancestor(repository, line[-1], last):
        line = line[:-1] + _chain(repository, line[-1], last, stops)
    if first not in line or last not in line:
        raise InputError(
            Message("backfill-elsewhere", first=known[0].commit[:12], last=known[-1].commit[:12])
        )
    words = ("rev-list", "--no-walk=unsorted", "--format=%ct %s", "--encoding=UTF-8", "--stdin")
    rows = repository.ask(*words, feed="\n".join(line) + "\n").encode("utf-8", "replace").decode().split("\n")
    return [
        Commit(
            commit=commit,
            date=datetime.fromtimestamp(int(seconds), UTC).isoformat(),
            title=title,
            tags=tags.get(commit, []),
        )
        for commit, row in zip(line, rows[1::2], strict=True)
        for seconds, _, title in [row.partition(" ")]
    ]


def is_ancestor(repository: Repository, older: str, newer: str) -> bool:
    """Whether `newer` is `older`, or descends from it."""
    return ancestry.merge_base(repository, older, newer) == older


def _tags(repository: Repository) -> dict[str, list[str]]:
    """Return the names of each tagged commit's tags."""
    form = "--format=%(refname:strip=2) %(objectname) %(*objectname)"
    tags: dict[str, list[str]] = {}
    for row in repository.ask("for-each-ref", form, "refs/tags").encode("utf-8", "replace").splitlines():
        name, *_, commit = row.split()
        tags.setdefault(commit.decode(), []).append(name.decode())
    return tags


def _chain(repository: Repository, first: str, last: str, stops: Collection[str]) -> list[str]:
    """Return a line from `first` to `last` that passes those of `stops` that lie on one, merged or not."""
    between = repository.ask("rev-list", "--ancestry-path", "--topo-order", f"{first}..{last}", "--").split()
    passed = [last]
    for commit in between[1:]:
        if commit in stops and is_ancestor(repository, commit, passed[-1]):
            passed.append(commit)
    line = [first]
    for stop in reversed(passed):
        line += ancestry.commit_chain(repository, line[-1], stop)[1:]
    return line


def first_pass(
    commits: Sequence[Commit], tried: Collection[str], *, tags: bool = False, every: int | None = None
) -> list[str]:
    """Return the ends of a range, and the tags or the evenly spaced commits between them.

    Those that were `tried` before are left out, and count towards the spacing.
    """
    if tags:
        if not (tagged := [place for place, each in enumerate(commits) if each.tags]):
            raise InputError("No commit in that range has a tag. Run `git fetch --tags`, or measure commits.")
        places = {0, len(commits) - 1, *tagged[::every]}
    else:
        spacing = every or math.ceil((len(commits) - 1) / _STRETCHES)
        places = {0, len(commits) - 1} | {place for place, each in enumerate(commits) if each.commit in tried}
        for start, end in itertools.pairwise(sorted(places)):
            places.update(range(start, end, spacing))
    return [commits[place].commit for place in sorted(places) if commits[place].commit not in tried]
