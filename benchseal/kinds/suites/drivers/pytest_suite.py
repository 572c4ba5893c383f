"""The driver for pytest-benchmark and pytest-codspeed, over the worker of `benchseal pytest`."""

import re
import shutil
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

from benchseal.files import read_lines
from benchseal.kinds.functions import PROGRAM
from benchseal.kinds.suites.drivers.base import Benchmark, Driver, Launch, Length, Site, SkippedError, Slice
from benchseal.kinds.suites.drivers.garbage import iterations_spanning_collections

_SCRIPTS = Path(__file__).with_name("pytest_worker")
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg", "pytest.ini", "tox.ini")
_TEST_FILE = re.compile(r".*(?:test|bench).*\.py")
_TEST = re.compile(r"\bdef test\w*\([^)]*\b(?:codspeed_)?benchmark\b|\bmark\.(?:codspeed_)?benchmark\b")
_COMPILES = re.compile(
    r"ext[_-]modules|cythonize|Cython|maturin|mesonpy|scikit.build|setuptools.rust|mypyc|backend-path"
)


class PytestDriver(Driver):
    """Runs each slice in one pytest session a revision, in the Python on PATH."""

    title = "pytest-benchmark or pytest-codspeed"
    own_folders = (_SCRIPTS, PROGRAM.parent)
    build_is_optional = True

    def detect(self, files: Sequence[Path]) -> Iterable[Path]:
        projects = {file.parent for file in files if file.name in _PROJECT_FILES}
        found = set()
        for file in filter(_has_benchmarks, files):
            tops = (each for each in file.parents if each in projects or (each / ".git").exists())
            found.add(next(tops, file.parent))
        return sorted(found)

    def build(self, folder: Path, paths: Sequence[str]) -> Sequence[str] | None:
        """Build the project's compiled modules, if it has any. Pure Python runs as it is."""
        files = [each for each in (folder / "pyproject.toml", folder / "setup.py") if each.is_file()]
        if any(_COMPILES.search(line) for file in files for line in read_lines(file)):
            return [_python(), str(_SCRIPTS / "build.py")]
        return None

    def benchmarks(self, site: Site) -> Iterator[Benchmark]:
        for name, checksum in _ask(site)["tests"].items():
            yield Benchmark(name, source=str(checksum))

    def measure(self, site: Site, benchmark: Benchmark, length: Length) -> Slice:
        reply = _ask(site, test=benchmark.name, iterations=length.iterations)
        return Slice(reply["seconds"] / reply["calls"], reply["calls"])

    def fewest_iterations(self, site: Site, benchmark: Benchmark, seen: Slice) -> int:
        survey = _ask(site, test=benchmark.name, iterations=seen.iterations, survey=True)
        return iterations_spanning_collections(survey)


def _has_benchmarks(file: Path) -> bool:
    return bool(_TEST_FILE.fullmatch(file.name) and _TEST.search("\n".join(read_lines(file))))


def _python() -> str:
    return "python" if shutil.which("python") else "python3"


def _ask(site: Site, **request: object) -> dict[str, Any]:
    launch = Launch([_python(), str(_SCRIPTS / "serve.py"), str(PROGRAM.parent), *site.paths])
    reply = site.ask(launch, request)
    if "skipped" in reply:
        raise SkippedError(reply["skipped"])
    return reply
