"""Tracing the first run of each command, to learn which files it really uses."""

import itertools
import os
import re
import time
from collections.abc import Callable, Hashable, Iterable, Mapping, Sequence
from pathlib import Path

from benchseal.config.portable_paths import PortablePaths, inside
from benchseal.config.project import HOOKS, Project
from benchseal.freeze import python_modules
from benchseal.freeze.trace import Purpose, Trace, VariantRole
from benchseal.masking.names import is_credential_file, is_settings_file
from benchseal.process import Command, Outcome
from benchseal.process.file_trace import FileTrace, TracingSupervisor, UntraceableError, needs_privileges

_MESSENGERS = frozenset(
    ["adb", "docker", "kubectl", "nerdctl", "sbatch", "sccache", "srun", "ssh", "systemd-run"]
)
_WORD = re.compile(r"""[^\s"'=:;,<>|&()]+""")
_MACHINERY = re.compile(r"/__pycache__/|/pyvenv\.cfg$|\.so\.[\d.]+$")
_MOST_SETTINGS_FILES = 100  # searched for one command. One that reads more is reading data


class Tracer:
    """Decides which runs of commands to trace, and gathers what they used. `trace` returns the result."""

    def __init__(
        self,
        project: Project,
        own_folders: Sequence[Path],
        supervisor: Callable[[], TracingSupervisor] | None = None,
    ) -> None:
        """Start an empty trace. `own_folders` hold benchseal's files, which are nobody's inputs."""
        self._supervisor = supervisor or TracingSupervisor
        self._project, self._places = project, PortablePaths(project.root)
        self._own = tuple(os.path.realpath(folder) + os.sep for folder in own_folders)
        self._done: set[Hashable] = set()
        self._copies: dict[str, str] = {}
        self._links: set[str] = set()
        self._spoilt: dict[Hashable, str] = {}
        self._refusal = ""
        self._began_ns = time.time_ns()
        self._files: dict[VariantRole, FileTrace] = {}
        self._named: set[str] = set()
        self._snapshots: set[str] = set()
        self._credential_files: set[str] = set()
        self._looked_at: set[str] = set()  # for credentials
        self._hook_reads: dict[VariantRole, list[Path]] = {}
        self._unobserved: dict[str, list[Purpose]] = {}  # by reason
        self._whole: dict[Hashable, FileTrace] = {}  # of the runs that succeeded, and were seen whole

    def trace(self) -> Trace:
        """Return a copy of all that has been seen so far."""
        files = {key: FileTrace() for key in self._files}
        for key, copy in files.items():
            copy.absorb(self._files[key])
        return Trace(
            files=files,
            unobserved={reason: tuple(purposes) for reason, purposes in self._unobserved.items()},
            named=frozenset(self._named),
            snapshots=frozenset(self._snapshots),
            links=frozenset(self._links),
            hook_reads=dict(self._hook_reads),
            credential_files=frozenset(self._credential_files),
            began_ns=self._began_ns,
            own_folders=self._own,
        )

    @property
    def hook_reads(self) -> Mapping[VariantRole, Sequence[Path]]:
        """The user's files that each hook has read. The mapping grows as further hooks run."""
        return self._hook_reads

    @property
    def has_gaps(self) -> bool:
        """Whether some command could not be seen whole."""
        return bool(self._unobserved)

    def outputs(self, variant: str) -> list[str]:
        """Return the files that a variant's command was seen to write, but for programs and bytecode."""
        seen = self._files.get((variant, "command"), FileTrace())
        written = (seen.written | seen.updatable) - seen.ran
        return [path for path in written if not (path.startswith(self._own) or _MACHINERY.search(path))]

    def files_of(self, identity: Hashable) -> FileTrace | None:
        """Return the files that one command used, if it succeeded and was seen whole."""
        return self._whole.get(identity)

    def add(self, variant: str | None, role: str, read: Iterable[str] = ()) -> None:
        """Count a variant's command as having run, and add files that it is otherwise known to have read."""
        self._files.setdefault((variant, role), FileTrace()).read.update(read)

    def wants(self, command: Command, purpose: Purpose, identity: Hashable) -> bool:
        """Return whether to trace this run. `identity` is the same for runs of the same command."""
        if identity in self._done:
            return False
        self.add(purpose.variant, purpose.role)
        if raiser := not self._refusal and needs_privileges(command):
            self._give_up(purpose, identity, f"{raiser} would not get its privileges")
        elif self._refusal:
            self._give_up(purpose, identity, self._refusal)
        return identity not in self._done

    def new_supervisor(self, purpose: Purpose, identity: Hashable) -> TracingSupervisor | None:
        """Start a supervisor that traces, or note why this system allows none and return None."""
        try:
            return self._supervisor()
        except UntraceableError as error:
            self._refusal = str(error)
            self._give_up(purpose, identity, self._refusal)
            return None

    def _give_up(self, purpose: Purpose, identity: Hashable, reason: str) -> None:
        self._done.add(identity)
        self._unobserved.setdefault(reason, []).append(purpose)

    def note(
        self, command: Command, purpose: Purpose, identity: Hashable, outcome: Outcome, *, ok: bool
    ) -> bool:
        """Add a traced run. Returns whether tracing may have spoilt it, so that it must be repeated.

        A run that failed by itself showed only a part, so the next is observed too.
        """
        seen, outcome.seen = FileTrace.of(outcome), None
        self._links.update(filter(os.path.islink, seen.written))
        if self._links or self._copies:
            seen.ran, seen.read = set(map(self._original, seen.ran)), set(map(self._original, seen.read))
        self._files[purpose.variant, purpose.role].absorb(seen)
        self._named.update(self._spelled_out(command))
        self._learn_credentials(seen.read | seen.updatable)
        if purpose.role in HOOKS:
            known = self._hook_reads.get((purpose.variant, purpose.role), [])
            found = map(Path, filter(self._is_users, seen.read | seen.updatable))
            self._hook_reads[purpose.variant, purpose.role] = sorted({*known, *found})
        if not ok:
            if seen.disturbed:
                self._spoilt[identity] = seen.hindrance or "it failed while observed, and passed without"
            return seen.disturbed
        self._done.add(identity)
        ran = {os.path.basename(program) for program in seen.ran if os.path.isfile(program)}
        if messengers := sorted(ran & _MESSENGERS):
            self._give_up(purpose, identity, f"{messengers[0]} hands the work to another process")
        elif reason := seen.gap or seen.hindrance:
            self._give_up(purpose, identity, reason)
        else:
            self._whole[identity] = seen
        return bool(seen.hindrance) and purpose.role in ("prepare", "cleanup")  # it may have skipped a step

    def _learn_credentials(self, paths: set[str]) -> None:
        """Have the masker hide what a command read from credential files, before its output is stored."""
        fresh = [path for path in paths - self._looked_at if "/node_modules/" not in path]
        self._looked_at |= paths
        settings = filter(self._is_users, sorted(filter(is_settings_file, fresh), key=len))
        candidates = {*filter(is_credential_file, fresh), *itertools.islice(settings, _MOST_SETTINGS_FILES)}
        self._credential_files.update(filter(self._project.masker.learn, candidates))

    def passed_unobserved(self, purpose: Purpose, identity: Hashable) -> None:
        """Stop tracing a command that tracing spoilt, now that it has passed without."""
        if identity in self._spoilt:
            self._give_up(purpose, identity, self._spoilt.pop(identity))

    def note_snapshot(self, given: Path, copy: Path, files: Iterable[Path]) -> None:
        """Add a `cache`'s files, which are inputs whoever reads them.

        A private copy stands for its original.
        """
        self._snapshots.update(map(os.path.abspath, files))
        if copy != given:
            self._copies[str(copy)] = os.path.abspath(given)

    def _original(self, path: str) -> str:
        """Return the file behind a private copy or a link that a command made and may turn elsewhere."""
        if self._links and not self._links.isdisjoint(map(str, (path, *Path(path).parents))):
            path = os.path.realpath(path)
        for copy, given in self._copies.items():
            if path == copy or inside(path, copy):
                return given + path.removeprefix(copy)
        return path

    def _is_users(self, path: str) -> bool:
        foreign = path.startswith(self._own) or self._places.is_system(path) or _MACHINERY.search(path)
        library = python_modules.in_site_packages(path) or python_modules.in_standard_library(path)
        return not (foreign or library) and os.path.isfile(path)

    def _spelled_out(self, command: Command) -> set[str]:
        """Return the words of a command and of its own variables, as absolute paths."""
        settings = [value for name, value in (command.env or {}).items() if os.environ.get(name) != value]
        words = {*command.argv[1:], *_WORD.findall(" ".join([*command.argv[1:], *settings]))}
        folder = command.cwd or self._project.root
        return {os.path.abspath(os.path.join(folder, os.path.expanduser(word))) for word in words}
