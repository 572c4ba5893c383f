"""The driver for Google Benchmark under CMake. Each slice is one process."""

import os
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from statistics import fmean

from benchseal.errors import OperationError
from benchseal.files import read_lines
from benchseal.kinds.suites.definitions import Definition, in_google_benchmark
from benchseal.kinds.suites.drivers.base import Benchmark, Driver, Launch, Length, Site, SkippedError, Slice
from benchseal.kinds.suites.drivers.binaries import is_program_with
from benchseal.readers import Source
from benchseal.readers.protocol import objects
from benchseal.text import SECONDS_PER

_SOURCES = (".cc", ".cpp", ".cxx", ".c++", ".cu", ".h", ".hh", ".hpp")
_INCLUDE = re.compile(r'\s*#\s*include\s*[<"]benchmark/benchmark\.h[">]')
# In a program that has the library in it, and in one that loads it.
_MARKS = (b"benchmark_list_tests", b"RegisterBenchmarkInternal")
_LIBRARY = re.compile(r".*\.(?:so(?:\.[0-9]+)*|dylib|dll|o|a)")
_SPECIAL = re.compile(r"[.^$*+?(){|\\[]")  # POSIX refuses to escape anything else, even ] and }
_MEMORY_ITERATIONS = 16  # the most in the run that a MemoryManager watches


class GoogleBenchmarkDriver(Driver):
    """Builds the CMake targets that link Google Benchmark, and runs whichever programs a build left."""

    title = "Google Benchmark"
    programs = ("cmake",)

    def detect(self, files: Sequence[Path]) -> Iterable[Path]:
        projects = {file.parent for file in files if file.name == "CMakeLists.txt"}
        # The library's own benchmarks are not the project's.
        copies = {file.parents[2] for file in files if file.match("include/benchmark/benchmark.h")}
        found: set[Path] = set()
        for file in files:
            if file.suffix in _SOURCES and copies.isdisjoint(file.parents):
                outermost = next((each for each in reversed(file.parents) if each in projects), None)
                if outermost and outermost not in found and any(map(_INCLUDE.match, read_lines(file))):
                    found.add(outermost)
        return sorted(found)

    def build(self, folder: Path, paths: Sequence[str]) -> Sequence[str]:
        return [sys.executable, "-I", "-m", f"{__package__}.cmake_build", *paths]

    def benchmarks(self, site: Site) -> Iterator[Benchmark]:
        programs = list(_programs(site.folder))
        program_names = Counter(program.name for program in programs)
        for program in programs:
            place = program.relative_to(site.folder).as_posix()
            label = program.stem if program_names[program.name] == 1 else place
            takes_count = "<integer>x" in site.run(Launch([str(program), "--help"]))  # from version 1.8
            printed = site.run(Launch([str(program), "--benchmark_list_tests", "--benchmark_filter=."]))
            for name in dict.fromkeys(filter(None, printed.splitlines())):
                address = {"program": place, "name": name, "length": "count" if takes_count else "time"}
                yield Benchmark(f"{label}:{name}", program, address)

    def definitions(self, folder: Path, path: PurePosixPath) -> Iterable[Definition]:
        return (
            in_google_benchmark(path, (folder / path).read_text("utf-8", "replace"))
            if path.suffix in _SOURCES
            else ()
        )

    def measure(self, site: Site, benchmark: Benchmark, length: Length) -> Slice:
        address, output = benchmark.address, site.scratch / "slice.json"
        output.unlink(missing_ok=True)
        amount = f"{length.iterations}x" if address["length"] == "count" else f"{length.seconds:.9f}"
        flags = {
            "filter": "^" + _SPECIAL.sub(r"\\\g<0>", address["name"]) + "$",
            "min_time": amount,
            "repetitions": 1,
            "out": output,
            "out_format": "json",
        }
        argv = [str(site.folder / address["program"]), *(f"--benchmark_{k}={v}" for k, v in flags.items())]
        # A first call may fill a table. Versions without this flag ignore the variable, and would refuse it.
        site.run(Launch(argv, env={"BENCHMARK_MIN_WARMUP_TIME": "1e-9"}))
        return _read_slice(output)

    def fewest_iterations(self, site: Site, benchmark: Benchmark, seen: Slice) -> int:
        """Make every slice count its allocations over the same number of iterations."""
        return 1 if seen.allocs is None else _MEMORY_ITERATIONS


def _programs(folder: Path) -> Iterator[Path]:
    """Yield the executables under `folder` that use Google Benchmark, however they were built."""
    for parent, folders, names in os.walk(folder):
        folders[:] = sorted(set(folders) - {".git", "CMakeFiles"})
        for path in (Path(parent, name) for name in sorted(names) if not _LIBRARY.fullmatch(name)):
            if not path.is_symlink() and os.access(path, os.X_OK) and is_program_with(path, *_MARKS):
                yield path


def _read_slice(output: Path) -> Slice:
    """Read a slice's JSON. A benchmark that sets its own repetitions has a row for each, or their mean."""
    records = Source(output).records() if output.exists() else []
    rows = [row for record in records for row in objects(record.get("benchmarks"))]
    for row in rows:
        if row.get("error_occurred"):
            raise OperationError(str(row.get("error_message")))
        if row.get("skipped"):
            raise SkippedError(str(row.get("skip_message")))
    runs = [row for row in rows if row.get("run_type") != "aggregate"]
    runs = runs or [row for row in rows if row.get("aggregate_name") == "mean"]
    if not runs:  # it is disabled, or its name is only a line that the program printed beside the list
        raise SkippedError("it gave no result")
    if len({row.get("family_index") for row in runs}) > 1:
        raise OperationError("several benchmarks have this name. Rename one")
    seconds = fmean(row["real_time"] * SECONDS_PER[row["time_unit"]] for row in runs)
    iterations = runs[0]["iterations"]
    allocs, allocated = runs[0].get("allocs_per_iter"), runs[0].get("total_allocated_bytes")
    return Slice(
        seconds,
        int(iterations),
        None if allocated is None else int(allocated // min(iterations, _MEMORY_ITERATIONS)),
        None if allocs is None else int(allocs),
    )
