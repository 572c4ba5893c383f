"""The user's own copy of the project, given with `--repo`. It is only ever read."""

import contextlib
import itertools
import os
import posixpath
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from functools import cached_property
from pathlib import Path

from benchseal.bundle.project_files import ProjectFile, is_absolute_or_home
from benchseal.errors import InputError
from benchseal.files import work_folder
from benchseal.freeze.provenance import is_environment
from benchseal.messages import Message
from benchseal.revisions.git import Repository, fields, git

MAX_FILES = 50_000
_SKIPPED_NAMES = (".git", ".benchseal", "__pycache__")
_ABSOLUTE = re.compile(r"""(?<![\w.~}/])/[^\s"'=:;,<>|&()]+""")
_SYSTEM = re.compile(r"/(usr|s?bin|lib\w*|etc|dev|proc|sys)/")


class LocalRepository:
    """Finds a run's files in the user's copy. `top` is that copy, and `base` the campaign's folder in it."""

    def __init__(self, given: Path, files: Sequence[ProjectFile], hints: Sequence[str]) -> None:
        """Choose as `base` the folder that holds most of `files`. `hints` are paths where it may lie."""
        self.top = given.expanduser().resolve()
        if not self.top.is_dir():
            raise InputError(Message("repo-is-no-folder", folder=given))
        relative_paths = [each.stored_path for each in files if not is_absolute_or_home(each.stored_path)][
            :50
        ]
        hint_suffixes = [
            posixpath.join(*parts[at:])
            for each in hints
            for parts in [each.split("/")]
            for at in range(len(parts))
        ]
        folders = [self.top / each for each in ("", *hint_suffixes) if ".." not in each.split("/")]
        for stored_path in relative_paths[:5]:
            namesakes = (
                path for path in self.named(stored_path) if path.as_posix().endswith(f"/{stored_path}")
            )
            folders += [path.parents[stored_path.count("/")] for path in namesakes]
        self.base = max(
            (each for each in folders if each.is_relative_to(self.top) and os.path.isdir(each)),
            key=lambda folder: sum(os.path.isfile(folder / stored_path) for stored_path in relative_paths),
        )

    @cached_property
    def _files(self) -> list[Path]:
        return list(itertools.islice(self._walk(), 4 * MAX_FILES))

    def _walk(self) -> Iterator[Path]:
        own = work_folder().resolve()
        for parent, folders, files in os.walk(self.top):
            links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
            folders[:] = [
                name
                for name in sorted(folders)
                if not (
                    name in _SKIPPED_NAMES
                    or is_environment(os.path.join(parent, name))
                    or Path(parent, name) == own
                )
            ]
            yield from (Path(parent, name) for name in sorted(files + links) if name not in _SKIPPED_NAMES)

    @cached_property
    def _by_name(self) -> dict[str, list[Path]]:
        found: dict[str, list[Path]] = {}
        for path in self._files:
            found.setdefault(path.name, []).append(path)
        return found

    def named(self, stored_path: str) -> list[Path]:
        """Return the files that have the same base name as `stored_path`."""
        return self._by_name.get(posixpath.basename(stored_path), [])

    def project_files(self) -> list[Path]:
        """List the files that git does not ignore. An ignored old build could pass for an up-to-date one."""
        with contextlib.suppress(InputError):
            listed = fields(
                git(self.top, "ls-files", "-z", "--others", "--ignored", "--exclude-standard", "--directory")
            )
            ignored = {self.top / each for each in listed}
            if self.top not in ignored:
                return [path for path in self._files if ignored.isdisjoint((path, *path.parents))]
        return self._files

    def repository(self) -> Repository | None:
        """Return the git repository that holds `base`, if there is one."""
        with contextlib.suppress(InputError):
            return Repository.around(self.base)
        return None

    def original_folder(self, text: str) -> str:
        """Guess the folder that a schema-1 run ran in, which it did not record.

        It is the commonest prefix of the absolute paths in `text` that end in one of this copy's files.
        """
        starts: Counter[str] = Counter()
        for word in (each for each in set(_ABSOLUTE.findall(text)) if not _SYSTEM.match(each)):
            cuts = (at for at in range(1, len(word)) if word[at] == "/" and "/../" not in word)
            starts.update(
                itertools.islice((word[:at] for at in cuts if os.path.isfile(f"{self.base}{word[at:]}")), 1)
            )
        return max(sorted(starts), key=starts.__getitem__, default="")
