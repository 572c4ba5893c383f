"""Attempting one phase: it is checked, written in the ledger, run, and charged however it ends."""

import contextlib
import dataclasses
import functools
import secrets
import time
import traceback
from collections.abc import Callable, Iterator
from pathlib import Path

from benchseal import scratch
from benchseal.attempt import outputs
from benchseal.attempt.context import FrozenFindings, PhaseContext
from benchseal.bundle.seal import unseal
from benchseal.config.project import Project
from benchseal.errors import BenchsealError, InputError, OperationError, suggest
from benchseal.fairness import trailers
from benchseal.files import sha256_file, write_atomic
from benchseal.freeze.checker import FreezeChecker
from benchseal.freeze.locate import hook_reads, learn_credentials, read_manifest
from benchseal.freeze.recorder import FreezeRecorder
from benchseal.layouts import install
from benchseal.masking import Masker
from benchseal.messages import Message, Text, join, masked, source_of
from benchseal.records import now, read_record
from benchseal.revisions import builds
from benchseal.revisions.git import GitError
from benchseal.revisions.pinning import with_checkouts
from benchseal.runner import environment, monitoring, store_moves
from benchseal.runner.job import Job, require_dead, store_campaign
from benchseal.runner.phases import evidence, freeze, measurement, pilot
from benchseal.schemas import documents, ledger
from benchseal.schemas.documents import PhaseStatus
from benchseal.schemas.ledger import PHASES, AttemptStatus, Entry, RefusedError, Review
from benchseal.schemas.manifest import Observed
from benchseal.store.folder import StoreError
from benchseal.store.reader import RunReader
from benchseal.store.run import Run
from benchseal.text import plain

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
        environment.install(job.project, job.observer)
        began, run, stored = time.monotonic(), job.run, RunReader(job.run.folder)
        if follower := run.follower():
            raise RefusedError(
                f"Run {follower} follows this one and has taken over its budget. Go on with that run."
            )
        job.require_current_rules(stored)
        if phase != "pilot":
            job.keep_defaults(stored.campaign)
        entry = Entry(
            phase=phase,
            run_id=run.id,
            limit_seconds=job.project.campaign.limit(phase),
            attempt_id=secrets.token_hex(8),
            started_at=now(),
            holder=run.holder,
        )
        total = stored.info.total_seconds
        ledger.claim(run.ledger(), entry, total, review)  # refuse before any hashing
        with _refusing():
            project = with_checkouts(job.project, stored.info, run.store.root, pin_new=phase == "pilot")
            checkouts.enter_context(builds.hold_checkouts(run, project))
            checkouts.enter_context(install.hold_layouts(run, project))
            builds.require_revisions(run, project)
            if phase == "pilot" and not stored.info.came_with_files:  # whose trailers came too
                project = trailers.with_trailers(project)
            job.project = project = trailers.accepting_checks(project)
        body = (
            functools.partial(_pilot, job)
            if phase == "pilot"
            else _FrozenPhase(run, project, stored, phase).execute
        )
        unseal(run.folder)
        run.record_store_path()
        entries = run.change_ledger(lambda old: ledger.claim(old, entry, total, review))
        left = total + ledger.added(entries) - ledger.spent(entries[:-1])
        context = PhaseContext.create(
            run, stored.info, entries[-1], project, job.observer, began=began, budget_left=left
        )
        with store_moves.tracked(run.store.root) as moved_to:
            return _attempt(context, body, entries, moved_to)


@contextlib.contextmanager
def _refusing() -> Iterator[None]:
    """Turn a GitError into a refusal, so that a revision which is missing here leaves the run as it was."""
    try:
        yield
    except GitError as error:
        raise RefusedError(error.text) from None


def _attempt(
    context: PhaseContext,
    body: Callable[[PhaseContext], None],
    entries: ledger.Ledger,
    moved_to: Callable[[], Path | None],
) -> PhaseStatus:
    """Make the attempt's folders, run `body`, and record how it ended."""
    try:
        context.run.set_aside_old_attempts(entries)
        context.folder.mkdir(exist_ok=True)
        context.logs.mkdir(parents=True, exist_ok=True)
        scratch.create(context.scratch)
        context.run.store.withdraw_seal(context.run)
        context.observer.phase_started(context.entry)
        body(context)
        outputs.clear_scratch(context.entry.attempt_id, context.folder, context.logs, context.project.masker)
    except Exception as error:
        context, cause = _follow_moved_store(context, moved_to())
        message = _settle(context, "failed", cause or _explain(error)).error_text
        raise PhaseFailedError(join(f"{context.phase} failed: ", message)) from error
    except BaseException:
        _settle(_follow_moved_store(context, moved_to())[0], "cancelled", "cancelled")
        raise
    return _settle(context, "complete", None)


def _follow_moved_store(context: PhaseContext, store: Path | None) -> tuple[PhaseContext, Text | None]:
    """Return the context in `store`, if the store has moved there, and the cause if a move made it fail."""
    run, root = context.run, context.project.root
    if store:
        before, run.store.root = run.store.root, store
        moved = dataclasses.replace(
            context, folder=run.data / context.phase, logs=store / context.logs.relative_to(before)
        )
        return (
            moved,
            f"The run's store was moved from {before} to {store}. Leave it there while a phase runs.",
        )
    if not root.is_dir():
        return context, (Message("folder-moved", folder=root))
    return context, None


def _explain(error: Exception) -> Text:
    """Return the message for an error that ended an attempt."""
    if isinstance(error, BenchsealError):
        return error.text
    if isinstance(error, OSError):
        return f"{error}. Check the free space and the permissions there."
    return "This is a bug in benchseal; please report it:\n" + "".join(traceback.format_exception(error))


def _build(context: PhaseContext, *, everything: bool) -> None:
    run, project = context.run, context.project
    builds.build(run, project, context.runner, context.notes, context.scratch, everything=everything)


def _pilot(job: Job, context: PhaseContext) -> None:
    """Build the campaign as it now is, run the pilot, and freeze what it found."""
    recorder = FreezeRecorder(context.run, context.project, context.entry.started_at)
    with monitoring.monitored(context) as monitored:
        learn_credentials(context.project, read_manifest(context.run.data))  # of an earlier attempt
        store_campaign(job, context.info)
        _build(monitored, everything=True)
        findings = pilot.run_pilot(monitored, recorder)
    pilot.freeze_findings(context, recorder, findings)


class _FrozenPhase:
    """A phase after the pilot, whose work lies between two checks that nothing frozen has changed."""

    def __init__(self, run: Run, project: Project, stored: RunReader, phase: str) -> None:
        """Raise RefusedError, before anything is charged, if the phase cannot start here."""
        manifest = read_manifest(run.data)
        learn_credentials(project, manifest)
        self._stored, self._seen = stored, (manifest.observed if manifest else None) or Observed()
        self._pilot = attempt.status if (attempt := stored.completed("pilot")) else None
        self._checker, self._needs_build = (
            FreezeChecker(run, project, manifest),
            builds.needs_build(run, project),
        )
        self._checker.require_unchanged(stored, f"before {phase}", files=not self._needs_build)
        install.require_unchanged(project, self._seen.layouts, phase)
        if phase == "measurement-b" and project.campaign.distinct_devices:
            monitoring.require_another_device(stored, project)

    def execute(self, context: PhaseContext) -> None:
        """Build what this machine lacks, and run the phase's body."""
        # A retry has just moved the earlier attempt's files aside.
        stored = RunReader(context.run.folder) if context.entry.attempt > 1 else self._stored
        with monitoring.monitored(context) as monitored:
            if self._needs_build:
                _build(monitored, everything=False)
                self._checker.require_unchanged(stored, "when it was built on this machine")
            project = context.project.judged_by(self._pilot.chosen_metric if self._pilot else None)
            project = project.surveyed(stored.survey)
            if stored.pilot and stored.pilot.race:
                project = project.narrowed_to(stored.pilot.race.finalists)
            ready = dataclasses.replace(monitored, project=project, findings=self._findings(project))
            if context.phase == "freeze":
                freeze.freeze(ready, stored)
            elif context.phase == "evidence":
                evidence.gather_evidence(ready)
            else:
                measurement.measure(ready, stored)
        for finding in self._checker.check_after(stored, context.phase):
            context.notes.report(finding)
        if context.phase == "freeze":
            freeze.keep_sources(context, self._checker.located)

    def _findings(self, project: Project) -> FrozenFindings:
        setups_apart = bool(self._pilot and self._pilot.setups_apart)
        cores = self._pilot.cores if self._pilot else {}
        return FrozenFindings(hook_reads(project, self._seen), self._seen.layouts, setups_apart, cores)


def _settle(context: PhaseContext, ending: AttemptStatus, cause: Text | None) -> PhaseStatus:
    """Record how an attempt ended, charge it, and push the run to its store.

    The status file comes first: if the ledger then cannot be written, `recover` finishes the job.
    """
    context.runner.stop_processes()
    masker, run = context.project.masker, context.run
    error = None
    if cause:
        cause = masked(cause, lambda text: plain(masker.output(text)))
        if isinstance(cause, Message):
            cause = cause.for_run(
                in_file=context.info.campaign_file is not None, in_python=context.info.began_in_python
            )
        error = str(cause)
        with contextlib.suppress(OSError):
            outputs.clear_scratch(context.entry.attempt_id, context.folder, context.logs, masker)
            write_atomic(context.folder / "failure.txt", error + "\n")
    try:
        context.folder.mkdir(exist_ok=True)
        status = context.save_status(
            status=ending,
            error=error,
            error_source=source_of(cause),
            elapsed_seconds=round(context.clock.elapsed(), 6),
            source_verified=not error,
        )
        entry = _charge(run, status)
    except OSError as failure:
        if not (run.data / documents.INFO).exists():
            raise OperationError(
                Message("not-recorded.moved", phase=context.phase, folder=run.folder, run_id=run.id)
            ) from failure
        raise OperationError(
            Message("not-recorded.no-room", phase=context.phase, cause=str(failure), run_id=run.id)
        ) from failure
    except StoreError as failure:
        raise StoreError(
            Message(
                "not-uploaded",
                cause=str(failure),
                phase=context.phase,
                folder=run.folder,
                location=run.location,
            )
        ) from None
    context.observer.phase_ended(entry)
    run.store.push(run)
    return status


def _charge(run: Run, status: PhaseStatus) -> Entry:
    """Write an attempt's ending, its time and its outputs' hashes in the ledger."""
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
                learn_credentials(project, read_manifest(run.data))
            masker = project.masker if project else Masker.for_commands()
            outputs.clear_scratch(last.attempt_id, run.data / last.phase, run.logs(last.phase), masker)
            run.change_ledger(lambda old: ledger.give_up(old, last.attempt_id))
    run.store.push(run)
