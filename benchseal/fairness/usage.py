"""What each variant used in the pilot, set against the difference between two revisions."""

import filecmp
import os
from collections.abc import Iterable, Sequence
from functools import cached_property

from benchseal.config.portable_paths import inside
from benchseal.fairness.file_kinds import is_program_file
from benchseal.freeze import python_modules
from benchseal.freeze.trace import TIMED_ROLES, Trace
from benchseal.freeze.traced_code import real_files, used_files
from benchseal.revisions import build_cache
from benchseal.revisions.checkout import Checkout

PREPARING_ROLES = ("setup", "prepare")


def resolved(paths: Iterable[str]) -> set[str]:
    """Replace each link by its target, among paths whose folders are already resolved."""
    return {os.path.realpath(path) if os.path.islink(path) else path for path in paths}


def differ(paths: Sequence[str]) -> bool:
    """Whether some of these files have other contents than the rest, or only some of them exist."""
    present = list(filter(os.path.isfile, paths))
    if len(present) < len(paths):
        return bool(present)
    return any(not filecmp.cmp(present[0], path, shallow=False) for path in present[1:])


class Usage:
    """The files that one variant used, by their real paths. A name is a path from the checkout's top."""

    def __init__(self, variant: str, checkout: Checkout, trace: Trace) -> None:
        build = build_cache.last_build(checkout)
        assert build is not None  # the pilot has just made or restored it
        self.variant, self.checkout, self.build, self.trace = variant, checkout, build, trace
        self.top = os.path.realpath(checkout.top)
        self.timed, self.hooks = trace.of(variant), trace.of(variant, *PREPARING_ROLES)
        opened = used_files(trace, self.timed)
        self.links = {path: os.path.realpath(path) for path in opened if os.path.islink(path)}
        self.used = {self.links.get(path, path) for path in opened}
        self.used_by_hooks = resolved(used_files(trace, self.hooks))
        self.ran = resolved(real_files(trace, self.timed.ran))

    def name_of(self, path: str) -> str | None:
        """Return a path's name in the checkout, or None if it lies elsewhere."""
        return path[len(self.top) + 1 :].replace(os.sep, "/") if inside(path, self.top) else None

    def names_of(self, paths: Iterable[str]) -> set[str]:
        """Return the names of those paths that lie in the checkout."""
        return set(filter(None, map(self.name_of, paths)))

    def path_of(self, name: str) -> str:
        return os.path.join(self.top, name)

    @cached_property
    def own(self) -> set[str]:
        """The names of the checkout's files that the trials used."""
        return self.names_of(self.used)

    @cached_property
    def own_code(self) -> set[str]:
        """The names of the code among them."""
        return {name for name in self.own if is_program_file(self.path_of(name))}

    @cached_property
    def read(self) -> set[str]:
        """The names of the checkout's files that its trials, its preparing hooks or its build used."""
        return self.own | self.names_of(self.used_by_hooks) | set(self.build.read or ())

    @cached_property
    def written(self) -> set[str]:
        """The files that its commands and hooks wrote, apart from Python's bytecode."""
        paths = self.timed.written | self.hooks.written
        return resolved(real_files(self.trace, (path for path in paths if not path.endswith(".pyc"))))

    @cached_property
    def named(self) -> set[str]:
        """The files and folders that the campaign's commands, or its build, spell out."""
        return set(map(os.path.realpath, filter(os.path.exists, {*self.trace.named, *self.build.named})))

    @cached_property
    def runs_python(self) -> bool:
        return any(map(python_modules.in_standard_library, self.timed.read))

    @cached_property
    def imported(self) -> set[str]:
        """The Python modules that it imported. An import asks for bytecode first, and a reader does not."""
        return resolved(real_files(self.trace, (path for path in self.timed.read if path.endswith(".pyc"))))

    @cached_property
    def why_unobserved(self) -> str | None:
        """Why one of its commands or preparing hooks was not seen whole, or None if all were."""
        roles = (*TIMED_ROLES, *PREPARING_ROLES)
        for reason, purposes in self.trace.unobserved.items():
            if any(each.variant == self.variant and each.role in roles for each in purposes):
                return reason
        return None


class Pair:
    """A variant with the baseline: `sides` has those of the two that run in a checkout."""

    def __init__(self, variant: str, sides: Sequence[Usage]) -> None:
        self.variant, self.sides = variant, sides

    @cached_property
    def changed(self) -> set[str]:
        """The names of the tracked files that differ, or that only one revision has."""
        first, last = self.sides[0].build.tracked, self.sides[-1].build.tracked
        return {name for name, _ in first.items() ^ last.items()}

    @cached_property
    def changed_links(self) -> list[str]:
        """The changed names that are symbolic links in either revision."""
        return [name for name in self.changed if any(map(os.path.islink, self.copies(name)))]

    def copies(self, name: str) -> list[str]:
        """Return the path of a name in each checkout."""
        return [side.path_of(name) for side in self.sides]

    def any_copy(self, name: str) -> str:
        """Return the path of a name in a checkout that has it, if one does."""
        return next(filter(os.path.isfile, copies := self.copies(name)), copies[0])

    @cached_property
    def change_was_used(self) -> bool:
        """Whether either side ran changed code of its own, or built its program from some."""
        for side in self.sides:
            if any(is_program_file(side.path_of(name)) for name in self.changed & side.read):
                return True
            built = side.own_code - side.build.tracked.keys()
            if side.build.read is None and any(differ(self.copies(name)) for name in built):
                return True
        return False

    @property
    def why_unobserved(self) -> str | None:
        """Why a side was not seen whole, or None if both were."""
        return next(filter(None, (side.why_unobserved for side in self.sides)), None)
