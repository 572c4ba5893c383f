"""Listing a revision's files, and finding those that a checkout holds only as Git LFS pointers."""

import os
from collections.abc import Collection, Iterable, Sequence
from pathlib import Path

from benchseal.process.executables import head
from benchseal.revisions.checkout import Part
from benchseal.revisions.git import fields
from benchseal.revisions.snapshot import Snapshot

_POINTER = b"version https://git-lfs.github.com/spec/"


def tracked_files(parts: Sequence[Part], taken: Snapshot | None) -> dict[str, str]:
    """Return each file's git id, by its path from the top. An empty submodule is listed with its commit."""
    files = {}
    for part in parts:
        if part.repository is None:
            files[part.prefix.rstrip("/")] = part.commit
            continue
        env = part.repository.with_objects(taken.objects) if taken else None
        for row in fields(part.repository.ask("ls-tree", "-r", "-z", part.tree, env=env)):
            facts, path = row.split("\t", 1)
            _, kind, blob = facts.split()
            if kind == "blob":
                files[part.prefix + path] = blob
    return files


def lfs_pointers(top: Path, names: Iterable[str]) -> list[str]:
    """Return those of a checkout's files that are Git LFS pointers."""
    return sorted(name for name in names if head(os.path.join(top, name), len(_POINTER)) == _POINTER)


def uses_lfs(top: Path, names: Collection[str]) -> bool:
    """Whether a checkout's attributes give any file to Git LFS."""
    attributes = (name for name in names if os.path.basename(name) == ".gitattributes")
    return any(b"filter=lfs" in head(os.path.join(top, name), 1 << 20) for name in attributes)
