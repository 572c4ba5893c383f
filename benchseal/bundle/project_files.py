"""Telling which of the files that a run names are the user's own sources, and which were installed."""

import posixpath
import re
from collections.abc import Iterator
from functools import cache, cached_property
from typing import Generic, Literal, NamedTuple, TypeVar

from benchseal.core.json_values import strings
from benchseal.core.placeholders import expand
from benchseal.core.relocation import spellings, spells
from benchseal.core.reproduction_inputs import EXECUTABLE, LIBRARY, REVISION
from benchseal.records import DamagedError, read_document
from benchseal.schemas import documents
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.schemas.stored_run import StoredRun

_PACKAGE = re.compile(r"(^|/)(site|dist)-packages/|(^|/)lib(64)?/(python|pypy)3\.\d+t?/")
_ENVIRONMENT = re.compile(r"(.+)/(bin/(python|pypy)[\d.]*$|lib(64)?/(python|pypy)3\.\d+t?/)")
_SYSTEM = re.compile(r"/(s?bin|lib\w*|etc|usr|snap|nix|gnu|System|Library)/")
_LIKELY_INSTALLED = re.compile(r"/opt/|/var/|~/\.|.*/\.[^/]+/|.*\.so(\.[\d.]+)?$")
_WEIGHTS = re.compile(r"\.(safetensors|gguf|onnx|pth?|ckpt)$")
SCRIPT = re.compile(r".*\.(py|(ba|z)?sh|[cm]?[jt]s|rb|p[lm]|lua|php|[rR]|jl|awk|sql)")

AnyRun = TypeVar("AnyRun", bound=StoredRun)


class ProjectFile(NamedTuple):
    """One of the user's own files, as the freeze recorded it."""

    name: str  # in the freeze
    digest: str
    stored_path: str  # relative to the campaign's folder, or starting with ~/ or /
    # A change to a `watched` file gives a warning.
    # Only the build reads a `build` file, and it makes a `built` one.
    role: Literal["campaign", "input", "watched", "build", "built"]


def is_absolute_or_home(stored_path: str) -> bool:
    """Whether a path starts at / or ~/, and so is not relative to the campaign's folder."""
    return stored_path.startswith(("/", "~/"))


class ProjectFiles(Generic[AnyRun]):
    """The user's own files among those that a run recorded. Iterating gives each with its role."""

    def __init__(self, reader: AnyRun) -> None:
        self.reader, self.manifest = reader, Manifest.read(reader.data)
        self.observed = self.manifest.observed or Observed()
        variables = read_document(reader.data / documents.VARIABLES)
        if not isinstance(variables, dict) or not all(
            isinstance(each, str) for each in self.manifest.files.values()
        ):
            raise DamagedError(f"{documents.SOURCES} or {documents.VARIABLES} is damaged")
        self.variables: dict[str, object] = variables
        self.is_spelled = cache(self._is_spelled)

    @cached_property
    def text(self) -> str:
        """All the text that commands are built from: the campaign, the selection and the variables."""
        campaign = self.reader.campaign_document
        given = [campaign, self.reader.selection, self.variables]
        return "\n".join(expand(each, campaign["vars"]) for each in strings(given))

    def _is_spelled(self, stored_path: str) -> bool:
        return any(spells(self.text, each) for each in spellings(stored_path, self.observed.home))

    def names(self, file_name: str) -> bool:
        """Whether a command names a file, in whichever folder."""
        return file_name in self.text and bool(
            re.search(rf"(?<![\w.-]){re.escape(file_name)}(?![\w.-])", self.text)
        )

    def spelled_as(self, stored_path: str) -> str | None:
        """Return an absolute path, or else the nearest folder above it, that the campaign mentions."""
        while stored_path not in ("/", "~", "") and not self.is_spelled(stored_path):
            stored_path = posixpath.dirname(stored_path.rstrip("/"))
        return None if stored_path in ("/", "~", "") else stored_path

    @cached_property
    def environments(self) -> tuple[str, ...]:
        """The Python environments that hold any frozen file, each with a slash at its end."""
        names = (name.removeprefix(EXECUTABLE) for name in self.manifest.files)
        return tuple({f"{found[1]}/" for found in map(_ENVIRONMENT.match, names) if found})

    def _path_of(self, name: str) -> str | None:
        """Return the path for a name in the freeze, or None if the file is not the user's own."""
        if name in self.observed.programs:
            return self.observed.programs[name]
        if name.startswith(f"{EXECUTABLE}/") and not self.manifest.observed and SCRIPT.fullmatch(name):
            name = name.removeprefix(EXECUTABLE)  # schema 1 does not say which programs are the user's
        if name.startswith((EXECUTABLE, LIBRARY, REVISION, "<")) or _PACKAGE.search(name):
            return None
        if name.startswith(tuple(f"{each}{part}/" for each in self.environments for part in ("bin", "lib"))):
            return None
        if is_absolute_or_home(name) and not _WEIGHTS.search(name):
            named = self.spelled_as(name)
            if _SYSTEM.match(name) or (_LIKELY_INSTALLED.match(name) and not named):
                return None
        return name

    def __iter__(self) -> Iterator[ProjectFile]:
        observed, built = self.observed, set(self.observed.built)
        for name, digest in (observed.build_sources | observed.watched | self.manifest.files).items():
            if (stored_path := self._path_of(name)) is None:
                continue
            if name in built:
                yield ProjectFile(name, digest, stored_path, "built")
            elif name == self.reader.info.campaign_file:
                yield ProjectFile(name, digest, stored_path, "campaign")
            elif name in self.manifest.files:
                yield ProjectFile(name, digest, stored_path, "input")
            else:
                yield ProjectFile(
                    name, digest, stored_path, "watched" if name in observed.watched else "build"
                )
