"""`cache`: showing which files are in the page cache, staging them, and making them cold or warm."""

import sys
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Annotated

from cyclopts import App, Parameter
from rich.text import Text

from benchseal import cache
from benchseal.cache import DEFAULT_PATTERN, CacheReport, FileResidency, Progress
from benchseal.cli.options import Json
from benchseal.output.terminal import console
from benchseal.text import count, duration, size

app = App(name="cache", help="Inspect and set the page cache's state for a set of files.")

Snapshot = Annotated[Path, Parameter(help="A checkpoint's folder, or one file.")]
TaskRoot = Annotated[Path, Parameter(help="The folder whose isolated-checkpoints/ holds private copies.")]
Pattern = Annotated[str, Parameter(help="Which of a folder's files count, at any depth.")]

_BAR_CELLS = 20
_LOG_SECONDS = 5.0


@app.command(sort_key=0)
def status(
    paths: Annotated[list[Path], Parameter(help="Files, or folders to look in.")],
    /,
    *,
    pattern: Pattern = DEFAULT_PATTERN,
    json: Json = False,
) -> int:
    """Show how much of each file is in the page cache, without changing that.

    For example:
        benchseal cache status models/llama
    """
    _show(cache.status(paths, pattern=pattern), json)
    return 0


@app.command(sort_key=1)
def stage(
    snapshot: Snapshot, /, *, task_root: TaskRoot, pattern: Pattern = DEFAULT_PATTERN, json: Json = False
) -> int:
    """Make a private copy of some files that may be evicted from the page cache, and print its path.

    For example:
        benchseal cache stage models/llama --task-root work
    """
    started = time.perf_counter()
    with _progress("Copying") as progress:
        copy = cache.stage(snapshot, task_root, pattern=pattern, progress=progress)
    seconds = time.perf_counter() - started
    if json:
        report = cache.status([copy], pattern=pattern).document()
        console.print_json(report | {"mode": "stage", "preparation_seconds": seconds, "path": str(copy)})
    else:
        console.say(copy)
    return 0


@app.command(sort_key=2)
def cold(
    snapshot: Snapshot, /, *, task_root: TaskRoot, pattern: Pattern = DEFAULT_PATTERN, json: Json = False
) -> int:
    """Drop a private copy from the page cache, and verify that it is gone.

    For example:
        benchseal cache cold work/isolated-checkpoints/COPY --task-root work
    """
    return _set_cache_state(
        "Evicting", lambda progress: cache.cold(snapshot, task_root, pattern=pattern, progress=progress), json
    )


@app.command(sort_key=3)
def warm(snapshot: Snapshot, /, *, pattern: Pattern = DEFAULT_PATTERN, json: Json = False) -> int:
    """Read files into the page cache, and verify that they are there.

    For example:
        benchseal cache warm models/llama
    """
    return _set_cache_state(
        "Reading", lambda progress: cache.warm(snapshot, pattern=pattern, progress=progress), json
    )


def _set_cache_state(activity: str, operation: Callable[[Progress], CacheReport], json: bool) -> int:
    try:
        with _progress(activity) as progress:
            report = operation(progress)
    except cache.StateNotReachedError as error:
        if json:
            console.print_json({"status": "error", "error": str(error)} | error.report.document())
        else:
            _print_table(error.report)
        console.note(f"error: {error}", style="red")
        return error.exit_code
    _show(report, json)
    if not json:
        console.say(f"Verified {report.mode} in {duration(report.preparation_seconds)}.", "green")
        console.say(report.boundary, "dim")
    return 0


def _show(report: CacheReport, json: bool) -> None:
    if json:
        console.print_json(report.document())
    else:
        _print_table(report)
    for warning in report.warnings:
        console.note(f"warning: {warning.message}", style="yellow")


def _print_table(report: CacheReport) -> None:
    links = report.links
    files = [
        (f"{name} (= {links[name]})" if name in links else name, file) for name, file in report.files.items()
    ]
    if (distinct := len(files) - len(links)) > 1:
        files.append((f"all {count(distinct, 'file')}", report.total))
    rows = [(name, size(file.bytes), _bar(file), _resident_percent(file)) for name, file in files]
    console.print_table(["file", "size", "", "resident"], rows, right=["size", "resident"])


def _bar(file: FileResidency) -> Text:
    if (fraction := file.resident_fraction) is None:
        return console.styled("")
    full, empty = "#." if console.console().options.ascii_only else "█░"
    cells = _round_to_steps(fraction, _BAR_CELLS)
    return console.styled(full * cells, "cyan") + console.styled(empty * (_BAR_CELLS - cells), "dim")


def _resident_percent(file: FileResidency) -> str:
    if (fraction := file.resident_fraction) is None:
        return "unknown" if file.pages else "empty"
    return f"{_round_to_steps(fraction, 1000) / 1000:.1%}"


def _round_to_steps(fraction: float, steps: int) -> int:
    """Round a fraction to a number of steps. Only exactly 0 gives none, and only exactly 1 gives all."""
    lowest = 1 if fraction > 0 else 0
    highest = steps - 1 if fraction < 1 else steps
    return min(max(round(fraction * steps), lowest), highest)


@contextmanager
def _progress(activity: str) -> Iterator[Progress]:
    """Yield a progress callback: a bar on a terminal, or else a line every few seconds."""
    if sys.stderr.isatty():
        from rich import progress as bars

        columns = (bars.BarColumn(), bars.DownloadColumn(binary_units=True), bars.TimeRemainingColumn())
        with bars.Progress(activity, *columns, console=console.console(stderr=True), transient=True) as bar:
            task = bar.add_task(activity, total=None)
            yield lambda done, total: bar.update(task, completed=done, total=total)
        return
    logged = time.monotonic()

    def log(done: int, total: int) -> None:
        nonlocal logged
        if time.monotonic() - logged >= _LOG_SECONDS:
            logged = time.monotonic()
            console.note(f"{activity}: {size(done)} of {size(total)}")

    yield log
