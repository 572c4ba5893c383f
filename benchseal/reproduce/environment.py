"""Recreating the original run's environment: variables, installed programs and Python packages."""

import os
import posixpath
import re
import shutil
from collections import Counter
from pathlib import Path

from benchseal.bundle.project_files import ProjectFiles
from benchseal.config.placeholders import Scope
from benchseal.config.portable_paths import EXECUTABLE
from benchseal.core.json_values import strings
from benchseal.core.relocation import Moves, spells
from benchseal.freeze import python_modules
from benchseal.masking import MASK
from benchseal.reproduce.workspace import Workspace
from benchseal.store.reader import RunReader

_IN_BIN = re.compile(r"""(?<![^\s"'=;(|&])(?:\{here\}|[\w.~/+-])[\w./+-]*/bin/[\w.+-]+(?![^\s"';)|&])""")
_NOT_EDITABLE = ("/distutils-precedence.pth", "/_virtualenv.pth")
_PYTHON = re.compile(r"python[\d.]*")
_SEARCH_PATHS = ("CLASSPATH", "LD_PRELOAD", "NODE_PATH", "PERL5LIB", "PYTHONHOME", "PYTHONPATH", "RUBYLIB")


def variables(original: ProjectFiles[RunReader], workspace: Workspace) -> dict[str, str]:
    """Return the frozen environment variables, with their paths changed to this machine's.

    Secrets were not stored, so the user must set their own. Problems and notes are added to the workspace.
    """
    campaign, found, moves = original.reader.campaign, {}, Moves(workspace.moves)

    def relocate_entry(entry: str) -> str:
        if entry.startswith(("/", "~")) or not entry:
            return os.path.expanduser(moves.text(entry))
        # The freeze stores the project's folders as relative paths. In a checkout, they stay relative.
        in_checkout = (posixpath.join(each.folder, entry) for each in original.reader.info.revisions.values())
        is_relative = any(not posixpath.normpath(each).startswith("..") for each in in_checkout)
        return entry if is_relative else os.path.normpath(workspace.root / entry)

    for name, value in (
        (name[1:], value) for name, value in original.variables.items() if name.startswith("$")
    ):
        if not isinstance(value, str):
            if name in os.environ and name not in campaign.env:
                workspace.problems.append(f"${name} is set here, and was not in the original. Unset it")
        elif MASK in value:
            if name not in os.environ:
                workspace.problems.append(f"${name} held a secret, which was not stored. Set it to your own")
        elif name in _SEARCH_PATHS:
            found[name] = os.pathsep.join(map(relocate_entry, value.split(os.pathsep)))
        elif os.path.isabs(value) and not os.path.exists(moves.text(value)) and name in os.environ:
            workspace.notes.append(f"${name} was {value}, which is not here, so it keeps your value")
        else:
            found[name] = moves.text(value)
    tables = [campaign.env, *(each.env for each in campaign.variants.values())]
    if workspace.programs and not any("PATH" in table for table in tables):
        found["PATH"] = os.pathsep.join([*dict.fromkeys(map(str, workspace.programs)), "${PATH}"])
    if not any("PYTHONPATH" in each for each in (*tables, original.text)) and (
        roots := _editable_package_roots(original, workspace)
    ):
        given = found.get("PYTHONPATH", os.environ.get("PYTHONPATH"))
        found["PYTHONPATH"] = os.pathsep.join(filter(None, [given, *roots]))
    return found


def _editable_package_roots(original: ProjectFiles[RunReader], workspace: Workspace) -> list[str]:
    """Return the import folders of the author's packages, if an editable install may have found them.

    A package of which the original used two copies is left alone: those may be what is compared.
    """
    hooks = [
        name
        for name in original.observed.incidental
        if name.endswith(".pth") and not name.endswith(_NOT_EDITABLE)
    ]
    if not hooks or any(each.cwd for each in original.reader.campaign.variants.values()):
        return []
    copies = Counter(
        re.split("[/:]", name)[-2] for name in original.manifest.files if name.endswith("/__init__.py")
    )
    places = (python_modules.import_place(str(path)) for path in workspace.packages)
    return sorted({folder for folder, name in places if name and copies[name] == 1})


def relocate_programs(original: ProjectFiles[RunReader], workspace: Workspace) -> None:
    """Map each installed program that a command names by its path to its counterpart on this machine."""
    restored_paths = {each.name.removeprefix(EXECUTABLE) for each in original} | {
        each.stored_path for each in original
    }
    frozen = {
        name.removeprefix(EXECUTABLE) for name in original.manifest.files if name.startswith(f"{EXECUTABLE}/")
    }
    campaign = original.reader.campaign
    expand = Scope(campaign.vars).expand
    variants = ["\n".join(map(expand, strings(each.model_dump()))) for each in campaign.variants.values()]
    builds = "\n".join(strings([campaign.build, *(each.build for each in campaign.variants.values())]))
    moves, used_programs = Moves(workspace.moves), set()
    for word in sorted({*_IN_BIN.findall(original.text), *frozen}):
        stored_path = posixpath.normpath(word.removeprefix("{here}/"))
        prefix, name = stored_path.rpartition("/bin/")[0], posixpath.basename(stored_path)
        here = workspace.root / os.path.expanduser(moves.text(stored_path))
        is_in_workspace = here.is_relative_to(workspace.top)
        if stored_path in restored_paths or (
            is_in_workspace and (here.exists() or (prefix and posixpath.basename(prefix) in builds))
        ):
            continue
        if is_in_workspace and not (f"{prefix}/" in original.environments or word in frozen):
            continue  # such as a program in each revision's checkout
        if stored_path.startswith(("/", "~/")) and os.path.isfile(
            own_path := os.path.expanduser(stored_path)
        ):
            if is_in_workspace:  # pin the path, which would otherwise be relocated with its folder
                workspace.moves[word] = own_path
            continue
        supplied = (
            workspace.local_repo
            and is_in_workspace
            and workspace.local_repo.base / os.path.relpath(here, workspace.root)
        )
        names = [name, *(["python3", "python"] if _PYTHON.fullmatch(name) else [])]
        if supplied and os.path.isfile(supplied):
            workspace.moves[word] = os.path.normpath(supplied)
        elif len({spells(each, word) for each in variants}) > 1:
            workspace.problems.append(
                f"{word} is missing. Only some variants run it, so no other can stand in"
            )
        elif (found := next(filter(None, map(shutil.which, names)), None)) and found not in used_programs:
            workspace.moves[word] = os.path.abspath(found)
            used_programs.add(found)


def check_search_paths(original: ProjectFiles[RunReader], workspace: Workspace) -> None:
    """Add a problem for each missing folder or library in a variant's search paths.

    A loader skips a missing path, so the variant would silently run the baseline's code.
    """
    campaign, moves = original.reader.campaign, Moves(workspace.moves)
    for name, variant in campaign.variants.items():
        given = [value for key, value in variant.env.items() if key.endswith(("PATH", "PRELOAD"))]
        listed = os.pathsep.join(map(Scope(campaign.vars).expand, strings([given, variant.library_paths])))
        for entry in filter(os.path.isabs, listed.split(os.pathsep)):
            path = Path(moves.text(entry))
            may_be_created = "{" in entry or (workspace.builds and path.is_relative_to(workspace.top))
            if not (may_be_created or os.path.exists(path)):
                workspace.problems.append(f"{entry} is missing, and {name} looks there for its code")


def installed_packages(original: ProjectFiles[RunReader]) -> dict[str, str]:
    """Return the versions of the packages that the original imported, as installed for the Python on PATH."""
    python = shutil.which("python") or shutil.which("python3")
    sites = sorted(Path(python).parent.parent.glob("lib/p*/*-packages")) if python else []
    here = {
        name: version
        for site in sites
        for name, version in python_modules.installed_versions(str(site)).items()
    }
    on_path = (names for site, names in original.observed.packages.items() if site.startswith("<"))
    return {name: here[name] for names in on_path for name in names if name in here}
