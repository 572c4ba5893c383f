"""From a bundle to a run that is ready to start. Nothing of the bundle's is run here."""

import contextlib
import os
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchseal.bundle.original import records
from benchseal.bundle.project_files import OwnFiles
from benchseal.bundle.verify import Verification, verified
from benchseal.config.loader import from_document
from benchseal.config.project import Project
from benchseal.core.relocation import Moves, relocated
from benchseal.errors import BenchsealError, InputError
from benchseal.folders import make_private, remove_tree, work_subfolder
from benchseal.reproduce import environment, masked_values
from benchseal.reproduce.git_restore import RestoredRepository
from benchseal.reproduce.original_plan import OriginalRecords
from benchseal.reproduce.workspace import Workspace
from benchseal.schemas.documents import Origin
from benchseal.store.reader import RunReader
from benchseal.store.run import Run

_MOST_NAMED = 30
_NEEDS_NO_QUOTES = re.compile(r"[\w@+:./-]+")


class NotVerifiedError(BenchsealError):
    exit_code = 1


@dataclass
class Prepared:
    verification: Verification
    campaign: dict[str, Any]  # as it will run, but for the reader's own secrets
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
) -> Iterator[Prepared]:
    """Verify a bundle and lay it out. On leaving, its files are removed again unless a run was started."""
    if folder and folder.exists() and (not folder.is_dir() or any(folder.iterdir())):
        raise InputError(f"{folder} is not an empty folder. Name a new one with --folder.")
    fresh = (folder or work_subfolder("reproductions") / os.urandom(8).hex()).resolve()
    prepared, was_there = None, fresh.exists()
    try:
        with verified(bundle, key=key, freeze=freeze, store=store) as (found, checked):
            if checked is None:
                listing = "".join(f"\n  - {each}" for each in found.problems[:_MOST_NAMED])
                raise NotVerifiedError(f"{bundle} does not verify, so nothing of it is run:{listing}")
            if found.result is None:
                raise InputError(f"Run {found.run_id} cannot be reproduced: {found.notes[-1]}")
            if found.result.status != "complete":
                raise InputError(f"Run {found.run_id} has no result to reproduce: {found.result.summary}.")
            make_private(fresh)
            own = OwnFiles(RunReader(checked))
            prepared = _prepare(
                own, Workspace(own, fresh, repo, chosen=bool(folder)), found, secrets or {}, budget
            )
        yield prepared
    finally:
        if not (prepared and prepared.run):
            for path in fresh.iterdir() if was_there else filter(os.path.exists, [fresh]):
                remove_tree(path) if path.is_dir() and not path.is_symlink() else path.unlink()
        elif not folder:  # by which `prune` knows whose it is
            fresh.with_suffix(".run").write_text(prepared.run.location, "utf-8")


def _prepare(
    own: OwnFiles[RunReader],
    layout: Workspace,
    found: Verification,
    secrets: Mapping[str, str],
    budget: float | None,
) -> Prepared:
    contents, planting = own.contents, RestoredRepository(own, layout)
    try:
        planting.plant()  # first, so that no link of the reader's is in its way
        layout.lay_out()
    except (FileExistsError, NotADirectoryError, IsADirectoryError) as error:
        raise InputError(f"The run's files do not fit into one folder: {error}.") from None
    environment.move_programs(own, layout)
    environment.require_what_is_compared(own, layout)
    variables = environment.variables(own, layout)
    moves = {old: new for old, new in layout.moves.items() if old in own.text}
    if odd := [new for old, new in moves.items() if _would_need_quotes(old, new)]:
        layout.problems.append(
            f"{odd[0]} has characters that a command would misread. Choose a plainer --folder"
        )
    stored, written = contents.campaign.whole(), masked_values.as_written(contents, layout.root, moves)
    campaign = masked_values.restored(relocated(stored, moves, variables), stored, written)
    if budget is not None:
        scale = budget / campaign["budget"]["total"]
        campaign["budget"] = {key: seconds * scale for key, seconds in campaign["budget"].items()}
    layout.problems += masked_values.problems(stored, written, secrets)
    if layout.problems:
        raise InputError(
            _refusal(found, layout.supply.top if layout.supply else None), _shortened(layout.problems)
        )
    origin = Origin(
        run_id=contents.info.run_id,
        seal_sha256=found.seal_sha256 or "",
        moves=moves,
        variables=variables,
        inputs=sorted(set(layout.inputs)),
        packages=environment.packages(own),
        left_out=planting.left_out,
    )
    if planting.left_out:
        layout.notes.append(f"The checkouts will lack {', '.join(_shortened(planting.left_out))}")
    from_document(campaign, layout.root, None, secrets, look=False)
    return Prepared(
        verification=found,
        campaign=campaign,
        selection=Moves(moves, contents.campaign.variants).document(contents.selection),
        secrets=secrets,
        root=layout.root,
        original=OriginalRecords(origin, contents.info.revisions, records(contents.folder)),
        notes=layout.notes,
    )


def _would_need_quotes(old: str, new: str) -> bool:
    """What the old path had, the command already copes with."""
    return any(not _NEEDS_NO_QUOTES.fullmatch(each) for each in set(new) - set(old))


def _refusal(found: Verification, repo: Path | None) -> str:
    commit = found.result.machine.git_commit if found.result and found.result.machine else None
    at = f" It ran at commit {commit}." if commit else ""
    advice = (
        f"{repo} must hold the files as they were then."
        if repo
        else "Give --repo a copy of the project that has them, or ask for an export --with-sources."
    )
    return f"Run {found.run_id} cannot be reproduced from what is here.{at} {advice}"


def _shortened(lines: list[str]) -> list[str]:
    more = [f"and {len(lines) - _MOST_NAMED:,} more"] if len(lines) > _MOST_NAMED else []
    return lines[:_MOST_NAMED] + more
