"""Choosing the files that need layouts, from what the pilot saw the timed commands run and load."""

import os
from collections.abc import Iterable
from functools import cache
from pathlib import Path

from benchseal.config import shell
from benchseal.config.portable_paths import inside
from benchseal.config.project import Project
from benchseal.files import sha256_file
from benchseal.freeze import python_modules
from benchseal.freeze.policy import is_code
from benchseal.freeze.trace import Trace
from benchseal.layouts import elf
from benchseal.layouts.errors import NoLayoutsError
from benchseal.process.executables import head, is_elf
from benchseal.process.supervisor import find_program
from benchseal.revisions.build_site import BuildSite

_RUN_IT_DIRECTLY = "Have `build` make the program, and the command only run it."


def _real_files(paths: Iterable[str]) -> set[str]:
    return set(map(os.path.realpath, filter(os.path.isfile, paths)))


def _is_library(path: str) -> bool:
    try:
        return is_elf(path) and not elf.is_linkable(path) and elf.Elf.read(path).is_library
    except ValueError:
        return False


class LayoutTargets:
    """The machine code that each variant uses.

    Paths are real ones, so that a file that is replaced there is replaced for every way to it.
    """

    def __init__(self, project: Project, trace: Trace) -> None:
        self._trace, self._project, self._places = trace, project, project.places()
        self.sites = {variant: BuildSite(project, variant) for variant in project.campaign.variants}
        self._seen = {variant: trace.of(variant, "command") for variant in self.sites}
        self._digest = cache(lambda path: sha256_file(Path(path)))
        self.used = {
            variant: {
                path
                for path in _real_files(seen.ran | seen.read | seen.updatable)
                if not (self._places.is_system(path) or self._trace.is_own(path))
                if os.access(path, os.R_OK)
            }
            for variant, seen in self._seen.items()
        }
        self.native = {variant: self._native(variant) for variant in self.sites}

    def _native(self, variant: str) -> list[str]:
        """Return the variant's own programs and libraries.

        A program that is only read may be the command's input, which must stay as it is.
        """
        ran, site = _real_files(self._seen[variant].ran), self.sites[variant]
        written = site.log.written() or set()
        return sorted(
            path
            for path in self.used[variant]
            if path in written or self.is_own(variant, path)
            if (is_elf(path) if path in ran else _is_library(path))
        )

    def is_own(self, variant: str, path: str) -> bool:
        """Return whether a file belongs to the project, and was not installed."""
        if self._places.in_checkout(path):
            return True
        installed = python_modules.in_site_packages(path) or python_modules.in_standard_library(path)
        folder = os.path.dirname(os.path.dirname(path))
        in_environment = any(os.path.exists(f"{folder}/{mark}") for mark in ("pyvenv.cfg", "conda-meta"))
        near = self._places.is_near(path) or inside(path, self.sites[variant].top)
        return near and not (installed or in_environment)

    def is_common(self, path: str) -> bool:
        """Whether all variants use these same bytes, whose layout then favours none."""
        return all(
            any(self._digest(path) == self._digest(each) for each in paths) for paths in self.native.values()
        )

    def code_built_for(self, variant: str) -> list[str]:
        """Return the code that a build with {layout} makes for a variant, a jar or the like included."""
        written = self.sites[variant].log.written() or set()
        made = {path for path in self.used[variant] & written if is_code(path) and not is_elf(path)}
        native = [path for path in self.native[variant] if path in written]
        own = [path for path in self.native[variant] if inside(path, self.sites[variant].top)]
        return sorted({*made, *(native or own)})

    def seem_native(self) -> bool:
        """Whether a variant runs machine code of its own. If it was not observed, its first word tells."""
        if not self._trace.unobserved:
            return any(self.native.values())
        project, places = self._project, self._places
        programs = (
            find_program(step[0], project.cwd(name, project.scope), project.environment(name, project.scope))
            for name, variant in project.campaign.variants.items()
            for step in shell.simple_commands(variant.command or [])
            if step
        )
        return any(self.native.values()) or any(
            places.in_checkout(os.path.abspath(each)) and b"\0" in head(str(each), 64)
            for each in filter(None, programs)
        )

    def require_observed(self) -> None:
        """Raise NoLayoutsError if some timed command could not be traced."""
        if (reason := self._trace.why_unobserved("command")) is not None:
            raise NoLayoutsError(
                f"benchseal cannot see which programs the commands run ({reason})",
                "Run the programs directly, on Linux.",
            )

    def require_steady(self) -> None:
        """Raise NoLayoutsError if the trials make machine code themselves.

        What trials make, they may make from the build as it was, or keep from an earlier layout.
        """
        written = {path for each in self._trace.files.values() for path in each.written}
        real = set(map(os.path.realpath, written))
        for variant, seen in self._seen.items():
            if any(os.path.basename(path) == "cargo" for path in filter(os.path.isfile, seen.ran)):
                raise NoLayoutsError(
                    f"{variant} runs cargo, which puts its own binary back", _RUN_IT_DIRECTLY
                )
            made = [path for path in seen.ran & written if not os.path.isfile(path)]
            made += [
                path
                for path in _real_files(seen.ran | seen.read) & real
                if is_elf(path) and not os.path.islink(path)
            ]
            if made:
                name = self._places.name(min(made))
                raise NoLayoutsError(
                    f"the trials of {variant} make or copy {name} themselves", _RUN_IT_DIRECTLY
                )
