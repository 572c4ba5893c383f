"""Finding a repository's suite, and the revisions to compare when none are named."""

import os
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from benchseal.config import shell
from benchseal.errors import InputError, suggest
from benchseal.kinds.suites.drivers import DRIVERS, load_driver
from benchseal.revisions.ancestry import merge_base
from benchseal.revisions.git import GitError, Repository, fields
from benchseal.schemas.revision import WORKTREE

_USUAL_BRANCHES = ("main", "master", "trunk")


class FoundSuite(NamedTuple):
    """A suite in the user's files, and the parts of it that were asked for."""

    tool: str
    folder: Path
    paths: Sequence[str] = ()  # from `folder`


def all_suites(repository: Repository, tool: str | None = None) -> list[FoundSuite]:
    """Return the suites among the files that git does not ignore: those of one tool, or of any."""
    listed = fields(repository.ask("ls-files", "-z", "--cached", "--others", "--exclude-standard"))
    files = [path for name in listed if (path := repository.top / name).is_file()]
    return [
        FoundSuite(name, folder)
        for name in ([tool] if tool else DRIVERS)
        for folder in sorted(set(load_driver(name).detect(files)))
    ]


def find_suite(here: Path, paths: Sequence[str], tool: str | None) -> FoundSuite:
    """Return the one suite that `paths` name, or else that is in or around `here`.

    Raises InputError, with what to type, if there are several or none.
    """
    if tool is not None and tool not in DRIVERS:
        raise InputError(f"There is no tool called {tool!r}; {suggest(tool, DRIVERS)}")
    repository = Repository.around(here)
    places = [_existing(here, path, repository) for path in paths]
    everywhere = all_suites(repository, tool)
    if places:
        near = [_around(everywhere, place) or _below(everywhere, place) for place in places]
        found = [each for each in everywhere if any(each in suites for suites in near)] if all(near) else []
    else:
        found = list(dict.fromkeys([*_around(everywhere, here), *_below(everywhere, here)]))
    if len(found) != 1:
        raise InputError(_choice(here, found, everywhere, tool))
    suite = found[0]
    inside = [each for each in places or [here] if suite.folder in each.parents]
    is_whole = len(inside) < len(places or [here])
    return suite._replace(
        paths=[] if is_whole else [each.relative_to(suite.folder).as_posix() for each in inside]
    )


def _existing(here: Path, given: str, repository: Repository) -> Path:
    """Return the path that a word names. Go's `./parser/...` means what `./parser` does."""
    path = (here / given.removesuffix("...")).resolve()
    if not os.path.exists(path):
        raise InputError(f"There is no {given} in {here}. Name a folder or a file that holds benchmarks.")
    if not path.is_relative_to(repository.top):
        raise InputError(f"{given} is outside the repository {repository.top}. Run benchseal from its own.")
    return path


def _around(suites: Sequence[FoundSuite], place: Path) -> list[FoundSuite]:
    """Return the innermost suites that hold a path."""
    holding = [each for each in suites if place.is_relative_to(each.folder)]
    depth = max((len(each.folder.parts) for each in holding), default=0)
    return [each for each in holding if len(each.folder.parts) == depth]


def _below(suites: Sequence[FoundSuite], place: Path) -> list[FoundSuite]:
    return [each for each in suites if each.folder.is_relative_to(place)]


def _choice(
    here: Path, found: Sequence[FoundSuite], everywhere: Sequence[FoundSuite], tool: str | None
) -> str:
    """Say that there is not just one suite, with the command for each that there is."""
    if not everywhere:
        tools = ", ".join(load_driver(name).title for name in ([tool] if tool else DRIVERS))
        return (
            f"This repository has no suite that benchseal knows ({tools}). For another tool, give the "
            "command that prints its results, as in:\n"
            "  benchseal suite --command './bench --json' --build make"
        )
    lines = [
        f"There are {len(found)} suites. Choose one:" if found else "There is no suite there. Choose from:"
    ]
    for each in found or everywhere:
        words = ["benchseal", "suite", os.path.relpath(each.folder, here)]
        if sum(other.folder == each.folder for other in everywhere) > 1:
            words += ["--tool", each.tool]
        lines.append(f"  {shell.display(words)}  # {load_driver(each.tool).title}")
    return "\n".join(lines)


def revisions_to_compare(here: Path, given: Sequence[str]) -> dict[str, str]:
    """Return the baseline's revision and the other's, each under its variant's name."""
    if len(given) > 2:
        raise InputError(f"A suite compares two revisions, and {len(given)} are named. Run it once a pair.")
    if not given:
        branch, commit = _branch_point(Repository.around(here))
        return {branch: commit, WORKTREE: WORKTREE}
    first, last = given if len(given) == 2 else (given[0], WORKTREE)
    return {first: first, f"{last} #2" if last == first else last: last}


def _branch_point(repository: Repository) -> tuple[str, str]:
    """Return the default branch's name, and the commit at which the user's files left it."""
    head = repository.commit("HEAD")
    remote_default = _target_of(repository, "refs/remotes/origin/HEAD").removeprefix("origin/")
    for branch in filter(None, (remote_default, *_USUAL_BRANCHES)):
        names = [name for name in (f"origin/{branch}", branch) if repository.find(name)]
        if len(names) == 2 and _target_of(repository, "HEAD") == branch:
            names.pop()  # on the branch itself, the change is whatever has not been pushed
        points = {name: point for name in names if (point := merge_base(repository, head, name))}
        if points:
            newest = repository.ask("merge-base", "--independent", *points.values()).split()[0]
            return next(name for name in reversed(points) if points[name] == newest), newest
        if names:
            raise InputError(
                f"HEAD and {names[0]} have no commit in common here. In a shallow clone, run "
                "`git fetch --unshallow`. Otherwise name the baseline, as in --rev v1.7."
            )
    raise InputError("This repository has no branch main or master. Name the baseline, as in --rev HEAD~1.")


def _target_of(repository: Repository, name: str) -> str:
    """Return the branch that a symbolic name points to, or "" if it points to none."""
    try:
        return repository.ask("symbolic-ref", "--quiet", "--short", name)
    except GitError:
        return ""
