"""`combine`: one sealed result of runs on several machines, or of shards. Also printing and writing one."""

import os
from collections.abc import Collection
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from benchseal.bundle.archive import SUFFIXES
from benchseal.bundle.combine import combine_runs, export_combined
from benchseal.bundle.export import archive_target, check_target, kind_of, write_text
from benchseal.bundle.export_secrets import masker_for
from benchseal.cli.options import Json, StoreOption, Verbose
from benchseal.errors import InputError
from benchseal.files import from_cwd
from benchseal.output.combined.page import render_combined
from benchseal.output.combined.text import combined_markdown, print_answer, print_findings
from benchseal.output.combined.view import CombinedView
from benchseal.output.pages import folder_url
from benchseal.output.terminal import console
from benchseal.runner.driver import signing_key
from benchseal.schemas import documents
from benchseal.schemas.combined import RUNS, CombinedRun
from benchseal.schemas.result import FailOn
from benchseal.store.lookup import open_store
from benchseal.store.reader import RunReader
from benchseal.store.run import Run


def combine(
    *runs: str,
    output: Annotated[tuple[Path, ...], Parameter(name=("--output", "-o"), show_default=False)] = (),
    fail_on: FailOn | None = None,
    sign: Path | None = None,
    store: StoreOption = None,
    json: Json = False,
    verbose: Verbose = False,
) -> int:
    """Join a campaign's runs on several machines, or its shards, into one sealed result.

    A claim holds when it holds in every run, and no run is missing.

    For example:
        benchseal combine h100.tar.gz a10.tar.gz -o both.tar.gz

    Args:
        runs: Archives, run folders, run ids, or a folder of archives.
        output: Also write it here: as an archive, or as Markdown if the name ends in .md. Repeatable.
        fail_on: As for run. Default: 'unbounded' for a suite, and else 'undecided'.
        sign: An SSH key to sign the seal with. Default: BENCHSEAL_SIGNING_KEY.
    """
    console.manner.verbose = verbose
    if not runs:
        raise InputError("Name the runs to combine, as in: benchseal combine a.tar.gz b.tar.gz")
    references = [each for given in runs for each in _archives_in(given) or [given]]
    for path in output:
        require_format(kind_of(path))
        check_target(path)
        if path.exists() and any(os.path.exists(each) and path.samefile(each) for each in references):
            raise InputError(f"{path} is one of the runs to combine. Choose another file with --output.")
    combined, run = combine_runs(references, open_store(store), key=signing_key(sign))
    view = CombinedView(combined, fail_on or ("unbounded" if combined.runs[0].study.suite else "undecided"))
    print_combined(view, run, json=json)
    for path in output:
        write_combined(view, run, kind_of(path), path)
    return view.exit_code()


def _archives_in(given: str) -> list[str]:
    """List the archives in a folder that is no run, and in its subfolders, as CI systems download them."""
    if not (given and os.path.isdir(given)) or Path(given, "data").exists():
        return []
    found = (path for pattern in ("*", "*/*") for path in Path(given).glob(pattern))
    return sorted(str(path) for path in found if path.name.lower().endswith(SUFFIXES) and path.is_file())


def open_combined(run: Run, fail_on: FailOn | None = None) -> CombinedView:
    """Read a combined run of a store."""
    run.store.pull(run)
    return CombinedView(CombinedRun(run.folder), fail_on)


def print_combined(view: CombinedView, run: Run, *, json: bool, full: bool = False) -> None:
    """Print a combined run's result: in short, or in full with `-v`."""
    if json:
        console.print_json({**view.result.document(), "path": run.location})
        return
    print_findings(view, full=full or console.manner.verbose)
    console.say(f"Report: {from_cwd(run.data / documents.REPORT)}", "dim")
    print_answer(view)


def require_format(kind: str) -> None:
    """Raise InputError unless a combined run can be written in this format."""
    if kind not in ("archive", "markdown"):
        raise InputError(
            f"A combined run is written as an archive or as Markdown. For {kind}, export each of its runs, "
            f"which are in its data/{RUNS}."
        )


def _masked(view: CombinedView, text: str) -> str:
    """Mask this environment's secrets in a rendered text, and any that an earlier release stored."""
    for folder in view.combined.folders:
        text = masker_for(RunReader(folder)).rendered(text)
    return text


def markdown_of(view: CombinedView) -> str:
    """Return a combined run as Markdown."""
    return _masked(view, combined_markdown(view))


def write_combined(
    view: CombinedView, run: Run, kind: str, path: Path, not_secret: Collection[str] = ()
) -> None:
    """Write a combined run as an archive, or as Markdown."""
    require_format(kind)
    check_target(path)
    if kind == "archive":
        export_combined(view.combined, archive_target(run, path), not_secret)
    else:
        write_text(path, markdown_of(view))


def write_combined_report(run: Run, path: Path | None) -> None:
    """Fetch a combined run, and render its report afresh if there is a `path` for it."""
    view = open_combined(run)
    if path:
        check_target(path)
        page = render_combined(view, links=folder_url(run.data, path.resolve().parent))
        write_text(path, _masked(view, page))
