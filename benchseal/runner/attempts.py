"""The life of an attempt: checked, written down, run, and charged however it ends."""

import contextlib
import secrets
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from benchseal import scratch
from benchseal.attempt import outputs
from benchseal.attempt.context import PhaseContext
from benchseal.bundle.seal import unseal
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.config.selection import evidence_items, resolve_claims
from benchseal.errors import BenchsealError, InputError, OperationError, suggest
from benchseal.files import sha256_file, write_atomic
from benchseal.freeze.checker import FreezeChecker
from benchseal.freeze.locate import learn_credentials
from benchseal.masking import Masker
from benchseal.records import now, read_document, read_record
from benchseal.revisions.git import GitError
from benchseal.runner import builds, monitoring, store_moves
from benchseal.runner.job import Job, require_dead, store_campaign
from benchseal.runner.phases import evidence, freeze, measurement, pilot
from benchseal.schemas import documents, ledger
from benchseal.schemas.documents import PhaseStatus
from benchseal.schemas.ledger import PHASES, AttemptStatus, Entry, RefusedError, Review
from benchseal.store.folder import StoreError
from benchseal.store.run import Run
from benchseal.text import plain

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
        recover(job.run, job.project)
        job.keep_defaults(phase)
        began, run, watch = time.monotonic(), job.run, FreezeChecker(job)
        if follower := run.follower():
            raise RefusedError(
                f"Run {follower} follows this one and has taken over its budget. Go on with that run."
            )
        job.require_current_rules()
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
            checkouts.enter_context(builds.holding(run, job.project))
            builds.require_sources(run, job.project)
        if phase != "pilot":
            watch.require_unchanged(f"before {phase}", files=not builds.is_needed(job.run, job.project))
            builds.require_layouts(run, job.project, phase)
        if phase == "measurement-b" and job.project.campaign.distinct_devices:
            monitoring.require_another_device(job)
        unseal(run.folder)
        run.note_place()
        entries = run.change_ledger(lambda old: ledger.claim(old, entry, total, review))
        left = total + ledger.added(entries) - ledger.spent(entries[:-1])
        context = PhaseContext(run, job.project, job.observer, entries[-1], began, left)
        with store_moves.tracked(run.store.root) as whereabouts:
            return _attempt(job, context, watch, entries, whereabouts)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """What the repository here cannot give leaves the run as it was."""
    try:
        yield
    except GitError as error:
        raise RefusedError(str(error)) from None


def _attempt(
    job: Job,
    context: PhaseContext,
    watch: FreezeChecker,
    entries: ledger.Ledger,
    whereabouts: Callable[[], Path | None],
) -> PhaseStatus:
    try:
        context.run.set_aside_old_attempts(entries)
        context.folder.mkdir(exist_ok=True)
        context.logs.mkdir(parents=True, exist_ok=True)
        scratch.create(context.scratch)
        context.run.store.withdraw_seal(context.run)
        context.observer.phase_started(context.entry)
        with monitoring.watched(context):
            _work(job, context, watch)
        watch.close(context)
        if context.phase == "freeze":
            watch.keep_sources(context)
        outputs.clear_scratch(context.entry.attempt_id, context.folder, context.logs, context.project.masker)
    except Exception as error:
        message = _settle(context, "failed", _follow(context, whereabouts()) or _explain(error)).error
        raise PhaseFailedError(f"{context.phase} failed: {message}") from error
    except BaseException:
        _follow(context, whereabouts())
        _settle(context, "cancelled", "cancelled")
        raise
    return _settle(context, "complete", None)


def _follow(context: PhaseContext, store: Path | None) -> str | None:
    """If the store has moved to `store`, carry on there. Returns the failure's cause, if a move is that."""
    run, root = context.run, context.project.root
    if store:
        before, run.store.root = run.store.root, store
        context.folder, context.logs = run.data / context.phase, store / context.logs.relative_to(before)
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


def _work(job: Job, context: PhaseContext, watch: FreezeChecker) -> None:
    learn_credentials(context.project, context.run.data)
    if context.phase == "pilot":
        store_campaign(job)
        builds.build(context)
        watch.record(context)
    else:
        if builds.is_needed(job.run, job.project):
            builds.build(context)
            watch.require_unchanged("when it was built on this machine")
        watch.recall(context)
    try:
        _BODIES[context.phase](context)
    except OperationError:
        watch.note_failure(context)
        raise
    if context.phase == "pilot":
        _try_selection(context)


def _try_selection(context: PhaseContext) -> None:
    """Fail now, not after two measurements, if a later placeholder is not in the selection."""
    selection = read_document(context.run.data / documents.SELECTION)
    resolve_claims(context.campaign, selection)
    evidence_items(context.campaign, selection)
    for use in context.project.uses():
        for word in [use.template] if isinstance(use.template, str) else use.template:
            Scope({}, selection).expand(word)


def _settle(context: PhaseContext, ending: AttemptStatus, error: str | None) -> PhaseStatus:
    """The status file comes first: if the ledger then cannot be written, `recover` finishes the job."""
    context.runner.stop_processes()
    masker, run = context.project.masker, context.run
    if error:
        error = plain(masker.output(error))
        with contextlib.suppress(OSError):
            outputs.clear_scratch(context.entry.attempt_id, context.folder, context.logs, masker)
            write_atomic(context.folder / "failure.txt", error + "\n")
    try:
        context.folder.mkdir(exist_ok=True)
        status = context.save(
            status=ending,
            error=error,
            elapsed_seconds=round(context.clock.elapsed(), 6),
            source_verified=not error,
        )
        entry = _charge(run, status)
    except OSError as failure:
        if not (run.data / documents.INFO).exists():
            raise OperationError(
                f"{context.phase} could not be recorded, because {run.folder} was moved or removed. "
                f"If it was moved, go to its project's new folder, then: benchseal resume {run.id}"
            ) from failure
        raise OperationError(
            f"{context.phase} could not be recorded: {failure}. What was written is kept. Make room, then: "
            f"benchseal resume {run.id}"
        ) from failure
    except StoreError as failure:
        raise StoreError(
            f"{failure} {context.phase} is kept in {run.folder}. Later: benchseal upload {run.location}"
        ) from None
    context.observer.phase_ended(entry)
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


def recover(run: Run, project: Project | None) -> None:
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
            if project:
                learn_credentials(project, run.data)
            masker = project.masker if project else Masker.for_commands()
            outputs.clear_scratch(last.attempt_id, run.data / last.phase, run.logs(last.phase), masker)
            run.change_ledger(lambda old: ledger.give_up(old, last.attempt_id))
    run.store.push(run)
