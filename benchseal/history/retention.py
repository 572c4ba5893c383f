"""Delete old runs' files. Their summaries stay, and so does every figure in the history."""

import math
from datetime import UTC, datetime, timedelta
from pathlib import Path

from benchseal.bundle import source_cache
from benchseal.errors import InputError
from benchseal.history.exclusions import read_runs
from benchseal.history.prune_records import PruneDecision, PruneResult
from benchseal.history.trend import campaign_folder
from benchseal.messages import Message
from benchseal.output.summaries import is_alive, write_summary
from benchseal.records import DamagedError, NewerFormatError
from benchseal.revisions import checkout_cache
from benchseal.schemas.documents import SEAL
from benchseal.schemas.ledger import BusyError
from benchseal.store.lookup import open_store
from benchseal.store.run import Run

_IDLE = timedelta(days=1)  # between two phases, a run that waits for a worker holds no lock


def prune(
    name: str | None = None,
    *,
    keep_last: int | None = None,
    keep_days: float | None = None,
    dry_run: bool = False,
    store: str | Path | None = None,
) -> PruneResult:
    """Delete the runs that are neither among a campaign's `keep_last` newest nor within `keep_days`.

    The checkouts and kept sources that only they used go with them, and so do those beyond the bounds.
    """
    checkout_cache.size_limit()
    if keep_last is None and keep_days is None:
        raise InputError(Message("no-prune-rule"))
    for flag, value in (("--keep-last", keep_last), ("--keep-days", keep_days)):
        if value is not None and not 0 <= value < math.inf:
            raise InputError(f"{flag} is {value}. Give a number, zero or more.")
    opened, now = open_store(store), datetime.now(UTC)
    deleted, spared, total = [], [], 0
    groups = opened.groups() if name is None else [campaign_folder(opened, name)]
    for group in groups:
        runs = opened.runs(group)
        total += len(runs)
        for run in runs[: max(0, len(runs) - (keep_last or 0))]:
            days = (now - _created_at(run)) / timedelta(days=1)
            if keep_days is not None and days < keep_days:
                continue
            obstacle = _reason_to_keep(run, now) or (None if dry_run else _delete(run))
            reason = obstacle or f"{max(days, 0):.0f} days old"
            decision = PruneDecision(run_id=run.id, name=group, path=run.location, reason=reason)
            if obstacle:
                spared.append(decision)
            else:
                deleted.append(decision)
    gone = [each.path for each in deleted]
    return PruneResult(
        dry_run=dry_run,
        deleted=deleted,
        spared=spared,
        kept=total - len(deleted),
        checkouts=checkout_cache.trim(gone, dry_run=dry_run),
        sources=source_cache.trim(set(gone), dry_run=dry_run),
    )


def _created_at(run: Run) -> datetime:
    return datetime.strptime(run.id[:15], "%Y%m%d-%H%M%S").replace(tzinfo=UTC)


def _follower_reason(run: Run) -> str | None:
    return f"run {follower} follows it" if (follower := run.follower()) else None


def _reason_to_keep(run: Run, now: datetime) -> str | None:
    """Return why a run must be kept, or None if it may be deleted."""
    if followed := _follower_reason(run):
        return followed
    try:
        run.info()
        entries = run.ledger()
    except (DamagedError, NewerFormatError) as error:
        return f"it cannot be read, so its figures may not be saved ({error})"
    if is_alive(run, entries):
        return "it is in use"
    if run.store.read(f"{run.key}/{SEAL}") is None:
        if run.sealed:
            return f"it waits for `benchseal upload {run.location}`"
        if (
            now - max([_created_at(run), *(datetime.fromisoformat(each.started_at) for each in entries)])
            < _IDLE
        ):
            return "it is not sealed and was active within a day, so it may be in use"
    return None


def _delete(run: Run) -> str | None:
    """Save a run's summary and delete the run. Return what prevented that, if anything did."""
    try:
        [summary] = read_runs(run.store, run.group, [run.id])
    except NewerFormatError as error:
        return str(error)
    if not summary.created_at:
        return f"its figures cannot be read, so they would be lost ({summary.summary})"
    try:
        with run.lock():  # which resuming and following take too
            if followed := _follower_reason(run):
                return followed
            write_summary(run, summary)
            run.store.delete(run)
    except BusyError:
        return "it is in use"
    return None
