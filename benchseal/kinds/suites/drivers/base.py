"""What a driver gives the suite's executor, and what the executor gives a driver.

A driver knows one tool and keeps no state. The executor chooses the slices, alternates the revisions,
swaps layouts in, traces the processes, applies time limits and writes the trials.
"""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path, PurePosixPath
from typing import Any, ClassVar, NamedTuple, Protocol

from benchseal.errors import OperationError
from benchseal.kinds.suites.definitions import Definition

WORKER_ADDRESS = "BENCHSEAL_SUITE_WORKER"  # "PORT TOKEN"; see `Site.ask`


class SkippedError(OperationError):
    """The benchmark skipped itself. Any other OperationError from a driver means that it is broken."""


class LaunchError(OperationError):
    """A process failed. `stdout` is what it had printed by then."""

    def __init__(self, message: str, stdout: str) -> None:
        super().__init__(message)
        self.stdout = stdout


@dataclass(frozen=True)
class Launch:
    """A process to start. It runs in the suite's folder unless `cwd` is given."""

    argv: Sequence[str]
    cwd: Path | None = None
    env: Mapping[str, str] = field(default_factory=dict)  # added to the variant's
    with_stderr: bool = False  # `Site.run` returns that too


@dataclass(frozen=True)
class Benchmark:
    """One benchmark of one revision."""

    name: str  # unique in the suite, and the same in every revision
    # The compiled program that runs it. Where both revisions' programs, and the files that they then read,
    # have the same bytes, it is `unchanged`. None for interpreted code.
    program: Path | None = None
    # Whatever else the driver needs in order to run it. It is stored, so paths count from `Site.folder`.
    address: Mapping[str, str] = field(default_factory=dict)
    source: str | None = None  # a hash of its own code, if the tool gives one. See also `Driver.definitions`
    # The file that a worker loads it from. Where all that the worker reads is the same, it is `unchanged`.
    script: Path | None = None


class Length(NamedTuple):
    """How long a slice should be. A tool that cannot be told a count of iterations uses `seconds`."""

    iterations: int
    seconds: float  # what that many iterations are expected to take
    allocated: int | None = None  # the bytes that each is expected to allocate, in the revision that has more


class Slice(NamedTuple):
    """The tool's own figures for one slice, each for one iteration, with set-up left out."""

    seconds: float
    iterations: int  # how many were timed
    bytes: int | None = None  # allocated, where the tool says
    allocs: int | None = None


class Site(Protocol):
    """One revision's built copy of the suite, and the means to start processes there."""

    @property
    def folder(self) -> Path:
        """The suite's folder in this revision's checkout."""

    @property
    def paths(self) -> Sequence[str]:
        """The files or folders to which the user narrowed the suite, from `folder`. Empty means all."""

    @property
    def scratch(self) -> Path:
        """A folder of this site's own, for a tool's output files. Nothing in it is frozen or kept."""

    @property
    def env(self) -> Mapping[str, str]:
        """The variables that its processes get."""

    def run(self, launch: Launch) -> str:
        """Run a process to its end and return its stdout. Raises LaunchError if it fails."""

    def ask(self, launch: Launch, request: Mapping[str, Any]) -> dict[str, Any]:
        """Send a request to a process that stays alive, and return its reply.

        This is for a tool whose start-up is dear, or whose JIT must stay warm. The first request starts the
        process, and an equal `launch` reaches it again. It must connect to 127.0.0.1 at the port in
        $BENCHSEAL_SUITE_WORKER, send the token and a newline, answer each line of JSON with one, and exit
        when the connection closes. It is suspended between requests, and may be replaced between any two.
        Raises OperationError if it dies, times out, or replies with {"error": "why"}.
        """


class Driver(ABC):
    """Finds, builds, lists and runs the suites of one tool."""

    title: ClassVar[str]  # for people, as in "go test -bench"
    programs: ClassVar[Sequence[str]] = ()  # that must be on PATH
    own_folders: ClassVar[Sequence[Path]] = ()  # of benchseal's code that its processes run
    listing_runs_benchmarks: ClassVar[bool] = False  # so that its trace shows all that they read
    build_is_optional: ClassVar[bool] = False  # a campaign's own `build` then takes its place
    shortest_slice: ClassVar[float] = 0.002  # seconds below which the tool's figure loses its meaning

    @abstractmethod
    def detect(self, files: Sequence[Path]) -> Iterable[Path]:
        """Yield the top folder of each of this tool's suites, such as a Go module that has benchmarks.

        `files` are all that git does not ignore in the user's repository, as absolute paths.
        """

    @abstractmethod
    def build(self, folder: Path, paths: Sequence[str]) -> Sequence[str] | None:
        """Return the command that prepares and builds a fresh checkout, or None if it needs none.

        `folder` is the suite in the user's own files, and `paths` are as in `Site`. The command runs in the
        same folder of each checkout, as a campaign's `build` does: it is cached, its links are repeated for
        layouts, and {here} in a word is the user's own folder.
        """

    @abstractmethod
    def benchmarks(self, site: Site) -> Iterable[Benchmark]:
        """List a built checkout's benchmarks, as cheaply as the tool allows, with broken ones included."""

    @abstractmethod
    def measure(self, site: Site, benchmark: Benchmark, length: Length) -> Slice:
        """Run one slice of one benchmark, and nothing else of the suite. A JIT must be warm before it."""

    def definitions(self, folder: Path, path: PurePosixPath) -> Iterable[Definition]:
        """Return the benchmarks' code in a file. One whose code differs fails the `input` check."""
        return ()

    def fewest_iterations(self, site: Site, benchmark: Benchmark, seen: Slice) -> int:
        """Return how many iterations a slice needs to pay its share of rare costs, such as collections.

        The pilot asks once for each revision, with a short slice that it has `seen`, and uses the largest.
        """
        return 1
