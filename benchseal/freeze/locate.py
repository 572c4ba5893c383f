"""Finding, on this machine and now, the files that the pilot was seen to use."""

import os
import re
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from benchseal.config import shell
from benchseal.config.portable_paths import EXECUTABLE, LIBRARY, PortablePaths, is_outside
from benchseal.config.project import Project
from benchseal.freeze import python_modules
from benchseal.freeze.declared_inputs import DeclaredInputs
from benchseal.process.supervisor import find_program
from benchseal.schemas import documents
from benchseal.schemas.manifest import Lookups, Manifest, Observed

SHARED_LIBRARY = re.compile(r"(?!.*\.(cpython-|abi3)).*\.so(\.[\d.]+)?")


class ProgramSearch:
    """Where a variant's commands look for a program or a library."""

    def __init__(self, project: Project, variant: str | None) -> None:
        self._cwd, self._env = (
            project.cwd(variant, project.scope),
            project.environment(variant, project.scope),
        )
        self._places, given = project.places(), self._env.get("LD_LIBRARY_PATH")
        self._folders = [os.path.abspath(self._cwd / each) for each in given.split(":")] if given else []

    def program(self, name: str) -> str | None:
        """Return the path that PATH gives for a program's name."""
        found = find_program(name, self._cwd, self._env)
        return os.path.abspath(found) if found else None

    def library(self, name: str) -> str | None:
        """Return the path that LD_LIBRARY_PATH gives for a library's name."""
        return next(filter(os.path.isfile, (os.path.join(each, name) for each in self._folders)), None)

    def guess(self, template: shell.Template) -> Lookups:
        """Guess, for a command that was not traced, the user's programs that it names and the libraries at
        hand.
        """
        words = {
            word for step in shell.simple_commands(template) for word in step if not os.path.dirname(word)
        }
        near = [Path(folder) for folder in self._folders if self._places.is_near(folder + os.sep)]
        return Lookups(
            programs=[
                word for word in words if (path := self.program(word)) and not self._places.is_system(path)
            ],
            libraries=[
                each.name
                for folder in near
                for each in folder.glob("*.so*")
                if SHARED_LIBRARY.fullmatch(each.name)
            ],
        )


def find_by_name(
    project: Project, lookups: Mapping[str, Lookups], declared: DeclaredInputs
) -> DeclaredInputs:
    """Return the declared files, and the programs and libraries that these names now lead to."""
    found, places = DeclaredInputs(dict(declared.files)), project.places()
    for variant, names in sorted(lookups.items()):
        if variant and variant not in project.campaign.variants:
            continue  # a change to the campaign, which is reported as such
        search = ProgramSearch(project, variant or None)
        for name in names.programs:
            if path := search.program(name):
                found.add(EXECUTABLE + name, path, variant)
        for name in names.libraries:
            if (path := search.library(name)) and not places.is_system(path):
                found.add(LIBRARY + name, path, variant)
    return found


def locate(
    project: Project, observed: Observed, declared: DeclaredInputs
) -> tuple[dict[str, str], PortablePaths]:
    """Return each input's path by its name: those that were seen, and any that would now take their place."""
    files = find_by_name(project, observed.lookups, declared).files
    places = project.places(files)
    paths = {name: path for name in observed.files if (path := _path_of(name, places, observed))}
    files = paths | files
    known = set(files.values()) if paths or observed.absent or observed.modules else set()
    for path in _replacements(observed, places, paths):
        if path not in known:
            files.setdefault(places.name(path), path)
    for name in observed.left_out:
        files.pop(name, None)
    return files, places


def paths_of(project: Project, observed: Observed, names: Iterable[str]) -> dict[str, str]:
    """Return the path on this machine of each of these names from the manifest."""
    places = project.places()
    return {name: path for name in names if (path := _path_of(name, places, observed))}


def read_manifest(data: Path) -> Manifest | None:
    """Read the manifest in a run's data/, or return None if no pilot has written one there."""
    return Manifest.read(data) if (data / documents.SOURCES).is_file() else None


def learn_credentials(project: Project, manifest: Manifest | None) -> None:
    """Have the project's masker hide the values of the credential files that a run's pilot read."""
    if manifest and (observed := manifest.observed):
        for path in paths_of(project, observed, observed.credential_files).values():
            project.masker.learn(path)


def hook_reads(project: Project, observed: Observed) -> dict[tuple[str | None, str], list[Path]]:
    """Return the paths on this machine of the files that each hook read in the pilot."""
    return {
        (variant or None, role): list(map(Path, paths_of(project, observed, names).values()))
        for variant, roles in observed.read_by.items()
        for role, names in roles.items()
    }


def _path_of(name: str, places: PortablePaths, observed: Observed) -> str | None:
    """Return the path that a name has here.

    A neighbour of the campaign's folder may have moved with it, or have stayed behind.
    """
    path = places.locate(name)
    if path and name.startswith("../") and not os.path.exists(path):
        behind = os.path.normpath(os.path.join(os.path.expanduser(observed.folder), name))
        return behind if os.path.exists(behind) else path
    return path


def _replacements(observed: Observed, places: PortablePaths, paths: Mapping[str, str]) -> Iterator[str]:
    """Yield the files that would now be found before, or in place of, those that the pilot used."""
    yield from filter(os.path.isfile, filter(None, map(places.locate, observed.absent)))
    modules = set(observed.modules)
    for folder in filter(None, map(places.locate, observed.module_folders)):
        yield from python_modules.importable(folder, modules)
    own = [
        path
        for name, path in paths.items()
        if path.endswith(".py") and (name.startswith("../") or not is_outside(name))
        if not python_modules.in_site_packages(path)
    ]
    yield from python_modules.with_shadowing_files(own)


def has_sources(project: Project, paths: Mapping[str, str]) -> bool:
    """Return whether the run builds anything, or any of `paths` is the user's and not the system's."""
    return bool(project.builds(None) or project.checkouts) or not all(
        map(project.places().is_system, paths.values())
    )
