"""Telling whether a benchmark runs and reads the same bytes in two checkouts."""

import hashlib
import os
from functools import cache
from pathlib import Path

from benchseal.config.portable_paths import inside
from benchseal.config.project import Project
from benchseal.process.executables import is_elf
from benchseal.process.file_trace import FileTrace
from benchseal.revisions import build_cache


class CheckoutPair:
    """The built checkouts of the baseline and of the other variant."""

    def __init__(self, project: Project, baseline: str, variant: str) -> None:
        self._tops = {name: os.path.realpath(project.checkouts[name].top) for name in (baseline, variant)}
        self._baseline, self._variant = baseline, variant
        ours, theirs = (project.campaign.variants[name] for name in self._tops)
        self._run_alike = ours == theirs.model_copy(update={"rev": ours.rev})
        builds = [build_cache.last_build(project.checkouts[name]) for name in self._tops]
        first, last = (each.tracked if each else {} for each in builds)
        self.changed = sorted({name for name, _ in first.items() ^ last.items()})
        self._has_same_names = first.keys() == last.keys()
        self._changed_folders = {str(folder) for name in self.changed for folder in Path(name).parents}
        self._digest = cache(self._hash)

    def _hash(self, variant: str, path: str) -> bytes | None:
        """Hash a file, less its checkout's path, which compilers write into programs, if it exists."""
        if not os.path.isfile(path):
            return None
        return hashlib.sha256(Path(path).read_bytes().replace(os.fsencode(self._tops[variant]), b"")).digest()

    def _differs(self, name: str) -> bool:
        """Whether the file at this path from the top differs between the checkouts, or only one has it."""
        return (
            len({self._digest(variant, os.path.join(top, name)) for variant, top in self._tops.items()}) > 1
        )

    def _names(self, variant: str, paths: set[str]) -> set[str]:
        """Return the paths, and their links' targets, that lie in a variant's checkout, from its top."""
        top, both = self._tops[variant], paths | set(map(os.path.realpath, paths))
        return {os.path.relpath(path, top) for path in both if inside(path + os.sep, top)}

    def are_same_programs(self, ours: Path, theirs: Path) -> bool:
        """Whether the baseline's program and the variant's have the same bytes, and are run alike."""
        digest = self._digest(self._baseline, str(ours))
        return self._run_alike and digest is not None and digest == self._digest(self._variant, str(theirs))

    def has_same_files(self, seen: FileTrace, program: Path) -> bool:
        """Whether the variant has all that the baseline's program looked for, byte for byte.

        A folder that it listed must hold no change, since it may have used a file's name or size.
        """
        listed = self._names(self._baseline, seen.listed)
        return self._changed_folders.isdisjoint(listed) and not self._any_differs(seen, {str(program)})

    def loads_the_same(self, seen: FileTrace, script: Path) -> bool:
        """Whether the variant's worker would load what the baseline's was seen to, byte for byte.

        A new or a removed file may change what an import finds. A trace without the script itself shows
        that the runtime reads its sources unseen, as some versions of Node do through io_uring.
        """
        is_whole = os.path.realpath(script) in map(os.path.realpath, seen.read)
        return self._run_alike and self._has_same_names and is_whole and not self._any_differs(seen, set())

    def _any_differs(self, seen: FileTrace, apart: set[str]) -> bool:
        """Whether a file that the baseline used, other than those `apart`, differs in the variant."""
        used = (seen.ran | seen.read | seen.updatable) - seen.written - apart
        return any(map(self._differs, self._names(self._baseline, used)))

    def differing_code(self, variant: str, seen: FileTrace) -> list[str]:
        """Return the paths of the programs and libraries that a variant used, and the other has otherwise."""
        libraries = {path for path in seen.read if ".so" in os.path.basename(path)}
        names = self._names(variant, set(map(os.path.realpath, seen.ran | libraries)))
        paths = (os.path.join(self._tops[variant], name) for name in sorted(names) if self._differs(name))
        return [path for path in paths if os.path.isfile(path) and is_elf(path)]
