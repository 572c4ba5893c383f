"""`report` and `export`: rendering a run's report, and writing a run out for others."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from cyclopts import Parameter

from benchseal.bundle.export import export_run, export_text, export_with_sources, kind_of, write_report
from benchseal.cli.opening import open_unverified
from benchseal.cli.options import BundleArgument, Json, StoreOption
from benchseal.errors import InputError
from benchseal.output.summaries import read_result
from benchseal.output.terminal import console
from benchseal.schemas import documents
from benchseal.schemas.result import FailOn
from benchseal.text import abridged, count, size

if TYPE_CHECKING:
    from benchseal.bundle.export_sources import ExportedFile, ExportedSources

_MAX_LISTED = 10

Kind = Literal["archive", "csv", "markdown", "junit", "hyperfine"]
Target = Annotated[Path | None, Parameter(name=("--output", "-o"), allow_leading_hyphen=True)]


def _refuse_to_overwrite(archive: Path | None, path: Path | None) -> None:
    if archive and path and path.exists() and path.samefile(archive):
        raise InputError(f"{path} is the archive that is being read. Choose another file with --output.")


def _list_sources(gathered: "ExportedSources") -> None:
    """Sum up what an export took and left out. It goes to stderr, so that stdout stays the archive's name."""
    from benchseal.bundle.untracked import UNREAD

    def print_list(lines: list[str], style: str = "") -> None:
        for line in abridged(lines, _MAX_LISTED, ", which --json lists"):
            console.note(f"  {line}", style)

    def amount(files: "list[ExportedFile]") -> str:
        return f"{count(len(files), 'file')} of yours ({size(sum(each.size_bytes for each in files))})"

    if gathered.files or not gathered.revisions:
        console.note(f"The bundle takes {amount(gathered.files)}{':' if gathered.files else '.'}")
        print_list([each.name for each in gathered.files])
    for rev, files in gathered.revisions.items():
        uncommitted = [each.name for each in files if each.uncommitted]
        ending = ", of which these are uncommitted:" if uncommitted else ", all of them committed."
        console.note(f"The bundle takes {amount(files)} from {rev}{ending}")
        print_list(uncommitted)
    if not gathered.observed:
        console.note(
            "warning: not all that the commands use was observed, so the bundle may lack a module or a file. "
            "Try `benchseal reproduce` on it, and list what is missing in `inputs`.",
            "yellow",
        )
    if gathered.left_out:
        console.note("warning: these stay out. Whoever needs one gives it with `reproduce --repo`:", "yellow")
        by_urgency = sorted(gathered.left_out, key=lambda each: each.reason == UNREAD)
        print_list([f"{each.name}: {each.reason}" for each in by_urgency], "yellow")


def report(
    run: BundleArgument = "latest", /, *, path: Target = None, store: StoreOption = None, json: Json = False
) -> int:
    """Print the path of a run's HTML report.

    For example:
        benchseal report latest

    Args:
        path: Render the report afresh to this file, outside the run. Its links lead back to the run.
    """
    if path == Path("-"):
        raise InputError("A report links to the run's files from where it lies. Give --output a file's name.")
    with open_unverified(run, store, keep=True, combined=True) as opened:
        found = opened.run
        _refuse_to_overwrite(opened.archive, path)
        if opened.is_combined:
            from benchseal.cli.combine import write_combined_report

            write_combined_report(found, path)
        elif path is None:
            read_result(found)  # fetches a remote run, and refuses a newer format
            if not (found.sealed and (found.data / documents.REPORT).is_file()):
                found.state.mkdir(parents=True, exist_ok=True)
                path = found.state / documents.REPORT
                console.note(f"Run {found.id} has no sealed report. This one shows what its files hold now.")
        if path and not opened.is_combined:
            write_report(found, path)
    shown = (path or found.data / documents.REPORT).absolute()
    if json:
        console.print_json({"run_id": found.id, "path": str(shown), "sealed": path is None})
    else:
        console.say(shown)
    return 0


def export(
    run: BundleArgument = "latest",
    /,
    *,
    kind: Annotated[Kind | None, Parameter(name="--format")] = None,
    path: Target = None,
    with_sources: bool = False,
    with_output: bool = False,
    not_secret: Annotated[list[str] | None, Parameter(negative=())] = None,
    fail_on: FailOn | None = None,
    store: StoreOption = None,
    json: Json = False,
) -> int:
    """Write a run as an archive that others can verify, or in a format for other tools.

    It exits 0 whatever the run found.

    For example:
        benchseal export latest --with-sources -o run.tar.gz
        benchseal export latest --format markdown

    Args:
        kind: Default: what the output's suffix says, or else an archive.
        path: The file to write. Default: NAME-RUN_ID.tar.gz for an archive, and stdout for the rest.
        with_sources: Add your own frozen files and revisions, so that `reproduce` can run it anywhere.
        with_output: Add what the commands printed. It is masked, but read it before you publish it.
        not_secret: A file, variable or flag that only looks as if it held a secret. Give it once for each.
        fail_on: As for run: whether JUnit and Markdown call an undecided claim a failure. JUnit's default is
            undecided.
    """
    if path == Path("-"):
        if kind in (None, "archive"):
            raise InputError("An archive cannot go to stdout. Name a file, or choose another --format.")
        path = None
    chosen = kind or (kind_of(path) if path else "archive")
    if (with_sources or with_output) and chosen != "archive":
        extra = "sources" if with_sources else "the commands' output"
        raise InputError(f"Only an archive can hold {extra}. End --output in .tar.gz or .zip.")
    with open_unverified(run, store, combined=True) as opened:
        found = opened.run
        if path is None and chosen == "archive":
            path = Path(f"{found.group.lstrip('.')}-{found.id}.tar.gz")
        _refuse_to_overwrite(opened.archive, path)
        text, sources = None, {}
        if opened.is_combined:
            from benchseal.cli import combine

            combine.require_format("sources or output" if with_sources or with_output else chosen)
            view = combine.open_combined(found, fail_on)
            if path:
                combine.write_combined(view, found, chosen, path, not_secret or ())
            else:
                text = combine.markdown_of(view)
        elif path and with_sources:
            gathered = export_with_sources(found, path, with_output=with_output, not_secret=not_secret or ())
            sources = {"sources": gathered.document()}
            _list_sources(gathered)
        elif path:
            export_run(
                found, chosen, path, fail_on=fail_on, with_output=with_output, not_secret=not_secret or ()
            )
        else:
            text = export_text(found, chosen, fail_on=fail_on)
        if chosen in ("csv", "hyperfine") and (result := read_result(found)).status != "complete":
            console.note(f"warning: {result.summary}. Only replicates that completed are exported.", "yellow")
    if json:
        written = {"path": str(path.absolute())} if path else {"text": text}
        console.print_json({"run_id": found.id, "format": chosen, **written, **sources})
    elif text is None:
        console.say(path)
    else:  # these formats are UTF-8, whatever the terminal's encoding
        sys.stdout.flush()
        sys.stdout.buffer.write(text.encode("utf-8", "replace"))
        sys.stdout.buffer.flush()
    return 0
