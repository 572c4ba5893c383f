"""Finding code from outside a checkout that a variant ran in place of its revision's own."""

import filecmp
import itertools
import os
import re
from collections.abc import Iterator
from functools import cached_property
from pathlib import Path
from typing import NamedTuple

from benchseal.config.portable_paths import PortablePaths, inside
from benchseal.fairness.file_kinds import is_benchmark, is_build_product, is_program_file, needs_build
from benchseal.fairness.usage import Pair, Usage, differ
from benchseal.files import read_json
from benchseal.freeze import python_modules
from benchseal.revisions.checkout_cache import cache_folder

_NODE_PACKAGE = re.compile(r".*/node_modules/((?:@[^/]+/)?[^/]+)/(.+)")
_DISTINCTIVE_BYTES = 64  # a shorter file may equal another by chance


class StandIn(NamedTuple):
    """A file outside a checkout, and the file of the revisions that it stands for."""

    path: str
    name: str
    in_build: bool  # a build or a hook read it, and not a trial


class StandInFinder:
    """Finds a pair's stand-ins: by their place in the user's tree, by content, and by name."""

    def __init__(self, pair: Pair, repository: str, places: PortablePaths) -> None:
        self._pair, self._repository, self._places = pair, repository, places
        self._cache = os.path.realpath(cache_folder())

    def of(self, side: Usage) -> Iterator[StandIn]:
        """Yield what one side used in place of files that differ between the revisions."""
        outside = side.used - side.written - set(side.build.installed)
        code = {path for path in outside if not inside(path, self._cache) and _was_run(path, side)}
        for path in sorted(code):
            for name in (*self._in_users_tree(path), *self._installed_as(path, side, code)):
                if self._is_revised(name, path) and name not in side.own:
                    yield StandIn(path, name, in_build=False)
                    break
        for path in sorted({*side.build.read_from_user, *filter(needs_build, side.used_by_hooks)}):
            for name in self._in_users_tree(path):
                is_also_own = name in (side.build.read or ())
                if is_program_file(path) and self._is_revised(name, path) and not is_also_own:
                    yield StandIn(path, name, in_build=True)

    def _is_revised(self, name: str, path: str) -> bool:
        """Whether the revisions differ in a file. A lone checkout is compared with the stand-in itself."""
        copies = self._pair.copies(name)
        return differ(copies) if copies[1:] else os.path.isfile(copies[0]) and differ([*copies, path])

    def _in_users_tree(self, path: str) -> Iterator[str]:
        """Yield the name of a file that lies in the user's own working tree."""
        if inside(path, self._repository) and not inside(path, self._cache):
            yield Path(path).relative_to(self._repository).as_posix()

    @cached_property
    def _by_base_name(self) -> dict[str, list[str]]:
        """The names of the files that may differ, changed or built, by their last part."""
        pair, found = self._pair, dict[str, list[str]]()
        names = set(pair.changed if pair.sides[1:] else pair.sides[0].build.tracked)
        names.update(*(side.build.made.keys() - side.build.tracked.keys() for side in pair.sides))
        for name in sorted(names):
            found.setdefault(os.path.basename(name), []).append(name)
        return found

    @cached_property
    def _by_size(self) -> dict[int, list[tuple[str, str]]]:
        """The name and path of each copy of a changed file, by its size."""
        found: dict[int, list[tuple[str, str]]] = {}
        for side in self._pair.sides:
            for name in sorted(self._pair.changed):
                if stamp := side.build.made.get(name):
                    found.setdefault(stamp[0], []).append((name, side.path_of(name)))
        return found

    def _installed_as(self, path: str, side: Usage, code: set[str]) -> Iterator[str]:
        """Yield the names of which a file may be an installed copy, of whatever version."""
        if python_modules.in_standard_library(path) or python_modules.is_start_up_hook(path):
            return
        if (size := os.path.getsize(path)) >= _DISTINCTIVE_BYTES:
            copies = (each for each in self._by_size.get(size, ()) if os.path.isfile(each[1]))
            yield from (name for name, copy in copies if filecmp.cmp(path, copy, shallow=False))
        if path in side.ran or is_build_product(path):
            yield from self._namesakes(path, side)
        for name in self._by_base_name.get(os.path.basename(path), ()):
            if not is_benchmark(name) and self._is_same_package(path, name, code):
                yield name

    def _namesakes(self, path: str, side: Usage) -> Iterator[str]:
        """Yield the programs and libraries of the revisions that are called as this one was."""
        called = {path, *(link for link, target in side.links.items() if target == path)}
        is_system_tool = path in side.ran and self._places.is_system(path)
        if is_system_tool and any(is_build_product(side.path_of(name)) for name in side.own_code):
            return  # as for `cat file | ./sort` in a project that builds both
        for base in sorted(set(map(os.path.basename, called))):
            for name in self._by_base_name.get(base, ()):
                copy = os.path.realpath(self._pair.any_copy(name))
                is_alike = is_build_product(copy) == is_build_product(path) or not is_system_tool
                is_used = side.name_of(os.path.realpath(side.path_of(name))) in side.own
                if inside(copy, self._cache) and is_program_file(copy) and is_alike and not is_used:
                    yield name

    def _is_same_package(self, path: str, name: str, code: set[str]) -> bool:
        """Whether an installed file has the same place in its package as `name` has in one of the project."""
        if match := _NODE_PACKAGE.fullmatch(path):
            if not f"/{name}".endswith(f"/{match[2]}"):
                return False
            return _node_name(self._pair.any_copy(name.removesuffix(match[2]) + "package.json")) == match[1]
        parts = zip(path.split("/")[::-1], name.split("/")[::-1], strict=False)
        shared = len(list(itertools.takewhile(lambda both: both[0] == both[1], parts)))
        tail = "/".join(name.split("/")[-shared:])
        theirs, ours = path.removesuffix(tail), name.removesuffix(tail)
        if shared < 2 and not theirs.endswith("-packages/"):
            return False
        if any(map(os.path.isfile, (theirs + "__init__.py", self._pair.any_copy(ours + "__init__.py")))):
            return False  # one of the two is a part of another package
        package = theirs + tail.partition("/")[0]
        members = [each.removeprefix(theirs) for each in code if inside(each + "/", package)]
        return 2 * sum(os.path.isfile(self._pair.any_copy(ours + each)) for each in members) > len(members)


def _was_run(path: str, side: Usage) -> bool:
    """Whether a file that the trials opened is code that they ran, and not a source read as data."""
    if path in side.ran:
        return True
    if path.endswith(".py"):
        return path in side.imported or (side.runs_python and path in side.named)
    return is_program_file(path) and (not needs_build(path) or path.endswith(("ts", "tsx")))


def _node_name(manifest: str) -> object:
    """Return the name in a package.json, or None."""
    try:
        return dict(read_json(Path(manifest))).get("name")
    except (OSError, ValueError, TypeError):
        return None
