"""Run one night: update, run each campaign afresh, and check any new step with a rerun."""

import contextlib
import hashlib
import os
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from filelock import FileLock, Timeout

from benchseal.attempt.observer import Observer
from benchseal.config import shell
from benchseal.config.loader import load
from benchseal.config.placeholders import Scope
from benchseal.core.fairness import Check
from benchseal.errors import BenchsealError, InputError, OperationError, text_of
from benchseal.files import tail
from benchseal.history import alerts
from benchseal.history.acceptance import apply_trailers
from benchseal.history.backfill_nights import continue_backfills
from benchseal.history.commit_checks import CommitChecker
from benchseal.history.exclusions import read_runs
from benchseal.history.night_records import CampaignNight, Night
from benchseal.history.records import CONFIRMS_LABEL, NIGHT_LABEL, ExcludedFigure, why_left_out
from benchseal.history.series import excluded_figures
from benchseal.machine.lock import lock_folder, machine_lock
from benchseal.masking import Masker
from benchseal.messages import Message, Text, join, source_of
from benchseal.process import Command, Supervisor
from benchseal.records import now
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas.ledger import BusyError, RunStatus
from benchseal.schemas.result import FailOn, Result
from benchseal.scratch import temporary_folder
from benchseal.store.lookup import open_store
from benchseal.text import count, file_name

UPDATE_SECONDS, BISECT_SECONDS = 600.0, 3600.0


def run_night(
    campaigns: Sequence[str | Path],
    *,
    update: str | None = None,
    update_timeout: float = UPDATE_SECONDS,
    store: str | Path | None = None,
    fail_on: FailOn = "undecided",
    bisect: bool = False,
    bisect_budget: float = BISECT_SECONDS,
    accept: Sequence[Check] = (),
    observer: Observer | None = None,
    drive: Callable[[Job], Result] = driver.drive,
    drive_commits: Callable[[Job], Result] = driver.drive,
    on_campaign: Callable[[CampaignNight], None] | None = None,
) -> Night:
    """Run every campaign, whatever becomes of the others. Only a cancellation ends the night early.

    A failed update, or another night on the same store, is raised before anything is measured. `drive`
    takes a new run through its phases, and `drive_commits` one that compares a step's commits. `on_campaign`
    hears of each campaign as soon as it is judged, so that its alerts go out even if the night never ends.
    """
    if not campaigns:
        raise InputError(Message("no-campaigns"))
    if not 0 < bisect_budget <= 1e9:
        raise InputError(f"The budget for bisecting is {bisect_budget:g}. Give a number of seconds above 0.")
    location, observer, began = open_store(store).location, observer or Observer(), now()
    outcomes = []
    with _nightly_lock(location):
        if update and update.strip():
            run_update(update, update_timeout, observer)
        # A file named twice would count as two nights.
        files = {Path(each).expanduser().resolve(): Path(each).expanduser() for each in campaigns}
        for file in files.values():
            checker = CommitChecker(file, location, observer, drive_commits, bisect_budget, bisect)
            outcome = _run_campaign(checker, began, fail_on, accept, drive)
            outcomes.append(_with_standing(outcome, checker, began))
            if on_campaign:
                on_campaign(outcomes[-1])
            if outcomes[-1].status == "cancelled":
                break
    return Night(started_at=began, store=location, fail_on=fail_on, campaigns=outcomes)


@contextlib.contextmanager
def _nightly_lock(location: str) -> Iterator[None]:
    """Hold the store's nightly lock, or raise BusyError.

    A late night is refused, not queued: a queue would grow for as long as nights take too long.
    """
    digest = hashlib.sha256(os.fsencode(location)).hexdigest()[:16]
    try:
        held = FileLock(lock_folder() / f"night-{digest}.lock", mode=0o666).acquire(timeout=0)
    except Timeout:
        raise BusyError(
            f"Another night is still running on {location}, so this one was not started. "
            "Wait for it, or stop it."
        ) from None
    with held:
        yield


def run_update(update: str, timeout: float, observer: Observer) -> None:
    """Run the update command in the current folder.

    The machine is locked meanwhile, since changing files would spoil a run under way.
    """
    if not timeout > 0:
        raise InputError(f"The update's timeout is {timeout:g}. Give a number of seconds above 0.")
    masker = Masker.for_commands([update])
    try:
        argv = shell.argv(update, Scope({}))
    except ValueError as error:
        raise InputError(f"The update command cannot be read: {error}. Check its quotes.") from None
    observer.note(f"Updating: {masker.text(update)}")
    with (
        machine_lock("a night's update", lambda who: observer.note(f"Waiting for {who}."), observer.pulse),
        temporary_folder() as scratch,
        Supervisor() as supervisor,
    ):
        log = Path(scratch, "update.log")
        command = Command(argv, stdout=log, stderr=log, timeout=timeout)
        outcome = supervisor.run(command, waiting=observer.pulse)
        output = masker.output(tail(log))
    if not outcome.ok:
        raise OperationError(
            f"The update command {masker.text(outcome.describe())}. Nothing was measured, since old code "
            f"would pass for tonight's. Run it by hand in {Path.cwd()}.\n{output}".rstrip()
        )
    if output:
        observer.note(output)


def _status(result: Result) -> RunStatus:
    """Return a run's status, counting a cancel between two phases as `cancelled`.

    That leaves a run incomplete with no error, and must end the night too.
    """
    return "cancelled" if result.status == "incomplete" and not result.error else result.status


def _warn_of_excluded(job: Job) -> list[ExcludedFigure]:
    """Return the run's disqualified figures, and warn if there are any."""
    [summary] = read_runs(job.run.store, job.run.group, [job.run.id])
    if figures := excluded_figures(summary):
        job.observer.show(
            Message("figures-cannot-win", run_id=job.run.id, cause=why_left_out(figures)), is_warning=True
        )
    return figures


def _run_campaign(
    checker: CommitChecker,
    began: str,
    fail_on: FailOn,
    accept: Sequence[Check],
    drive: Callable[[Job], Result],
) -> CampaignNight:
    """Run one campaign, and its rerun if a step is suspected. Any failure is in the result."""
    file, store, observer = checker.file, checker.store, checker.observer
    fields: dict[str, object] = {"campaign": str(file), "summary": "nothing was measured"}

    def start(labels: dict[str, str]) -> Job:
        project = load(file).accepting(accept)
        # Over many commits the answer is bound to change, so that is reported and stops nothing.
        project = project.accepting(["answer"] if project.campaign.has_revisions else [])
        return driver.start(project, store=store, observer=observer, labels={NIGHT_LABEL: began, **labels})

    try:
        job = start({})
        run = job.run
        fields |= {"name": job.project.campaign.name, "run_id": run.id, "path": run.location}
        observer.note(f"Run {run.id} of {job.project.campaign.name}")
        result = drive(job)
        fields |= {"status": _status(result), "summary": result.summary, **_error_fields(result.error_text)}
        fields["fairness"] = [each for each in result.fairness if each.status in ("failed", "accepted")]
        if result.status != "complete":
            return CampaignNight.model_validate(fields)
        fields["claims_hold"] = not (result.failing_claims(fail_on) or result.failed_checks)
        fields["variant_failed"] = result.variant_failed
        fields["left_out"] = lost = _warn_of_excluded(job)
        fields["alerts"] = at_seam = continue_backfills(checker, run, accept)
        if suspects := alerts.suspects(run.store, run.group, run.id, hints=checker.bisect):
            fields["unconfirmed"] = [suspect.step for suspect in suspects]
            job = start({CONFIRMS_LABEL: run.id})
            fields["rerun_id"] = job.run.id
            observer.note(f"Run {job.run.id} checks {count(len(suspects), 'possible step')}")
            if (rerun := drive(job)).status == "complete":
                fields["variant_failed"] = result.variant_failed or rerun.variant_failed
                fields["left_out"] = lost + [each for each in _warn_of_excluded(job) if each not in lost]
                confirmed, fields["unconfirmed"] = alerts.confirm(
                    run.store, run.group, suspects, job.run.id, checker.examine
                )
                fields["alerts"], fields["bisections"] = at_seam + confirmed, checker.bisections
            else:
                error = join(
                    "The rerun that checks a step did not complete: ", rerun.error_text or rerun.summary
                )
                fields |= {"status": _status(rerun), **_error_fields(error)}
    except (BenchsealError, OSError) as error:
        invalid = isinstance(error, InputError) and "run_id" not in fields
        fields |= {"status": "invalid" if invalid else "failed", **_error_fields(text_of(error))}
    except KeyboardInterrupt:
        fields |= {"status": "cancelled", **_error_fields("The night was cancelled.")}
    except Exception as error:  # no failure of one campaign may stop the others
        fields |= {
            "status": "failed",
            **_error_fields(f"This is a bug in benchseal; please report it: {error!r}"),
        }
    return CampaignNight.model_validate(fields)


def _with_standing(outcome: CampaignNight, checker: CommitChecker, began: str) -> CampaignNight:
    """Add the regressions that still stand, or that a trailer now accepts. No failure here loses an alert."""
    if not outcome.name or outcome.status == "cancelled":
        return outcome
    folder = checker.file if checker.file.is_dir() else checker.file.parent
    try:
        history = apply_trailers(open_store(checker.store), file_name(outcome.name), folder, checker.observer)
    except (BenchsealError, OSError) as error:
        failure = {"status": "failed", **_error_fields(text_of(error))}
        return outcome if outcome.error else outcome.model_copy(update=failure)
    except KeyboardInterrupt:
        return outcome.model_copy(update={"status": "cancelled", **_error_fields("The night was cancelled.")})
    return outcome.with_regressions(history.regressions, began)


def _error_fields(error: Text | None) -> dict[str, object]:
    """Return the fields under which `CampaignNight` keeps an error."""
    return {"error": str(error) if error else None, "error_source": source_of(error)}
