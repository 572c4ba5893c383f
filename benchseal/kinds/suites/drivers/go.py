"""The driver for `go test -bench`: one test program a package, and one process a slice."""

import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath

from benchseal.errors import OperationError
from benchseal.kinds.suites.definitions import Definition, in_go
from benchseal.kinds.suites.drivers.base import (
    Benchmark,
    Driver,
    Launch,
    LaunchError,
    Length,
    Site,
    SkippedError,
    Slice,
)

_BUILT = ".suite-build"  # in the module's folder, where `go list` does not look
_ANNOUNCED = re.compile(r"^Benchmark\S*$", re.MULTILINE)
_SKIPPED = re.compile(r"--- SKIP: (\S+)")
_RESULT = re.compile(r"(Benchmark\S*) *\t *(\d+)\t(.*)")
_HEAP = re.compile(r"\d+->\d+->(\d+) MB, (\d+) MB goal")
# A generous guess at what one collection costs, in seconds: so much, and so much for each live megabyte.
_COLLECTION, _PER_MEGABYTE = 0.0005, 0.002
_TOLERATED = 0.03  # the share of a figure that one collection more or less may make
_MOST_COLLECTIONS = 8
_TRACE = "gctrace=1"
# Go collects before it starts the timer, and spins until another thread has swept. On a busy machine that
# uses up its turn on the core, and so disturbs the slice. This setting avoids it, but changes what a
# collection costs, so it is only for slices that allocate too little to have one.
_COLLECT_AT_ONCE, _LITTLE_GARBAGE = "gcstoptheworld=2", 1 << 20


class GoDriver(Driver):
    """Runs a Go module's benchmarks, and names them like `parser.BenchmarkDecode`."""

    title = "go test -bench"
    programs = ("go",)
    listing_runs_benchmarks = True

    def detect(self, files: Sequence[Path]) -> Iterator[Path]:
        """Yield the modules that have a benchmark outside the folders that Go ignores."""
        modules = {path.parent for path in files if path.name == "go.mod"}
        for path in (path for path in files if path.name.endswith("_test.go")):
            module = next((folder for folder in path.parents if folder in modules), None)
            if module and not _is_ignored(path, module) and b"\nfunc Benchmark" in path.read_bytes():
                yield module

    def build(self, folder: Path, paths: Sequence[str]) -> list[str]:
        """Return the command that compiles each package's tests."""
        return [sys.executable, "-I", str(Path(__file__).with_name("_go_build.py")), _BUILT, *paths]

    def benchmarks(self, site: Site) -> Iterator[Benchmark]:
        """List the benchmarks by running each once, since only that shows its sub-benchmarks."""
        for program in sorted(filter(Path.is_file, (site.folder / _BUILT).rglob("*.test"))):
            package = program.parent.relative_to(site.folder / _BUILT).as_posix()
            prefix = "" if package == "." else f"{package}."
            for name in _list(site, program, package):
                yield Benchmark(prefix + name, program, {"package": package, "name": name})

    def definitions(self, folder: Path, path: PurePosixPath) -> Iterable[Definition]:
        return (
            in_go(path, (folder / path).read_text("utf-8", "replace"))
            if path.name.endswith("_test.go")
            else ()
        )

    def measure(self, site: Site, benchmark: Benchmark, length: Length) -> Slice:
        """Run a benchmark for a fixed number of iterations."""
        never_collects = (
            length.allocated is not None and length.allocated * length.iterations < _LITTLE_GARBAGE
        )
        name = benchmark.address["name"]
        output = _run_one(site, benchmark, length.iterations, _COLLECT_AT_ONCE if never_collects else None)
        for found in _RESULT.finditer(output):
            if name in _without_cpus(found[1]):
                words = found[3].split()
                figures = dict(zip(words[1::2], words[::2], strict=False))
                if "ns/op" not in figures:
                    raise SkippedError("It reports no time.")
                counts = (
                    round(float(figures[key])) if key in figures else None for key in ("B/op", "allocs/op")
                )
                return Slice(float(figures["ns/op"]) * 1e-9, int(found[2]), *counts)
        if _SKIPPED.search(output):
            raise SkippedError("It skipped itself.")
        raise OperationError(f"It gave no result. Its output ends:\n{output[-300:]}")

    def fewest_iterations(self, site: Site, benchmark: Benchmark, seen: Slice) -> int:
        """Return the iterations that allocate enough to pay their share of garbage collection.

        Go collects before it starts the timer, so a short slice would never pay for its garbage.
        """
        if not seen.bytes:
            return 1
        heaps = _HEAP.findall(_run_one(site, benchmark, seen.iterations, _TRACE))
        live, goal = (max((int(heap[place]) for heap in heaps), default=0) for place in (0, 1))
        between = max(goal - live, live, 1) * 2**20 / seen.bytes  # iterations from one collection to the next
        share = (_COLLECTION + _PER_MEGABYTE * live) / (between * seen.seconds)
        if share < _TOLERATED / 2:
            return 1
        return math.ceil(between * min(max(share / _TOLERATED, 1.5), _MOST_COLLECTIONS))


def _is_ignored(path: Path, module: Path) -> bool:
    parts = path.relative_to(module).parts
    return any(part.startswith((".", "_")) or part in ("testdata", "vendor") for part in parts)


def _without_cpus(name: str) -> tuple[str, str]:
    """Return the two names that a result may have had before Go added the number of CPUs, if it did."""
    return name, re.sub(r"-\d+$", "", name)


def _launch(site: Site, program: Path, package: str, pattern: str, iterations: int) -> Launch:
    flags = ["-test.run=^$", f"-test.bench={pattern}", f"-test.benchtime={iterations}x", "-test.benchmem"]
    return Launch([str(program), *flags, "-test.v"], site.folder / package)


def _run_one(site: Site, benchmark: Benchmark, iterations: int, debug: str | None) -> str:
    """Run one benchmark, with a setting added to GODEBUG, and return its output."""
    assert benchmark.program
    pattern = "/".join(f"^{re.escape(part)}$" for part in benchmark.address["name"].split("/"))
    launch = _launch(site, benchmark.program, benchmark.address["package"], pattern, iterations)
    env = {"GODEBUG": ",".join(filter(None, [site.env.get("GODEBUG"), debug]))} if debug else {}
    return site.run(Launch(launch.argv, launch.cwd, env, with_stderr=debug == _TRACE))


def _list(site: Site, program: Path, package: str) -> list[str]:
    """Return the names of a program's benchmarks. One that crashes must not hide those after it."""
    try:
        return _names_in(site.run(_launch(site, program, package, ".", 1)))
    except LaunchError:
        functions = _ANNOUNCED.findall(
            site.run(Launch([str(program), "-test.list=."], site.folder / package))
        )
    names = []
    for function in functions:
        try:
            names += _names_in(site.run(_launch(site, program, package, f"^{function}$", 1)))
        except LaunchError as error:
            names += _names_in(error.stdout) or [function]
    return names


def _names_in(output: str) -> list[str]:
    """Return the benchmarks that a verbose run began, less those that skipped or only hold others."""
    announced = list(dict.fromkeys(_ANNOUNCED.findall(output)))
    finished = {name for found in _RESULT.finditer(output) for name in _without_cpus(found[1])}
    left_out = {name[:place] for name in announced for place, letter in enumerate(name) if letter == "/"}
    left_out |= set(_SKIPPED.findall(output))
    return [name for name in announced if name in finished or name not in left_out]
