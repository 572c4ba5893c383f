"""Choosing the files of a project that go to another machine."""

import json
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from dataclasses import dataclass, field
from importlib import metadata
from pathlib import Path
from typing import BinaryIO
from urllib.parse import urlsplit
from urllib.request import url2pathname

from benchseal.bundle.untracked import PRIVATE, was_made_private
from benchseal.config.campaign import Campaign
from benchseal.config.fields import product
from benchseal.config.placeholders import names_in
from benchseal.config.project import Project
from benchseal.core.json_values import strings
from benchseal.errors import InputError
from benchseal.files import work_folder
from benchseal.freeze.declared_inputs import find_declared
from benchseal.freeze.provenance import is_environment
from benchseal.masking import file_chunks, names, scan
from benchseal.remote.archive import SUFFIXES, is_package
from benchseal.reproduce.workspace import is_machine_code
from benchseal.revisions.git import GitError, Repository, fields, git

# Larger files are data, and are judged by their names alone. Text may be a notebook or a log.
_LARGEST_SCANNED, _LARGEST_SCANNED_TEXT = 1 << 20, 32 << 20
_HEAD = 8192
_LEADS_OUTSIDE = "it is a link to a folder outside the project, which only `inputs` would send"
_SYSTEM = re.compile(r"/(s?bin|lib\w*|etc|usr|dev|proc|sys|snap|nix|System|Library|opt/homebrew)/")
_SITES = ("lib/p*/*-packages", "Lib/site-packages")
_NEVER_SENT = frozenset([".git", ".benchseal", "__pycache__"])
_WORD = re.compile(r"""[^\s"'=:;,<>|&()@]+""")
_NAMES_NO_FILE = {"name", "description", "inputs", "not_secret", "claims"}


@dataclass
class Selection:
    """The files to send, by their absolute paths on this machine."""

    top: Path  # the project's repository, or else the campaign's folder
    files: set[Path] = field(default_factory=set)
    links: dict[Path, Path] = field(default_factory=dict)  # each with the file or folder that it leads to
    ignored: set[Path] = field(default_factory=set)  # those of `files` that are sent only for being named
    left_out: dict[Path, str] = field(default_factory=dict)
    outside: set[Path] = field(default_factory=set)  # named, but left to the other machine's own copy
    moved: set[Path] = field(default_factory=set)  # the paths that must change wherever the campaign has them


def select_files(project: Project, store: Path) -> Selection:
    """Choose the project's files that git does not ignore, its `inputs`, and what its commands name.

    Credentials stay behind. Raises InputError if the campaign is known to need one.
    """
    top, tracked, untracked = _project_files(project.root, [store, work_folder().resolve()])
    selection = Selection(top, moved=set() if _is_no_project(top) and not tracked else {top})
    inputs, listed = _inputs(project, store, selection), tracked | untracked
    has_build = any(use.role == "build" for use in project.uses())
    named = {
        path
        for path in _named_files(project, selection)
        if path in listed or not (has_build and is_machine_code(path))
    }
    needed = inputs | set(filter(None, [project.file]))
    needed.update(project.environment_plan.files if project.environment_plan else ())
    for path in sorted(listed):
        target = Path(os.path.realpath(path)) if path.is_symlink() else None
        if target and target.is_relative_to(top) and (target in listed or target.is_dir()):
            selection.links[path] = target
    earlier_packages = {path for path in untracked if path.name.endswith(SUFFIXES) and is_package(path)}
    if project.campaign.has_revisions:  # WORKTREE has every untracked file, and must do without these
        selection.left_out |= dict.fromkeys(earlier_packages - needed - named, "`pack` made it")
    needed |= named
    for given in (listed - earlier_packages | needed) - selection.links.keys():
        path = _past_links(given, selection.links)
        if path.is_symlink() and path.is_dir() and not any(each.is_relative_to(path) for each in needed):
            selection.left_out[path] = _LEADS_OUTSIDE
        if not path.is_file():
            continue
        name = Path(os.path.relpath(path, project.root)).as_posix()
        if why := _why_it_stays(project, path, name, is_tracked=path in tracked, is_needed=given in needed):
            selection.left_out[path] = why
        else:
            selection.files.add(path)
    if refused := sorted(needed & selection.left_out.keys()):
        raise InputError(
            "The campaign names files that look like credentials, and those are never sent. Keep a secret in "
            "the other machine's environment. If a file is harmless, add its name to not_secret.",
            [f"{os.path.relpath(path, project.root)}: {selection.left_out[path]}" for path in refused],
        )
    selection.ignored = selection.files - listed if tracked else set()
    return selection


def import_roots(project: Project, selection: Selection) -> list[Path]:
    """Return the project's folders that Python imports from here, by PYTHONPATH or an editable install.

    Without them, the other machine would fail to import that code, or import an installed copy of it.
    """
    if project.campaign.has_revisions:  # each checkout sees to its own imports
        return []
    found = [Path(each).resolve() for each in os.environ.get("PYTHONPATH", "").split(os.pathsep) if each]
    python = shutil.which("python") or shutil.which("python3")
    prefixes = {Path(sys.prefix), *([Path(python).parent.parent] if python else [])}
    prefixes |= {folder for folder in selection.top.glob("*") if is_environment(str(folder))}
    sites = [str(site) for prefix in sorted(prefixes) for pattern in _SITES for site in prefix.glob(pattern)]
    for distribution in metadata.distributions(path=sites):
        origin = json.loads(distribution.read_text("direct_url.json") or "{}")
        if origin.get("dir_info", {}).get("editable"):
            folder = Path(url2pathname(urlsplit(origin["url"]).path)).resolve()
            found.append(folder / "src" if any((folder / "src").glob("**/*.py")) else folder)
    return [
        folder
        for folder in dict.fromkeys(found)
        if folder.is_relative_to(selection.top)
        and any(path.is_relative_to(folder) for path in selection.files)
    ]


def secret_in(project: Project, name: str, content: BinaryIO, size: int, *, committed: bool) -> str | None:
    """Say why a file with this name and content looks like a credential, or return None."""
    head = content.read(_HEAD)
    most = _LARGEST_SCANNED_TEXT if file_chunks.is_text(head.decode("latin-1")) else _LARGEST_SCANNED
    data = head + content.read() if size <= most else b""
    return scan.in_source(name, data, project.masker, project.campaign.not_secret, committed=committed)


def _why_it_stays(
    project: Project, path: Path, name: str, *, is_tracked: bool, is_needed: bool
) -> str | None:
    """Say why a file must not be sent, or return None."""
    is_public = name in project.campaign.not_secret
    if path.is_symlink() and not is_public and names.is_credential_file(path.resolve().as_posix()):
        return scan.NAMED_LIKE_A_CREDENTIAL
    if not (is_tracked or is_needed or is_public) and was_made_private(path):
        return PRIVATE
    with path.open("rb") as content:
        return secret_in(project, name, content, path.stat().st_size, committed=is_tracked)


def _past_links(path: Path, links: dict[Path, Path]) -> Path:
    """Return where a file really is, if its path goes through a link that is sent as a link."""
    while link := next((folder for folder in path.parents if folder in links), None):
        path = links[link] / path.relative_to(link)
    return path


def _is_no_project(folder: Path) -> bool:
    """Whether a folder holds all kinds of things, as a home folder does."""
    return Path.home().resolve().is_relative_to(folder) or folder == Path(tempfile.gettempdir()).resolve()


def _project_files(root: Path, own: list[Path]) -> tuple[Path, set[Path], set[Path]]:
    """Return the project's top folder, its tracked files, and its other files that git does not ignore."""
    tracked: set[Path] = set()
    untracked: set[Path] = set()
    try:
        top = Repository.around(root).top if _may_be_in_git(root) else None
    except GitError:
        top = None
    if top:
        _list_repository(top, tracked, untracked)
    if top is None or not any(path.is_relative_to(root) for path in tracked | untracked):
        top, tracked, untracked = root, set(), set(_walk(root))
    if _is_no_project(top):
        untracked = set()
    environments = {path.parent for path in untracked if path.name == "pyvenv.cfg"}
    environments |= {path.parent.parent for path in untracked if path.parent.name == "conda-meta"}
    skipped = environments | {folder for folder in own if not root.is_relative_to(folder)}
    return (
        top,
        tracked,
        {
            path
            for path in untracked
            if skipped.isdisjoint(path.parents) and _NEVER_SENT.isdisjoint(path.relative_to(top).parts)
        },
    )


def _may_be_in_git(folder: Path) -> bool:
    return any((each / ".git").exists() for each in (folder, *folder.parents))


def _list_repository(top: Path, tracked: set[Path], untracked: set[Path]) -> None:
    """Add a repository's files to the two sets, and those of the repositories inside it."""
    for found, options in ((tracked, ["--cached"]), (untracked, ["--others", "--exclude-standard"])):
        for path in (top / name for name in fields(git(top, "ls-files", "-z", *options))):
            if not path.is_symlink() and os.path.exists(path / ".git"):
                _list_repository(path, tracked, untracked)
            else:
                found.add(path)


def _walk(top: Path) -> Iterator[Path]:
    """Yield the files and links of a folder that git does not manage."""
    if _is_no_project(top):
        return
    for parent, folders, files in os.walk(top):
        folders[:] = [
            name
            for name in folders
            if name not in _NEVER_SENT and not is_environment(os.path.join(parent, name))
        ]
        links = [name for name in folders if os.path.islink(os.path.join(parent, name))]
        yield from (Path(parent, name) for name in files + links)


def _inputs(project: Project, store: Path, selection: Selection) -> set[Path]:
    """Return the files that `inputs` matches, and note the absolute paths by which it names them."""
    campaign = project.campaign
    values = {name: str(value) for name, value in project.scope.values.items()}
    alone = Campaign(name=campaign.name, inputs=campaign.inputs, vars={**values, **campaign.vars})
    found = find_declared(Project(alone, project.root, None, {}), built=False, store=store)
    files = {Path(os.path.abspath(path)) for path in found.files.values()}
    for pattern in filter(os.path.isabs, map(project.scope.expand, campaign.inputs)):
        fixed = Path(os.path.abspath(pattern))
        while not fixed.exists():
            fixed = fixed.parent
        if any(path.is_relative_to(fixed) for path in files):
            selection.moved.add(fixed)
    return files


def _named_files(project: Project, selection: Selection) -> Iterator[Path]:
    """Yield the files that the campaign's commands and settings name, apart from those that are installed.

    An absolute path outside the project means the other machine's own file, such as /usr/bin/gzip. Unless it
    is the system's, it is noted as `outside`, since the two machines' copies may differ.
    """
    campaign = project.campaign
    axes = {key: list(values) for key, values in campaign.cases.items()}
    for variant in campaign.variants.values():
        for key, values in variant.tune.items():
            axes.setdefault(key, []).extend(values)
    folders = {project.cwd(variant, project.scope) for variant in (None, *campaign.variants)} | {project.root}
    texts = strings(campaign.model_dump(mode="json", exclude_unset=True, exclude=_NAMES_NO_FILE))
    for word in {word for text in texts for word in _WORD.findall(text)}:
        for row in product({key: axes[key] for key in set(names_in(word)) & axes.keys()}):
            if not (scope := project.scope.plus(row)).resolves(word):
                continue
            text = os.path.expanduser(scope.expand(word))
            for path in {Path(os.path.abspath(folder / text)) for folder in folders}:
                is_own = not os.path.isabs(text) or (
                    selection.top in selection.moved and path.is_relative_to(selection.top)
                )
                if not os.path.isfile(path) or any(map(is_environment, map(str, path.parents))):
                    continue
                if is_own:
                    yield path
                elif not _SYSTEM.match(path.as_posix()):
                    selection.outside.add(path)
