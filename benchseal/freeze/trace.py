"""The trace: which files each command was seen to run, read and write, as a plain value."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import NamedTuple

from benchseal.process.file_trace import FileTrace

TIMED_ROLES = ("command", "service")
VariantRole = tuple[str | None, str]  # the variant is None for a harness and for the campaign's own build


class Purpose(NamedTuple):
    """What a command is to the campaign."""

    role: str  # as in `Project.uses`
    name: str  # for people; a trial's names its variant, case and configuration
    variant: str | None = None


@dataclass(frozen=True)
class Trace:
    """What a `Tracer` has seen up to some moment. Commands that run later do not change it.

    All paths are absolute, and keep their symbolic links. Some name no file, since a failed attempt to
    open one is traced too.
    """

    files: Mapping[VariantRole, FileTrace] = field(default_factory=dict)
    unobserved: Mapping[str, Sequence[Purpose]] = field(default_factory=dict)  # not seen whole, by reason
    named: frozenset[str] = frozenset()  # the paths that commands spell out
    snapshots: frozenset[str] = frozenset()  # the files that a variant's `cache` names
    links: frozenset[str] = frozenset()  # the symbolic links that commands made
    credential_files: frozenset[str] = frozenset()  # that were read, and whose values the masker hides
    hook_reads: Mapping[VariantRole, Sequence[Path]] = field(default_factory=dict)  # the user's files only
    began_ns: int = 0  # when tracing began, on `time.time_ns`
    own_folders: tuple[str, ...] = ()  # benchseal's own, as real paths that end in a separator

    def of(self, variant: str | None, *roles: str) -> FileTrace:
        """Return the files that a variant's commands used in these roles, or else in the timed ones."""
        merged = FileTrace()
        for role in roles or TIMED_ROLES:
            merged.absorb(self.files.get((variant, role), FileTrace()))
        return merged

    def merged(self) -> FileTrace:
        """Return the files that any command used."""
        merged = FileTrace()
        for each in self.files.values():
            merged.absorb(each)
        return merged

    def why_unobserved(self, role: str) -> str | None:
        """Return why a command in this role was not seen whole, or None if all were."""
        reasons = (why for why, found in self.unobserved.items() if any(each.role == role for each in found))
        return next(reasons, None)

    def is_own(self, path: str) -> bool:
        """Return whether the path is one of benchseal's own files, which are nobody's inputs."""
        return path.startswith(self.own_folders)

    def shared(self, changed: set[str], used: set[str]) -> list[str]:
        """Return the files that one variant changes and another uses, so that it could help or hinder it."""
        return [
            path
            for path in sorted(changed & used)
            if not (self.is_own(path) or os.path.isdir(path) or "/__pycache__/" in path)
        ]
