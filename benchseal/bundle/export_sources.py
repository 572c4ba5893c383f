"""`export --with-sources`: choosing the sources that leave this machine."""

import contextlib
import hashlib
from collections.abc import Collection
from pathlib import Path

from benchseal.bundle import source_cache
from benchseal.bundle.export_secrets import masker_for
from benchseal.bundle.project_files import OwnFiles
from benchseal.bundle.source_cache import Kept
from benchseal.bundle.sources import INDEX, Index, Sources, file_member, object_member, revisions_of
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


class Taken(Record):
    name: str  # as in the freeze, or REV:PATH
    size_bytes: int
    uncommitted: bool = False  # of a revision's file


class LeftOut(Record):
    name: str
    hash: str  # SHA-256, or for a revision's file its id in git
    reason: str


class Gathered(Record):
    files: list[Taken]
    revisions: dict[str, list[Taken]]
    left_out: list[LeftOut]
    observed: bool  # otherwise the commands may have used files that nothing knows of


def gather(run: Run, folder: Path, not_secret: Collection[str] = ()) -> Gathered:
    """Write a sealed run's `sources/` under `folder`."""
    contents = RunReader(run.folder)
    if not contents.frozen:
        raise OperationError(f"Run {run.id} was never frozen, so it has no sources. Export it without them.")
    gathering = _Gathering(run, contents, folder, not_secret)
    files = gathering.files()
    revisions = {
        each.rev: taken for each in revisions_of(contents) if (taken := gathering.revision(each)) is not None
    }
    index = Index(
        executable=sorted(set(gathering.index.executable) & {each.name for each in files}),
        revisions={rev: gathering.index.revisions[rev] for rev in revisions},
        left_out={each.name: each.reason for each in gathering.left_out},
    )
    seen = Manifest.read(contents.data).observed
    gathering.write(INDEX, strict_json(index.document()).encode() + b"\n")
    return Gathered(
        files=files,
        revisions=revisions,
        left_out=gathering.left_out,
        observed=bool(seen and not seen.unobserved),
    )


def _kept(run: Run, contents: RunReader) -> Kept:
    """What the freeze kept. Failing that, what is still unchanged where the run began, or else here."""
    kept, root = source_cache.recall(contents.info.run_id), Path.cwd()
    if kept and kept.at_freeze:
        return kept
    with contextlib.suppress(OSError, ValueError, LookupError):
        home = read_json(run.state / "campaign-path.json")
        root = next(
            (each for each in (Path(home["root"]), run.store.root / home["from_store"]) if each.is_dir()),
            root,
        )
    project = Project(contents.campaign, root.resolve(), None, {})
    if file := contents.info.campaign_file:
        with contextlib.suppress(InputError):  # only the file knows which of its values are secrets
            project = load(root / Path(file).name, look=False)
    return source_cache.keep(run, project)


class _Gathering:
    def __init__(self, run: Run, contents: RunReader, folder: Path, not_secret: Collection[str]) -> None:
        self._contents, self._folder = contents, folder
        self._public, self._masker = (
            {*contents.campaign.not_secret, *not_secret},
            masker_for(contents, not_secret),
        )
        self.left_out: list[LeftOut] = []
        self._own = Sources(contents)
        self._kept = None if self._own.members else _kept(run, contents)
        if self._kept:
            self.index = Index(executable=self._kept.executable, revisions=self._kept.revisions)
        elif problem := next(self._own.problems(), None):
            raise OperationError(f"The sources that came with run {run.id} are not whole: {problem}.")
        else:
            self.index = self._own.index

    def write(self, member: str, data: bytes, digest: str = "") -> None:
        (self._folder / member).parent.mkdir(parents=True, exist_ok=True)
        if self._kept and digest in self._kept.private:
            create_file(self._folder / member)
        (self._folder / member).write_bytes(data)

    def _object(self, name: str) -> bytes | None:
        if self._kept is None:
            return self._own.object(name)
        return source_cache.content(name) if name in self._kept.objects else None

    def _refusal(
        self, name: str, place: str, digest: str, data: bytes | None, *, committed: bool
    ) -> str | None:
        if data is None:
            why = self._kept.left_out.get(digest) if self._kept else self.index.left_out.get(name)
            return why or source_cache.CHANGED
        return scan.in_source(place, data, self._masker, self._public, committed=committed)

    def files(self) -> list[Taken]:
        taken = []
        for each in sorted(each for each in OwnFiles(self._contents) if each.role != "built"):
            data = self._object(each.digest) if self._kept else self._own.file(each)
            if data is not None and hashlib.sha256(data).hexdigest() != each.digest:
                data = None
                source_cache.discard(each.digest)
            committed = not self._kept or each.name in self._kept.committed_examples
            if why := self._refusal(each.name, each.place, each.digest, data, committed=committed):
                self.left_out.append(LeftOut(name=each.name, hash=each.digest, reason=why))
            elif data is not None:
                self.write(file_member(each), data, each.digest)
                taken.append(Taken(name=each.name, size_bytes=len(data)))
        return taken

    def revision(self, revision: Revision) -> list[Taken] | None:
        rev, taken = revision.rev, []
        try:
            parts, empty = git_objects.unfold(revision, self.index.revisions[rev].trees, self._object)
        except (KeyError, DamagedError):
            self.left_out.append(LeftOut(name=f"{rev}:", hash=revision.commit, reason=_NO_REVISION))
            return None
        self.left_out += [LeftOut(name=f"{rev}:{path}", hash="", reason=EMPTY) for path in empty]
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
                    self.left_out.append(LeftOut(name=f"{rev}:{path}", hash=name, reason=why))
                elif data is not None:
                    self.write(object_member(name), data, name)
                    taken.append(
                        Taken(name=f"{rev}:{path}", size_bytes=len(data), uncommitted=path in changed)
                    )
        return taken
