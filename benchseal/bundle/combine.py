"""Making a combined run of sealed runs, and exporting one."""

import contextlib
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from benchseal import __version__
from benchseal.bundle import archive, raw_output, seal
from benchseal.bundle.checks import check_run
from benchseal.bundle.combined_checks import check_combined, differences
from benchseal.bundle.export_secrets import refuse_secrets
from benchseal.bundle.opening import open_run
from benchseal.errors import InputError
from benchseal.files import replace, sha256_file, write_atomic, write_json
from benchseal.folders import copy_file, remove_tree
from benchseal.output.combined.page import render_combined
from benchseal.output.combined.view import CombinedView
from benchseal.records import now
from benchseal.schemas import combined as schema
from benchseal.schemas import documents
from benchseal.schemas.combined import CombinedInfo, CombinedRun, is_combined, member_of
from benchseal.schemas.documents import SEAL
from benchseal.schemas.stored_run import StoredRun
from benchseal.scratch import temporary_folder
from benchseal.store.folder import Store
from benchseal.store.reader import RunReader
from benchseal.store.run import RUN_ID, Run, new_run_id
from benchseal.text import abridged

_MOST_LISTED = 10


def combine_runs(
    references: Sequence[str],
    store: Store,
    *,
    key: Path | None = None,
    errors: Mapping[str, str] | None = None,
) -> tuple[CombinedRun, Run]:
    """Verify runs, and seal copies of them with their one result in `store`.

    `errors` says why planned runs are missing, by their ids. Raises InputError for a run that does not
    verify, and for runs of different campaigns or sources.
    """
    run = Run(store, schema.GROUP, new_run_id())
    with contextlib.ExitStack() as stack:
        runs: dict[str, StoredRun] = {}
        for reference in references:
            for each in _verified_runs(reference, store, stack):
                earlier = runs.setdefault(each.info.run_id, each)
                if sha256_file(earlier.folder / SEAL) != sha256_file(each.folder / SEAL):
                    raise InputError(f"Run {each.info.run_id} is given with two seals. Give only the newer.")
        ordered = sorted(runs.values(), key=_place_in_table)
        if found := list(dict.fromkeys(differences(ordered))):
            raise InputError(
                "Only runs of one campaign, on the same sources, can be combined. These differ:",
                abridged(found, _MOST_LISTED),
            )
        store.make_root()
        draft = run.state / "draft"
        stack.callback(remove_tree, draft)
        _write(draft, run.id, ordered, errors or {}, key)
        replace(draft, run.folder)
    store.push(run)
    return CombinedRun(run.folder), run


def _verified_runs(reference: str, store: Store, stack: contextlib.ExitStack) -> list[StoredRun]:
    """Open and verify a run, or those of a combined run. They can be read until `stack` closes."""
    opened = stack.enter_context(open_run(reference, store.location, combined=reference != "latest"))
    folder = opened.run.store.copy_of(opened.run, Path(stack.enter_context(temporary_folder())))
    if is_combined(folder):
        found, combined = check_combined(folder, opened.problems, None, None)
        runs = combined.runs if combined else []
    else:
        found, run = check_run(folder, opened.problems, None, None)
        runs = [run] if run else []
    problems = found.problems or [
        f"{each.info.run_id!r} is not a run's id" for each in runs if not RUN_ID.fullmatch(each.info.run_id)
    ]
    if problems:
        raise InputError(
            f"{reference} does not verify, so it cannot be combined:", abridged(problems, _MOST_LISTED)
        )
    return runs


def _place_in_table(run: StoredRun) -> tuple[int, int, str]:
    """Order runs as their job planned them, or else by shard, and then by age."""
    member = member_of(run)
    planned = member.planned.index(member.place) if member.place else 0
    return planned, run.study.shard.number if run.study.shard else 0, member.run_id


def _write(
    folder: Path, run_id: str, runs: Sequence[StoredRun], errors: Mapping[str, str], key: Path | None
) -> None:
    """Write and seal a combined run's folder. The commands' raw output stays with the runs themselves."""
    data = folder / "data"
    for run in runs:
        files = seal.entries(run.folder)
        for name in files.keys() - raw_output.raw_output_names(run.folder, files):
            (target := data / schema.RUNS / run.info.run_id / name).parent.mkdir(parents=True, exist_ok=True)
            copy_file(files[name], target)
    info = CombinedInfo(
        run_id=run_id,
        created_at=now(),
        benchseal_version=__version__,
        runs=[run.info.run_id for run in runs],
        errors=dict(errors),
    )
    write_json(data / schema.INFO, info.document())
    view = CombinedView(CombinedRun(folder))
    write_json(data / documents.RESULT, view.result.document())
    write_atomic(data / documents.REPORT, render_combined(view))
    seal.seal_folder(folder, run_id, view.result.freeze_sha256, [], key)


def export_combined(combined: CombinedRun, target: Path, not_secret: Collection[str] = ()) -> None:
    """Write a combined run as an archive, unless one of its runs holds a secret."""
    for folder in combined.folders:
        refuse_secrets(RunReader(folder), seal.entries(folder), not_secret)
    archive.pack(combined.info.run_id, seal.entries(combined.folder), target)
