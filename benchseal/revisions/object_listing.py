"""Listing and reading the git objects that a checkout of a revision is made of."""

import itertools
import os
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

from benchseal.revisions.checkout import Checkout, Part
from benchseal.revisions.git import GitError, Repository, fields
from benchseal.revisions.snapshot import Snapshot
from benchseal.schemas.git_objects import MOST_ENTRIES, object_id
from benchseal.schemas.revision import Revision

_AS_STORED = {"GIT_NO_REPLACE_OBJECTS": "1"}


class GitObject(NamedTuple):
    """One git object of a revision, with the repository that has it."""

    kind: str
    id: str
    size: int  # 0 for a commit or a tree, whose size is not asked for
    path: str
    committed: bool
    repository: Repository
    env: Mapping[str, str]


def list_objects(
    revision: Revision, repository: Repository, leave_out: Sequence[Path]
) -> tuple[list[GitObject], Snapshot | None]:
    """List a revision's objects, with its submodules' and without its history.

    Raises GitError if it cannot be had here.
    """
    parts, taken = Checkout.of(revision, None).parts(repository, leave_out)
    found: list[GitObject] = []
    for part in parts:
        if (own := part.repository) is None:
            continue
        env = _AS_STORED | (own.with_objects(taken.objects) if taken else {})
        stored = taken.stored_trees.get(part.prefix, part.tree) if taken else part.tree
        tops = own.ask("rev-parse", f"{part.commit}^{{tree}}", f"{stored}^{{tree}}", env=env).split()
        rows = {
            top: [row.split("\t", 1) for row in fields(own.ask("ls-tree", "-rtlz", top, env=env))]
            for top in set(tops)
        }
        committed = {facts.split()[2] for facts, _ in rows[tops[0]]}
        found.append(GitObject("commit", part.commit, 0, "", True, own, env))
        for top in rows:
            found.append(GitObject("tree", top, 0, "", True, own, env))
            for facts, path in rows[top]:
                _, kind, name, length = facts.split()
                if kind == "tree" or (kind == "blob" and top == tops[1] and length.isdigit()):
                    size = int(length) if kind == "blob" else 0
                    found.append(GitObject(kind, name, size, part.prefix + path, name in committed, own, env))
        if taken and stored != part.tree:
            found += _large_files(part, own, taken, env)
    if len(found) > MOST_ENTRIES // 2:
        raise GitError(f"{revision.rev} has more than {MOST_ENTRIES // 2:,} files and folders.")
    return found, taken


def _large_files(part: Part, own: Repository, taken: Snapshot, env: Mapping[str, str]) -> Iterator[GitObject]:
    """List the files whose content git lacks, and the trees that name them."""
    yield GitObject("tree", part.tree, 0, "", False, own, env)
    for facts, path in (row.split("\t", 1) for row in fields(own.ask("ls-tree", "-rtz", part.tree, env=env))):
        _, kind, name = facts.split()
        if kind == "tree":
            yield GitObject(kind, name, 0, part.prefix + path, False, own, env)
        elif file := taken.large.get(part.prefix + path):
            yield GitObject(kind, name, file.size, part.prefix + path, False, own, env)


def read_objects(wanted: Sequence[GitObject]) -> Iterator[tuple[GitObject, bytes]]:
    """Yield each object with its content. Raises GitError for one that is missing."""
    for repository, group in itertools.groupby(wanted, key=lambda each: each.repository):
        listed = list({each.id: each for each in group}.values())
        feed = "".join(f"{each.id}\n" for each in listed)
        printed, place = os.fsencode(repository.ask("cat-file", "--batch", env=listed[0].env, feed=feed)), 0
        for each in listed:
            start = printed.find(b"\n", place) + 1
            length = printed[place:start].split()[-1] if start else b""
            data = printed[start : start + int(length)] if length.isdigit() else b""
            if object_id(each.kind, data, each.id) != each.id:
                raise GitError(f"{repository.top} lacks the git {each.kind} {each.id}.")
            place = start + len(data) + 1
            yield each, data
