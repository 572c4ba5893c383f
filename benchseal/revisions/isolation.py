"""Checking, from the pilot's trace, that each revision ran its own code, and on the same input."""

import filecmp
import os
from collections.abc import Iterable, Iterator
from functools import cached_property
from pathlib import Path

from benchseal.config.portable_paths import inside
from benchseal.config.project import Project
from benchseal.errors import OperationError
from benchseal.freeze import python_modules
from benchseal.freeze.policy import is_code, treatment_of
from benchseal.freeze.trace import TIMED_ROLES, Trace
from benchseal.freeze.traced_code import real_files, used_files
from benchseal.messages import Message
from benchseal.process.executables import is_elf
from benchseal.revisions import build_cache
from benchseal.revisions.checkout_cache import cache_folder
from benchseal.revisions.git import Repository
from benchseal.text import some

_ADVICE = Message("use-the-checkout")


def _differ(paths: Iterable[Path]) -> bool:
    present = [path for path in paths if path.is_file()]
    return any(not filecmp.cmp(present[0], path, shallow=False) for path in present[1:])


class IsolationCheck:
    """Compares the files that each revision's timed commands used with what its checkout holds."""

    def __init__(self, project: Project, trace: Trace) -> None:
        self._project, self._trace, self._checkouts = project, trace, project.checkouts
        self._repository, self._shelf = str(Repository.around(project.root).top), str(cache_folder())
        self._named = set(map(os.path.realpath, trace.named))
        self._seen = {variant: trace.of(variant) for variant in self._checkouts}
        self._used = {variant: used_files(trace, seen) for variant, seen in self._seen.items()}
        self._own = {variant: self._within(variant, used) for variant, used in self._used.items()}
        self._shared = sorted(set.intersection(*self._used.values())) if len(self._used) > 1 else []
        self._ran = real_files(trace, (path for seen in self._seen.values() for path in seen.ran))
        self._built = {
            each.top: build for each in self._checkouts.values() if (build := build_cache.last_build(each))
        }

    @cached_property
    def _own_code(self) -> list[str]:
        return [path for own in self._own.values() for path in own if is_code(path)]

    @cached_property
    def _by_name(self) -> dict[str, list[str]]:
        """The paths that any checkout has, from its top, by their last part."""
        found: dict[str, list[str]] = {}
        for path in {each for build in self._built.values() for each in build.made}:
            found.setdefault(os.path.basename(path), []).append(path)
        return found

    def _within(self, variant: str, paths: Iterable[str]) -> set[str]:
        return {path for path in paths if inside(path + os.sep, str(self._checkouts[variant].top))}

    def _twins(self, path: str) -> list[Path]:
        """Return what each checkout has in the place of a file of the user's working tree."""
        if not inside(path, self._repository) or inside(path, self._shelf):
            return []
        return [each.top / os.path.relpath(path, self._repository) for each in self._checkouts.values()]

    def _namesakes(self, *names: str) -> list[list[Path]]:
        """Return each checkout's copy of whatever has such a name, as of what is installed elsewhere."""
        found = (each for name in names for each in self._by_name.get(name, ()))
        return [[top / each for top in self._built] for each in sorted(found)]

    def _is_revised(self, path: str) -> bool:
        """Whether a file outside the checkouts stands for one that differs between them."""
        namesakes = self._namesakes(os.path.basename(path)) if path in self._ran else []
        programs = ([each for each in copies if is_code(str(each))] for copies in namesakes)
        return any(map(_differ, (self._twins(path), *programs)))

    def require_own_code(self) -> None:
        """Raise OperationError if the variants ran a shared copy of code that the revisions change.

        A script of the checkout may only drive the program, so it is no sign that the right one ran.
        """
        self._require_own_packages()
        for path in self._shared:
            if sum(os.path.realpath(path) in build.installed for build in self._built.values()) > 1:
                raise OperationError(
                    f"Each revision's build wrote {path}, so every variant ran the last one's, and the "
                    "revisions would not be compared. Have the build write inside its checkout."
                )
        if self._trace.unobserved or any(map(is_elf, self._own_code)):
            return
        for path in filter(is_elf if self._own_code else is_code, self._shared):
            if self._is_revised(path):
                raise OperationError(
                    f"Every variant ran your own copy, {path}, so the revisions would not be compared. "
                    f"{_ADVICE}"
                )

    def _require_own_packages(self) -> None:
        """Raise OperationError if a variant imported the project from outside its checkout."""
        imported = {variant: self._imported(variant) for variant in self._checkouts}
        elsewhere = dict(self._installed_copies(set.intersection(*imported.values())))
        for variant, paths in imported.items():
            for path in sorted(paths - self._own[variant]):
                if name := self._package_of(variant, path) or elsewhere.get(path):
                    others = [each for each in imported if path in imported[each]]
                    who = " and ".join(others) + (" loaded the same copy" if others[1:] else " loaded a copy")
                    raise OperationError(
                        f"{who} of the Python package {name}, {path}, and not the revision's own. That would "
                        "not compare the revisions. Let Python read PYTHONPATH and its site module (no -I, "
                        "-E or -S). For a package that is not at the top or in src/, set PYTHONPATH to its "
                        "folder, or have the build install the project into a new environment.",
                        variants=others,
                    )
            for path in self._borrowed(variant):
                if python_modules.import_place(path)[0] not in map(os.path.dirname, self._named):
                    raise OperationError(
                        f"{variant} has no such module, and imported {path} from your installed project. "
                        "That would not compare the revisions. Uninstall the project, or choose a revision "
                        "that has the module.",
                        variants=[variant],
                    )

    def _installed_copies(self, imported: set[str]) -> Iterator[tuple[str, str]]:
        """Yield installed modules that the revisions change in a folder off the path, with their packages."""
        packages: dict[tuple[str, str], list[str]] = {}
        for path in filter(python_modules.in_site_packages, imported):
            site, name = python_modules.import_place(path)
            if name and not python_modules.is_start_up_hook(path):
                packages.setdefault((site, name), []).append(path)
        for (site, name), paths in packages.items():
            for homes in self._namesakes(name, f"{name}.py"):
                roots = [each.parent for each in homes if not (each.parent / "__init__.py").exists()]
                copies = {path: [root / os.path.relpath(path, site) for root in roots] for path in paths}
                if 2 * sum(any(map(Path.is_file, each)) for each in copies.values()) > len(paths):
                    yield from ((path, name) for path, each in copies.items() if _differ(each))

    def _borrowed(self, variant: str) -> list[str]:
        """Return the user's own modules that a variant imported, where another revision has its own."""
        return [
            path
            for path in sorted(self._imported(variant))
            if self._twins(path) and not python_modules.in_site_packages(path)
            if any(self._package_of(other, path) for other in self._checkouts)
        ]

    def _runs_python(self, variant: str) -> bool:
        return any(map(python_modules.in_standard_library, self._seen[variant].read))

    def _imported(self, variant: str) -> set[str]:
        """Return the modules that a variant imported.

        An import asks for bytecode first, which tells it from reading a source file as data.
        """
        asked = self._seen[variant].read if self._runs_python(variant) else ()
        return real_files(self._trace, (path for path in asked if path.endswith((".pyc", ".so"))))

    def _package_of(self, variant: str, path: str) -> str | None:
        """Return the name under which a file was imported, if the variant's checkout offers that name."""
        if python_modules.in_standard_library(path) or python_modules.is_start_up_hook(path):
            return None
        folder, name = python_modules.import_place(path)
        if not name or name in ("conftest", "sitecustomize") or path in self._named:
            return None
        checkout = self._checkouts[variant]
        roots = checkout.import_roots()
        if not python_modules.in_site_packages(path):
            mirrored = Path(os.path.normpath(checkout.top / os.path.relpath(folder, self._repository)))
            spelled = (each for each in self._named if not inside(f"{self._project.root}{os.sep}", each))
            if mirrored not in roots and any(
                os.path.dirname(each) == folder or inside(folder + os.sep, each) for each in spelled
            ):
                return None  # it lies with the benchmark, which is meant to be the same for all
            roots += [mirrored] if self._twins(path) else []
        return name if any(any(python_modules.importable(str(root), [name])) for root in roots) else None

    def _uses_its_checkout(self, variant: str) -> bool:
        seen = self._trace.of(variant, *TIMED_ROLES, "prepare")
        listed = set() if self._runs_python(variant) else seen.listed  # Python lists all of its path
        return bool(self._within(variant, used_files(self._trace, seen) | listed))

    def warnings(self) -> Iterator[Message]:
        """Yield a warning for each sign that the revisions may not have been compared fairly."""
        if len(self._checkouts) < 2:
            return
        if not (self._trace.unobserved or any(map(self._uses_its_checkout, self._checkouts))):
            yield Message("revisions-unused")
        if shared := [path for path in self._shared if is_elf(path) and self._is_revised(path)]:
            yield Message("shared-program.built", files=some(shared))
        elif unbuilt := self._unbuilt():
            yield Message("shared-program.unbuilt", files=some(unbuilt))
        for variant in self._checkouts:
            if borrowed := self._borrowed(variant):
                yield Message("borrowed-module", variant=variant, files=some(borrowed))
        if data := list(self._unequal_inputs()):
            yield Message("inputs-differ", files=some(data))

    def _unbuilt(self) -> list[str]:
        """Return the working tree's programs that all ran, when nothing but data came from a checkout."""
        if self._trace.unobserved or self._own_code:
            return []
        return [path for path in self._shared if path in self._ran and self._twins(path) and is_elf(path)]

    def _unequal_inputs(self) -> Iterator[str]:
        """Yield the data files that the commands name, and that differ between the checkouts."""
        written = {path for each in self._trace.files.values() for path in each.written}
        spelled = [
            {os.path.relpath(path, each.top) for path in (self._own[variant] & self._named) - written}
            for variant, each in self._checkouts.items()
        ]
        for name in sorted(set.intersection(*spelled)):
            copies = [each.top / name for each in self._checkouts.values()]
            first = str(copies[0])
            if not is_code(first) and treatment_of(first, self._project.places(), ()) and _differ(copies):
                yield name
