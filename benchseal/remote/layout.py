"""Laying a package out in a fresh folder, and starting its run there.

A package may come from a stranger, so none of its names may lead out of that folder.
"""

import dataclasses
import os
import shutil
from collections.abc import Mapping
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.config.loader import from_document
from benchseal.config.project import Project
from benchseal.core.json_values import strings
from benchseal.core.placeholders import escape
from benchseal.core.relocation import Moves
from benchseal.errors import InputError
from benchseal.folders import make_private, remove_tree, work_subfolder
from benchseal.messages import Message
from benchseal.remote.content_cache import ContentCache
from benchseal.remote.package import TOP, Package
from benchseal.reproduce import git_restore
from benchseal.reproduce.prepare import would_need_quotes
from benchseal.reproduce.workspace import LONG_AGO, is_machine_code, refuse_git_folders
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas import git_objects
from benchseal.schemas.documents import Source
from benchseal.schemas.revision import Revision
from benchseal.store.run import RUN_ID

_LARGEST_COPIED = 256 << 20  # a larger file is hard-linked to the cache's


class PackageFolder:
    """The folder in which one run of a package works. `prune` removes it with the run."""

    def __init__(self, package: Package, run_id: str) -> None:
        if not RUN_ID.fullmatch(run_id):
            raise InputError(f"{run_id!r} is not a run's id.")
        self._package, self._run_id = package, run_id
        self.top = (work_subfolder("reproductions") / run_id).resolve()
        self.root = self._path(package.folder) if package.folder else self.top

    @property
    def has_run(self) -> bool:
        """Whether the run was started from this folder, which then holds what its build made."""
        return self.top.is_dir() and self._marker.exists()

    @property
    def _marker(self) -> Path:
        return self.top.with_suffix(".run")

    def _path(self, name: str) -> Path:
        """Return where a file belongs. Raises InputError if that would be outside the folder."""
        path = self.top / name
        if not git_objects.is_safe(name) or os.path.realpath(path.parent) != str(path.parent):
            raise InputError(f"The package names a file {name!r}, which would lie outside its folder.")
        return path

    def lay_out(self, cache: ContentCache) -> None:
        """Write the package's files and revisions afresh, from a cache that has all their content."""
        self.remove()
        try:
            self._write(cache)
        except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
            raise InputError(f"The package's files do not fit into one folder: {error}.") from None

    def _write(self, cache: ContentCache) -> None:
        package = self._package
        make_private(self.root)
        for name, file in package.files.items():
            source, target = cache.path(file.sha256), self._path(name)
            target.parent.mkdir(parents=True, exist_ok=True)
            is_linked = source.stat().st_size > _LARGEST_COPIED
            (os.link if is_linked else shutil.copyfile)(source, target)
            if file.executable:
                target.chmod(0o755)
            if not is_linked and (file.ignored or is_machine_code(target)):
                os.utime(target, (LONG_AGO, LONG_AGO))
        for revision in {each.rev: each for each in package.revisions.values()}.values():
            self._restore_revision(revision, cache)
        for name, destination in package.links.items():  # last, so that nothing is written through one
            (link := self._path(name)).parent.mkdir(parents=True, exist_ok=True)
            link.symlink_to(destination)
        refuse_git_folders(self.top / name for name in (*package.files, *package.links))

    def _restore_revision(self, revision: Revision, cache: ContentCache) -> None:
        """Write a revision's objects to a repository, from which it is checked out like any other."""
        objects, taken = self._package.git_objects, self._package.snapshots.get(revision.rev)

        def read(name: str) -> bytes | None:
            return cache.path(objects[name]).read_bytes() if name in objects else None

        top = git_restore.top_of(revision, self.root, self.top)
        parts, empty = git_objects.read_repositories(revision, taken.trees if taken else {}, read)
        large = {
            path: file
            for path, file in (taken.large.items() if taken else ())
            if any((path, file.id) in part.blobs() for part in parts) and (top / path).is_file()
        }
        absent: set[str] = set()
        for part in parts:
            repository = git_restore.init_restored(top / part.prefix, part.commit, None)
            missing = git_restore.write_objects(repository, part, read)
            absent.update(paths := [path for path in missing if path not in large])
            if paths:
                git_restore.hide_files(repository, part, paths)
            if taken and part.prefix in taken.stored_trees:
                stored = git_restore.tree_without(repository, part, missing)
                taken = taken.model_copy(update={"stored_trees": taken.stored_trees | {part.prefix: stored}})
        for path in empty:
            (top / path).mkdir(parents=True, exist_ok=True)
        if taken:
            present = {path for part in parts for path, _ in part.blobs()} - absent
            checked = {
                "sha256": revision.uncommitted_sha256,
                "large": large,
                "untracked": {path: at for path, at in taken.untracked.items() if path in present},
            }
            git_restore.save_snapshot(top, taken.model_copy(update=checked))

    def project(self, *, look: bool = True) -> Project:
        """Return the package's campaign in this folder. `look` also looks for its programs here."""
        package, top = self._package, self.top.as_posix()
        if any(TOP in each for each in strings(package.campaign)) and would_need_quotes(TOP, top):
            raise InputError(Message("folder-name-unsafe", folder=top))
        variants = package.campaign.get("variants")  # not yet validated
        document = Moves({TOP: top}, variants if isinstance(variants, dict) else ()).document(
            package.campaign
        )
        if roots := [str(self._path(each) if each else self.top) for each in package.import_roots]:
            search_path = os.pathsep.join(filter(None, [*roots, os.environ.get("PYTHONPATH")]))
            document["env"] = {"PYTHONPATH": escape(search_path), **document.get("env", {})}
        file = self.root / Path(package.campaign_file).name if package.campaign_file else None
        project = from_document(document, self.root, file, {}, look=look)
        return dataclasses.replace(project, overrides=package.overrides).accepting(package.accept)

    def start(
        self,
        source: Source,
        *,
        store: str | None,
        observer: Observer,
        sign: Path | None = None,
        labels: Mapping[str, str] | None = None,
    ) -> Job:
        """Check the campaign on this machine, and make its run. Nothing is attempted or charged yet."""
        job = driver.begin(
            self.project(),
            store=store,
            sign=sign,
            observer=observer,
            invocation=self._package.invocation,
            labels=labels,
            try_first=True,
            pinned=self._package.revisions,
            source=source,
            run_id=self._run_id,
        )
        self._marker.write_text(job.run.location, "utf-8")
        return job

    def remove(self) -> None:
        """Delete the folder."""
        remove_tree(self.top)


def source_of(package: Package, **where: object) -> Source:
    """Return what a run records of the package that it measures, with these further keys."""
    known = {
        "package_sha256": package.sha256,
        "file_count": len(package.files),
        "commit": package.commit,
        "left_out": list(package.left_out),
    }
    return Source.model_validate(known | where)
