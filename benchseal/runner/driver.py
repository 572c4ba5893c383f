"""Starting or reopening a run, taking it through its phases in order, and sealing it."""

import contextlib
import math
import os
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchseal.attempt.observer import Observer
from benchseal.bundle import seal, signature
from benchseal.config.loader import load
from benchseal.config.project import Project
from benchseal.core.fairness import Check
from benchseal.errors import BuildError, InputError, OperationError
from benchseal.fairness.revisions import require_different_revisions
from benchseal.files import write_atomic, write_json
from benchseal.messages import Message, Text, masked
from benchseal.output.report import render_report
from benchseal.output.summaries import build_result_in_store, summarise, write_summary
from benchseal.records import now, read_record
from benchseal.revisions import builds
from benchseal.revisions.pinning import pin_variants
from benchseal.runner import environment
from benchseal.runner import job as jobs
from benchseal.runner.attempts import PhaseFailedError, recover, run_phase
from benchseal.runner.job import Job
from benchseal.runner.preflight import examine_project, try_project
from benchseal.schemas import documents, ledger
from benchseal.schemas.ledger import BusyError, RefusedError, Review
from benchseal.schemas.result import Result
from benchseal.schemas.result_facts import write_verdicts
from benchseal.schemas.revision import Revision
from benchseal.store.lookup import find_run, open_store
from benchseal.store.reader import RunReader
from benchseal.store.run import Run

if TYPE_CHECKING:
    from benchseal.reproduce.original_plan import OriginalRecords
    from benchseal.reproduce.prepare import PreparedReproduction

PhaseRunner = Callable[[Job, str, Review | None], object]


def signing_key(given: str | Path | None) -> Path | None:
    """Return the key to sign a seal with: the given one, or else the one in BENCHSEAL_SIGNING_KEY."""
    key = given or os.environ.get("BENCHSEAL_SIGNING_KEY")
    return signature.usable_key(Path(key).expanduser()) if key else None


def start(
    campaign: str | Path | Project,
    *,
    store: str | Path | None = None,
    overrides: Mapping[str, str] | None = None,
    follows: str | None = None,
    sign: str | Path | None = None,
    observer: Observer | None = None,
    labels: Mapping[str, str] | None = None,
    local: bool = True,
    invocation: str | None = None,
    accept: Sequence[Check] = (),
    source: documents.Source | None = None,
) -> Job:
    """Check a campaign and make a run of it. Nothing is attempted or charged yet.

    With `local` false the phases run elsewhere, so this machine need not have their programs.
    """
    project = campaign if isinstance(campaign, Project) else load(Path(campaign), overrides, look=local)
    return begin(
        project.accepting(accept),
        store=store,
        follows=follows,
        sign=sign,
        observer=observer,
        labels=labels,
        local=local,
        invocation=invocation,
        try_first=local,
        source=source,
    )


def start_reproduction(
    prepared: "PreparedReproduction",
    *,
    store: str | Path | None = None,
    sign: str | Path | None = None,
    observer: Observer | None = None,
    invocation: str = "benchseal reproduce",
    accept: Sequence[Check] = (),
) -> Job:
    """Make the run that reproduces a prepared bundle. Call it only once the reader has agreed."""
    job = begin(
        prepared.project().accepting(accept),
        store=store,
        sign=sign,
        observer=observer,
        invocation=invocation,
        original=prepared.original,
    )
    prepared.run = job.run
    return job


def begin(
    project: Project,
    *,
    store: str | Path | None,
    sign: str | Path | None,
    observer: Observer | None,
    invocation: str | None,
    follows: str | None = None,
    labels: Mapping[str, str] | None = None,
    local: bool = True,
    original: "OriginalRecords | None" = None,
    try_first: bool = False,
    pinned: Mapping[str, Revision] | None = None,
    source: documents.Source | None = None,
    run_id: str | None = None,
) -> Job:
    """Do the work of `start` for a loaded project. `try_first` tries its code before a run is made.

    `pinned` has revisions that the caller has resolved already, and `run_id` an id that it has chosen.
    """
    opened, observer, key = open_store(store), observer or Observer(), signing_key(sign)
    earlier = find_run(follows, store) if follows else None
    builds.require_distinct_programs(project.campaign)
    source = source or jobs.own_source(is_reproduction=original is not None)
    if local and (seconds := environment.prepare(project, observer)):
        source = source.model_copy(update={"install_seconds": seconds})
    findings = examine_project(project, opened) if local else []
    if fatal := [finding.message for finding in findings if finding.fatal]:
        raise InputError("This machine cannot run the campaign:", fatal)
    for finding in findings:
        observer.machine_problem(finding)
    if try_first:
        with contextlib.suppress(BuildError):  # the pilot records that
            try_project(project, opened.root, observer)
    revisions = {}
    with contextlib.nullcontext() if local else contextlib.suppress(InputError):  # then the pilot pins them
        revisions = pin_variants(project, opened.root, original.revisions if original else pinned or {})
    if original is None:
        require_different_revisions(project.campaign, revisions)
    run = jobs.create(
        project,
        opened,
        follows=earlier,
        invocation=invocation,
        labels=labels,
        revisions=revisions,
        original=original,
        source=source,
        run_id=run_id,
    )
    return Job(run, project, observer, key)


def reopen(
    run: str | Path,
    *,
    store: str | Path | None = None,
    campaign: str | Path | None = None,
    overrides: Mapping[str, str] | None = None,
    sign: str | Path | None = None,
    observer: Observer | None = None,
    accept: Sequence[Check] = (),
) -> Job:
    """Open an existing run to go on with it. `campaign` is its file on this machine, if that has moved."""
    found = find_run(run, store)
    project = jobs.project_of(found, Path(campaign) if campaign else None, overrides)
    if set(accept) - set(project.campaign.accept) and "pilot" not in ledger.pending(found.ledger(), found.id):
        raise InputError(
            f"What run {found.id} accepts was frozen with its plan. Start a new run with --accept."
        )
    return Job(found, project.accepting(accept), observer or Observer(), signing_key(sign))


def review(job: Job, reason: str, add_budget: float = 0) -> Review:
    """Return the record that allows a retry. Refuses if there is no failed phase and no budget to add to."""
    if not reason.strip():
        raise InputError("A retry needs a reason: say what went wrong and what was done about it.")
    if not 0 <= add_budget < math.inf:
        raise InputError(f"The budget to add is {add_budget:g} s. Give a number of seconds, zero or more.")
    run, entries = job.run, job.run.ledger()
    if not (waiting := ledger.pending(entries, run.id)):
        raise RefusedError(
            f"Every phase of run {run.id} is complete, and none is ever repeated. Start a new run."
        )
    if waiting[0] not in ledger.latest(entries, run.id) and not (add_budget and entries):
        raise RefusedError(Message("nothing-to-retry", run_id=run.id, phase=waiting[0]))
    return Review(reason=job.project.masker.text(reason.strip()), added_seconds=add_budget, at=now())


def drive(
    job: Job, *, review: Review | None = None, step: PhaseRunner = run_phase, local: bool = True
) -> Result:
    """Run the phases that are not complete, in order, until one fails. Then seal, however it ended.

    A failure is in the result. What leaves the run exactly as it was, such as a refusal on a sealed
    run, is raised. `step` runs one phase; the flow passes its task. With `local` false it runs them
    elsewhere, and neither this machine nor the run is held meanwhile.
    """
    with job.hold(machine=True) if local else contextlib.nullcontext():
        with job.hold(machine=False):
            recover(job.run, job.project)
        refusal = None
        try:
            for phase in ledger.pending(job.run.ledger(), job.run.id):
                step(job, phase, review)
                review = None
        except PhaseFailedError as error:
            job.failure = error.__cause__
        except KeyboardInterrupt:
            pass
        except RefusedError as error:
            job.run.store.pull(job.run)
            if isinstance(error, BusyError) or job.run.sealed:
                raise
            job.failure, refusal = error, masked(error.text, job.project.masker.text)
        except BaseException:
            with contextlib.suppress(OperationError, OSError):
                finish(job)
            raise
        return _finish(job, refusal)


def finish(job: Job) -> Result:
    """Write the result and the report, and seal. A sealed run stays as it is."""
    return _finish(job, None)


def _finish(job: Job, refusal: Text | None) -> Result:
    run = job.run
    with job.hold(machine=False):
        recover(job.run, job.project)
        contents = RunReader(run.folder)
        if run.sealed:
            result = read_record(Result, run.data / documents.RESULT)
        else:
            result = build_result_in_store(run, contents, refusal=refusal)
            write_json(run.data / documents.RESULT, result.document())
            write_verdicts(contents)
            write_atomic(run.data / documents.REPORT, render_report(contents, result))
            seal.seal(run.folder, result, job.signing_key)
        run.store.push(run)
        write_summary(run, summarise(contents, result))
    return result


def finish_upload(run: Run) -> None:
    """Record and upload what this machine measured while the store was out of reach."""
    with run.lock():
        recover(run, None)
        if run.sealed:
            write_summary(
                run, summarise(RunReader(run.folder), read_record(Result, run.data / documents.RESULT))
            )
