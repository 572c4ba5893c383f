"""The records of a run's frozen inputs: each file's hash, and what the pilot was seen to use.

The latter exists from schema 2 on, in a file of its own.
"""

from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple, Self

from benchseal.files import write_json
from benchseal.records import DamagedError, Record, parse, read_document
from benchseal.schemas import documents

if TYPE_CHECKING:
    from benchseal.core.reproduction_inputs import UsedFiles

LARGEST_BYTES = 16 << 20  # of one source file that is kept with a run


class Lookups(Record):
    """The programs and libraries that a variant found on a search path. Each check finds them again."""

    programs: list[str] = []  # on PATH
    libraries: list[str] = []  # on LD_LIBRARY_PATH


class LaidOut(Record):
    """The code layouts in which the built files were linked again, with the hash of each."""

    seed: str
    loosened: bool = False  # code that was aligned to more than 16 bytes is aligned to 16
    files: dict[str, list[str]]  # each layout's hash
    built_by: dict[str, str | None]  # the variant whose checkout's build makes a file, if it is a checkout's

    @property
    def count(self) -> int:
        return min(map(len, self.files.values()), default=0)


class Observed(Record):
    """What the pilot was seen to use. Files have portable names, and a harness counts as the variant ""."""

    unobserved: list[str] = []  # each command that was not seen whole, and why
    campaign_file: str | None = None
    folder: str = ""  # the campaign's, in the pilot
    files: list[str] = []  # found by their paths, whether frozen, watched or incidental
    lookups: dict[str, Lookups] = {}
    absent: list[str] = []  # where a program or a library was looked for before it was found
    modules: list[str] = []  # Python's top-level imports
    module_folders: list[str] = []  # where it looked for them
    left_out: list[str] = []  # what those searches find, and is no input
    generated: list[str] = []  # made by the commands, and used by them
    touched: list[str] = []  # inputs that the commands give a new time
    watched: dict[str, str] = {}  # hashes, like the frozen files'
    incidental: dict[str, str] = {}
    packages: dict[str, dict[str, str]] = {}  # versions, for each site-packages folder
    variables: dict[str, str | None] = {}  # digests of those that the user's scripts look up
    session: dict[str, str | None] = {}  # the locale and its like
    read_by: dict[str, dict[str, list[str]]] = {}  # for a variant and a hook, outputs included
    credential_files: list[str] = []  # names alone. Each phase hides their values from captured output
    native: dict[str, list[str]] = {}  # the machine code that each variant's timed commands ran
    layouts: LaidOut | None = None
    home: str = ""  # what ~ stands for, if the campaign spells that out
    programs: dict[str, str] = {}  # where each `executable:` and `library:` of the user's own lies
    built: list[str] = []  # frozen files that the build made
    build_sources: dict[str, str] = {}  # hashes of what it is likely to read. They are not watched
    folders: list[str] = []  # the project's, that the campaign names

    @property
    def versions(self) -> dict[str, str]:
        """The version of each Python package, whichever folder holds it."""
        return {name: each for site in self.packages.values() for name, each in site.items()}


class Manifest(NamedTuple):
    """The hashes of a run's frozen files, with what its pilot observed."""

    files: dict[str, str]
    observed: Observed | None = None  # None in schema 1

    @classmethod
    def of(cls, files: object, observed: object) -> Self:
        if not isinstance(files, dict):
            raise DamagedError(f"{documents.SOURCES} is damaged: it is not an object")
        return cls(files, None if observed is None else parse(Observed, observed, documents.OBSERVED))

    @classmethod
    def read(cls, data: Path) -> Self:
        seen = data / documents.OBSERVED
        return cls.of(read_document(data / documents.SOURCES), read_document(seen) if seen.exists() else None)

    def used_files(self) -> "UsedFiles":
        """Return what `core` compares between a reproduction and its original."""
        from benchseal.core.reproduction_inputs import UsedFiles

        if (seen := self.observed) is None:
            return UsedFiles(frozen=self.files)
        return UsedFiles(
            frozen=self.files,
            watched=seen.watched,
            incidental=seen.incidental,
            build_sources=seen.build_sources,
            built=seen.built,
            packages=seen.versions,
            traced=True,
            has_gaps=bool(seen.unobserved),
        )

    def write(self, data: Path) -> None:
        if self.observed:
            write_json(data / documents.OBSERVED, self.observed.model_dump())
        write_json(data / documents.SOURCES, dict(sorted(self.files.items())))
