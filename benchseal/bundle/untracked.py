"""Deciding which untracked files may go into an export. Unlike committed ones, nobody chose to share them."""

import contextlib
import os
import posixpath
import stat
from collections.abc import Collection
from functools import cached_property
from pathlib import Path

from benchseal.bundle.project_files import SCRIPT, ProjectFiles
from benchseal.config.portable_paths import REVISION
from benchseal.config.project import Project
from benchseal.errors import InputError
from benchseal.freeze.provenance import is_build_source
from benchseal.revisions.git import fields, git
from benchseal.store.reader import RunReader

PRIVATE = "git does not track it, and only its owner may read it"
UNREAD = "git does not track it, and nothing was seen to read it"
_OTHERS_READ = stat.S_IRGRP | stat.S_IROTH


def was_made_private(path: str | Path) -> bool:
    """Whether only its owner may read a file, though the umask would have let others."""
    os.umask(umask := os.umask(0o077))
    return bool(_OTHERS_READ & ~umask) and os.path.isfile(path) and not os.stat(path).st_mode & _OTHERS_READ


class UntrackedFiles:
    """Decides which of a project's untracked files stay out of an export."""

    def __init__(self, project: Project, project_files: ProjectFiles[RunReader]) -> None:
        self._project, self._project_files = project, project_files

    @cached_property
    def _tracked(self) -> dict[str, bool]:
        """The tracked files under the campaign's folder, each with whether it is unmodified."""
        with contextlib.suppress(InputError):  # the folder is in no repository
            modified = set(fields(git(self._project.root, "ls-files", "-z", "--modified")))
            return {path: path not in modified for path in fields(git(self._project.root, "ls-files", "-z"))}
        return {}

    def is_committed(self, stored_path: str) -> bool:
        """Whether git has one of the project's files as it is now."""
        return self._tracked.get(stored_path, False)

    def refusal(self, stored_path: str, path: str) -> str | None:
        """Say why a frozen file of the project stays out, or return None."""
        is_private = was_made_private(path) and stored_path not in self._project.campaign.not_secret
        return PRIVATE if is_private and stored_path not in self._tracked else None

    def refusals_in_revision(self, rev: str, top: Path, untracked: Collection[str]) -> dict[str, str]:
        """Say why each of a revision's untracked files stays out, of those that do."""
        observed, project = self._project_files.observed, self._project
        variants = [
            name for name, each in self._project_files.reader.info.revisions.items() if each.rev == rev
        ]
        read = {*self._project_files.manifest.files, *observed.watched, *observed.incidental}
        # What a build reads is not observed, so any source code may be among it.
        may_read_code = bool(observed.unobserved) or any(map(project.builds, variants))

        def is_needed(path: str) -> bool:
            name = posixpath.basename(path)
            return (
                any(f"{REVISION}{variant}:{path}" in read for variant in variants)
                or (may_read_code and (is_build_source(name) or bool(SCRIPT.fullmatch(name))))
                or self._project_files.names(name)
                or (top / path).is_symlink()
            )

        return {
            path: PRIVATE if is_private else UNREAD
            for path in untracked
            if path not in project.campaign.not_secret
            if (is_private := was_made_private(top / path)) or not is_needed(path)
        }
