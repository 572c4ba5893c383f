"""The driver for `cargo bench` with criterion. Each slice is one process."""

import json
import re
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from pathlib import Path, PurePosixPath

from benchseal.errors import OperationError
from benchseal.files import read_json, read_lines
from benchseal.kinds.suites.definitions import Definition, in_criterion
from benchseal.kinds.suites.drivers import criterion_build
from benchseal.kinds.suites.drivers.base import Benchmark, Driver, Launch, Length, Site, SkippedError, Slice
from benchseal.kinds.suites.drivers.binaries import is_program_with

_DEPENDENCY = re.compile(r"\s*(?:criterion\s*[=.]|\[.*dependencies\.criterion\])")
_WORKSPACE = re.compile(r"\s*\[workspace[].]")
_ID, _ITERATIONS = "BENCHSEAL_CRITERION_ID", "BENCHSEAL_CRITERION_ITERATIONS"  # see criterion_hook.rs


class CriterionDriver(Driver):
    """Runs the programs that `criterion_build` makes."""

    title = "cargo bench with criterion"
    programs = ("cargo",)

    def detect(self, files: Sequence[Path]) -> Iterable[Path]:
        manifests = {file.parent: list(read_lines(file)) for file in files if file.name == "Cargo.toml"}
        workspaces = {folder for folder, lines in manifests.items() if any(map(_WORKSPACE.match, lines))}
        users = (folder for folder, lines in manifests.items() if any(map(_DEPENDENCY.match, lines)))
        return sorted({next(filter(workspaces.__contains__, (own, *own.parents)), own) for own in users})

    def build(self, folder: Path, paths: Sequence[str]) -> Sequence[str]:
        return [sys.executable, "-I", "-m", criterion_build.__name__, *paths]

    def benchmarks(self, site: Site) -> Iterator[Benchmark]:
        for label, address in read_json(site.folder / criterion_build.PROGRAMS).items():
            program = site.folder / address["program"]
            if not is_program_with(program, _ITERATIONS.encode()):  # it uses another harness
                continue
            printed = _run(site, address, {_ID: ""})
            for name in dict.fromkeys(map(json.loads, re.findall(r"^benchseal-id (.*)", printed, re.M))):
                yield Benchmark(f"{label}:{name}", program, address | {"id": name})

    def definitions(self, folder: Path, path: PurePosixPath) -> Iterable[Definition]:
        return (
            in_criterion(path, (folder / path).read_text("utf-8", "replace")) if path.suffix == ".rs" else ()
        )

    def measure(self, site: Site, benchmark: Benchmark, length: Length) -> Slice:
        request = {_ID: benchmark.address["id"], _ITERATIONS: str(length.iterations)}
        printed = _run(site, benchmark.address, request)
        if not (found := re.search(r"^benchseal-slice (\S+) (.*)", printed, re.MULTILINE)):
            raise OperationError("the program ended before it came to this benchmark")
        if found[2] != "ns":
            raise SkippedError(f"it measures {found[2]}, and not time")
        return Slice(float(found[1]) / 1e9 / length.iterations, length.iterations)


def _run(site: Site, address: Mapping[str, str], request: dict[str, str]) -> str:
    """Run a program as cargo would, in its package's folder."""
    package = (site.folder / address["cwd"]).resolve()
    # Without CRITERION_HOME, criterion starts cargo to ask for the target folder.
    env = request | {"CARGO_MANIFEST_DIR": str(package), "CRITERION_HOME": str(site.scratch)}
    return site.run(Launch([str(site.folder / address["program"]), "--bench", "--noplot"], package, env))
