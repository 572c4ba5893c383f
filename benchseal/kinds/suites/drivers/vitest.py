"""The driver for vitest's `bench`. Node processes stay alive between slices, so that their JIT stays warm."""

import json
import re
import shlex
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path, PurePosixPath
from typing import Any

from benchseal.files import open_text, read_lines
from benchseal.kinds.suites.definitions import Definition, in_vitest
from benchseal.kinds.suites.drivers.base import Benchmark, Driver, Launch, Length, Site, Slice
from benchseal.kinds.suites.drivers.garbage import iterations_spanning_collections

_WORKER = Path(__file__).with_name("vitest_worker")
_BENCHMARK_FILE = re.compile(r".*\.bench(?:mark)?\.[cm]?[jt]sx?")
_SCRIPT = re.compile(r"\.[cm]?[jt]sx?")
_USES_VITEST = re.compile(r"""["']vitest["']""")
_RUNS_BENCH = re.compile(r"\bvitest(?: --?[\w-]+)* bench\b")  # in a script
# A lock file, and the command that installs exactly what it lists.
_INSTALLERS = {
    "pnpm-lock.yaml": ("pnpm", "install", "--frozen-lockfile", "--prefer-offline"),
    "yarn.lock": ("yarn", "install", "--frozen-lockfile"),
    "bun.lock": ("bun", "install", "--frozen-lockfile"),
    "bun.lockb": ("bun", "install", "--frozen-lockfile"),
}
# It keeps to package-lock.json, and unlike `npm ci` also serves a revision that has none.
_NPM = ("npm", "install", "--no-save", "--no-audit", "--no-fund", "--prefer-offline")


class VitestDriver(Driver):
    """Runs each slice in the project's own vitest and tinybench, with its configuration and transforms."""

    title = "vitest bench"
    programs = ("node",)
    own_folders = (_WORKER,)
    build_is_optional = True
    shortest_slice = 0.01  # a process that has been suspended starts with cold caches

    def detect(self, files: Sequence[Path]) -> Iterable[Path]:
        packages = {file.parent for file in files if file.name == "package.json"}
        found = {folder for folder in packages if _RUNS_BENCH.search(_manifest_text(folder))}
        for file in files:
            if _BENCHMARK_FILE.fullmatch(file.name):
                around = [folder for folder in file.parents if folder in packages]
                found.update([each for each in around if _USES_VITEST.search(_manifest_text(each))][:1])
        return sorted(each for each in found if "node_modules" not in each.parts)

    def build(self, folder: Path, paths: Sequence[str]) -> Sequence[str]:
        """Install each revision's own dependencies, and run the `build` script, which they may import."""
        top = _workspace_of(folder)
        install = next((words for lock, words in _INSTALLERS.items() if (top / lock).exists()), _NPM)
        up = "/".join([".."] * len(folder.relative_to(top).parts))
        steps = [*([f"cd {up}"] if up else []), shlex.join(install)]
        if install[0] == "yarn":  # from version 2 it would make no node_modules, which plain node needs
            steps.insert(0, "export YARN_NODE_LINKER=node-modules")
        if _has_build_script(top):
            steps.append(f"{install[0]} run build")
        elif _has_build_script(folder):
            steps += [shlex.join(["cd", folder.relative_to(top).as_posix()]), f"{install[0]} run build"]
        return ["sh", "-c", " && ".join(steps)]

    def benchmarks(self, site: Site) -> Iterator[Benchmark]:
        listing = site.scratch / "vitest-benchmarks.jsonl"
        listing.write_bytes(b"")
        site.run(_launch({"list": str(listing), "filters": list(site.paths)}))
        rows = [json.loads(line) for line in read_lines(listing)]
        # A failed test is listed by itself only if it failed before its first benchmark.
        reached = {row.get("test") for row in rows if not row.get("failed")}
        uses: Counter[str] = Counter()
        for row in sorted(rows, key=lambda each: (each["project"], each["file"])):
            if row.get("failed") and row["test"] in reached:
                continue
            project = re.sub(r"^bench$| \(bench\)$", "", row["project"])  # version 5 adds that
            name = " > ".join(filter(None, [project, row["file"], *row["titles"]]))
            uses[name] += 1
            address = {key: str(row.get(key, "")) for key in ("project", "file", "test", "call", "index")}
            name = name if uses[name] == 1 else f"{name} #{uses[name]}"
            yield Benchmark(name, address=address, script=site.folder / row["file"])

    def definitions(self, folder: Path, path: PurePosixPath) -> Iterable[Definition]:
        return (
            in_vitest(path, (folder / path).read_text("utf-8", "replace"))
            if _SCRIPT.fullmatch(path.suffix)
            else ()
        )

    def measure(self, site: Site, benchmark: Benchmark, length: Length) -> Slice:
        reply = _ask(site, benchmark, iterations=length.iterations)
        return Slice(reply["seconds"], reply["iterations"])

    def fewest_iterations(self, site: Site, benchmark: Benchmark, seen: Slice) -> int:
        return iterations_spanning_collections(_ask(site, benchmark, iterations=seen.iterations, survey=True))


def _launch(job: dict[str, Any]) -> Launch:
    return Launch(["node", str(_WORKER / "main.mjs"), json.dumps(job)])


def _ask(site: Site, benchmark: Benchmark, **request: object) -> dict[str, Any]:
    process = dict(benchmark.address)
    index = int(process.pop("index") or 0)
    return site.ask(_launch(process), {"index": index, **request})


def _manifest_text(folder: Path) -> str:
    try:
        with open_text(folder / "package.json") as stream:
            return stream.read()
    except OSError:
        return ""


def _has_build_script(folder: Path) -> bool:
    try:
        return "build" in json.loads(_manifest_text(folder))["scripts"]
    except (ValueError, KeyError, TypeError):  # the installer reports a damaged file
        return False


def _workspace_of(folder: Path) -> Path:
    """Return the nearest folder of the repository with a lock file or a list of workspaces, or `folder`."""
    for each in (folder, *folder.parents):
        locks = (each / name for name in (*_INSTALLERS, "package-lock.json"))
        if any(map(Path.exists, locks)) or '"workspaces"' in _manifest_text(each):
            return each
        if (each / ".git").exists():
            break
    return folder
