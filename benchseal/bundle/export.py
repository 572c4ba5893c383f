"""Exporting a run as an archive, or in the formats that other tools read. Nothing here changes a run."""

import contextlib
from collections.abc import Collection
from pathlib import Path
from typing import TYPE_CHECKING

from benchseal.bundle import archive, raw_output, seal
from benchseal.bundle.export_secrets import masker_for, refuse_secrets
from benchseal.errors import InputError, OperationError, suggest
from benchseal.files import write_atomic
from benchseal.messages import Message
from benchseal.output.exports.markdown import markdown
from benchseal.output.exports.samples import hyperfine_json, samples_csv
from benchseal.output.pages import folder_url
from benchseal.output.report import render_report
from benchseal.output.result_builder import rebuild_result
from benchseal.output.result_table import DEFAULT_OPTIONS, TableOptions
from benchseal.output.summaries import read_result
from benchseal.schemas import documents
from benchseal.schemas.combined import is_combined
from benchseal.schemas.result import FailOn
from benchseal.scratch import temporary_folder
from benchseal.store.reader import RunReader
from benchseal.store.run import Run

if TYPE_CHECKING:
    from benchseal.bundle.export_sources import ExportedSources


KINDS = {
    "archive": archive.SUFFIXES,
    "csv": (".csv",),
    "markdown": (".md", ".markdown"),
    "junit": (".xml",),
    "hyperfine": (".json",),
}


def kind_of(path: Path) -> str:
    """Return the export format that a file name's suffix stands for."""
    for kind, suffixes in KINDS.items():
        if path.name.lower().endswith(suffixes):
            return kind
    known = ", ".join(suffix for suffixes in KINDS.values() for suffix in suffixes)
    raise InputError(
        f"The name {path.name!r} does not say which format to write. "
        f"End it in one of {known}, or give --format."
    )


def export_text(
    run: Run, kind: str, *, fail_on: FailOn | None = None, view: TableOptions = DEFAULT_OPTIONS
) -> str:
    """Return a run as text, in any format but an archive.

    A run that is not sealed is exported as far as it has got.
    """
    if kind not in KINDS or kind == "archive":
        raise InputError(f"There is no text format {kind!r}; {suggest(kind, KINDS.keys() - {'archive'})}")
    result, reader = read_result(run), RunReader(run.folder)
    if kind == "markdown":
        text = markdown(result, reader, view, fail_on)
    elif kind == "junit":
        from benchseal.output.exports.junit import junit

        text = junit(result, fail_on or "undecided")
    else:
        text = (samples_csv if kind == "csv" else hyperfine_json)(reader)
    return masker_for(reader).rendered(text)


def export_run(
    run: Run,
    kind: str,
    path: Path,
    *,
    fail_on: FailOn | None = None,
    view: TableOptions = DEFAULT_OPTIONS,
    with_output: bool = False,
    not_secret: Collection[str] = (),
) -> None:
    """Write `run` to `path` as one of KINDS. `fail_on` says whether an undecided claim fails."""
    check_target(path)
    if kind != "archive":
        write_text(path, export_text(run, kind, fail_on=fail_on, view=view))
    else:
        target = archive_target(run, path)
        archive.pack(run.folder.name, exported_files(run, with_output, not_secret), target)


def export_with_sources(
    run: Run, path: Path, *, with_output: bool = False, not_secret: Collection[str] = ()
) -> "ExportedSources":
    """Write an archive from which the run can be reproduced, and say what went into it."""
    from benchseal.bundle.export_sources import write_sources

    check_target(path)
    target = archive_target(run, path)
    files = exported_files(run, with_output, not_secret)
    with temporary_folder() as scratch:
        gathered = write_sources(run, Path(scratch), not_secret)
        archive.pack(run.folder.name, files | seal.entries(Path(scratch)), target)
    return gathered


def exported_files(run: Run, with_output: bool, not_secret: Collection[str]) -> dict[str, Path]:
    """Choose the run's files for an archive. Sources that came with the run stay behind."""
    files = {
        name: path for name, path in seal.entries(run.folder).items() if not name.startswith(seal.SOURCES)
    }
    left_out = set() if with_output else raw_output.raw_output_names(run.folder, files)
    taken = {name: path for name, path in files.items() if name not in left_out}
    refuse_secrets(RunReader(run.folder), taken, not_secret)
    return taken


def archive_target(run: Run, path: Path) -> Path:
    """Return the file to write a run's archive to. Raises OperationError if the run is not sealed."""
    if path.exists() and not path.is_file():
        raise InputError(f"An archive cannot be written to {path}. Name an ordinary file.")
    if not run.in_use():
        run.store.pull(run)
    if not run.sealed:
        raise OperationError(Message("not-sealed", run_id=run.id))
    return path.resolve() if path.is_symlink() else path


def write_report(run: Run, path: Path) -> None:
    """Render the report from the raw files, with links from `path` back to the run's files."""
    check_target(path)
    result, reader = read_result(run), RunReader(run.folder)
    if run.sealed:
        result = rebuild_result(reader, result)
    page = render_report(reader, result, links=folder_url(run.data, path.resolve().parent))
    write_text(path, masker_for(reader).rendered(page))


def check_target(path: Path) -> None:
    """Raise InputError unless a file can be written here, outside any run."""
    if path.is_dir() or not path.parent.is_dir():
        raise InputError(f"Cannot write {path}. Name a file in a folder that exists.")
    for folder in path.resolve().parents:
        is_run = all((folder / "data" / name).is_file() for name in (documents.INFO, documents.LEDGER))
        if is_run or is_combined(folder):
            raise InputError(Message("output-inside-run", path=path, run_id=folder.name))


def write_text(path: Path, text: str) -> None:
    """Write an export to a file, a link or a device."""
    if path.is_symlink() or (path.exists() and not path.is_file()):  # /dev/stdout must not be replaced
        with contextlib.suppress(BrokenPipeError):
            path.write_bytes(text.encode("utf-8", "replace"))
    else:
        write_atomic(path, text)
