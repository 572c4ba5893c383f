"""Reading a revision from git's objects without git, and checking each object against its hash."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

from benchseal.records import DamagedError
from benchseal.schemas.revision import Revision

OBJECT_ID = re.compile(r"[0-9a-f]{40}|[0-9a-f]{64}")
MOST_ENTRIES = 200_000  # a few small trees can name each other into billions
SUBMODULE, LINK = "160000", "120000"
_LONGEST_PATH = 1000
_SHA1_DIGITS = 40
_GITS_OWN = re.compile(r"\.git[. ]*(:.*)?|git~1", re.IGNORECASE)

Read = Callable[[str], bytes | None]  # an object's content, by its id


class Entry(NamedTuple):
    mode: str
    id: str


@dataclass
class RepositoryTree:
    """The commit, tree and files of a revision's repository, or of one of its submodules."""

    prefix: str
    commit: str
    tree: str  # with the uncommitted changes
    files: dict[str, Entry]  # of that tree
    structure: dict[str, str]  # the commit and the trees, each with its kind
    difference: str  # from the commit, as `git diff-tree -r -z` words it

    def blobs(self) -> Iterator[tuple[str, str]]:
        """Yield each file's path from the outermost repository's top, and its id."""
        return ((self.prefix + path, each.id) for path, each in self.files.items() if each.mode != SUBMODULE)


def object_id(kind: str, content: bytes, like: str) -> str:
    """Return a git object's id. `like` is another id of the same repository."""
    digest = object_hash(kind, len(content), like)
    digest.update(content)
    return digest.hexdigest()


def object_hash(kind: str, size: int, like: str) -> "hashlib._Hash":
    """Return a hash that gives a git object's id once it is fed the content."""
    return hashlib.new("sha1" if len(like) == _SHA1_DIGITS else "sha256", b"%s %d\0" % (kind.encode(), size))


def is_safe(path: str) -> bool:
    """Whether a path stays under the folder that it is joined to, and out of git's own files."""
    parts = re.split(r"[/\\]", path) if os.name == "nt" else path.split("/")
    odd = any(part in ("", ".", "..") or _GITS_OWN.fullmatch(part) for part in parts)
    return not (odd or "\0" in path or len(path) > _LONGEST_PATH or (os.name == "nt" and ":" in path))


def read_repositories(
    revision: Revision, trees: Mapping[str, str], read: Read
) -> tuple[list[RepositoryTree], list[str]]:
    """Read a revision's repositories, and name the submodules that `read` knows nothing of.

    `trees` has those with uncommitted changes, by prefix. Raises DamagedError unless every commit and tree
    is the one that the revision names. Files' contents are not read.
    """
    reader, parts, absent = _Reader(read), [], []
    waiting = [("", revision.commit)]
    while waiting:
        prefix, commit = waiting.pop()
        if prefix and read(commit) is None:
            absent.append(prefix.rstrip("/"))
            continue
        parts.append(part := reader.part(prefix, commit, trees.get(prefix)))
        inner = [(f"{prefix}{path}/", each.id) for path, each in part.files.items() if each.mode == SUBMODULE]
        waiting += reversed(inner)
    digest = hashlib.sha256()
    for part in (each for each in parts if each.difference or not each.prefix):
        digest.update(os.fsencode(f"{part.prefix}\0{part.commit}\0{part.difference}"))
    if (
        digest.hexdigest() if any(each.difference for each in parts) else None
    ) != revision.uncommitted_sha256:
        raise DamagedError(f"the uncommitted changes of {revision.rev} are not the frozen ones")
    return parts, absent


class _Reader:
    def __init__(self, read: Read) -> None:
        self._read, self._entries = read, 0

    def part(self, prefix: str, commit: str, tree: str | None) -> RepositoryTree:
        structure: dict[str, str] = {}
        own = self._object("commit", commit, structure)[5 : 5 + len(commit)].decode("ascii", "replace")
        committed = self._files(prefix, own, structure)
        files = self._files(prefix, tree, structure) if tree and tree != own else committed
        return RepositoryTree(prefix, commit, tree or own, files, structure, _difference(committed, files))

    def _object(self, kind: str, name: str, structure: dict[str, str]) -> bytes:
        content = self._read(name) if OBJECT_ID.fullmatch(name) else None
        if content is None or object_id(kind, content, name) != name:
            raise DamagedError(f"the git {kind} {name[:12]} " + ("was changed" if content else "is missing"))
        structure[name] = kind
        return content

    def _files(self, prefix: str, tree: str, structure: dict[str, str]) -> dict[str, Entry]:
        row = re.compile(rb"([0-7]{5,6}) ([^\0/]+)\0(.{%d})" % (len(tree) // 2), re.DOTALL)
        files, seen, waiting = {}, set(), [("", tree)]
        while waiting:
            folder, name = waiting.pop()
            content, place = self._object("tree", name, structure), 0
            while place < len(content):
                found = row.match(content, place)
                path = folder + os.fsdecode(found[2]) if found else ""
                if not found or path in seen or not is_safe(prefix + path):
                    raise DamagedError(f"the git tree {name[:12]} is malformed, or leads outside a checkout")
                if (entries := self._entries + 1) > MOST_ENTRIES:
                    raise DamagedError(f"a revision has more than {MOST_ENTRIES:,} files and folders")
                self._entries, place, mode = entries, found.end(), int(found[1], 8)
                seen.add(path)
                if mode >> 12 == 0o04:
                    waiting.append((f"{path}/", found[3].hex()))
                else:
                    files[path] = Entry(_canonical(mode), found[3].hex())
        return dict(sorted(files.items(), key=lambda pair: os.fsencode(pair[0])))


def _canonical(mode: int) -> str:
    """Return a file's mode as git reads it now. Early versions stored more of its permissions."""
    if mode >> 12 == 0o10:
        return "100755" if mode & 0o100 else "100644"
    return LINK if mode >> 12 == 0o12 else SUBMODULE


def _difference(before: Mapping[str, Entry], after: Mapping[str, Entry]) -> str:
    rows = []
    for path in sorted(
        (path for path in {*before, *after} if before.get(path) != after.get(path)), key=os.fsencode
    ):
        nothing = Entry("000000", "0" * len((before.get(path) or after[path]).id))
        old, new = before.get(path, nothing), after.get(path, nothing)
        status = "A" if old is nothing else "D" if new is nothing else "MT"[old.mode[:2] != new.mode[:2]]
        rows.append(f":{old.mode} {new.mode} {old.id} {new.id} {status}\0{path}\0")
    return "".join(rows)
