"""Finding the files that a campaign declares, under names that hold on any machine."""

import glob
import itertools
import os
import re
import subprocess
import sys
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cache, lru_cache
from operator import itemgetter
from pathlib import Path

from benchseal.config.fields import product
from benchseal.config.placeholders import Scope, names_in
from benchseal.config.programs import deciding_words, find_programs
from benchseal.config.project import CommandUse, Project
from benchseal.errors import InputError, suggest
from benchseal.process.supervisor import find_program
from benchseal.readers.globs import matching_files
from benchseal.records import Scalar

_NEVER_INPUTS = {".git", ".benchseal", "__pycache__"}  # running the campaign changes these
_SYSTEM_LIBRARIES = ("/lib/", "/lib64/", "/usr/lib/", "/usr/lib64/")
_LINKED = re.compile(r"^\s*(\S+) => (/.*) \(0x", re.MULTILINE)


@dataclass
class DeclaredInputs:
    """The files that a campaign declares, and what is wrong with them.

    Paths are strings here, since a `Path` for each of 50,000 inputs costs more than its `stat`.
    """

    files: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)
    faulty_variants: set[str] = field(default_factory=set)  # those that some of the problems are about
    excluded: set[str] = field(default_factory=set)  # the paths that `inputs` takes out with "!"
    guessed: dict[str, str] = field(default_factory=dict)  # those of `files` that were read off commands

    def add_problem(self, problem: str, variant: str | None) -> None:
        """Add a problem, and the variant that it is about."""
        self.problems.append(problem)
        if variant:
            self.faulty_variants.add(variant)

    def add(self, name: str, path: Path | str, variant: str | None = None) -> None:
        """Add a file under its name.

        Variants may find different files under one name, through their own PATH.
        """
        first = self.files.setdefault(name, str(path))
        if first != str(path) and not os.path.samefile(first, path):
            self.files[f"{name} ({variant})"] = str(path)


def find_declared(project: Project, *, built: bool, store: Path | None = None) -> DeclaredInputs:
    """Find the campaign file, its inputs, its executables and their libraries.

    Until it is `built`, a campaign with a build step is forgiven the files that the step may make.
    """
    campaign, sources = project.campaign, DeclaredInputs()
    patient = not built and any(use.role == "build" for use in project.uses())
    if plan := project.environment_plan:
        patient = patient or not plan.marker.exists()
        sources.problems += plan.problems
        for path in plan.files:
            sources.add(_name_as_given(project, path), path)
    if project.file:
        sources.add(project.file.name, project.file)
    _add_inputs(project, sources, store, patient)
    for variant in campaign.variants or [None]:
        known = len(sources.problems)
        _check_settings(project, variant, sources, patient or _awaits_checkout(project, variant, built))
        if variant and len(sources.problems) > known:
            sources.faulty_variants.add(variant)
    if project.own_shell and not find_program(project.own_shell[0], project.root, os.environ):
        sources.problems.append(f"shell: {_why_missing(project.own_shell[0], project.root)}")
    sources.problems += campaign.kind.local_problems(project, before_build=patient)
    for path in filter(Path.is_file, campaign.kind.input_files(project)):
        sources.add(_name_as_given(project, path), path)
    asked = len(sources.files)
    for variant in campaign.variants:
        _add_stdin(project, variant, sources, patient)
    for use in project.uses():
        try:
            for scope in _scopes(project, use):
                waits = (
                    patient or _awaits_checkout(project, use.variant, built) or _awaits_setup(project, use)
                )
                _add_programs(project, use, scope, sources, built=built, patient=waits)
        except InputError as error:
            sources.problems.append(f"library_paths: {error}")
        except ValueError:
            continue  # an open quote, which the campaign's own checks report
    sources.guessed = dict(itertools.islice(sources.files.items(), asked, None))
    return sources


def _awaits_checkout(project: Project, variant: str | None, built: bool) -> bool:
    """Return whether the variant's revision is yet to be checked out, so that its files are unknown."""
    return not built and variant in project.revs()


def _awaits_setup(project: Project, use: CommandUse) -> bool:
    return use.role not in ("build", "setup") and bool(project.campaign.setting(use.variant, "setup"))


def _name(project: Project, path: Path | str) -> str:
    """Return a file's name in the manifest: from its checkout, or else from the campaign's folder."""
    if project.checkouts and (halves := project.places().in_checkout(os.path.abspath(path))):
        return "".join(halves)
    try:
        return Path(os.path.relpath(path, project.root)).as_posix()
    except ValueError:  # another drive
        return Path(path).as_posix()


def _name_as_given(project: Project, path: Path) -> str:
    """Name a path that a setting gives. A full path outside the campaign's folder stays one."""
    return _name(project, path) if path.is_relative_to(project.root) else project.places().name(str(path))


def matching(root: Path, pattern: str) -> Iterator[Path]:
    """Yield the files that a glob matches, and those inside the folders that it matches."""
    return (Path(folder, name) for folder, name in matching_files(str(root), pattern))


def _named_matches(project: Project, pattern: str, store: Path | None) -> dict[str, str]:
    """Return the paths of the files that a pattern of `inputs` matches, by their names."""

    @cache
    def prefixes(given: str) -> tuple[str, str] | None:
        """How the names and the paths of a folder's files begin."""
        folder, name = Path(given), _name(project, given)
        in_store = store and store != project.root and folder.is_relative_to(store)
        if in_store or not _NEVER_INPUTS.isdisjoint(name.split("/")):
            return None
        shown = folder.as_posix() if os.path.isabs(pattern) else name
        return "" if shown == "." else shown.rstrip("/") + "/", os.path.join(folder, "")

    files: dict[str, str] = {}
    for folder, entries in itertools.groupby(matching_files(str(project.root), pattern), key=itemgetter(0)):
        if begin := prefixes(folder):
            files |= {begin[0] + name: begin[1] + name for _, name in entries if name not in _NEVER_INPUTS}
    return files


def _add_inputs(project: Project, sources: DeclaredInputs, store: Path | None, patient: bool) -> None:
    found: dict[str, str] = {}
    for given in project.campaign.inputs:
        pattern = project.scope.expand(given.removeprefix("!"))
        if (project.root / pattern).exists():
            pattern = glob.escape(pattern)  # a name with brackets means itself
        files = _named_matches(project, pattern, store)
        if given.startswith("!"):
            found = {name: path for name, path in found.items() if name not in files}
            sources.excluded.update(map(os.path.abspath, files.values()))
        elif files or patient:
            found |= files
        else:
            advice = suggest(pattern, os.listdir(project.root))
            sources.problems.append(f"inputs: {given!r} matches no file in the campaign's folder; {advice}")
    sources.files |= found


def _add_stdin(project: Project, variant: str, sources: DeclaredInputs, patient: bool) -> None:
    campaign = project.campaign
    if not (given := campaign.setting(variant, "stdin")):
        return
    axes, used = {**campaign.cases, **campaign.variants[variant].tune}, set(names_in(given))
    may_come = patient or any(campaign.setting(variant, hook) for hook in ("setup", "prepare"))
    for row in product({key: values for key, values in axes.items() if key in used}):
        scope = project.scope.plus(row)
        if scope.resolves(given) and (path := project.root / scope.expand(given)).is_file():
            sources.add(_name_as_given(project, path), path)
        elif scope.resolves(given) and not (may_come or path.is_char_device()):
            sources.problems.append(f"stdin: {path} is not a file; each trial must be able to read it afresh")


def _check_settings(project: Project, variant: str | None, sources: DeclaredInputs, patient: bool) -> None:
    """Add the problems of a variant's `library_paths`, `cache` and `cpus` on this machine."""
    campaign, problems = project.campaign, sources.problems

    def key(name: str) -> str:
        return f"variants.{variant}.{name}" if variant and getattr(campaign.variants[variant], name) else name

    if isinstance(listing := campaign.setting(variant, "library_paths"), str):
        if (file := project.base(variant) / project.scope.expand(listing)).is_file():
            sources.add(_name(project, file), file)
        elif not patient:
            problems.append(f"{key('library_paths')}: there is no file {listing}; for folders, write a list")
    if variant and (cached := campaign.variants[variant].cache) and not patient:
        for case in campaign.case_list():
            if not (snapshot := project.root / project.scope.plus(case).expand(cached.snapshot)).exists():
                problems.append(f"{key('cache')}.snapshot: {snapshot} does not exist; download it first")
    try:
        cpus = set(project.cpus(variant))
    except ValueError:
        return
    if cpus and sys.platform == "darwin":
        problems.append(f"{key('cpus')}: macOS cannot pin a process to CPUs; remove it")
    elif absent := cpus - set(range(os.cpu_count() or 1)):
        problems.append(f"{key('cpus')}: this machine has no CPU {min(absent)}; its CPUs count from 0")


def _scopes(project: Project, use: CommandUse) -> list[Scope]:
    """Return one scope for each set of values that could change which program a command starts."""
    campaign = project.campaign
    deciding = [*deciding_words(use.template), campaign.setting(use.variant, "cwd")]
    deciding += [
        each.env.get(name)
        for each in project.settings_of(use.variant)
        for name in ("PATH", "LD_LIBRARY_PATH")
    ]
    used = set(names_in(deciding))
    rows: list[dict[str, Scalar]]
    if use.evidence is not None:
        rows = [
            {
                key: project.scope.expand(value)
                for key, value in row.items()
                if key in used and project.scope.resolves(value)
            }
            for row in campaign.evidence[use.evidence].rows()
        ]
        rows = list({tuple(row.items()): row for row in rows}.values())
    else:
        axes = {**campaign.cases, **(campaign.variants[use.variant].tune if use.variant else {})}
        rows = product({key: values for key, values in axes.items() if key in used})
    return [project.scope.plus(row) for row in rows]


def _add_programs(
    project: Project, use: CommandUse, scope: Scope, sources: DeclaredInputs, *, built: bool, patient: bool
) -> None:
    """Add the programs and scripts that a command starts, with their libraries."""
    optional = use.evidence is not None and not project.campaign.evidence[use.evidence].required
    command = project.command_of(use._replace(template=["-"]), scope)
    cwd, env = command.cwd or project.root, command.env or {}
    known_cwd = scope.resolves(project.campaign.setting(use.variant, "cwd"))
    if not patient and not cwd.is_dir():
        own = use.variant and project.campaign.variants[use.variant].cwd
        key = f"variants.{use.variant}.cwd" if own else "cwd"
        sources.add_problem(f"{key}: {cwd} is not a folder; paths count from the campaign file", use.variant)
        return
    for found in find_programs(use.template, scope, cwd, env, use_shell=project.uses_shell(use.role)):
        by_path = found.is_script or bool(os.path.dirname(found.word))
        if (by_path and not known_cwd) or (optional and not by_path):
            continue
        if found.path is None:
            first = use.key == "build" and not use.variant
            may_come = patient and not first and (by_path or env.get("PATH") != os.environ.get("PATH"))
            campaign = project.campaign  # a ranking's candidate that cannot start gets a row that says so
            is_candidate = campaign.rank and use.role == "command" and use.variant != campaign.baseline_name
            if found.is_certain and not (may_come or optional or is_candidate or project.own_shell):
                why = _why_not_checked_out(project, use, found.word) or _why_missing(found.word, found.cwd)
                sources.add_problem(f"{use.key}: {why}", use.variant)
        elif use.role != "build":
            through_here = project.campaign.offers_here and found.word.startswith(str(project.root))
            relative = by_path and (through_here or not os.path.isabs(found.word))
            sources.add(
                _name(project, found.path) if relative else f"executable:{found.word}",
                found.path,
                use.variant,
            )
            for name, library in _libraries(found.path, env).items() if built and not found.is_script else ():
                sources.add(f"library:{name}", library, use.variant)


def _why_not_checked_out(project: Project, use: CommandUse, program: str) -> str | None:
    checkout = project.checkouts.get(use.variant or "")
    if not checkout or os.path.isabs(program) or not os.path.dirname(program):
        return None
    if (project.cwd(use.variant, project.scope) / program).exists():
        return None
    return (
        f"{program!r} is not in the checkout of {checkout.revision.rev}, which holds no file that git "
        "ignores; have a build command make it, or write {here}/… for a file of your own folder"
    )


def _why_missing(program: str, cwd: Path) -> str:
    if not (cwd / program).is_file():
        if os.path.dirname(program):
            return f"{program!r} does not exist in {cwd}; make it first, or add a build command"
        return f"{program!r} is not on PATH; install it, or give its path"
    if os.access(cwd / program, os.X_OK):
        return f"{program!r} is not on PATH; write ./{program} for the file in this folder"
    return f"{program!r} is not executable; chmod +x it, or name its interpreter"


def _libraries(program: Path, env: Mapping[str, str]) -> dict[str, Path]:
    """Return the shared libraries that a program links, apart from the operating system's own."""
    if sys.platform != "linux":
        return {}
    return _linked(program.resolve(), program.stat().st_ctime_ns, env.get("LD_LIBRARY_PATH", ""))


@lru_cache(maxsize=256)
def _linked(program: Path, _changed: int, search_path: str) -> dict[str, Path]:
    try:
        listing = subprocess.run(
            ["ldd", program],
            env={"PATH": os.defpath, "LD_LIBRARY_PATH": search_path},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            check=False,
        ).stdout
    except OSError:
        return {}
    pairs = _LINKED.findall(os.fsdecode(listing))
    return {name: Path(path) for name, path in pairs if not path.startswith(_SYSTEM_LIBRARIES)}
