"""Where layouts are kept on this machine: in the checkout cache, beside the build that they were made of."""

import hashlib
import os
from pathlib import Path

from benchseal.config.portable_paths import REVISION
from benchseal.config.project import Project
from benchseal.core.plan import LAYOUTS_PER_SET
from benchseal.files import sha256_files
from benchseal.folders import remove_tree
from benchseal.revisions.build_site import BuildSite
from benchseal.schemas.ledger import REPLICATES
from benchseal.schemas.manifest import LaidOut


def layouts_folder(site: BuildSite, seed: str) -> Path:
    """Return the folder of the layouts that were drawn from `seed`."""
    return site.entry / "layouts" / seed


def layout_file(site: BuildSite, seed: str, name: str, layout: int) -> Path:
    """Return the path of one layout of the file that the manifest calls `name`.

    The variant's name is no part of it, so that a later run finds a build's layouts under any name.
    """
    name = name.removeprefix(f"{REVISION}{site.variant}:")
    return layouts_folder(site, seed) / f"{hashlib.sha256(os.fsencode(name)).hexdigest()[:12]}-{layout}"


def make_folder(site: BuildSite, seed: str) -> None:
    """Make the folder for a seed's layouts, and remove other seeds'. A resumed run makes its own again."""
    own = layouts_folder(site, seed)
    for folder in own.parent.glob("*"):
        if folder != own:
            remove_tree(folder)
    own.mkdir(parents=True, exist_ok=True)


class StoredLayouts:
    """The files of the layouts that one replicate uses. Each replicate has half of the run's."""

    def __init__(self, project: Project, frozen: LaidOut, phase: str) -> None:
        self.frozen, places, half = frozen, project.places(), frozen.count // 2
        self.sites = {name: BuildSite(project, variant) for name, variant in frozen.built_by.items()}
        self.paths = {name: str(Path(places.locate(name) or name).resolve()) for name in frozen.files}
        first, second = REPLICATES.values()
        self._numbers = {first: range(half), second: range(half, 2 * half)}[phase]

    def file(self, name: str, number: int) -> Path:
        """Return the path of one layout of the file `name`."""
        return layout_file(self.sites[name], self.frozen.seed, name, number)

    def _needed(self) -> list[tuple[str, int, Path]]:
        return [(name, number, self.file(name, number)) for name in self.paths for number in self._numbers]

    def missing_sets(self) -> list[int]:
        """Return the numbers of the sets of which this machine lacks a layout."""
        return sorted({number // LAYOUTS_PER_SET for _, number, file in self._needed() if not file.is_file()})

    def differing(self) -> list[tuple[str, int, Path]]:
        """Return the name, number and path of each layout that is here and is not the frozen one."""
        here = [each for each in self._needed() if each[2].is_file()]
        digests = sha256_files([file for _, _, file in here])
        return [
            each
            for each, digest in zip(here, digests, strict=True)
            if digest != self.frozen.files[each[0]][each[1]]
        ]

    def describe_change(self, when: str) -> str | None:
        """Return the message for the first layout that has changed, if any has."""
        if not (differing := self.differing()):
            return None
        name, number, file = differing[0]
        return (
            f"Layout {number} of {name}, which is frozen, changed {when}. Remove {file.parent} and "
            "go on: it is then made again."
        )
