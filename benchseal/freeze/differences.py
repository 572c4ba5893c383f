"""Comparing the files, packages and variables that are here now with those that the pilot recorded."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from benchseal.config.portable_paths import EXECUTABLE, PortablePaths, is_outside
from benchseal.config.project import Project
from benchseal.core.fairness import Finding
from benchseal.files import Signature, read_json, sha256_file, signature
from benchseal.freeze import python_modules, variables
from benchseal.freeze.hashes import Hashes
from benchseal.freeze.policy import is_code
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.store.run import Run
from benchseal.text import some

_GENERATED = "generated.json"  # among this machine's notes on the run


@dataclass
class Differences:
    """The differences that one check found.

    `moved` says that this is not the pilot's machine and folder, so that things may lie elsewhere.
    """

    changes: list[str] = field(default_factory=list)  # these stop the run
    doubts: list[str] = field(default_factory=list)  # these leave the input check unchecked
    unchecked: list[str] = field(default_factory=list)  # not where the pilot's machine had them
    unasked: str | None = None  # a changed file of data that only the pilot's reading froze

    def compare_packages(self, seen: Observed, places: PortablePaths, *, moved: bool) -> None:
        """Add the Python packages whose versions have changed."""
        for name, before in seen.packages.items():
            site = places.locate(name)
            if not (site and os.path.isdir(site)) and moved:
                continue  # its files are reported
            now = python_modules.installed_versions(site) if site else {}
            for package, version in before.items():
                if now.get(package) != version:
                    found = self.doubts if site and places.is_system(site) else self.changes
                    found.append(
                        f"the Python package {package} was {version}, and is {now.get(package, 'gone')}"
                    )

    def compare_files(
        self,
        manifest: Manifest,
        now: Mapping[str, str],
        paths: Mapping[str, str],
        places: PortablePaths,
        *,
        moved: bool,
    ) -> None:
        """Add the files whose hashes in `now` are not the manifest's."""
        seen = manifest.observed or Observed()
        before = seen.incidental | seen.watched | manifest.files
        if before == now:
            return
        unasked = set(seen.files)
        for name in sorted(each for each in before.keys() | now.keys() if before.get(each) != now.get(each)):
            change = f"{name} was " + (
                "added" if name not in before else "changed" if name in now else "removed"
            )
            if name not in now and name in seen.incidental:
                continue
            if name not in now and moved and name in unasked and is_outside(name):
                self.unchecked.append(name)
            elif name in manifest.files or name not in before or _displaced(name, paths, places):
                self.changes.append(change)
                if name in unasked and name in now and name[0] != "<" and not is_code(paths[name]):
                    self.unasked = self.unasked or (paths[name] if name.startswith("~/") else name)
            else:
                self.doubts.append(change)

    def compare_variables(self, seen: Observed, project: Project) -> None:
        """Add the watched environment variables that have changed."""
        before = seen.session | seen.variables
        now = variables.watched_values(before, project)
        for name, digest in before.items():
            if now.get(name) != digest:
                self.doubts.append(
                    f"${name} was "
                    + ("changed" if now.get(name) and digest else "unset" if digest else "set")
                )

    def compare_stamps(self, then: Mapping[str, Signature], now: Mapping[str, Signature]) -> None:
        """Add the files that were rewritten and of which only a sample is hashed, since they may differ."""
        self.changes += (
            f"{name}, of which only a sample is hashed, was rewritten"
            for name, stamp in then.items()
            if name in now and now[name][:3] != stamp
        )

    def compare_private(self, then: Mapping[str, Sequence[str]]) -> None:
        """Add the changed files among those that may be credentials. `then` has each one's path and hash."""
        now = Hashes().of({name: path for name, (path, _) in then.items()})
        for name, (_, digest) in then.items():
            if now.get(name) != digest:
                self.changes.append(f"{name} was {'changed' if name in now else 'removed'}")
                self.unasked = self.unasked or name

    def findings(self, earlier: "Differences", baseline: str) -> Iterator[Finding]:
        """Yield what the input check cannot vouch for, in this check and the one at the phase's start."""
        if self.unchecked:
            details = {"file": some(self.unchecked)}
            yield Finding("input", baseline, "unchecked", "not-found-here", details=dict(details))
        if doubts := list(dict.fromkeys(earlier.doubts + self.doubts)):
            details = {"changes": some(doubts)}
            yield Finding("input", baseline, "unchecked", "surroundings-changed", details=dict(details))


def _displaced(name: str, paths: Mapping[str, str], places: PortablePaths) -> bool:
    """Whether PATH now leads to a program of the user's, where it led to the system's."""
    return name.startswith(EXECUTABLE) and name in paths and not places.is_system(paths[name])


class GeneratedFiles:
    """Notices generated files that something other than the trials replaced between two phases.

    These are files that the pilot's commands made and then used, such as a program that `prepare` builds
    if it must. They cannot be frozen, since any trial may make them again. But one that changed between
    two phases, and that the later phase's trials then left alone, was swapped.
    """

    def __init__(self, run: Run) -> None:
        """Note how the generated files stand. Call it at the start of a phase."""
        self._run, note = run, run.state / _GENERATED
        self._left = dict(read_json(note)) if note.exists() else {}  # by the last phase that ran trials here
        self._at_start = {path: signature(path) for path in self._left}

    def swapped(self, paths: Mapping[str, str]) -> list[str]:
        """Return the names of the files that were replaced. A program is known by its hash, too."""
        names = []
        for name, path in paths.items():
            if path in self._left and os.path.isfile(path):
                digest, then = self._left[path]
                was_replaced = then[:3] != (now := signature(path))[:3] and now == self._at_start[path]
                if was_replaced and (not digest or digest != _code_digest(path)):
                    names.append(name)
        return names

    def remember(self, paths: Iterable[str]) -> None:
        """Note how the phase left these files, for the next phase on this machine."""
        left = {path: [_code_digest(path), signature(path)] for path in paths if os.path.isfile(path)}
        if left != self._left:
            self._run.remember(_GENERATED, left)


def _code_digest(path: str) -> str | None:
    return sha256_file(Path(path)) if os.access(path, os.R_OK) and is_code(path) else None
