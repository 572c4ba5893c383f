"""`export --with-sources`: choosing the sources that leave this machine."""

import contextlib
import hashlib
from collections.abc import Collection
from pathlib import Path

from benchseal.bundle import source_cache
from benchseal.bundle.export_secrets import masker_for
from benchseal.bundle.project_files import ProjectFiles
from benchseal.bundle.source_cache import CachedSources
from benchseal.bundle.sources import INDEX, BundledSources, Index, file_member, object_member, revisions_of
from benchseal.config.loader import load
from benchseal.config.project import Project
from benchseal.errors import InputError, OperationError
from benchseal.files import read_json, strict_json
from benchseal.folders import create_file
from benchseal.masking import scan
from benchseal.records import DamagedError, Record
from benchseal.schemas import git_objects
from benchseal.schemas.manifest import Manifest
from benchseal.schemas.revision import Revision
from benchseal.store.reader import RunReader
from benchseal.store.run import Run

EMPTY = "this submodule was empty"
_NO_REVISION = "no copy was kept, and its repository is not here or is too large"


class ExportedFile(Record):
    """A file that went into the export."""

    name: str  # as in the freeze, or REV:PATH
    size_bytes: int
    uncommitted: bool = False  # of a revision's file


class OmittedFile(Record):
    """A file that stayed out of the export, and why."""

    name: str
    hash: str  # SHA-256, or for a revision's file its id in git
    reason: str


class ExportedSources(Record):
    """What an export with sources took and left out, as `--json` reports it."""

    files: list[ExportedFile]
    revisions: dict[str, list[ExportedFile]]
    left_out: list[OmittedFile]
    observed: bool  # otherwise the commands may have used files that nothing knows of


def write_sources(run: Run, folder: Path, not_secret: Collection[str] = ()) -> ExportedSources:
    """Write a sealed run's `sources/` under `folder`."""
    reader = RunReader(run.folder)
    if not reader.frozen:
        raise OperationError(f"Run {run.id} was never frozen, so it has no sources. Export it without them.")
    collector = _SourceCollector(run, reader, folder, not_secret)
    files = collector.files()
    revisions = {
        each.rev: taken for each in revisions_of(reader) if (taken := collector.revision(each)) is not None
    }
    index = Index(
        executable=sorted(set(collector.index.executable) & {each.name for each in files}),
        revisions={rev: collector.index.revisions[rev] for rev in revisions},
        left_out={each.name: each.reason for each in collector.left_out},
    )
    observed = Manifest.read(reader.data).observed
    collector.write(INDEX, strict_json(index.document()).encode() + b"\n")
    return ExportedSources(
        files=files,
        revisions=revisions,
        left_out=collector.left_out,
        observed=bool(observed and not observed.unobserved),
    )


def _cached_sources(run: Run, reader: RunReader) -> CachedSources:
    """Return the copies that were made at the freeze.

    Failing that, copy what is still unchanged in the folder where the run began, or else in the current one.
    """
    kept, root = source_cache.cached_sources(reader.info.run_id), Path.cwd()
    if kept and kept.at_freeze:
        return kept
    with contextlib.suppress(OSError, ValueError, LookupError):
        home = read_json(run.state / "campaign-path.json")
        root = next(
            (each for each in (Path(home["root"]), run.store.root / home["from_store"]) if each.is_dir()),
            root,
        )
    project = Project(reader.campaign, root.resolve(), None, {})
    if file := reader.info.campaign_file:
        with contextlib.suppress(InputError):  # only the file knows which of its values are secrets
            project = load(root / Path(file).name, look=False)
    return source_cache.keep(run, project)


class _SourceCollector:
    """Writes a run's sources into a folder, from the source cache or from the bundle that the run came in."""

    def __init__(self, run: Run, reader: RunReader, folder: Path, not_secret: Collection[str]) -> None:
        self._reader, self._folder = reader, folder
        self._public, self._masker = (
            {*reader.campaign.not_secret, *not_secret},
            masker_for(reader, not_secret),
        )
        self.left_out: list[OmittedFile] = []
        self._bundled = BundledSources(reader)
        self._cached_sources = None if self._bundled.members else _cached_sources(run, reader)
        if self._cached_sources:
            self.index = Index(
                executable=self._cached_sources.executable, revisions=self._cached_sources.revisions
            )
        elif problem := next(self._bundled.problems(), None):
            raise OperationError(f"The sources that came with run {run.id} are not whole: {problem}.")
        else:
            self.index = self._bundled.index

    def write(self, member: str, data: bytes, digest: str = "") -> None:
        (self._folder / member).parent.mkdir(parents=True, exist_ok=True)
        if self._cached_sources and digest in self._cached_sources.private:
            create_file(self._folder / member)
        (self._folder / member).write_bytes(data)

    def _object(self, name: str) -> bytes | None:
        if self._cached_sources is None:
            return self._bundled.object(name)
        return source_cache.read_object(name) if name in self._cached_sources.objects else None

    def _refusal(
        self, name: str, stored_path: str, digest: str, data: bytes | None, *, committed: bool
    ) -> str | None:
        """Say why a file must stay out of the export, or return None."""
        if data is None:
            why = (
                self._cached_sources.left_out.get(digest)
                if self._cached_sources
                else self.index.left_out.get(name)
            )
            return why or source_cache.CHANGED
        return scan.in_source(stored_path, data, self._masker, self._public, committed=committed)

    def files(self) -> list[ExportedFile]:
        """Write the project's frozen files, and return those that were taken."""
        taken = []
        for each in sorted(each for each in ProjectFiles(self._reader) if each.role != "built"):
            data = self._object(each.digest) if self._cached_sources else self._bundled.file(each)
            if data is not None and hashlib.sha256(data).hexdigest() != each.digest:
                data = None
                source_cache.discard(each.digest)
            committed = not self._cached_sources or each.name in self._cached_sources.committed_examples
            if why := self._refusal(each.name, each.stored_path, each.digest, data, committed=committed):
                self.left_out.append(OmittedFile(name=each.name, hash=each.digest, reason=why))
            elif data is not None:
                self.write(file_member(each), data, each.digest)
                taken.append(ExportedFile(name=each.name, size_bytes=len(data)))
        return taken

    def revision(self, revision: Revision) -> list[ExportedFile] | None:
        """Write a revision's git objects, and return the files taken, or None if it is not available."""
        rev, taken = revision.rev, []
        try:
            parts, empty = git_objects.read_repositories(
                revision, self.index.revisions[rev].trees, self._object
            )
        except (KeyError, DamagedError):
            self.left_out.append(OmittedFile(name=f"{rev}:", hash=revision.commit, reason=_NO_REVISION))
            return None
        self.left_out += [OmittedFile(name=f"{rev}:{path}", hash="", reason=EMPTY) for path in empty]
        for part in parts:
            changed = {part.prefix + path for path in part.difference.split("\0")[1::2]}
            for name in part.structure:
                self.write(object_member(name), self._object(name) or b"")
            for path, name in part.blobs():
                data = self._object(name)
                if data is not None and git_objects.object_id("blob", data, name) != name:
                    data = None
                    source_cache.discard(name)
                if why := self._refusal(f"{rev}:{path}", path, name, data, committed=path not in changed):
                    self.left_out.append(OmittedFile(name=f"{rev}:{path}", hash=name, reason=why))
                elif data is not None:
                    self.write(object_member(name), data, name)
                    taken.append(
                        ExportedFile(name=f"{rev}:{path}", size_bytes=len(data), uncommitted=path in changed)
                    )
        return taken
