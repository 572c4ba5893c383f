"""Finding the Python candidates that a command line names, without importing any of them."""

import glob
import re
import sys
from collections.abc import Iterator, Sequence
from pathlib import Path

from benchseal.errors import InputError
from benchseal.files import from_cwd

_NAMED = re.compile(r"(.+):([^\W\d][\w.]*)")
_IMPORTED = re.compile(rb"^[ \t]*(?:from|import)[ \t]+(\w+)", re.MULTILINE)
_COMPILES = re.compile(rb"jit|compile|cpp_extension|subprocess")
_QUICK_IMPORTS = {*sys.stdlib_module_names, "numpy"}


def split_reference(reference: str) -> tuple[str, str | None]:
    """Split `file.py:name` into its file or module, and its name if it has one."""
    match = _NAMED.fullmatch(reference)
    return (match[1], match[2]) if match else (reference, None)


def expand(patterns: Sequence[str]) -> Iterator[tuple[str, str | None]]:
    """Yield the file and the name of each candidate. A folder stands for its `*.py`.

    Raises InputError for a pattern that matches no Python file.
    """
    for pattern in patterns:
        place, name = split_reference(pattern)
        if name and all(map(str.isidentifier, place.split("."))) and not _is_path(place):
            yield place, name  # a module
            continue
        wanted = glob.escape(place) if Path(place).exists() else place
        matches = glob.glob(f"{wanted}/*.py" if Path(place).is_dir() else wanted, recursive=True)
        files = [Path(each) for each in sorted(matches) if each.endswith(".py") and Path(each).is_file()]
        if not (files := [each for each in files if each.name != "__init__.py" or str(each) == place]):
            raise InputError(
                f"{place} matches no Python file in {Path.cwd()}. Check the path, as in 'candidates/*.py', "
                "or add --commands if it is a command."
            )
        yield from ((from_cwd(each).as_posix(), name) for each in files)


def _is_path(place: str) -> bool:
    return place.endswith(".py") or Path(place).is_dir()


def _source(place: str) -> bytes:
    """Return the text of a file, or of a module in the current folder, or else nothing."""
    path = Path(place if place.endswith(".py") else place.replace(".", "/") + ".py")
    return path.read_bytes() if path.is_file() else b""


def may_compile(place: str, baseline: str) -> bool:
    """Whether a candidate's first call may take far longer than the baseline's without being a hang.

    It may if its text speaks of compiling, or imports an installed package that the baseline does not.
    """
    source, folders = _source(place), (Path(), Path(place).parent)
    imported = set(_IMPORTED.findall(source)) - set(_IMPORTED.findall(_source(baseline)))
    names = {each.decode() for each in imported} - _QUICK_IMPORTS
    is_installed = (not any((folder / f"{name}.py").exists() for folder in folders) for name in names)
    return not source or bool(_COMPILES.search(source)) or any(is_installed)
