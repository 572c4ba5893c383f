"""`--repo`: the reader's own copy of the project. It is only ever read."""

import contextlib
import itertools
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from benchseal.bundle.project_files import OwnFile, is_fixed
from benchseal.errors import InputError
from benchseal.files import work_folder
from benchseal.freeze.provenance import is_environment
from benchseal.revisions.git import Repository, fields, git

MOST_FILES = 50_000
_NEVER = (".git", ".benchseal", "__pycache__")
_ABSOLUTE = re.compile(r"""(?<![\w.~}/])/[^\s"'=:;,<>|&()]+""")
_SYSTEM = re.compile(r"/(usr|s?bin|lib\w*|etc|dev|proc|sys)/")


class LocalRepository:
    def __init__(self, given: Path, files: Sequence[OwnFile], hints: Sequence[str]) -> None:
        """`hints` are where the campaign's folder may lie in it."""
        self.top = given.expanduser().resolve()
        if not self.top.is_dir():
            raise InputError(f"{given} is not a folder. Give --repo your copy of the project.")
        near = [each.place for each in files if not is_fixed(each.place)][:50]
        tails = [
            posixpath.join(*parts[at:])
            for each in hints
            for parts in [each.split("/")]
            for at in range(len(parts))
        ]
        folders = [self.top / each for each in ("", *tails) if ".." not in each.split("/")]
        for place in near[:5]:
            namesakes = (path for path in self.named(place) if path.as_posix().endswith(f"/{place}"))
            folders += [path.parents[place.count("/")] for path in namesakes]
        self.base = max(
            (each for each in folders if each.is_relative_to(self.top) and os.path.isdir(each)),
            key=lambda folder: sum(os.path.isfile(folder / place) for place in near),
        )

    @cached_property
    def _files(self) -> list[Path]:
        return list(itertools.islice(self._walk(), 4 * MOST_FILES))

    def _walk(self) -> Iterator[Path]:
        own = work_folder().resolve()
        for parent, folders, files in os.walk(self.top):
            links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
            folders[:] = [
                name
                for name in sorted(folders)
                if not (
                    name in _NEVER or is_environment(os.path.join(parent, name)) or Path(parent, name) == own
                )
            ]
            yield from (Path(parent, name) for name in sorted(files + links) if name not in _NEVER)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self._files:
            found.setdefault(path.name, []).append(path)
        return found

    def named(self, place: str) -> list[Path]:
        """The files that have the last part of a place as their name."""
        return self._by_name.get(posixpath.basename(place), [])

    def project_files(self) -> list[Path]:
        """Without what git ignores, such as an old build that would pass for up to date."""
        with contextlib.suppress(InputError):
            listed = fields(
                git(self.top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
            )
            ignored = {self.top / each for each in listed}
            if self.top not in ignored:
                return [path for path in self._files if ignored.isdisjoint((path, *path.parents))]
        return self._files

    def repository(self) -> Repository | None:
        with contextlib.suppress(InputError):
            return Repository.around(self.base)
        return None

    def original_folder(self, text: str) -> str:
        """Schema 1 does not say where it ran. Its commands' paths do, by ending in this copy's files."""
        starts: Counter[str] = Counter()
        for word in (each for each in set(_ABSOLUTE.findall(text)) if not _SYSTEM.match(each)):
            cuts = (at for at in range(1, len(word)) if word[at] == "/" and "/../" not in word)
            starts.update(
                itertools.islice((word[:at] for at in cuts if os.path.isfile(f"{self.base}{word[at:]}")), 1)
            )
        return max(sorted(starts), key=starts.__getitem__, default="")
