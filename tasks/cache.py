"""The page cache's operations as tasks. Each returns what `benchseal cache … --json` prints."""

import time
from pathlib import Path
from typing import Any

from benchseal import cache
from benchseal.tasks.artifacts import publish_markdown
from benchseal.tasks.decorator import cancellable_task
from benchseal.tasks.markdown import escaped, table
from benchseal.tasks.observer import FlowObserver
from benchseal.text import size

_MAX_FILE_ROWS = 200


def _progress(observer: FlowObserver) -> cache.Progress:
    began = time.monotonic()

    def on_progress(done: int, total: int) -> None:
        observer.progress(done, total, (time.monotonic() - began) * (total - done) / max(done, 1))

    return on_progress


def describe_residency(file: cache.FileResidency) -> str:
    """Format how much of a file is cached, in pages, since a percentage would round nearly cold to cold."""
    if file.resident_pages is None:
        return "unknown"
    return f"{file.resident_pages:,} of {file.pages:,} pages"


def _publish(report: cache.CacheReport, heading: str) -> None:
    files = [*list(report.files.items())[:_MAX_FILE_ROWS], (f"all {len(report.files):,}", report.total)]
    rows = [(name, size(file.bytes), describe_residency(file)) for name, file in files]
    notes = [escaped(each) for each in (*(warning.message for warning in report.warnings), report.boundary)]
    parts = [f"**{escaped(heading)}**", table(("file", "size", "resident"), rows), *notes]
    publish_markdown("cache-residency", "\n\n".join(parts), heading)


@cancellable_task("stage")
def stage(snapshot: str, task_root: str, pattern: str) -> dict[str, Any]:
    """Make a private copy of a checkpoint, and publish its residency."""
    began = time.perf_counter()
    copy = cache.stage(Path(snapshot), Path(task_root), pattern=pattern, progress=_progress(FlowObserver()))
    seconds = time.perf_counter() - began
    report = cache.status([copy], pattern=pattern)
    _publish(report, f"Staged at {copy}")
    return report.document() | {"mode": "stage", "preparation_seconds": seconds, "path": str(copy)}


@cancellable_task("status")
def status(snapshot: str, pattern: str) -> dict[str, Any]:
    """Publish a checkpoint's residency, without changing it."""
    report = cache.status([Path(snapshot)], pattern=pattern)
    _publish(report, "Residency, with nothing changed")
    return report.document()


@cancellable_task("set-state", "{mode}")
def set_state(mode: str, snapshot: str, task_root: str, pattern: str) -> dict[str, Any]:
    """Make a checkpoint cold or warm, and publish its residency even if that state was not reached."""
    progress = _progress(FlowObserver())
    try:
        if mode == "cold":
            report = cache.cold(Path(snapshot), Path(task_root), pattern=pattern, progress=progress)
        else:
            report = cache.warm(Path(snapshot), pattern=pattern, progress=progress)
    except cache.StateNotReachedError as error:
        _publish(error.report, str(error))
        raise
    _publish(report, f"Verified {mode}")
    return report.document()
