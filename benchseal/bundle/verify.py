"""Checking a sealed run with nothing but its files. Nothing in it is run, imported or written to."""

import contextlib
import dataclasses
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from benchseal.bundle import signature
from benchseal.bundle.checks import UNFIT_DATA, check_run
from benchseal.bundle.opening import OpenedRun, open_run
from benchseal.bundle.result_checks import mismatches
from benchseal.output.result_builder import rebuild_result
from benchseal.records import DamagedError, Record, read_record
from benchseal.schemas import documents
from benchseal.schemas.combined import CombinedResult, is_combined
from benchseal.schemas.result import Result
from benchseal.scratch import temporary_folder
from benchseal.store.reader import RunReader

_OF_THE_RELEASE = ("benchseal_version", "wording_id")


class Verification(Record):
    """What `verify` found. `ok` says that the run is whole; only `result` says whether its claims hold."""

    ok: bool
    """Whether nothing is wrong with the run's files."""
    problems: list[str]
    """What is wrong."""
    checks: dict[str, Literal["passed", "failed", "not checked"]]
    """The outcome of each of its checks."""
    run_id: str | None = None
    seal_sha256: str | None = None
    freeze_sha256: str | None = None
    signature: Literal["valid", "invalid", "not checked", "absent"] = "absent"
    """`not checked` means that the run is signed, and no `--key` was given."""
    result: Result | CombinedResult | None = None
    """The result, recomputed from the raw samples."""
    notes: list[str] = []
    """What came with the run, is no part of it, and was not checked."""
    missing_output: list[str] = []
    """Raw output that was sealed and then left out of the archive. No check needs it."""


def verify(
    path: str | Path,
    *,
    key: str | Path | None = None,
    freeze: str | None = None,
    store: str | Path | None = None,
) -> Verification:
    """Check a run in a store, a run's folder, or an archive or a folder that holds one.

    `key` is a public key or an allowed_signers file that the seal must be signed with. `freeze` is a
    hash that was published before the measurements.
    """
    with verified(path, key=key, freeze=freeze, store=store, combined=True) as (found, _):
        return found


@contextlib.contextmanager
def verified(
    path: str | Path,
    *,
    key: str | Path | None,
    freeze: str | None,
    store: str | Path | None,
    combined: bool = False,
) -> Iterator[tuple[Verification, Path | None]]:
    """Verify a run, and yield the outcome with the very folder that was checked, if that is whole.

    A combined run is refused, unless `combined` allows one.
    """
    signers = signature.allowed_signers(Path(key).expanduser()) if key else None
    with contextlib.ExitStack() as stack:
        try:
            opened = stack.enter_context(open_run(path, store, combined=combined))
            scratch = stack.enter_context(temporary_folder())
            folder = opened.run.store.copy_of(opened.run, Path(scratch))
            found = (_verify_combined if is_combined(folder) else _verify)(folder, opened, signers, freeze)
        except DamagedError as error:
            found = Verification(ok=False, problems=[str(error)], checks={"files": "failed"})
        yield found, folder if found.ok else None


def _verify(folder: Path, opened: OpenedRun, signers: str | None, freeze: str | None) -> Verification:
    """Check a run, and then word its result, which has no say in whether it verifies."""
    found, run = check_run(folder, opened.problems, signers, freeze)
    notes, result = list(opened.notes), None
    if run is not None:
        try:
            result = rebuild_result(RunReader.extending(run), run.result)
        except UNFIT_DATA as error:
            if not found.problems:
                notes.append(f"this release cannot show the run's result: {error}")
        if not result or any(
            each[0] not in _OF_THE_RELEASE for each in mismatches("", run.result_document, result.document())
        ):
            found.checks["wording"] = "not checked"
    return Verification(ok=not found.problems, result=result, notes=notes, **dataclasses.asdict(found))


def _verify_combined(
    folder: Path, opened: OpenedRun, signers: str | None, freeze: str | None
) -> Verification:
    """Do for a combined run what `_verify` does for one run."""
    from benchseal.bundle.combined_checks import check_combined
    from benchseal.output.combined.view import CombinedView

    found, combined = check_combined(folder, opened.problems, signers, freeze)
    notes, result = list(opened.notes), None
    if combined is not None:
        try:
            result = CombinedView(combined).result
            if read_record(CombinedResult, combined.data / documents.RESULT).summary != result.summary:
                found.checks["wording"] = "not checked"
        except UNFIT_DATA as error:
            if not found.problems:
                notes.append(f"this release cannot show the run's result: {error}")
    return Verification(ok=not found.problems, result=result, notes=notes, **dataclasses.asdict(found))
