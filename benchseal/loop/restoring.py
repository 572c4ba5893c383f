"""Writing a version's files to the user's folder, with the edits of other tries on top."""

import contextlib
import os
import stat
from collections.abc import Collection, Iterable
from pathlib import Path
from typing import NamedTuple

from benchseal.errors import InputError
from benchseal.files import replace, temporary_beside
from benchseal.folders import create_file
from benchseal.loop.snapshots import Snapshots
from benchseal.revisions.git import GitError, fields, git
from benchseal.schemas.loop import Version
from benchseal.scratch import temporary_folder
from benchseal.text import some

_LINK, _EXECUTABLE = "120000", "100755"


class Content(NamedTuple):
    """A file's git mode and its bytes, or a link's target."""

    mode: str
    data: bytes


Edits = dict[str, Content | None]  # by the path from the repository's top. None deletes the file


class VersionFiles:
    """Lists and reads the files of one version."""

    def __init__(self, snapshots: Snapshots, version: Version) -> None:
        parts, self._taken = snapshots.parts(version)
        self._parts = [(each, each.repository) for each in parts if each.repository]
        self.large = set(self._taken.large) if self._taken else set()
        self.entries: dict[str, tuple[str, str, str]] = {}  # each file's mode, git id and submodule
        for part, repository in self._parts:
            env = repository.with_objects(self._taken.objects) if self._taken else None
            for row in fields(repository.ask("ls-tree", "-r", "-z", part.tree, env=env)):
                facts, name = row.split("\t", 1)
                mode, kind, blob = facts.split()
                if kind == "blob":
                    self.entries[part.prefix + name] = (mode, blob, part.prefix)

    def differing(self, other: "VersionFiles") -> set[str]:
        """Return the files that differ in another version, in the repositories that both have."""
        shared = {part.prefix for part, _ in self._parts} & {part.prefix for part, _ in other._parts}
        return {name for name, entry in self.entries.items() ^ other.entries.items() if entry[2] in shared}

    def read(self, names: Collection[str]) -> Edits:
        """Return these files as a checkout would write them, with None for those that the version lacks."""
        found: Edits = dict.fromkeys(names)
        for part, repository in self._parts:
            own = [name for name in names if name in self.entries and self.entries[name][2] == part.prefix]
            if not own:
                continue
            with temporary_folder() as scratch:
                (tree := Path(scratch, "tree")).mkdir()
                env = repository.with_objects(self._taken.objects) if self._taken else {}
                env["GIT_INDEX_FILE"] = str(Path(scratch, "index"))
                stored = self._taken.stored_trees.get(part.prefix, part.tree) if self._taken else part.tree
                repository.ask("read-tree", stored, tree=tree, env=env)
                feed = "".join(name.removeprefix(part.prefix) + "\0" for name in own)
                repository.ask("checkout-index", "-z", "--stdin", tree=tree, env=env, feed=feed)
                for name in own:
                    path = tree / name.removeprefix(part.prefix)
                    data = os.fsencode(os.readlink(path)) if path.is_symlink() else path.read_bytes()
                    found[name] = Content(self.entries[name][0], data)
        return found


def merged_edit(onto: VersionFiles, edits: Edits, before: VersionFiles, after: VersionFiles) -> Edits | None:
    """Return what the edit from `before` to `after` adds to a version with `edits`, or None on a conflict."""
    names = before.differing(after) - before.large - after.large - onto.large
    base, theirs, ours, added = before.read(names), after.read(names), onto.read(names) | edits, Edits()
    for name in (name for name in names if ours[name] != theirs[name]):
        if ours[name] == base[name]:
            added[name] = theirs[name]
        elif (merged := _merge(ours[name], base[name], theirs[name])) is None:
            return None
        elif merged != ours[name]:
            added[name] = merged
    return added


def _merge(ours: Content | None, base: Content | None, theirs: Content | None) -> Content | None:
    """Merge two edits of one file line by line. Return None if they conflict."""
    if not (ours and base and theirs) or _LINK in (ours.mode, base.mode, theirs.mode):
        return None
    with temporary_folder() as scratch:
        for name, content in {"ours": ours, "base": base, "theirs": theirs}.items():
            Path(scratch, name).write_bytes(content.data)
        try:
            git(Path(scratch), "merge-file", "-q", "ours", "base", "theirs")
        except GitError:
            return None
        return Content(
            theirs.mode if ours.mode == base.mode else ours.mode, Path(scratch, "ours").read_bytes()
        )


def needed_edits(now: VersionFiles, target: VersionFiles, on_top: Edits) -> tuple[Edits, list[str]]:
    """Return the edits that turn the files `now` into the target, and the large files that must stay."""
    differing, large = now.differing(target) | on_top.keys(), now.large | target.large
    wanted, present = target.read(differing - large) | on_top, now.read(on_top.keys() - large)
    edits = {
        name: content
        for name, content in wanted.items()
        if name not in large and (name not in present or present[name] != content)
    }
    return edits, sorted(differing & large)


def write_edits(top: Path, edits: Edits, saved: Collection[str]) -> None:
    """Apply edits under `top`. Raises InputError first if they would replace a file that is not `saved`."""
    written = {name: content for name, content in edits.items() if content}
    if unsaved := sorted({each for name in written for each in _in_the_way(top, name)} - set(saved)):
        raise InputError(
            f"Restoring would replace {some(unsaved)}, of which there is no snapshot since git ignores it. "
            "Move it away, and restore again."
        )
    for name in edits.keys() - written.keys():
        (top / name).unlink(missing_ok=True)
        with contextlib.suppress(OSError):  # a folder that holds something else stays
            for folder in list(Path(name).parents)[:-1]:
                if not Path.cwd().is_relative_to(top / folder):
                    (top / folder).rmdir()
    for name, content in written.items():
        _write(top / name, content)


def _in_the_way(top: Path, name: str) -> Iterable[str]:
    """Return the files that lie at a name, under it, or where a folder above it must be."""
    for folder in reversed(list(Path(name).parents)[:-1]):
        if (top / folder).is_symlink() or (top / folder).is_file():
            return [folder.as_posix()]
    if (path := top / name).is_dir() and not path.is_symlink():
        inside = (each for each in path.rglob("*") if each.is_symlink() or not each.is_dir())
        return [each.relative_to(top).as_posix() for each in inside]
    return [name] if os.path.lexists(path) else []


def _write(path: Path, content: Content) -> None:
    """Replace one file atomically. It keeps who may read it, and gets a new time so that builds see it."""
    path.parent.mkdir(parents=True, exist_ok=True)
    draft = temporary_beside(path)
    if content.mode == _LINK:
        os.symlink(os.fsdecode(content.data), draft)
    else:
        if path.is_file() and not path.is_symlink():
            create_file(draft)
            mode = stat.S_IMODE(path.stat().st_mode) & 0o666
        else:
            draft.touch()
            mode = stat.S_IMODE(draft.stat().st_mode)
        draft.write_bytes(content.data)
        draft.chmod(mode | (mode & 0o444) >> 2 if content.mode == _EXECUTABLE else mode)
    replace(draft, path)
