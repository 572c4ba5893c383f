"""Comparing the files that a reproduction used with those of its original, by their names and hashes."""

import posixpath
import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from benchseal.core.relocation import Moves

# How the freeze names a program or a library that was found by a search, and a file of a checkout.
EXECUTABLE, LIBRARY, REVISION = "executable:", "library:", "rev:"
_OUTSIDE_THE_PROJECT = ("/", "~/", "../", "<", EXECUTABLE, LIBRARY)
_CODE_SUFFIXES = (".py", ".sh", ".js", ".mjs", ".rb", ".pl", ".pm", ".lua", ".php", ".R", ".jl")
_OF_A_PACKAGE = re.compile(r"^<|(^|/)(site|dist)-packages/")
_ONE_VARIANTS_OWN = re.compile(rf"({EXECUTABLE}|{LIBRARY})[^/]+ \(.+\)", re.DOTALL)
_MAY_BE_BUILT = re.compile(rf"{_OF_A_PACKAGE.pattern}|^rev:|/bin/|\.so(\.[\d.]+)?$")


class Difference(NamedTuple):
    """A hash, a version or another fact that is not the same in both runs. None is what one lacks."""

    name: str
    original: str | None
    reproduced: str | None


@dataclass(frozen=True, kw_only=True)
class UsedFiles:
    """The hashes of the files that one run used, by their names in the freeze."""

    frozen: Mapping[str, str] = field(default_factory=dict)
    watched: Mapping[str, str] = field(default_factory=dict)
    incidental: Mapping[str, str] = field(default_factory=dict)
    build_sources: Mapping[str, str] = field(default_factory=dict)
    built: Collection[str] = ()
    packages: Mapping[str, str] = field(default_factory=dict)  # Python's, with their versions
    traced: bool = False  # the pilot's use of files was recorded, which schema 1 never did
    has_gaps: bool = False  # some command was not seen whole


@dataclass(frozen=True, kw_only=True)
class InputComparison:
    """The files of an original and of its reproduction."""

    original: UsedFiles
    own: UsedFiles | None  # None until the reproduction's pilot is complete
    required: Sequence[str]  # the original's files that must be the same. Programs need not be
    installed: Mapping[str, str]  # this machine's versions of the original's packages
    moves: Moves
    campaign_file: str | None  # the original's
    tuned: bool  # the original's pilot also read what only the losing configurations need

    @property
    def all_known(self) -> bool:
        """Whether the original names every file that its commands used."""
        return self.original.traced and not self.original.has_gaps

    def inputs(self) -> Iterator[Difference]:
        """Yield the inputs that differ, any of which leaves the reproduction undecided.

        They are matched by content, since names change with the folder. Seeds may choose among data, but
        not among code.
        """
        if (own := self.own) is None:
            return
        theirs, ours, there = self._hashes(own)
        here, saw_as_much = set(ours.values()), self._saw_as_much(own)
        expected = {self.moves.text(name) for name in theirs.keys() - set(self.required)}
        strangers = {
            _base_name(name): each
            for name, each in ours.items()
            if each not in there and name not in expected and not _OF_A_PACKAGE.search(name)
        }
        for name in self.required:
            digest, same_name = theirs[name], ours.get(name)
            if same_name not in (None, digest) and _are_comparable(digest, same_name):
                yield Difference(name, digest, same_name)
            elif digest not in here and same_name is None:
                if (other := strangers.get(_base_name(name))) and _are_comparable(digest, other):
                    yield Difference(name, digest, other)
                elif saw_as_much and _is_code(name):
                    yield Difference(name, digest, None)
        for name, digest in theirs.items():
            if _ONE_VARIANTS_OWN.fullmatch(name) and name not in ours and not own.has_gaps:
                yield Difference(name, digest, None)  # now all variants share one
        if saw_as_much and self.all_known and all(theirs[name] in here for name in self.required):
            for name in sorted(own.frozen.keys() - theirs.keys() - {*own.built, *expected}):
                is_known = ours[name] in there or name.startswith(_OUTSIDE_THE_PROJECT)
                if not (is_known or _MAY_BE_BUILT.search(name)):
                    yield Difference(name, None, ours[name])

    def others(self) -> Iterator[Difference]:
        """Yield the programs and other files that differ, and may."""
        if (own := self.own) is None:
            return
        unmoved, ours, there = self._hashes(own)
        inputs = {*self.required, self.campaign_file}
        theirs = {self.moves.text(name): each for name, each in unmoved.items() if name not in inputs}
        for name in sorted(theirs.keys() | ours.keys() - own.incidental.keys()):
            one, other = theirs.get(name), ours.get(name)
            is_new = one is None and self.all_known and other not in there and name not in inputs
            is_gone = other is None and self._saw_as_much(own) and one not in ours.values()
            if not _OF_A_PACKAGE.search(name) and (is_new or is_gone or (one and other and one != other)):
                yield Difference(name, one, other)

    def rebuilt(self) -> set[str]:
        """Return what the reproduction built from the original's sources, if their hashes are known."""
        if not (self.own and self.original.traced):
            return set()
        return {*self.own.built, *(name for name in self._hashes(self.own)[1] if name.startswith(REVISION))}

    def packages(self) -> list[Difference]:
        """Return the Python packages whose versions differ."""
        if not (self.own and self.original.traced):
            return []
        return differences(self.original.packages, {**self.installed, **self.own.packages})

    def _hashes(self, own: UsedFiles) -> tuple[dict[str, str], dict[str, str], set[str]]:
        """Return both runs' hashes by name, and every hash that the original has."""
        theirs = {**self.original.watched, **self.original.frozen}
        # The original's make may have been idle, and so have read none of its sources.
        there = {*theirs.values(), *self.original.build_sources.values()}
        return theirs, {**own.incidental, **own.watched, **own.frozen}, there

    def _saw_as_much(self, own: UsedFiles) -> bool:
        """Whether the reproduction's pilot should have seen every file that the original's saw."""
        return not (self.tuned or own.has_gaps)


def _base_name(name: str) -> str:
    return posixpath.basename(name.rpartition(":")[2])


def _are_comparable(one: str, other: str | None) -> bool:
    """Whether two hashes are of one kind. A hash of a sample says nothing about a hash of the whole."""
    return (":" in one) == (":" in (other or ""))


def _is_code(name: str) -> bool:
    return name.endswith(_CODE_SUFFIXES) or name.startswith((EXECUTABLE, LIBRARY))


def differences(theirs: Mapping[str, str], ours: Mapping[str, str]) -> list[Difference]:
    """Return the entries that are not the same in both, by name."""
    names = sorted({*theirs, *ours})
    return [
        Difference(name, theirs.get(name), ours.get(name))
        for name in names
        if theirs.get(name) != ours.get(name)
    ]
