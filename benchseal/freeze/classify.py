"""Deciding which of the files that the pilot touched are inputs of the run."""

import os
import stat
from collections.abc import Iterator
from functools import cache

from benchseal.config import shell
from benchseal.config.portable_paths import inside
from benchseal.config.project import Project
from benchseal.freeze import python_modules, variables
from benchseal.freeze.declared_inputs import DeclaredInputs
from benchseal.freeze.locate import SHARED_LIBRARY, ProgramSearch, find_by_name, locate
from benchseal.freeze.policy import Treatment, is_code, is_lock, is_weights, treatment_of
from benchseal.freeze.trace import Purpose, Trace
from benchseal.messages import Message
from benchseal.schemas.manifest import Lookups, Observed
from benchseal.text import count, some

_MOST_FILES = 50_000  # beyond those in `inputs`; each costs every phase a look
_MOST_FOLDERS = 100  # a command that lists more is walking a tree, not looking for modules


class Classifier:
    """Sorts a trace into `files`, each with its treatment, and `observed`, by which to find them again."""

    def __init__(self, project: Project, trace: Trace, declared: DeclaredInputs) -> None:
        self._project, self._trace, self._declared = project, trace, declared
        self._all = trace.merged()
        self._real_folder = cache(os.path.realpath)
        self._outputs, self._updatable = self._split_written()
        self._touched = set(map(self._real, self._all.touched))
        self._gaps = dict(self._trace.unobserved) | dict(self._never_run())
        self._unsteady: list[str] = []  # changed in the pilot, perhaps by an unobserved command: not frozen
        self._edited: list[str] = []  # changed in the pilot by something else, and frozen as they now are
        self.files: dict[str, tuple[str, Treatment]] = {}
        self.private: dict[str, str] = {}  # the paths of the inputs that may be credentials, by name
        lookups = self._lookups()
        self._places = project.places(find_by_name(project, lookups, declared).files)
        self.observed = self._describe_inputs(lookups)

    def warnings(self) -> Iterator[Message]:
        """Yield each warning about what could not be frozen."""
        if unseen := "; ".join(self.observed.unobserved):
            yield Message("not-observed", causes=unseen)
        if self._edited:
            yield Message("input-rewritten.pilot", files=some(self._edited))

    def _real(self, path: str) -> str:
        """Resolve the links to a file's folder, but not the file's own."""
        folder, name = os.path.split(path)
        return os.path.join(self._real_folder(folder), name)

    def _split_written(self) -> tuple[set[str], set[str]]:
        """Return the files that the commands changed, and those that they only opened for writing."""
        outputs, updatable = set(), set()
        for path in self._all.written | self._all.updatable:
            through_link = os.path.islink(path) and os.path.isfile(path)
            for each in [self._real(path), *([os.path.realpath(path)] if through_link else [])]:
                try:
                    changed = os.lstat(each).st_ctime_ns >= self._trace.began_ns
                except OSError:
                    changed = True
                if changed:
                    outputs.add(each)
                elif self._real(path) not in outputs:  # a new link leaves its target as it was
                    updatable.add(each)
        return outputs, updatable

    def is_output(self, path: str) -> bool:
        """Return whether the commands made or changed a file.

        A folder that was moved into place makes outputs of all that it holds.
        """
        path = self._real(os.path.abspath(path))
        while path not in self._outputs:
            if path == (path := os.path.dirname(path)):
                return False
        return True

    def _never_run(self) -> Iterator[tuple[str, list[Purpose]]]:
        """Yield the campaign's commands that the pilot did not run, with that as the reason."""
        missing = [
            Purpose(use.role, use.key, use.variant)
            for use in self._project.uses()
            if use.role not in ("build", "evidence")
            and (use.variant, use.role) not in self._trace.files
            and not (use.role == "measure" and self._pilot_stands_in())
        ]
        if missing:
            yield "it does not run in the pilot", missing

    def _pilot_stands_in(self) -> bool:
        """Whether a harness measures with the programs, modules and files that its pilot command used."""
        templates, scope = {use.role: use.template for use in self._project.uses()}, self._project.scope
        if "pilot" not in templates:
            return False
        pilot, measure = (
            [
                [scope.expand(word) for word in step if scope.resolves(word)]
                for step in shell.simple_commands(each)
            ]
            for each in (templates["pilot"], templates["measure"])
        )
        shared, cwd = {word for step in pilot for word in step}, self._project.cwd(None, scope)
        used = self._all.ran | self._all.read | self._all.updatable | self._all.written
        for step in measure:
            for place, word in enumerate(step):
                decides = not place or step[place - 1] in ("-m", "-c", "-e") or os.path.isfile(cwd / word)
                if decides and word not in shared and os.path.abspath(cwd / word) not in used:
                    return False
        return True

    def _lookups(self) -> dict[str, Lookups]:
        """Return the programs and libraries that each variant found by name.

        A program counts as found on PATH if it is what PATH gives for its name.
        """
        programs: dict[str, set[str]] = {}
        libraries: dict[str, set[str]] = {}
        for (variant, _), seen in self._trace.files.items():
            search = ProgramSearch(self._project, variant)
            programs.setdefault(variant or "", set()).update(
                name
                for path in seen.ran
                if (found := search.program(name := os.path.basename(path)))
                and self._real(found) == self._real(path)
            )
            names = map(os.path.basename, seen.read)
            libraries.setdefault(variant or "", set()).update(filter(SHARED_LIBRARY.fullmatch, names))
        unseen = {(each.variant, each.role) for purposes in self._gaps.values() for each in purposes}
        for use in self._project.uses():
            if (use.variant, use.role) in unseen:
                guessed = ProgramSearch(self._project, use.variant).guess(use.template)
                programs.setdefault(use.variant or "", set()).update(guessed.programs)
                libraries.setdefault(use.variant or "", set()).update(guessed.libraries)
        return {
            variant: Lookups(programs=self._public(names), libraries=self._public(libraries[variant]))
            for variant, names in programs.items()
        }

    def _public(self, names: set[str]) -> list[str]:
        """Return the names that hold no secret, sorted."""
        return sorted(name for name in names if self._project.masker.text(name) == name)

    def _describe_inputs(self, lookups: dict[str, Lookups]) -> Observed:
        """Fill `files`, and return the record by which later phases find them again."""
        seen, places, trace = self._all, self._places, self._trace
        asked = seen.ran | seen.read | seen.updatable | trace.snapshots
        declared = set(map(os.path.abspath, self._declared.files.values()))
        paths = {python_modules.source_of(path) for path in asked - declared if not trace.is_own(path)}
        present = {path for path in paths if os.path.isfile(path)} | (asked & declared)
        by_name = set(map(self._real, find_by_name(self._project, lookups, DeclaredInputs()).files.values()))
        wanted = {
            path
            for path in present - declared
            if (inside(path, places.root) and SHARED_LIBRARY.fullmatch(path))
            or self._real(path) not in by_name
        }
        modules = python_modules.top_level_names(present)
        draft = Observed(
            campaign_file=self._project.file and self._project.file.name,
            folder=self._project.masker.text(places.fixed_name(places.root)),
            files=sorted(places.name(path) for path in wanted if self._treatment(path)),
            lookups=lookups,
            absent=self._absent(paths - present, present),
            modules=self._public(modules),
            module_folders=self._module_folders(present) if modules else [],
        )
        self._keep(locate(self._project, draft, self._declared)[0])
        self.private = {name: path for name, (path, kind) in self.files.items() if kind == "private"}
        self.files = {name: each for name, each in self.files.items() if name not in self.private}
        draft = draft.model_copy(update={"files": [name for name in draft.files if name in self.files]})
        found = locate(self._project, draft, self._declared)[0]
        left_out = found.keys() - self.files.keys() - self._declared.files.keys()
        scripts = [path for path in present if self._is_own_script(path)]
        looked_up = variables.looked_up_in(scripts, self._project).difference(variables.WATCHED)
        packages = python_modules.packages_of(present)
        return draft.model_copy(
            update={
                "generated": self._generated(present),
                "touched": self._public(
                    {name for name, path in found.items() if path in seen.touched or self.is_output(path)}
                ),
                "left_out": self._public(left_out),
                "unobserved": self._unseen()
                + self._public({f"{name} changed in the pilot" for name in self._unsteady}),
                "packages": {
                    places.name(site): packages[site] for site in sorted(packages) if packages[site]
                },
                "variables": variables.watched_values(looked_up, self._project),
                "session": variables.watched_values(variables.WATCHED, self._project),
                "read_by": self._read_by(),
                "credential_files": self._public(set(map(places.name, trace.credential_files))),
            }
        )

    def _treatment(self, path: str) -> Treatment | None:
        """Return how the freeze treats a file, or None for an output or a file that is left out."""
        if self.is_output(path) or (os.path.islink(path) and self.is_output(os.path.realpath(path))):
            return None
        if path in self._declared.excluded or python_modules.in_standard_library(path):
            return None
        found = treatment_of(path, self._places, self._trace.named)
        if path in self._trace.snapshots:
            found = "frozen"
        if found == "frozen" and self._real(path) in self._updatable and path not in self._trace.named:
            if is_lock(path):
                return None
            if not (is_weights(path) or self._places.is_near(path)):
                return "watched"  # a later trial may use its right
        return found

    def _keep(self, located: dict[str, str]) -> None:
        """Put into `files` those of the located files that can be hashed and did not change in the pilot."""
        extra = {name: path for name, path in located.items() if name not in self._declared.files}
        for name, path in extra.items():
            try:
                status = os.stat(path)
            except OSError:
                continue
            if not (stat.S_ISREG(status.st_mode) and os.access(path, os.R_OK)) or self._trace.is_own(path):
                continue
            found = self._treatment(path) or ("incidental" if self._places.is_system(path) else None)
            recent = min(status.st_mtime_ns, status.st_ctime_ns) >= self._trace.began_ns
            if found and recent and self._real(path) not in self._touched:
                if found in ("frozen", "private") and not self._gaps:
                    self._edited.append(name)
                else:
                    self._unsteady += [name] if found == "frozen" else []
                    continue
            if found and self._project.masker.text(name) != name:
                self._gaps.setdefault("a file's name holds a secret", [])
            elif found:
                self.files[name] = (path, found)
        if len(self.files) > _MOST_FILES:
            self._gaps[f"the commands read {count(len(self.files), 'file')}, too many to freeze unasked"] = []
            self.files = {name: each for name, each in self.files.items() if is_code(each[0])}

    def _generated(self, used: set[str]) -> list[str]:
        """Name the files that the commands made and then used."""
        made = (path for path in used if self.is_output(path) and path not in self._declared.excluded)
        return self._public(
            {
                self._places.name(path)
                for path in made
                if treatment_of(path, self._places, self._trace.named) == "frozen"
            }
        )

    def _absent(self, missing: set[str], present: set[str]) -> list[str]:
        """Name the places where a program or a library was looked for before it was found."""
        found = {os.path.basename(path) for path in present}
        return self._public(
            {
                self._places.name(path)
                for path in missing
                if self._places.is_near(path) and not self.is_output(path)
                if (path in self._all.ran or SHARED_LIBRARY.fullmatch(path))
                and os.path.basename(path) in found
                if os.path.isdir(os.path.dirname(path)) and not python_modules.in_site_packages(path)
            }
        )

    def _module_folders(self, present: set[str]) -> list[str]:
        """Name the user's folders in which Python looked for modules."""
        folders = {
            folder
            for folder in self._all.listed
            if self._places.is_near(folder + os.sep) and os.path.isdir(folder)
            if not (
                python_modules.in_site_packages(folder) or python_modules.in_standard_library(folder + "/")
            )
            if not (self._trace.is_own(folder + os.sep) or os.path.exists(f"{folder}/__init__.py"))
        }
        if len(folders) > _MOST_FOLDERS:
            folders &= {os.path.dirname(path) for path in present if path.endswith(".py")}
        return self._public(set(map(self._places.name, folders)))

    def _is_own_script(self, path: str) -> bool:
        installed = python_modules.in_site_packages(path) or python_modules.in_standard_library(path)
        return self._places.is_near(path) and not installed and "/node_modules/" not in path and is_code(path)

    def _unseen(self) -> list[str]:
        """Describe each command that was not traced whole, and why."""
        reasons = [
            f"{some(list(dict.fromkeys(each.name for each in purposes)))}: {reason}" if purposes else reason
            for reason, purposes in self._gaps.items()
        ]
        return [self._project.masker.text(each) for each in reasons]

    def _read_by(self) -> dict[str, dict[str, list[str]]]:
        """Name the files that each variant's hooks read."""
        reads: dict[str, dict[str, list[str]]] = {}
        for (variant, role), paths in self._trace.hook_reads.items():
            names = {self._places.name(str(path)) for path in paths}
            reads.setdefault(variant or "", {})[role] = self._public(names)
        return reads
