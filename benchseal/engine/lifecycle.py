"""The life of an attempt: checked, written down, run, and charged however it ends."""

import contextlib
import secrets
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from benchseal import scratch
from benchseal.bundle.seal import unseal
from benchseal.campaign.placeholders import Scope
from benchseal.campaign.selection import evidence_items, resolve_claims
from benchseal.engine import building, moves, surroundings
from benchseal.engine.job import Job, require_dead, store_campaign
from benchseal.engine.watch import Watch
from benchseal.errors import BenchsealError, InputError, OperationError, suggest
from benchseal.files import sha256_file, write_atomic
from benchseal.masking import Masker
from benchseal.phases import evidence, freeze, measurement, pilot
from benchseal.records import now
from benchseal.revisions.git import GitError
from benchseal.store import documents, ledger
from benchseal.store.documents import PhaseStatus
from benchseal.store.folder import StoreError
from benchseal.store.ledger import PHASES, AttemptStatus, Entry, RefusedError, Review
from benchseal.store.run import Run, read_document, read_record
from benchseal.text import plain
from benchseal.trials import outputs
from benchseal.trials.bench import Bench

_BODIES = {
    "pilot": pilot.pilot,
    "freeze": freeze.freeze,
    "measurement-a": measurement.measure,
    "measurement-b": measurement.measure,
    "evidence": evidence.gather,
}
# What a phase that completes leaves beside its own folder.
_PRODUCTS = {
    "pilot": (
        documents.INFO,
        documents.CAMPAIGN,
        documents.SOURCES,
        documents.OBSERVED,
        documents.VARIABLES,
        documents.SELECTION,
        documents.PILOT,
    ),
    "freeze": (documents.FROZEN,),
}


class PhaseFailedError(OperationError):
    """An attempt failed. It has been recorded and charged."""


def run_phase(job: Job, phase: str, review: Review | None = None) -> PhaseStatus:
    """Attempt one phase, if the ledger allows it. `review` is what allows a second attempt.

    Raises RefusedError with nothing charged, or PhaseFailedError. An interrupt is recorded as a
    cancelled attempt, and raised again.
    """
    if phase not in PHASES:
        raise InputError(f"There is no phase {phase!r}; {suggest(phase, PHASES)}")
    with job.hold(machine=True), contextlib.ExitStack() as checkouts:
        recover(job.run, job.project.masker)
        job.keep_defaults(phase)
        began, run, watch = time.monotonic(), job.run, Watch(job)
        if follower := run.follower():
            raise RefusedError(
                f"Run {follower} follows this one and has taken over its budget. Go on with that run."
            )
        entry = Entry(
            phase=phase,
            run_id=run.id,
            limit_seconds=job.project.campaign.limit(phase),
            attempt_id=secrets.token_hex(8),
            started_at=now(),
            holder=run.holder,
        )
        total = run.info().total_seconds
        ledger.claim(run.ledger(), entry, total, review)  # refuse before any hashing
        with _refusing():
            job.keep_revisions(phase)
            checkouts.enter_context(building.holding(run, job.project))
            building.require_sources(run, job.project)
        if phase != "pilot":
            watch.require_unchanged(f"before {phase}", files=not building.is_needed(job.run, job.project))
            building.require_layouts(run, job.project, phase)
        if phase == "measurement-b" and job.project.campaign.distinct_devices:
            surroundings.require_another_device(job)
        unseal(run.folder)
        run.note_place()
        entries = run.change_ledger(lambda old: ledger.claim(old, entry, total, review))
        left = total + ledger.added(entries) - ledger.spent(entries[:-1])
        bench = Bench(run, job.project, job.observer, entries[-1], began, left)
        with moves.tracked(run.store.root) as whereabouts:
            return _attempt(job, bench, watch, entries, whereabouts)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """What the repository here cannot give leaves the run as it was."""
    try:
        yield
    except GitError as error:
        raise RefusedError(str(error)) from None


def _attempt(
    job: Job, bench: Bench, watch: Watch, entries: ledger.Ledger, whereabouts: Callable[[], Path | None]
) -> PhaseStatus:
    try:
        bench.run.set_aside_old_attempts(entries)
        bench.folder.mkdir(exist_ok=True)
        bench.logs.mkdir(parents=True, exist_ok=True)
        scratch.create(bench.scratch)
        bench.run.store.withdraw_seal(bench.run)
        bench.observer.phase_started(bench.entry)
        with surroundings.watched(bench):
            _work(job, bench, watch)
        watch.close(bench)
        if bench.phase == "freeze":
            watch.keep_sources(bench)
        outputs.clear_scratch(bench.entry.attempt_id, bench.folder, bench.logs, bench.project.masker)
    except Exception as error:
        message = _settle(bench, "failed", _follow(bench, whereabouts()) or _explain(error)).error
        raise PhaseFailedError(f"{bench.phase} failed: {message}") from error
    except BaseException:
        _follow(bench, whereabouts())
        _settle(bench, "cancelled", "cancelled")
        raise
    return _settle(bench, "complete", None)


def _follow(bench: Bench, store: Path | None) -> str | None:
    """If the store has moved to `store`, carry on there. Returns the failure's cause, if a move is that."""
    run, root = bench.run, bench.project.root
    if store:
        before, run.store.root = run.store.root, store
        bench.folder, bench.logs = run.data / bench.phase, store / bench.logs.relative_to(before)
        return f"The run's store was moved from {before} to {store}. Leave it there while a phase runs."
    if not root.is_dir():
        return (
            f"The campaign's folder {root} was moved or removed. Put it back, or retry with --campaign FILE."
        )
    return None


def _explain(error: Exception) -> str:
    if isinstance(error, BenchsealError):
        return str(error)
    if isinstance(error, OSError):
        return f"{error}. Check the free space and the permissions there."
    return "This is a bug in benchseal; please report it:\n" + "".join(traceback.format_exception(error))


def _work(job: Job, bench: Bench, watch: Watch) -> None:
    if bench.phase == "pilot":
        store_campaign(job)
        building.build(bench)
        watch.record(bench)
    else:
        if building.is_needed(job.run, job.project):
            building.build(bench)
            watch.require_unchanged("when it was built on this machine")
        watch.recall(bench)
    try:
        _BODIES[bench.phase](bench)
    except OperationError:
        watch.note_failure(bench)
        raise
    if bench.phase == "pilot":
        _try_selection(bench)


def _try_selection(bench: Bench) -> None:
    """Fail now, not after two measurements, if a later placeholder is not in the selection."""
    selection = read_document(bench.run.data / documents.SELECTION)
    resolve_claims(bench.campaign, selection)
    evidence_items(bench.campaign, selection)
    for use in bench.project.uses():
        for word in [use.template] if isinstance(use.template, str) else use.template:
            Scope({}, selection).expand(word)


def _settle(bench: Bench, ending: AttemptStatus, error: str | None) -> PhaseStatus:
    """The status file comes first: if the ledger then cannot be written, `recover` finishes the job."""
    bench.runner.stop_processes()
    masker, run = bench.project.masker, bench.run
    if error:
        error = plain(masker.text(error))
        with contextlib.suppress(OSError):
            outputs.clear_scratch(bench.entry.attempt_id, bench.folder, bench.logs, masker)
            write_atomic(bench.folder / "failure.txt", error + "\n")
    try:
        bench.folder.mkdir(exist_ok=True)
        status = bench.save(
            status=ending,
            error=error,
            elapsed_seconds=round(bench.clock.elapsed(), 6),
            source_verified=not error,
        )
        entry = _charge(run, status)
    except OSError as failure:
        if not (run.data / documents.INFO).exists():
            raise OperationError(
                f"{bench.phase} could not be recorded, because {run.folder} was moved or removed. If it was "
                f"moved, go to its project's new folder, then: benchseal resume {run.id}"
            ) from failure
        raise OperationError(
            f"{bench.phase} could not be recorded: {failure}. What was written is kept. Make room, then: "
            f"benchseal resume {run.id}"
        ) from failure
    except StoreError as failure:
        raise StoreError(
            f"{failure} {bench.phase} is kept in {run.folder}. Later: benchseal upload {run.location}"
        ) from None
    bench.observer.phase_ended(entry)
    run.store.push(run)
    return status


def _charge(run: Run, status: PhaseStatus) -> Entry:
    names = [f"{status.phase}/{name}" for name in (documents.STATUS, documents.SAMPLES)]
    names += _PRODUCTS.get(status.phase, ()) if status.status == "complete" else ()
    digests = {name: sha256_file(run.data / name) for name in names if (run.data / name).is_file()}
    elapsed = status.elapsed_seconds or 0
    return run.change_ledger(
        lambda old: ledger.settle(old, status.attempt_id, status.status, elapsed, status.error, digests)
    )[-1]


def recover(run: Run, masker: Masker) -> None:
    """Bring the run up to date here, and settle an attempt whose process is gone. Needs the run's lock."""
    run.store.pull(run)
    entries = run.ledger()
    if entries and (last := entries[-1]).status == "running":
        run.set_aside_old_attempts(entries)
        path = run.data / last.phase / documents.STATUS
        status = read_record(PhaseStatus, path) if path.exists() else None
        if status and status.attempt_id == last.attempt_id and status.status != "running":
            _charge(run, status)
        else:
            require_dead(run, last)
            outputs.clear_scratch(last.attempt_id, run.data / last.phase, run.logs(last.phase), masker)
            run.change_ledger(lambda old: ledger.give_up(old, last.attempt_id))
    run.store.push(run)
