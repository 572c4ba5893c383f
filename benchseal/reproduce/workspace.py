"""The original's files in a fresh folder. Their names are a stranger's, so none may lead out of it."""

import contextlib
import hashlib
import os
import posixpath
import re
from collections.abc import Iterator
from pathlib import Path

from benchseal.bundle.project_files import SCRIPT, OwnFile, OwnFiles, is_fixed
from benchseal.bundle.sources import Sources
from benchseal.config import shell
from benchseal.config.campaign import Campaign
from benchseal.config.project import Project
from benchseal.core.relocation import spellings, strings
from benchseal.errors import InputError
from benchseal.folders import copy_file
from benchseal.freeze.declared_inputs import find_declared
from benchseal.freeze.hashes import SAMPLED, Hashes
from benchseal.freeze.provenance import COMPILED
from benchseal.process.executables import ELF_MAGIC
from benchseal.reproduce.local_repo import MOST_FILES, LocalRepository
from benchseal.schemas.git_objects import is_safe
from benchseal.schemas.manifest import LARGEST_BYTES
from benchseal.store.reader import RunReader

_HASHES = ".benchseal-hashes.json"
_MOST_LEVELS = 16
_MOST_COPIED_BYTES = 1 << 30  # beyond it, files are linked
_LONG_AGO = 10**9  # a time at which any build takes its products for stale
_UPWARDS = re.compile(r"(?:\.\./)+")
_MACHINE_CODE = (ELF_MAGIC, b"\xcf\xfa\xed\xfe", b"\xca\xfe\xba\xbe", b"MZ\x90\x00", b"\x00asm")
_COMPILED_CODE = re.compile(r"\.(so(\.[\d.]+)?|dylib|dll|exe|jar|class|wasm|node|ptx|cubin)$")


class Workspace:
    def __init__(self, own: OwnFiles[RunReader], fresh: Path, repo: Path | None, *, chosen: bool) -> None:
        """A `fresh` folder that was `chosen` is itself the highest of the project's."""
        self._own, self._fresh, contents = own, fresh, own.contents
        self._sources, self._hashes = Sources(contents), Hashes(fresh / _HASHES)
        subfolders = [each.folder for each in contents.info.revisions.values()]
        files = list(own)
        self.supply = LocalRepository(repo, files, [*subfolders, own.seen.folder]) if repo else None
        self._was = own.seen.folder or (self.supply.original_folder(own.text) if self.supply else "")
        levels = [
            len(each) // 3 for each in _UPWARDS.findall("\n".join([own.text, *(f.place for f in files)]))
        ]
        levels += [each.count("/") + 1 for each in subfolders if each]
        levels += [len(self.supply.base.relative_to(self.supply.top).parts)] if self.supply else []
        self._levels = min(max(levels, default=0), _MOST_LEVELS)
        self._files = [each._replace(place=self._near(each.place)) for each in files]
        self._as_exported = dict(zip(self._files, files, strict=True))
        names = [each if is_safe(each) and each != "~" else "_" for each in self._was.split("/")]
        highest, *below = (["_"] * _MOST_LEVELS + names)[-self._levels - 1 :]
        self.top = fresh if chosen else fresh / highest.lstrip(".").ljust(1, "_")
        self.root = self.top.joinpath(*below)
        self.moves: dict[str, str] = {}
        self.inputs: list[str] = []  # the names of those that the reproduction must be seen to use
        self.programs: list[Path] = []  # those of the user's that PATH led to
        self.packages: list[Path] = []  # the __init__.py of each of the user's
        self.problems: list[str] = []
        self.notes: list[str] = []
        self._copied = 0
        project = Project(contents.campaign, self.root, None, {})
        self.builds = "\n".join(strings([use.template for use in project.builds(None)]))  # in its own folder
        steps = (step for use in project.uses() for step in shell.simple_commands(use.template) if step)
        self._started = {posixpath.basename(project.scope.expand(step[0])) for step in steps}

    def _ancestry(self) -> Iterator[tuple[int, str]]:
        """The original's folder and those above it that have a counterpart here, each with its level."""
        was = self._was
        for level in range(self._levels + 1):
            if was not in ("", "/", "~") and not (level and was.startswith("/") and was.count("/") < 2):
                yield level, was
            was = posixpath.dirname(was)

    def _near(self, place: str) -> str:
        """A file of the project that was named by its full path counts from the project too."""
        place = posixpath.normpath(place)
        for level, folder in self._ancestry():
            for was in spellings(folder, self._own.seen.home):
                if place.startswith(f"{was}/"):
                    return "../" * level + place.removeprefix(f"{was}/")
        return place

    def _target(self, place: str) -> Path:
        if "\\" in place:
            raise InputError(
                f"The bundle names {place!r}, a path of Windows, which reproduce cannot lay out. "
                "Run its campaign file in a copy of the project instead."
            )
        up = found[0] if (found := _UPWARDS.match(place)) else ""
        rest = place.removeprefix("/" if is_fixed(place) else up)
        if len(up) // 3 > self._levels or not is_safe(rest):
            raise InputError(f"The bundle names a file {place!r}, which would lie outside the fresh folder.")
        if is_fixed(place):
            return self._fresh / ".outside" / rest.replace("~", "home-folder", place.startswith("~"))
        return (self.root.parents[len(up) // 3 - 1] if up else self.root) / rest

    def lay_out(self) -> None:
        self.root.mkdir(parents=True, exist_ok=True)
        for level, was in self._ancestry():
            self._move(was, (self.root, *self.root.parents)[level])
        for folder in self._own.seen.folders:
            with contextlib.suppress(InputError):  # one that lies further off keeps its path
                self._target(posixpath.normpath(folder)).mkdir(parents=True, exist_ok=True)
        outside: dict[str | None, list[OwnFile]] = {}
        for each in (each for each in self._files if each.role != "built"):
            if is_fixed(each.place):
                outside.setdefault(self._own.spelled_as(each.place), []).append(each)
            else:
                self._lay(each)
        for spelled, files in outside.items():
            self._lay_outside(spelled, files)
        for head in (self._target(each.place) for each in self._files if each.place.upper().endswith("HEAD")):
            if any((head.parent / name).exists() for name in ("objects", "commondir")):
                raise InputError(  # a shell's prompt alone may run git there, which obeys its settings
                    f"The bundle's files make {head.parent.name} a git folder, which may run commands."
                )
        if self.supply:
            self._add_the_rest(self.supply)
        (self._fresh / _HASHES).unlink(missing_ok=True)

    def _move(self, was: str, now: Path) -> None:
        self.moves |= dict.fromkeys(spellings(was, self._own.seen.home), now.as_posix())

    def _lay_outside(self, spelled: str | None, files: list[OwnFile]) -> None:
        """A path that no command spells out cannot be changed, unless it is `import` that finds it."""
        for each in files:
            package = f"{posixpath.dirname(each.name)}/__init__.py"
            if not spelled and self._matches(Path(each.place).expanduser(), each):
                self.inputs.append(each.name)
            elif spelled or (each.name.endswith(".py") and package in self._own.manifest.files):
                self._lay(each)
            else:
                self.problems.append(
                    f"{each.name} (sha256 {each.digest}) must lie at that very path, which no command names. "
                    "Put it there; an archive with sources has it under sources/files"
                )
        if spelled:
            self._move(spelled, self._target(spelled))

    def _matches(self, path: Path, each: OwnFile) -> bool:
        sampled = [each.name] if each.digest.startswith(SAMPLED) else []
        readable = os.path.isfile(path) and os.access(path, os.R_OK)
        return readable and self._hashes.of({each.name: str(path)}, sampled).get(each.name) == each.digest

    def _at_its_place(self, each: OwnFile) -> Path | None:
        if is_fixed(each.place):
            path = Path(each.place).expanduser()
        else:
            path = self.supply.base / each.place if self.supply else self._fresh
        return path if os.path.isfile(path) else None

    def _found(self, each: OwnFile) -> Path | None:
        """The file itself, at its place or anywhere in the reader's copy."""
        candidates = [self._at_its_place(each), *(self.supply.named(each.place) if self.supply else ())]
        return next((path for path in candidates if path and self._matches(path, each)), None)

    def _lay(self, each: OwnFile) -> None:
        target, data = self._target(each.place), self._sources.file(self._as_exported[each])
        target.parent.mkdir(parents=True, exist_ok=True)
        if data is not None and hashlib.sha256(data).hexdigest() == each.digest:
            if not os.path.lexists(target):
                target.write_bytes(data)
            if each.name in self._sources.index.executable and not target.is_symlink():
                target.chmod(0o755)
        elif found := self._found(each):
            self._copy(found, target)
        elif not self._do_without(each, target):
            return
        if _is_machine_code(target):
            if not target.is_symlink():
                os.utime(target, (_LONG_AGO, _LONG_AGO))
        elif each.role in ("input", "watched"):
            self.inputs.append(each.name)
            if not self._matches(target, each):
                self.problems.append(f"{each.name} would lie in the place of another of the run's files")
        if target.name == "__init__.py":
            self.packages.append(target)
        if each.name.startswith("executable:") and "/" not in each.name:
            self.programs.append(target.parent)

    def _do_without(self, each: OwnFile, target: Path) -> bool:
        """The file itself is not to be had. Returns whether a program of another build stands in for it."""
        other = self._at_its_place(each)
        name, why = posixpath.basename(each.place), self._sources.index.left_out.get(each.name)
        if other and _is_machine_code(other):
            self._copy(other, target)
            self.notes.append(f"{each.name} is another build than the original's: {other}")
            return True
        # Schema 1 does not say what its build made, and no schema what a build found up to date.
        is_program = not other and (name in self._started or bool(_COMPILED_CODE.search(name)))
        made = not self._own.manifest.observed and name in self.builds and not COMPILED.fullmatch(name)
        if each.role == "campaign":
            if other:
                self.notes.append(f"{other} is not the campaign that was frozen, which is used instead")
        elif self.builds and each.role == "input" and (is_program or made) and not SCRIPT.fullmatch(name):
            self.notes.append(f"{each.name} is left to the build")
            self.inputs += [] if is_program else [each.name]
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
        if os.path.lexists(target):
            return
        length = source.stat().st_size if source.is_file() else None
        if length is None or (length > LARGEST_BYTES and self._copied + length > _MOST_COPIED_BYTES):
            target.symlink_to(source.resolve())
        else:
            copy_file(source, target)
            self._copied += length

    def _add_the_rest(self, supply: LocalRepository) -> None:
        """What the freeze does not know of, such as a module that schema 1 never saw imported."""
        if len(files := supply.project_files()) > MOST_FILES:
            self.notes.append(
                f"{supply.top} has over {MOST_FILES:,} files, so only the frozen ones were copied"
            )
            return
        own, campaign = {self._target(each.place) for each in self._files}, self._own.contents.campaign
        # A further file that `inputs` matches would become an input that the original did not have.
        asking = Campaign(name=campaign.name, inputs=campaign.inputs, vars=campaign.vars)
        matched = set(
            map(
                os.path.abspath,
                find_declared(Project(asking, supply.base, None, {}), built=False).files.values(),
            )
        )
        for path in (path for path in files if os.path.exists(path) and str(path) not in matched):
            place = Path(os.path.relpath(path, supply.base)).as_posix()
            if (target := self._target(place)) not in own and not path.is_relative_to(self._fresh):
                target.parent.mkdir(parents=True, exist_ok=True)
                self._copy(path, target)
                if _is_machine_code(target) and not target.is_symlink():
                    os.utime(target, (_LONG_AGO, _LONG_AGO))


def _is_machine_code(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        head = stream.read(4)
    return head in _MACHINE_CODE or (head == b"PK\x03\x04" and path.suffix == ".jar")
