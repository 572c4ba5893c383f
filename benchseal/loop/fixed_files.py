"""The benchmark, inputs and checks that a loop fixes at its start, and noticing an edit to one of them.

The fairness checks compare only two checkouts, on the cases that are run. This also covers the files outside
the checkouts, which both versions share, each checkout's own copy of a check, and the held-out cases' data.
"""

import ast
import hashlib
import os
import re
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from pathlib import Path

from benchseal.config import shell
from benchseal.config.portable_paths import REVISION, inside
from benchseal.config.project import HOOKS, SETUP_HOOKS, Project
from benchseal.fairness.file_kinds import is_benchmark, is_manifest, is_program_file
from benchseal.freeze.hashes import Hashes
from benchseal.revisions import build_cache
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.store.run import Run

_DEFINITION = "::"  # between a Python file's name and one of its functions
_CHECK = re.compile(r"(^|[/_.-])(check|verify|validate)\w*([/_.-]|$)", re.IGNORECASE)
# The campaign's keys that name a Python function which makes the inputs or judges the answers.
_FUNCTION_KEYS = (("functions", "arguments"), ("functions", "reset"), ("answers", "compare"))


def find_fixed(run: Run, project: Project, top: Path) -> set[str]:
    """Return the paths of the benchmark's own files, from a run of one version of the repository at `top`."""
    ((variant, checkout),) = project.checkouts.items()
    manifest, places, build = Manifest.read(run.data), project.places(), build_cache.last_build(checkout)
    seen = manifest.observed or Observed()
    assert build is not None
    names = (seen.programs.get(name, name) for name in manifest.files if name not in seen.built)
    fixed = {path for name in names if not name.startswith(REVISION) if (path := places.locate(name))}
    hook_reads = {name for each in seen.read_by.get(variant, {}).values() for name in each}
    label, folder = f"{REVISION}{variant}:", checkout.revision.folder or "."
    used, by_hooks = (
        {name.removeprefix(label) for name in each if name.startswith(label)}
        for each in (manifest.files.keys() | hook_reads, hook_reads)
    )
    code = {name for name in used if is_program_file(str(checkout.top / name)) or is_manifest(name)}
    in_checkout = set() if "input" in project.campaign.accept else used - code
    in_checkout |= {
        name
        for name in (code & by_hooks).difference(build.read or ())
        if _is_test(os.path.relpath(name, folder))
    }
    in_checkout |= set(_scripts(project, (checkout.top, top), (*HOOKS, *SETUP_HOOKS, "evidence")))
    in_checkout -= set(_scripts(project, (checkout.top,), ("command",)))
    fixed |= {str(top / name) for name in in_checkout & build.tracked.keys()}
    return {*filter(os.path.isfile, fixed | set(build.read_from_user)), *_definitions(project)}


def _is_test(name: str) -> bool:
    """Whether code that a hook read is named like a test or a check, and so is not the code under test."""
    return is_benchmark(name) or bool(_CHECK.search(name))


def _scripts(project: Project, tops: Sequence[Path], roles: Collection[str]) -> Iterator[str]:
    """Yield what each step of these commands runs: the first file that it names, if that is under a top."""
    for use in (each for each in project.uses() if each.role in roles):
        cwd = project.cwd(use.variant, project.scope)
        for step in shell.simple_commands(use.template):
            paths = (os.path.normpath(cwd / project.scope.expand(word)) for word in step)
            if path := next(filter(os.path.isfile, paths), None):
                yield from (Path(path).relative_to(top).as_posix() for top in tops if inside(path, str(top)))


def _definitions(project: Project) -> Iterator[str]:
    """Yield the Python functions that make the inputs or judge the answers.

    Their file may also hold the code that is optimised, so it cannot be fixed as a whole.
    """
    document, root = project.campaign.whole(), project.root
    for table, key in _FUNCTION_KEYS:
        place, _, name = project.scope.expand((document.get(table) or {}).get(key) or "").rpartition(":")
        module = place.replace(".", "/")
        files = [place] if place.endswith(".py") else [f"{module}.py", f"{module}/__init__.py"]
        paths = (folder / file for folder in (root, root / "src") for file in files)
        if place and (path := next(filter(Path.is_file, paths), None)):
            yield f"{path}{_DEFINITION}{name}"


def _definition_digest(path: Path, name: str, subject: str) -> str | None:
    """Hash a function with the definitions of its file that it uses, apart from the one called `subject`.

    Comments and layout do not count. A file that does not parse is left for a run to report.
    """
    try:
        statements = ast.parse(path.read_bytes()).body
    except (SyntaxError, ValueError):
        return None
    except OSError:
        return ""
    defining: dict[str, list[ast.stmt]] = {}
    for each in statements:
        if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            defining.setdefault(each.name, []).append(each)
        else:
            for node in ast.walk(each):
                if isinstance(node, ast.Name) and isinstance(node.ctx, ast.Store):
                    defining.setdefault(node.id, []).append(each)
    used, waiting = {subject: ""}, [name.partition(".")[0]]
    while waiting:
        if (word := waiting.pop()) in defining and word not in used:
            used[word] = "".join(map(ast.unparse, defining[word]))
            waiting += [
                node.id for each in defining[word] for node in ast.walk(each) if isinstance(node, ast.Name)
            ]
    return hashlib.sha256(ascii(sorted(used.items())).encode()).hexdigest()


class FixedFiles:
    """Hashes a loop's fixed files. A large one is read again only once it has been written to."""

    def __init__(self, root: Path, top: Path, memory: Path, subject: str) -> None:
        """`subject` is the function that is optimised, if there is one. `top` is the repository's."""
        self._root, self._top, self._hashes = root, top, Hashes(memory)
        self._subject = subject.rpartition(":")[2].partition(".")[0]

    def record(self, paths: Iterable[str]) -> dict[str, str]:
        """Return the hashes by name. A name in the repository counts from the campaign's folder."""
        names = [
            os.path.relpath(each, self._root) if inside(each, str(self._top)) else each for each in paths
        ]
        return {name: digest for name, digest in sorted(self._digests(names).items()) if digest}

    def changed(self, fixed: Mapping[str, str]) -> list[str]:
        """Return the names whose content is no longer the recorded one."""
        now = self._digests(fixed)
        return [name for name, digest in fixed.items() if now.get(name, "") not in (digest, None)]

    def _digests(self, names: Iterable[str]) -> dict[str, str | None]:
        files, digests = {}, dict[str, str | None]()
        for name in names:
            file, _, function = name.partition(f".py{_DEFINITION}")
            if function:
                digests[name] = _definition_digest(self._root / f"{file}.py", function, self._subject)
            elif os.path.isfile(path := self._root / name):
                files[name] = str(path)
        return digests | self._hashes.of(files)
