"""Which of the files that a run names are the user's own, and so its sources. The rest were installed."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Generic, Literal, NamedTuple, TypeVar

from benchseal.core.placeholders import expand
from benchseal.core.relocation import spellings, spells, strings
from benchseal.core.reproduction_inputs import EXECUTABLE, LIBRARY, REVISION
from benchseal.records import DamagedError, read_document
from benchseal.schemas import documents
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.schemas.stored_run import StoredRun

_PACKAGE = re.compile(r"(^|/)(site|dist)-packages/|(^|/)lib(64)?/(python|pypy)3\.\d+t?/")
_ENVIRONMENT = re.compile(r"(.+)/(bin/(python|pypy)[\d.]*$|lib(64)?/(python|pypy)3\.\d+t?/)")
_SYSTEM = re.compile(r"/(s?bin|lib\w*|etc|usr|snap|nix|gnu|System|Library)/")
_ADDED_ON = re.compile(r"/opt/|/var/|~/\.|.*/\.[^/]+/|.*\.so(\.[\d.]+)?$")
_WEIGHTS = re.compile(r"\.(safetensors|gguf|onnx|pth?|ckpt)$")
SCRIPT = re.compile(r".*\.(py|(ba|z)?sh|[cm]?[jt]s|rb|p[lm]|lua|php|[rR]|jl|awk|sql)")

AnyRun = TypeVar("AnyRun", bound=StoredRun)


class OwnFile(NamedTuple):
    name: str  # in the freeze
    digest: str
    place: str  # from the campaign's folder, or starting with ~/ or /
    # A `watched` file's change gives a warning. Only the build reads a `build` file, and it makes a `built`.
    role: Literal["campaign", "input", "watched", "build", "built"]


def is_fixed(place: str) -> bool:
    """Whether a place does not count from the campaign's folder."""
    return place.startswith(("/", "~/"))


class OwnFiles(Generic[AnyRun]):
    def __init__(self, contents: AnyRun) -> None:
        self.contents, self.manifest = contents, Manifest.read(contents.data)
        self.seen = self.manifest.observed or Observed()
        variables = read_document(contents.data / documents.VARIABLES)
        if not isinstance(variables, dict) or not all(
            isinstance(each, str) for each in self.manifest.files.values()
        ):
            raise DamagedError(f"{documents.SOURCES} or {documents.VARIABLES} is damaged")
        self.variables: dict[str, object] = variables
        self.is_spelled = cache(self._is_spelled)

    @cached_property
    def text(self) -> str:
        """All that the commands are made of."""
        campaign = self.contents.campaign_document
        given = [campaign, self.contents.selection, self.variables]
        return "\n".join(expand(each, campaign["vars"]) for each in strings(given))

    def _is_spelled(self, place: str) -> bool:
        return any(spells(self.text, each) for each in spellings(place, self.seen.home))

    def names(self, file_name: str) -> bool:
        """Whether a command names a file, in whichever folder."""
        return file_name in self.text and bool(
            re.search(rf"(?<![\w.-]){re.escape(file_name)}(?![\w.-])", self.text)
        )

    def spelled_as(self, place: str) -> str | None:
        """The fixed place itself or the nearest folder above it, if the campaign names one."""
        while place not in ("/", "~", "") and not self.is_spelled(place):
            place = posixpath.dirname(place.rstrip("/"))
        return None if place in ("/", "~", "") else place

    @cached_property
    def environments(self) -> tuple[str, ...]:
        """The Python environments that names lead into, each with a slash at its end."""
        names = (name.removeprefix(EXECUTABLE) for name in self.manifest.files)
        return tuple({f"{found[1]}/" for found in map(_ENVIRONMENT.match, names) if found})

    def _place(self, name: str) -> str | None:
        if name in self.seen.programs:
            return self.seen.programs[name]
        if name.startswith(f"{EXECUTABLE}/") and not self.manifest.observed and SCRIPT.fullmatch(name):
            name = name.removeprefix(EXECUTABLE)  # schema 1 does not say which programs are the user's
        if name.startswith((EXECUTABLE, LIBRARY, REVISION, "<")) or _PACKAGE.search(name):
            return None
        if name.startswith(tuple(f"{each}{part}/" for each in self.environments for part in ("bin", "lib"))):
            return None
        if is_fixed(name) and not _WEIGHTS.search(name):
            named = self.spelled_as(name)
            if _SYSTEM.match(name) or (_ADDED_ON.match(name) and not named):
                return None
        return name

    def __iter__(self) -> Iterator[OwnFile]:
        seen, built = self.seen, set(self.seen.built)
        for name, digest in (seen.build_sources | seen.watched | self.manifest.files).items():
            if (place := self._place(name)) is None:
                continue
            if name in built:
                yield OwnFile(name, digest, place, "built")
            elif name == self.contents.info.campaign_file:
                yield OwnFile(name, digest, place, "campaign")
            elif name in self.manifest.files:
                yield OwnFile(name, digest, place, "input")
            else:
                yield OwnFile(name, digest, place, "watched" if name in seen.watched else "build")
