"""The code that each variant was seen to run, from the pilot's trace."""

import os
from collections.abc import Iterable
from functools import cache

from benchseal.config.project import Project
from benchseal.freeze import python_modules
from benchseal.freeze.trace import Trace
from benchseal.process.executables import is_elf
from benchseal.process.file_trace import FileTrace


def real_files(trace: Trace, paths: Iterable[str]) -> set[str]:
    """Return those of the traced paths that are files, and not benchseal's own.

    Links to their folders are resolved, and Python's bytecode is replaced by its source.
    """
    real_folder = cache(os.path.realpath)
    sources = (os.path.split(python_modules.source_of(path)) for path in paths)
    real = (os.path.join(real_folder(folder), name) for folder, name in sources)
    return {path for path in real if os.path.isfile(path) and not trace.is_own(path)}


def used_files(trace: Trace, seen: FileTrace) -> set[str]:
    """Return the real files that `seen`, a part of the trace, ran or read."""
    return real_files(trace, seen.ran | seen.read | seen.updatable)


def native_code(project: Project, trace: Trace) -> dict[str, list[str]]:
    """Name, for each variant, the programs that were timed and the libraries that are the user's own."""
    places = project.places()

    def is_own(path: str) -> bool:
        installed = python_modules.in_site_packages(path) or python_modules.in_standard_library(path)
        return bool(places.in_checkout(path)) or not (installed or places.is_system(path))

    def timed(seen: FileTrace) -> set[str]:
        loaded = (path for path in seen.read if ".so" in os.path.basename(path))
        return real_files(trace, seen.ran) | set(filter(is_own, real_files(trace, loaded)))

    names = {
        variant: {places.name(path) for path in timed(trace.of(variant)) if is_elf(path)}
        for variant in project.campaign.variants
    }
    return {variant: sorted(map(project.masker.text, own)) for variant, own in names.items()}
