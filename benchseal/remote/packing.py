"""Making a package of a project: its campaign, its files and its revisions."""

import contextlib
import hashlib
import io
import json
import math
import os
import stat
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from benchseal.config.project import Project
from benchseal.core.relocation import Moves, spellings
from benchseal.errors import InputError
from benchseal.fairness.revisions import require_different_revisions
from benchseal.fairness.trailers import with_trailers
from benchseal.folders import work_subfolder
from benchseal.freeze.hashes import Hashes
from benchseal.remote.package import TOP, LocalPackage, Package, PackedFile
from benchseal.remote.selection import Selection, import_roots, secret_in, select_files
from benchseal.reproduce.git_restore import LFS_POINTER
from benchseal.revisions.git import Repository, head_state
from benchseal.revisions.object_listing import GitObject, list_objects, read_objects
from benchseal.revisions.pinning import pin_variants
from benchseal.revisions.snapshot import Snapshot
from benchseal.runner.job import invocation_of
from benchseal.schemas.revision import Revision
from benchseal.text import size

_LIMIT_VARIABLE, _DEFAULT_LIMIT_GIB = "BENCHSEAL_SEND_LIMIT_GIB", 10
_MOST_NAMED = 5
_OUTSIDE = "it lies outside the project, so the other machine uses its own unless `inputs` names it"
_IN_LFS = "it is kept in Git LFS"


def make_package(project: Project, store: Path, invocation: str | None = None) -> LocalPackage:
    """Collect and hash all that another machine needs to run a project. `store` is a folder to leave out.

    Raises InputError for what must not be sent, or is too large.
    """
    document = _campaign_document(project)
    if (plan := project.environment_plan) and plan.problems:
        raise InputError("The campaign's environment cannot be built:", plan.problems)
    selection = select_files(project, store)
    sizes = {path: path.stat().st_size for path in selection.files}
    _require_within_limit({os.path.relpath(path, project.root): each for path, each in sizes.items()})
    base = Path(os.path.commonpath([selection.top, *(path.parent for path in selection.files)]))

    def name(path: Path) -> str:
        return "/".join(path.relative_to(base).parts)

    hashes = Hashes(work_subfolder("sent") / "hashes.json").of({str(path): str(path) for path in sizes})
    contents: dict[str, Path | bytes] = {hashes[str(path)]: path for path in sizes}
    revisions = _PackedRevisions(project, store, selection, contents)
    package = Package(
        name=project.campaign.name,
        invocation=project.masker.text(invocation or invocation_of(project)),
        campaign=Moves(_moves(selection.moved, base), project.campaign.variants).document(document),
        campaign_file=project.file and project.file.name,
        folder=name(project.root),
        overrides=dict(project.overrides),
        accept=list(project.accepted_outside),
        commit=head_state(project.root)[0],
        files={
            name(path): PackedFile(
                sha256=hashes[str(path)],
                executable=bool(path.stat().st_mode & stat.S_IXUSR),
                ignored=path in selection.ignored,
            )
            for path in sorted(sizes)
        },
        links={
            name(link): Path(os.path.relpath(target, link.parent)).as_posix()
            for link, target in selection.links.items()
        },
        import_roots=[name(each) for each in import_roots(project, selection)],
        revisions=revisions.by_variant,
        snapshots=revisions.snapshots,
        git_objects=revisions.objects,
        sizes={key: sizes[each] if isinstance(each, Path) else len(each) for key, each in contents.items()},
        left_out={name(path): why for path, why in sorted(selection.left_out.items())}
        | {str(path): _OUTSIDE for path in sorted(selection.outside - selection.files)}
        | revisions.left_out,
    )
    return LocalPackage(package, contents)


def _campaign_document(project: Project) -> dict[str, Any]:
    """Return the campaign as JSON data. Raises InputError if it has a secret in it."""
    campaign = project.campaign
    document = campaign.model_dump(mode="json", exclude_unset=True)
    document["accept"] = [each for each in campaign.accept if each not in project.accepted_outside]
    if project.masker.finds_secret(json.dumps(document, ensure_ascii=False).encode().decode("latin-1")):
        raise InputError(
            "The campaign holds a secret, and secrets are never sent. Set it as a variable on the other "
            "machine, and write ${NAME} in its place. If it only looks like one, add its name to not_secret."
        )
    return document


def _moves(paths: Iterable[Path], base: Path) -> dict[str, str]:
    """Map each way of writing these paths to their place in a package that holds the folder `base`."""
    home = Path.home()
    moves: dict[str, str] = {}
    for path in paths:
        inner = path.relative_to(base).parts if path.is_relative_to(base) else ()
        place = "/".join(("~", *path.relative_to(home).parts)) if path.is_relative_to(home) else str(path)
        moves |= dict.fromkeys(spellings(place, str(home)), "/".join((TOP, *inner)))
    return moves


def _require_within_limit(sizes: Mapping[str, int]) -> None:
    """Raise InputError, with the largest files, if together they are more than may be sent."""
    given, limit = os.environ.get(_LIMIT_VARIABLE) or _DEFAULT_LIMIT_GIB, math.nan
    with contextlib.suppress(ValueError):
        limit = float(given) * 2**30
    if not limit > 0:
        raise InputError(f"{_LIMIT_VARIABLE} is {given!r}. Give a number of GiB above zero.")
    if (total := sum(sizes.values())) > limit:
        largest = sorted(sizes, key=lambda name: -sizes[name])[:_MOST_NAMED]
        raise InputError(
            f"The files to send take {size(total)}, and the limit is {size(limit)}. Have git ignore those "
            f"that are not needed, or raise {_LIMIT_VARIABLE}. The largest:",
            [f"{name}: {size(sizes[name])}" for name in largest],
        )


class _PackedRevisions:
    """Pins a project's revisions, and adds their git objects to `contents`, but no history or credential."""

    def __init__(
        self, project: Project, store: Path, selection: Selection, contents: dict[str, Path | bytes]
    ) -> None:
        self._project, self._selection, self._contents = project, selection, contents
        self.snapshots: dict[str, Snapshot] = {}
        self.objects: dict[str, str] = {}
        self.left_out: dict[str, str] = {}
        self._why_withheld: dict[str, str] = {}  # by git's id
        pinned = pin_variants(project, store, {})
        require_different_revisions(project.campaign, pinned)
        checkouts = with_trailers(project.at(pinned)).checkouts
        self.by_variant: dict[str, Revision] = {name: each.revision for name, each in checkouts.items()}
        listings = {}
        for rev, revision in {each.rev: each for each in pinned.values()}.items():
            listings[rev], taken = list_objects(revision, Repository.around(project.root), [store])
            self.snapshots |= {rev: taken} if taken else {}
        sizes = {each.id: (f"{rev}:{each.path}", each.size) for rev in listings for each in listings[rev]}
        _require_within_limit(dict(sizes.values()))
        for rev, listed in listings.items():
            self._add(rev, listed)
        self._require_whole_difference(listings)

    def _add(self, rev: str, listed: list[GitObject]) -> None:
        """Add a revision's objects. Its large untracked files are sent as the project's own."""
        taken, top = self.snapshots.get(rev), self._selection.top
        for each in listed:
            if taken and each.path in taken.untracked and top / each.path in self._selection.left_out:
                self._why_withheld[each.id] = self._selection.left_out[top / each.path]
        known = {*self.objects, *self._why_withheld}
        known.update(each.id for each in (taken.large.values() if taken else ()))
        for each, data in read_objects([each for each in listed if each.id not in known]):
            if each.kind == "blob" and (why := self._why_it_stays(each, data)):
                self._why_withheld[each.id] = why
            else:
                self.objects[each.id] = digest = hashlib.sha256(data).hexdigest()
                self._contents.setdefault(digest, data)
        for each in listed:
            if each.id in self._why_withheld and each.id not in self.objects:
                self.left_out[f"{rev}:{each.path}"] = self._why_withheld[each.id]

    def _why_it_stays(self, blob: GitObject, data: bytes) -> str | None:
        if data.startswith(LFS_POINTER):
            return _IN_LFS
        name = Path(os.path.relpath(self._selection.top / blob.path, self._project.root)).as_posix()
        return secret_in(self._project, name, io.BytesIO(data), len(data), committed=blob.committed)

    def _require_whole_difference(self, listings: Mapping[str, list[GitObject]]) -> None:
        """Raise InputError if a tracked file that stays behind is part of what the revisions differ in."""
        ids = [{each.path: each.id for each in listed if each.kind == "blob"} for listed in listings.values()]
        problems = []
        for name, why in self.left_out.items():
            rev = next(rev for rev in listings if name.startswith(f"{rev}:"))
            path, taken = name.removeprefix(f"{rev}:"), self.snapshots.get(rev)
            if len({each.get(path) for each in ids}) > 1 and not (taken and path in taken.untracked):
                problems.append(f"{path}: {why}")
        if problems:
            raise InputError(
                "The revisions differ in files that cannot be sent, so the other machine would not measure "
                "the whole change. If one only looks like a credential, add its name to not_secret.",
                problems,
            )
