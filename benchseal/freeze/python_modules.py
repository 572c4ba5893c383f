"""Working out Python's modules and packages from the files that it opened."""

import os
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from functools import cache
from pathlib import Path

_COMPILED = re.compile(r"(.*?)(/__pycache__)?/([^/.]+)\.[a-z]+-?\d+[^/]*\.pyc")
_SITE = re.compile(r"(.*/(?:site|dist)-packages)/(.+)")
_STANDARD_LIBRARY = re.compile(r"(.*/lib(?:64)?/(?:python|pypy)3\.\d+t?)/(?!site-packages/|dist-packages/)")
_DISTRIBUTION = re.compile(r"([^-]+)-([^-]+?)(-py[\d.]+)?\.(dist|egg)-info")
_START_UP = re.compile(r"/site-packages/([^/]+\.pth|__editable__[^/]+|_distutils_hack/.*|_virtualenv\.py)$")
_MODULE = re.compile(r"([^.]+)\.(pyc?|([^/]+\.)?so)")


def source_of(path: str) -> str:
    """Return the source of cached bytecode, which Python only stats. Any other file stands for itself."""
    if not (path.endswith(".pyc") and (match := _COMPILED.fullmatch(path))):
        return path
    parts = match[1].split("/")
    starts = [1] if match[2] else range(1, len(parts) + 1)  # under PYTHONPYCACHEPREFIX, the path is a tail
    sources = ("/".join(["", *parts[start:], f"{match[3]}.py"]) for start in starts)
    return next(filter(os.path.isfile, sources), path)


def in_standard_library(path: str) -> bool:
    """Return whether a file belongs to some Python's standard library."""
    match = _STANDARD_LIBRARY.match(path)
    return bool(match and os.path.isfile(f"{match[1]}/os.py"))


def in_site_packages(path: str) -> bool:
    """Return whether a path is, or lies in, a site-packages folder."""
    return bool(_SITE.match(path + "/."))


def is_start_up_hook(path: str) -> bool:
    """Return whether an installer left the file for every start of Python.

    Such files differ between equal environments.
    """
    return bool(_START_UP.search(path))


def installed_versions(site: str) -> dict[str, str]:
    """Return the version of each package that is installed in a site-packages folder."""
    return {match[1].lower(): match[2] for match in _distributions(site)}


def _distributions(site: str) -> Iterator[re.Match[str]]:
    return filter(None, map(_DISTRIBUTION.fullmatch, _entries(site)))


def _entries(folder: str) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def packages_of(paths: Iterable[str]) -> dict[str, dict[str, str]]:
    """Return, for each site-packages folder, the versions of the packages with modules among `paths`."""
    used: dict[str, set[str]] = {}
    for match in filter(None, map(_SITE.match, paths)):
        if _MODULE.fullmatch(os.path.basename(match[2])) and not is_start_up_hook(match[0]):
            used.setdefault(match[1], set()).add(match[2])
    return {
        site: {
            match[1].lower(): match[2]
            for match in _distributions(site)
            if _provides(Path(site, match[0]), modules)
        }
        for site, modules in used.items()
    }


def _provides(metadata: Path, modules: set[str]) -> bool:
    tops = {module.partition("/")[0].partition(".")[0] for module in modules}
    for name, wanted in (("RECORD", modules), ("top_level.txt", tops)):
        try:
            lines = (metadata / name).read_text("utf-8", "replace").splitlines()
        except OSError:
            continue
        return not wanted.isdisjoint(line.partition(",")[0] for line in lines)
    return False


def top_level_names(paths: Iterable[str]) -> set[str]:
    """Return the top-level names under which these files were imported."""

    @cache
    def package_of(folder: str) -> str | None:
        if folder == "/" or not os.path.isfile(f"{folder}/__init__.py"):
            return None
        return package_of(os.path.dirname(folder)) or os.path.basename(folder)

    return {
        package_of(os.path.dirname(path)) or match[1]
        for path in paths
        if (match := _MODULE.fullmatch(os.path.basename(path)))
        and (not path.endswith(".so") or ".cpython-" in path or ".abi3" in path)
    }


def import_place(path: str) -> tuple[str, str | None]:
    """Return the folder on Python's path in which a module was found, and its top-level name there."""
    if not (names := top_level_names([path])):
        return os.path.dirname(path), None
    if match := _SITE.match(path):
        return match[1], match[2].partition("/")[0].partition(".")[0]
    folder = os.path.dirname(path)
    while folder != os.path.dirname(folder) and os.path.isfile(f"{folder}/__init__.py"):
        folder = os.path.dirname(folder)
    return folder, names.pop()


def importable(folder: str, names: Collection[str]) -> Iterator[str]:
    """Yield the files in a folder that `import` could take for one of `names`."""
    for entry in _entries(folder):
        if entry in names and os.path.isfile(package := f"{folder}/{entry}/__init__.py"):
            yield package
        elif (match := _MODULE.fullmatch(entry)) and match[1] in names:
            yield f"{folder}/{entry}"


def with_shadowing_files(modules: Sequence[str]) -> Iterator[str]:
    """Yield these modules, and what would be imported in their place, such as a compiled extension."""
    stems: dict[str, set[str]] = {}
    for folder, name in map(os.path.split, modules):
        stems.setdefault(folder, set()).add(name.removesuffix(".py"))
    for folder, names in stems.items():
        yield from importable(folder, names)
