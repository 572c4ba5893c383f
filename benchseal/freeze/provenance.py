"""Recording where the frozen files came from, for someone who runs the campaign elsewhere."""

import contextlib
import glob
import itertools
import os
import re
from collections.abc import Collection, Iterator, Mapping
from datetime import datetime
from pathlib import Path
from typing import Any

from benchseal.config import shell
from benchseal.config.portable_paths import EXECUTABLE, LIBRARY, PortablePaths, inside
from benchseal.config.project import CommandUse, Project
from benchseal.core.json_values import strings
from benchseal.files import sha256_file
from benchseal.freeze.policy import is_code, treatment_of
from benchseal.schemas.manifest import LARGEST_BYTES

_MOST_LOOKED_AT = 20_000
_WORD = re.compile(r"""[^\s"'=:;,<>|&()]+""")
_RECIPE = re.compile(
    r"(GNU)?[Mm]akefile(\.\w+)?|CMakeLists\.txt|Cargo\.(toml|lock)|go\.(mod|sum)|meson(\.build|_options\.txt)"
    r"|build\.(ninja|zig|gradle)|configure(\.ac)?|pom\.xml|setup\.(py|cfg)|pyproject\.toml|[Jj]ustfile"
)
_HEADER = re.compile(r".*\.(h|hh|hpp|hxx|cuh|inc|inl)")
COMPILED = re.compile(r".*\.(c|cc|cpp|cxx|cu|[sS]|f|[fF]90|go|rs|zig|java|kt|pyx|pxd|mk|cmake|in|ld)")
_BUILD_TOOLS = ("cargo", "cmake", "go", "just", "make", "meson", "ninja")
_NOT_SOURCES = ("CMakeCache.txt", "CACHEDIR.TAG", "pyvenv.cfg", "conda-meta")  # mark a folder of products


def is_build_source(name: str) -> bool:
    """Whether a file's name is that of compiled code, a header or a build tool's recipe."""
    return any(kind.fullmatch(name) for kind in (_RECIPE, _HEADER, COMPILED))


def describe_origins(
    project: Project, frozen: Mapping[str, str], touched: Collection[str], began: str
) -> dict[str, Any]:
    """Return the fields of `Observed` that tell programs, built files and build sources apart.

    `frozen` has each frozen file's path, and `began` is the pilot's start.
    """
    places, since = project.places(), datetime.fromisoformat(began).timestamp()
    text = "\n".join(map(project.scope.expand, strings(project.campaign.whole())))

    def is_new(path: str) -> bool:
        return os.stat(path).st_mtime >= since

    def is_built(name: str) -> bool:
        """A build or a hook may also touch a source."""
        is_source = is_build_source(os.path.basename(name))
        return is_new(frozen[name]) and not is_source and name not in touched

    def public(names: Mapping[str, str]) -> dict[str, str]:
        pairs = sorted(names.items())
        return {name: value for name, value in pairs if project.masker.text(name + value) == name + value}

    own = {
        name: path for name, path in frozen.items() if not places.in_checkout(path) and os.path.isfile(path)
    }
    known, sources = set(map(os.path.abspath, own.values())), {}
    for path in set(_build_sources(project, places)) - known:
        with contextlib.suppress(OSError):
            is_source = not is_new(path) or (COMPILED.fullmatch(path) and os.path.basename(path) in text)
            may_be_hashed = _RECIPE.fullmatch(os.path.basename(path)) or treatment_of(
                path, places, ()
            ) not in (None, "private")
            if is_source and may_be_hashed and os.path.getsize(path) <= LARGEST_BYTES:
                sources[places.name(path)] = sha256_file(Path(path))
    programs = {
        name: places.name(os.path.abspath(path))
        for name, path in own.items()
        if name.startswith((EXECUTABLE, LIBRARY)) and _is_own_program(name, os.path.abspath(path), places)
    }
    return {
        "home": project.masker.text(places.home) if places.home != "/" and places.home in text else "",
        "programs": public(programs),
        "built": [name for name in public(own) if is_built(name)] if project.builds(None) else [],
        "build_sources": public(sources),
        "folders": list(public(dict.fromkeys(_folders(text, places), ""))),
    }


def _is_own_program(name: str, path: str, places: PortablePaths) -> bool:
    """Return whether a program is the project's, or a script named by its path, and was not installed."""
    if _is_installed(path) or places.is_system(path):
        return False
    by_path = name.startswith(f"{EXECUTABLE}/") and os.path.basename(os.path.dirname(path)) != "bin"
    return inside(path, places.root) or (by_path and is_code(path))


def _folders(text: str, places: PortablePaths) -> Iterator[str]:
    """Name the folders near the project that the campaign spells out, which a command may write into."""
    for word in set(_WORD.findall(text)):
        path = os.path.abspath(os.path.join(places.root, word))
        for folder in (path, os.path.dirname(path)):
            if folder != places.root and places.is_near(folder) and os.path.isdir(folder):
                yield places.name(folder)


def _is_build(use: CommandUse) -> bool:
    """Return whether a command is a build, or a hook that runs a build tool, as in `--setup make`."""
    steps = shell.simple_commands(use.template) if use.role in ("setup", "prepare") else ()
    return use.role == "build" or any(step and os.path.basename(step[0]) in _BUILD_TOOLS for step in steps)


def _build_sources(project: Project, places: PortablePaths) -> Iterator[str]:
    """Yield the files that the build is likely to read, going by its commands' words.

    A trace would miss all that `make` finds up to date.
    """
    revs, swept = project.revs(), set()
    for use in filter(_is_build, project.uses()):
        in_checkout = use.variant in revs
        base = project.cwd(use.variant, project.scope) if use.variant else project.root
        words = [project.scope.expand(word) for step in shell.simple_commands(use.template) for word in step]
        named = {
            os.path.abspath(path)
            for word in {*words, *_WORD.findall(" ".join(words))}
            for each in [re.sub(r"^-[IL]", "", word)]
            if each and (os.path.isabs(each) or not in_checkout)
            for path in itertools.islice(
                glob.iglob(os.path.join(glob.escape(str(base)), each)), _MOST_LOOKED_AT
            )
        }
        named = {path for path in named if places.is_near(path + os.sep) and not places.in_checkout(path)}
        files = set(filter(os.path.isfile, named))
        yield from (path for path in files if not _is_installed(path))
        for folder in {*map(os.path.dirname, filter(COMPILED.fullmatch, files)), *(named - files)}:
            yield from filter(_HEADER.fullmatch, glob.iglob(os.path.join(glob.escape(folder), "*")))
        scripted = any(path.endswith((".sh", ".py")) for path in files)
        for folder in (named - files) | (set() if in_checkout else {str(base)}):
            has_recipe = os.path.isdir(folder) and any(map(_RECIPE.fullmatch, os.listdir(folder)))
            if (has_recipe or (scripted and folder == str(base))) and not places.is_common(folder):
                swept.add(folder)
    for folder in swept:
        for path in itertools.islice(_walk(folder), _MOST_LOOKED_AT):
            if is_build_source(os.path.basename(path)):
                yield path


def _is_installed(path: str) -> bool:
    """Return whether a program lies in an environment, as a virtual environment's python does."""
    return is_environment(os.path.dirname(os.path.dirname(path)))


def is_environment(folder: str) -> bool:
    """Return whether a folder is a virtual environment or a conda environment."""
    return any(os.path.exists(os.path.join(folder, mark)) for mark in ("pyvenv.cfg", "conda-meta"))


def _walk(top: str) -> Iterator[str]:
    """Yield the files under a folder, apart from hidden folders and those of build products."""
    for parent, folders, files in os.walk(top):
        if parent != top and any(mark in files or mark in folders for mark in _NOT_SOURCES):
            folders.clear()
            continue
        folders[:] = sorted(name for name in folders if not name.startswith(".") and name != "node_modules")
        yield from (os.path.join(parent, name) for name in sorted(files))
