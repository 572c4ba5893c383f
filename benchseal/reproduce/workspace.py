"""Restoring the original run's files in a new folder.

Their names are untrusted, so none may lead out of it.
"""

import contextlib
import hashlib
import os
import posixpath
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from benchseal.bundle.project_files import SCRIPT, ProjectFile, ProjectFiles, is_absolute_or_home
from benchseal.bundle.sources import BundledSources
from benchseal.config import shell
from benchseal.config.campaign import Campaign
from benchseal.config.project import Project
from benchseal.core.json_values import strings
from benchseal.core.relocation import spellings
from benchseal.errors import InputError
from benchseal.folders import copy_file
from benchseal.freeze.declared_inputs import find_declared
from benchseal.freeze.hashes import SAMPLED, Hashes
from benchseal.freeze.provenance import COMPILED
from benchseal.process.executables import ELF_MAGIC
from benchseal.reproduce.local_repo import MAX_FILES, LocalRepository
from benchseal.schemas.git_objects import is_safe
from benchseal.schemas.manifest import LARGEST_BYTES
from benchseal.store.reader import RunReader

_HASH_CACHE_NAME = ".benchseal-hashes.json"
_MAX_LEVELS = 16
_MAX_COPIED_BYTES = 1 << 30  # beyond it, files are linked
LONG_AGO = 10**9  # a modification time so old that any build treats the file as stale
_UPWARDS = re.compile(r"(?:\.\./)+")
_MACHINE_CODE = (ELF_MAGIC, b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ\x90\x00", b"\x00asm")
_COMPILED_CODE = re.compile(r"\.(so(\.[\d.]+)?|dylib|dll|exe|jar|class|wasm|node|ptx|cubin)$")


class Workspace:
    """The folder in which a reproduction runs, and what was learned while filling it.

    `root` stands for the original's campaign folder, and `top` for the highest folder of its project. `moves`
    maps the original's paths to this machine's. Any entry in `problems` prevents the run.
    """

    def __init__(
        self, original: ProjectFiles[RunReader], fresh: Path, repo: Path | None, *, chosen: bool
    ) -> None:
        """Plan the folders under `fresh`. If the user has `chosen` it, it is itself the project's top."""
        self._original, self._fresh, reader = original, fresh, original.reader
        self._sources, self._hashes = BundledSources(reader), Hashes(fresh / _HASH_CACHE_NAME)
        subfolders = [each.folder for each in reader.info.revisions.values()]
        files = list(original)
        self.local_repo = (
            LocalRepository(repo, files, [*subfolders, original.observed.folder]) if repo else None
        )
        self._original_folder = original.observed.folder or (
            self.local_repo.original_folder(original.text) if self.local_repo else ""
        )
        levels = [
            len(each) // 3
            for each in _UPWARDS.findall("\n".join([original.text, *(f.stored_path for f in files)]))
        ]
        levels += [each.count("/") + 1 for each in subfolders if each]
        levels += (
            [len(self.local_repo.base.relative_to(self.local_repo.top).parts)] if self.local_repo else []
        )
        self._levels = min(max(levels, default=0), _MAX_LEVELS)
        self._files = [
            each._replace(stored_path=self._relative_to_project(each.stored_path)) for each in files
        ]
        self._as_exported = dict(zip(self._files, files, strict=True))
        names = [each if is_safe(each) and each != "~" else "_" for each in self._original_folder.split("/")]
        highest, *below = (["_"] * _MAX_LEVELS + names)[-self._levels - 1 :]
        self.top = fresh if chosen else fresh / highest.lstrip(".").ljust(1, "_")
        self.root = self.top.joinpath(*below)
        self.moves: dict[str, str] = {}
        self.inputs: list[str] = []  # names of the files that the reproduction must be seen to use
        self.programs: list[Path] = []  # folders of the project's programs that were found through PATH
        self.packages: list[Path] = []  # the __init__.py of each of the project's packages
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._copied_bytes = 0
        project = Project(reader.campaign, self.root, None, {})
        self.builds = "\n".join(strings([use.template for use in project.builds(None)]))  # in its own folder
        steps = (step for use in project.uses() for step in shell.simple_commands(use.template) if step)
        self._started_programs = {posixpath.basename(project.scope.expand(step[0])) for step in steps}

    def _original_ancestors(self) -> Iterator[tuple[int, str]]:
        """Yield the level and path of the original's folder, and of its parents that are recreated here."""
        original_path = self._original_folder
        for level in range(self._levels + 1):
            if original_path not in ("", "/", "~") and not (
                level and original_path.startswith("/") and original_path.count("/") < 2
            ):
                yield level, original_path
            original_path = posixpath.dirname(original_path)

    def _relative_to_project(self, stored_path: str) -> str:
        """Make a path relative to the project, if it is the absolute path of a file in it."""
        stored_path = posixpath.normpath(stored_path)
        for level, folder in self._original_ancestors():
            for original_path in spellings(folder, self._original.observed.home):
                if stored_path.startswith(f"{original_path}/"):
                    return "../" * level + stored_path.removeprefix(f"{original_path}/")
        return stored_path

    def _target(self, stored_path: str) -> Path:
        """Return where a file belongs in the workspace. Raises InputError if that would be outside it."""
        if "\\" in stored_path:
            raise InputError(
                f"The bundle names {stored_path!r}, a path of Windows, which reproduce cannot lay out. "
                "Run its campaign file in a copy of the project instead."
            )
        up = found[0] if (found := _UPWARDS.match(stored_path)) else ""
        rest = stored_path.removeprefix("/" if is_absolute_or_home(stored_path) else up)
        if len(up) // 3 > self._levels or not is_safe(rest):
            raise InputError(
                f"The bundle names a file {stored_path!r}, which would lie outside the fresh folder."
            )
        if is_absolute_or_home(stored_path):
            if stored_path.startswith("~"):
                rest = rest.replace("~", "home-folder", 1)
            return self._fresh / ".outside" / rest
        return (self.root.parents[len(up) // 3 - 1] if up else self.root) / rest

    def restore_files(self) -> None:
        """Restore the run's files, from the bundle's sources or the user's copy, checking their hashes."""
        self.root.mkdir(parents=True, exist_ok=True)
        for level, original_path in self._original_ancestors():
            self._record_move(original_path, (self.root, *self.root.parents)[level])
        for folder in self._original.observed.folders:
            with contextlib.suppress(InputError):  # one that lies further off keeps its path
                self._target(posixpath.normpath(folder)).mkdir(parents=True, exist_ok=True)
        outside: dict[str | None, list[ProjectFile]] = {}
        for each in (each for each in self._files if each.role != "built"):
            if is_absolute_or_home(each.stored_path):
                outside.setdefault(self._original.spelled_as(each.stored_path), []).append(each)
            else:
                self._restore_file(each)
        for spelled, files in outside.items():
            self._restore_outside_files(spelled, files)
        refuse_git_folders(
            self._target(each.stored_path)
            for each in self._files
            if each.stored_path.upper().endswith("HEAD")
        )
        if self.local_repo:
            self._copy_remaining_files(self.local_repo)
        (self._fresh / _HASH_CACHE_NAME).unlink(missing_ok=True)

    def _record_move(self, original_path: str, now: Path) -> None:
        self.moves |= dict.fromkeys(spellings(original_path, self._original.observed.home), now.as_posix())

    def _restore_outside_files(self, spelled: str | None, files: list[ProjectFile]) -> None:
        """Restore files from outside the project, which commands refer to as `spelled`.

        A path that no command spells out cannot be changed, unless it is `import` that finds the file.
        """
        for each in files:
            package = f"{posixpath.dirname(each.name)}/__init__.py"
            if not spelled and self._matches(Path(each.stored_path).expanduser(), each):
                self.inputs.append(each.name)
            elif spelled or (each.name.endswith(".py") and package in self._original.manifest.files):
                self._restore_file(each)
            else:
                self.problems.append(
                    f"{each.name} (sha256 {each.digest}) must lie at that very path, which no command names. "
                    "Put it there; an archive with sources has it under sources/files"
                )
        if spelled:
            self._record_move(spelled, self._target(spelled))

    def _matches(self, path: Path, each: ProjectFile) -> bool:
        sampled = [each.name] if each.digest.startswith(SAMPLED) else []
        readable = os.path.isfile(path) and os.access(path, os.R_OK)
        return readable and self._hashes.of({each.name: str(path)}, sampled).get(each.name) == each.digest

    def _file_at_same_path(self, each: ProjectFile) -> Path | None:
        if is_absolute_or_home(each.stored_path):
            path = Path(each.stored_path).expanduser()
        else:
            path = self.local_repo.base / each.stored_path if self.local_repo else self._fresh
        return path if os.path.isfile(path) else None

    def _find_matching_file(self, each: ProjectFile) -> Path | None:
        """Find a file with the frozen hash, at the same path or anywhere in the user's copy."""
        candidates = [
            self._file_at_same_path(each),
            *(self.local_repo.named(each.stored_path) if self.local_repo else ()),
        ]
        return next((path for path in candidates if path and self._matches(path, each)), None)

    def _restore_file(self, each: ProjectFile) -> None:
        target, data = self._target(each.stored_path), self._sources.file(self._as_exported[each])
        target.parent.mkdir(parents=True, exist_ok=True)
        if data is not None and hashlib.sha256(data).hexdigest() == each.digest:
            if not os.path.lexists(target):
                target.write_bytes(data)
            if each.name in self._sources.index.executable and not target.is_symlink():
                target.chmod(0o755)
        elif found := self._find_matching_file(each):
            self._copy(found, target)
        elif not self._handle_missing(each, target):
            return
        if is_machine_code(target):
            if not target.is_symlink():
                os.utime(target, (LONG_AGO, LONG_AGO))
        elif each.role in ("input", "watched"):
            self.inputs.append(each.name)
            if not self._matches(target, each):
                self.problems.append(f"{each.name} would lie in the place of another of the run's files")
        if target.name == "__init__.py":
            self.packages.append(target)
        if each.name.startswith("executable:") and "/" not in each.name:
            self.programs.append(target.parent)

    def _handle_missing(self, each: ProjectFile, target: Path) -> bool:
        """Add a note or problem for a file that was not found.

        Return whether another build of the same program was copied in its place.
        """
        other = self._file_at_same_path(each)
        name, why = posixpath.basename(each.stored_path), self._sources.index.left_out.get(each.name)
        if other and is_machine_code(other):
            self._copy(other, target)
            self.notes.append(f"{each.name} is another build than the original's: {other}")
            return True
        # Schema 1 does not say what its build made, and no schema what a build found up to date.
        is_program = not other and (name in self._started_programs or bool(_COMPILED_CODE.search(name)))
        made = not self._original.manifest.observed and name in self.builds and not COMPILED.fullmatch(name)
        if each.role == "campaign":
            if other:
                self.notes.append(f"{other} is not the campaign that was frozen, which is used instead")
        elif self.builds and each.role == "input" and (is_program or made) and not SCRIPT.fullmatch(name):
            self.notes.append(f"{each.name} is left to the build")
            if not is_program:
                self.inputs.append(each.name)
        elif other:
            self.problems.append(f"{each.name} is different: {other} does not have its sha256 {each.digest}")
        elif each.role == "build" and why:
            self.notes.append(f"{each.name}, which the build may need, is missing: {why}")
        else:
            self.problems.append(
                f"{each.name} is missing (sha256 {each.digest})"
                + (f". It was left out: {why}" if why else "")
            )
        return False

    def _copy(self, source: Path, target: Path) -> None:
        """Copy a file unless `target` exists. Folders, and large files beyond the limit, are symlinked."""
        if os.path.lexists(target):
            return
        length = source.stat().st_size if source.is_file() else None
        if length is None or (length > LARGEST_BYTES and self._copied_bytes + length > _MAX_COPIED_BYTES):
            target.symlink_to(source.resolve())
        else:
            copy_file(source, target)
            self._copied_bytes += length

    def _copy_remaining_files(self, local_repo: LocalRepository) -> None:
        """Copy the project's unfrozen files, such as a module that schema 1 never saw imported."""
        if len(files := local_repo.project_files()) > MAX_FILES:
            self.notes.append(
                f"{local_repo.top} has over {MAX_FILES:,} files, so only the frozen ones were copied"
            )
            return
        frozen_targets, campaign = (
            {self._target(each.stored_path) for each in self._files},
            self._original.reader.campaign,
        )
        # A further file that `inputs` matches would become an input that the original did not have.
        inputs_only = Campaign(name=campaign.name, inputs=campaign.inputs, vars=campaign.vars)
        matched = set(
            map(
                os.path.abspath,
                find_declared(Project(inputs_only, local_repo.base, None, {}), built=False).files.values(),
            )
        )
        for path in (path for path in files if os.path.exists(path) and str(path) not in matched):
            stored_path = Path(os.path.relpath(path, local_repo.base)).as_posix()
            if (target := self._target(stored_path)) not in frozen_targets and not path.is_relative_to(
                self._fresh
            ):
                target.parent.mkdir(parents=True, exist_ok=True)
                self._copy(path, target)
                if is_machine_code(target) and not target.is_symlink():
                    os.utime(target, (LONG_AGO, LONG_AGO))


def refuse_git_folders(files: Iterable[Path]) -> None:
    """Raise InputError if these files make a git folder. A shell's prompt alone may run git there."""
    for head in (path for path in files if path.name.upper().endswith("HEAD")):
        if any((head.parent / name).exists() for name in ("objects", "commondir")):
            raise InputError(
                f"The bundle's files make {head.parent.name} a git folder, which may run commands."
            )


def is_machine_code(path: Path) -> bool:
    """Whether a file is a compiled program or library."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        head = stream.read(4)
    return head in _MACHINE_CODE or (head == b"PK\x03\x04" and path.suffix == ".jar")
