"""Turning a bundle into a run that is ready to start. Nothing from the bundle runs before `start`."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchseal.bundle.original import records
from benchseal.bundle.project_files import ProjectFiles
from benchseal.bundle.verify import Verification, verified
from benchseal.config.loader import from_document
from benchseal.config.project import Project
from benchseal.core.relocation import Moves, relocated
from benchseal.errors import BenchsealError, InputError
from benchseal.folders import make_private, remove_tree, work_subfolder
from benchseal.messages import Message
from benchseal.reproduce import environment, masked_values
from benchseal.reproduce.git_restore import RestoredRepository
from benchseal.reproduce.original_plan import OriginalRecords
from benchseal.reproduce.workspace import Workspace
from benchseal.schemas.documents import Origin
from benchseal.schemas.result import Result
from benchseal.store.reader import RunReader
from benchseal.store.run import Run
from benchseal.text import abridged

_MAX_LISTED = 30
_NEEDS_NO_QUOTES = re.compile(r"[\w@+:./-]+")


class NotVerifiedError(BenchsealError):
    """The bundle does not verify, so nothing from it may run."""

    exit_code = 1


@dataclass
class PreparedReproduction:
    """A reproduction whose files are in place, and which waits for the user's consent."""

    verification: Verification
    campaign: dict[str, Any]  # as it will run, except for the user's own secrets
    selection: Any
    secrets: Mapping[str, str]
    root: Path
    original: OriginalRecords
    notes: list[str]
    run: Run | None = None  # once `runner.driver.start_reproduction` has made it

    def project(self) -> Project:
        """Return the campaign in its folder, with the reader's own secrets."""
        return from_document(self.campaign, self.root, None, self.secrets)


@contextlib.contextmanager
def prepare(
    bundle: str | Path,
    *,
    repo: Path | None = None,
    folder: Path | None = None,
    secrets: Mapping[str, str] | None = None,
    budget: float | None = None,
    key: str | Path | None = None,
    freeze: str | None = None,
    store: str | Path | None = None,
) -> Iterator[PreparedReproduction]:
    """Verify a bundle and restore its files. On leaving, they are removed again unless a run was started."""
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(Message("folder-not-empty", folder=folder))
    fresh = (folder or work_subfolder("reproductions") / os.urandom(8).hex()).resolve()
    prepared, existed = None, fresh.exists()
    try:
        with verified(bundle, key=key, freeze=freeze, store=store) as (found, checked):
            if checked is None:
                listing = "".join(f"\n  - {each}" for each in found.problems[:_MAX_LISTED])
                raise NotVerifiedError(f"{bundle} does not verify, so nothing of it is run:{listing}")
            if found.result is None:
                raise InputError(f"Run {found.run_id} cannot be reproduced: {found.notes[-1]}")
            if found.result.status != "complete":
                raise InputError(f"Run {found.run_id} has no result to reproduce: {found.result.summary}.")
            make_private(fresh)
            original = ProjectFiles(RunReader(checked))
            prepared = _prepare(
                original, Workspace(original, fresh, repo, chosen=bool(folder)), found, secrets or {}, budget
            )
        yield prepared
    finally:
        if not (prepared and prepared.run):
            created = fresh.iterdir() if existed else filter(os.path.exists, [fresh])
            for path in created:
                if path.is_dir() and not path.is_symlink():
                    remove_tree(path)
                else:
                    path.unlink()
        elif not folder:  # this file tells `prune` which run the folder belongs to
            fresh.with_suffix(".run").write_text(prepared.run.location, "utf-8")


def _prepare(
    original: ProjectFiles[RunReader],
    workspace: Workspace,
    found: Verification,
    secrets: Mapping[str, str],
    budget: float | None,
) -> PreparedReproduction:
    reader, repository = original.reader, RestoredRepository(original, workspace)
    try:
        repository.restore()  # first, so that no symlink into the user's copy is in its way
        workspace.restore_files()
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise InputError(f"The run's files do not fit into one folder: {error}.") from None
    environment.relocate_programs(original, workspace)
    environment.check_search_paths(original, workspace)
    variables = environment.variables(original, workspace)
    moves = {old: new for old, new in workspace.moves.items() if old in original.text}
    if unsafe_paths := [new for old, new in moves.items() if would_need_quotes(old, new)]:
        workspace.problems.append(str(Message("folder-name-unsafe", folder=unsafe_paths[0])))
    stored, written = reader.campaign.whole(), masked_values.read_unmasked(reader, workspace.root, moves)
    campaign = masked_values.unmask(relocated(stored, moves, variables), stored, written)
    if budget is not None:
        scale = budget / campaign["budget"]["total"]
        campaign["budget"] = {key: seconds * scale for key, seconds in campaign["budget"].items()}
    workspace.problems += masked_values.problems(stored, written, secrets)
    if workspace.problems:
        raise InputError(
            _missing_files_message(found, workspace.local_repo.top if workspace.local_repo else None),
            abridged(workspace.problems, _MAX_LISTED),
        )
    origin = Origin(
        run_id=reader.info.run_id,
        seal_sha256=found.seal_sha256 or "",
        moves=moves,
        variables=variables,
        inputs=sorted(set(workspace.inputs)),
        packages=environment.installed_packages(original),
        left_out=repository.left_out,
    )
    if repository.left_out:
        workspace.notes.append(
            f"The checkouts will lack {', '.join(abridged(repository.left_out, _MAX_LISTED))}"
        )
    from_document(campaign, workspace.root, None, secrets, look=False)
    return PreparedReproduction(
        verification=found,
        campaign=campaign,
        selection=Moves(moves, reader.campaign.variants).document(reader.selection),
        secrets=secrets,
        root=workspace.root,
        original=OriginalRecords(origin, reader.info.revisions, records(reader.folder)),
        notes=workspace.notes,
    )


def would_need_quotes(old: str, new: str) -> bool:
    """Whether the new path has a character that needs quoting, and that the old path did not have.

    The command already copes with the old path's characters.
    """
    return any(not _NEEDS_NO_QUOTES.fullmatch(each) for each in set(new) - set(old))


def _missing_files_message(found: Verification, repo: Path | None) -> str:
    host = found.result.machine if isinstance(found.result, Result) else None
    commit = host.git_commit if host else None
    at = f" It ran at commit {commit}." if commit else ""
    advice = (
        f"{repo} must hold the files as they were then."
        if repo
        else "Give --repo a copy of the project that has them, or ask for an export --with-sources."
    )
    return f"Run {found.run_id} cannot be reproduced from what is here.{at} {advice}"
