"""Finding a store, and a run in it, from what a user typed."""

import contextlib
import json
import os
from collections.abc import Sequence
from pathlib import Path

from benchseal.errors import InputError, suggest
from benchseal.messages import Message
from benchseal.records import DamagedError, parse
from benchseal.schemas import documents
from benchseal.schemas.combined import GROUP
from benchseal.store.folder import Store
from benchseal.store.run import RUN_ID, Run


def open_store(location: str | Path | None = None) -> Store:
    """Open the store at `location`, or else at BENCHSEAL_STORE, or else in ./.benchseal."""
    text = str(location or os.environ.get("BENCHSEAL_STORE") or ".benchseal")
    if text.startswith("s3://"):
        from benchseal.store.s3 import S3Store

        return S3Store(text)
    if "://" in text:
        raise InputError(f"{text} is not a store. Give a folder or s3://bucket/prefix.")
    if (path := Path(text).expanduser()).is_file():
        raise InputError(
            f"The store {text} is a file. Give a folder or s3://bucket/prefix. "
            "For a run in an archive, name the archive in place of the run."
        )
    return Store(path)


def check_schema(info: bytes | None, source: str) -> None:
    """Raise NewerFormatError if a run.json is a later release's.

    That run's other files may have any shape, so call this before reading them. A damaged run.json is left
    for the next reader to report.
    """
    with contextlib.suppress(ValueError, RecursionError, DamagedError):
        parse(documents.RunInfo, json.loads(info or b""), source)


def refuse_newer(runs: Sequence[Run]) -> None:
    """Raise NewerFormatError if any of these runs, all of one store, is a later release's."""
    if not runs:
        return
    keys = [f"{run.key}/data/{documents.INFO}" for run in runs]
    for run, info in zip(runs, runs[0].store.read_many(keys), strict=True):
        check_schema(info, f"Run {run.id}")


def find_run(reference: str | Path, store: str | Path | None = None, *, combined: bool = False) -> Run:
    """Find a run by its folder, its s3:// URL, `latest`, its id, or an unambiguous prefix of its id.

    With `combined`, the store's combined runs are looked at too.
    """
    run = _find(str(reference), store, combined)
    refuse_newer([run])
    return run


def _find(text: str, store: str | Path | None, combined: bool) -> Run:
    if text.startswith("s3://"):
        base, _, run_id = text.rstrip("/").rpartition("/")
        base, _, group = base.rpartition("/")
        if not RUN_ID.fullmatch(run_id) or base.count("/") < 2:
            raise InputError(Message("not-a-run", given=text))
        run = Run(open_store(base), group, run_id)
        if not run.store.names(run.key):
            raise InputError(Message("no-such-run", given=text, store=base))
        return run
    if (Path(text) / "data" / documents.INFO).is_file():
        folder = Path(text).resolve()
        return Run(Store(folder.parent.parent), folder.parent.name, folder.name)
    if os.path.isfile(text) and text != "latest":
        raise InputError(
            f"{text} is a file, and this needs a run in a store. If it is an archive, unpack it first."
        )
    opened = open_store(store)
    runs = sorted(opened.runs() + (opened.runs(GROUP) if combined else []), key=lambda run: run.id)
    if not runs:
        raise InputError(Message("empty-store", given=text, store=opened.location))
    matches = runs[-1:] if text == "latest" else [run for run in runs if text and run.id.startswith(text)]
    if len(matches) > 1:
        raise InputError(f"{len(matches)} runs begin with {text}. Give more of the id.")
    if not matches:
        advice = suggest(text, ["latest", *(run.id for run in runs[-19:])])
        raise InputError(f"There is no run {text} in {opened.location}; {advice}")
    return matches[0]
