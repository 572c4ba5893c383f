"""Whether a reproduction used its original's inputs, and what else differed."""

import posixpath
import re
from collections.abc import Iterator, Mapping

from benchseal.config.fields import combinations
from benchseal.config.portable_paths import EXECUTABLE, LIBRARY, REVISION, is_outside
from benchseal.core.relocation import Moves
from benchseal.output.result import Difference
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.store.reader import RunReader

_OF_A_PACKAGE = re.compile(r"^<|(^|/)(site|dist)-packages/")
_ONE_VARIANTS_OWN = re.compile(rf"({EXECUTABLE}|{LIBRARY})[^/]+ \(.+\)", re.DOTALL)
_MAY_BE_BUILT = re.compile(rf"{_OF_A_PACKAGE.pattern}|^rev:|/bin/|\.so(\.[\d.]+)?$")


class Files:
    """What the two runs used."""

    def __init__(self, original: RunReader, contents: RunReader, moves: Moves) -> None:
        assert contents.info.reproduces
        self._origin, self._moves = contents.info.reproduces, moves
        self._file, self._piloted = original.info.campaign_file, bool(contents.completed("pilot"))
        theirs = Manifest.read(original.data)
        ours = Manifest.read(contents.data) if self._piloted else Manifest({})
        self._then, self._now = theirs.observed, ours.observed or Observed()
        self._theirs = (theirs.observed or Observed()).watched | theirs.files
        self._frozen, self._ours = ours.files, self._now.incidental | self._now.watched | ours.files
        # A pilot that tuned has also read what only the losing configurations need.
        variants = original.campaign.variants.values()
        tuned = not variants or any(combinations(each.tune) > 1 for each in variants)
        self._saw_as_much = not (tuned or self._now.unobserved)
        self.all_known = self._then is not None and not self._then.unobserved  # of the original's

    def inputs(self) -> Iterator[Difference]:
        """By content, since names change with the folder. Seeds may choose among data, but not among code."""
        here, there = set(self._ours.values()), set(self._theirs.values())
        there.update(self._then.build_sources.values() if self._then else ())  # their make may have been idle
        expected = {self._moves.text(name) for name in self._theirs.keys() - set(self._origin.inputs)}
        strangers = {
            _base(name): each
            for name, each in self._ours.items()
            if each not in there and name not in expected and not _OF_A_PACKAGE.search(name)
        }
        for name in self._origin.inputs if self._piloted else ():
            digest, same_name = self._theirs[name], self._ours.get(name)
            if same_name not in (None, digest) and _alike(digest, same_name):
                yield Difference(name=name, original=digest, reproduced=same_name)
            elif digest not in here and same_name is None:
                if (other := strangers.get(_base(name))) and _alike(digest, other):
                    yield Difference(name=name, original=digest, reproduced=other)
                elif self._saw_as_much and _is_code(name):
                    yield Difference(name=name, original=digest, reproduced=None)
        for name, digest in self._theirs.items() if self._piloted else ():
            if _ONE_VARIANTS_OWN.fullmatch(name) and name not in self._ours and not self._now.unobserved:
                yield Difference(name=name, original=digest, reproduced=None)  # now all variants share one
        used_all = all(self._theirs[name] in here for name in self._origin.inputs)
        if used_all and self._saw_as_much and self.all_known:
            for name in sorted(self._frozen.keys() - self._theirs.keys() - {*self._now.built, *expected}):
                if not (self._ours[name] in there or is_outside(name) or _MAY_BE_BUILT.search(name)):
                    yield Difference(name=name, original=None, reproduced=self._ours[name])

    def others(self) -> Iterator[Difference]:
        if not self._piloted:
            return
        inputs, there = {*self._origin.inputs, self._file}, set(self._theirs.values())
        there.update(self._then.build_sources.values() if self._then else ())  # their make may have been idle
        theirs = {self._moves.text(name): each for name, each in self._theirs.items() if name not in inputs}
        for name in sorted(theirs.keys() | self._ours.keys() - self._now.incidental.keys()):
            one, other = theirs.get(name), self._ours.get(name)
            is_new = one is None and self.all_known and other not in there and name not in inputs
            is_gone = other is None and self._saw_as_much and one not in self._ours.values()
            if not _OF_A_PACKAGE.search(name) and (is_new or is_gone or (one and other and one != other)):
                yield Difference(name=name, original=one, reproduced=other)

    def rebuilt(self) -> set[str]:
        """What this run built from the original's sources."""
        if self._then is None:
            return set()  # schema 1 has no hashes of them
        return {*self._now.built, *(name for name in self._ours if name.startswith(REVISION))}

    def packages(self) -> list[Difference]:
        if not (self._then and self._piloted):
            return []
        theirs, ours = (
            {name: each for site in seen.packages.values() for name, each in site.items()}
            for seen in (self._then, self._now)
        )
        return differing(theirs, self._origin.packages | ours)


def _base(name: str) -> str:
    return posixpath.basename(name.rpartition(":")[2])


def _alike(one: str, other: str | None) -> bool:
    """A hash of a sample says nothing about a hash of the whole."""
    return (":" in one) == (":" in (other or ""))


def _is_code(name: str) -> bool:
    suffixes = (".py", ".sh", ".js", ".mjs", ".rb", ".pl", ".pm", ".lua", ".php", ".R", ".jl")
    return name.endswith(suffixes) or name.startswith((EXECUTABLE, LIBRARY))


def differing(theirs: Mapping[str, str], ours: Mapping[str, str]) -> list[Difference]:
    return [
        Difference(name=name, original=theirs.get(name), reproduced=ours.get(name))
        for name in sorted({*theirs, *ours})
        if theirs.get(name) != ours.get(name)
    ]
