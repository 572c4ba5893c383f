"""Comparing the files, packages and variables that are here now with those that the pilot recorded."""

import os
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from benchseal.config.portable_paths import EXECUTABLE, Places, is_outside
from benchseal.config.project import Project
from benchseal.files import Signature
from benchseal.freeze import python_modules, variables
from benchseal.freeze.policy import is_code
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.text import some


@dataclass
class Differences:
    """The differences that one check found.

    `moved` says that this is not the pilot's machine and folder, so that things may lie elsewhere.
    """

    changes: list[str] = field(default_factory=list)  # these stop the run
    doubts: list[str] = field(default_factory=list)  # these give a warning
    unchecked: list[str] = field(default_factory=list)  # not where the pilot's machine had them
    unasked: str | None = None  # a changed file of data that only the pilot's reading froze

    def compare_packages(self, seen: Observed, places: Places, *, moved: bool) -> None:
        """Add the Python packages whose versions have changed."""
        for name, before in seen.packages.items():
            site = places.locate(name)
            if not (site and os.path.isdir(site)) and moved:
                continue  # its files are reported
            now = python_modules.versions(site) if site else {}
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
        places: Places,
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
        self.doubts += (
            f"{name}, of which only a sample is hashed, was rewritten"
            for name, stamp in then.items()
            if name in now and now[name][:3] != stamp
        )

    def warnings(self, earlier: "Differences") -> Iterator[tuple[str, str]]:
        """Yield the code and message of each warning, for this check and the one at the phase's start."""
        if doubts := list(dict.fromkeys(earlier.doubts + self.doubts)):
            yield (
                "input-changed",
                f"Since the pilot, {some(doubts)}. Such things change for harmless reasons, so the run went "
                "on, and it may have measured something else than was planned. To freeze a file, list it "
                "in `inputs`; to freeze a variable, set it in `env`.",
            )
        if self.unchecked:
            yield (
                "input-unchecked",
                f"The pilot used {some(self.unchecked)}, which could not be found after the run moved. "
                "Whatever was used instead is not known to be the same. Keep such files in the campaign's "
                "folder, or at the same path on every machine.",
            )


def _displaced(name: str, paths: Mapping[str, str], places: Places) -> bool:
    """Whether PATH now leads to a program of the user's, where it led to the system's."""
    return name.startswith(EXECUTABLE) and name in paths and not places.is_system(paths[name])
