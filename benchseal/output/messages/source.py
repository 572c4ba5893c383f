"""The sentence that says whose files a run measured, and where."""

from benchseal.schemas.documents import Source
from benchseal.schemas.result import Result
from benchseal.text import count, duration, some

# Whoever started such a run knows whose files it measured, so its short result does not say.
_STARTED_BESIDE = {"local": "the files that it was started beside", "bundle": "the reproduced run's files"}


def measured_files(source: Source | None, *, in_full: bool = False) -> str | None:
    """Say whose files were measured. Unless `in_full`, return None for a run that was started beside them."""
    if source is None:
        return None
    if source.files in _STARTED_BESIDE:
        return _STARTED_BESIDE[source.files] if in_full else None
    if source.files == "worker":
        files = f"the {'worker' if source.pool or source.worker else 'server'}'s own copy of the files"
    else:
        owner = "sender" if source.files == "sent" else "archive"
        files = f"the {owner}'s {count(source.file_count or 0, 'file')}"
    return files + (f" (without {some(source.left_out)})" if source.left_out else "")


def source_line(result: Result, *, in_full: bool = False) -> str | None:
    """Say whose files were measured and where, or return None where `measured_files` does."""
    if (source := result.source) is None or (files := measured_files(source, in_full=in_full)) is None:
        return None
    hardware = result.hardware
    place = f"the pool {source.pool}" + (f" ({hardware})" if hardware else "") if source.pool else hardware
    delays = {"waiting": source.waited_seconds, "installing": source.install_seconds}
    free = " and ".join(f"{duration(seconds)} of {name}" for name, seconds in delays.items() if seconds)
    return files + (f", on {place}" if place else "") + (f". Not charged: {free}" if free else "")
