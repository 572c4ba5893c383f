"""The `campaign` flow: the library's phases as a chain of tasks. The ledger decides what may run."""

import contextlib
import functools
from collections.abc import Mapping
from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import allow_failure, runtime
from prefect.client.schemas.objects import State
from prefect.exceptions import Abort
from prefect.states import Failed
from prefect.utilities.annotations import quote

from benchseal.config.loader import load, parse_overrides
from benchseal.core.fairness import Check
from benchseal.errors import InputError, OperationError
from benchseal.flows.defaults import deployment_defaults
from benchseal.flows.forms import form_flow
from benchseal.flows.retries import progress_key
from benchseal.flows.review import ask_for_review, needs_review, submitted_review
from benchseal.messages import join
from benchseal.output.messages.headline import headline
from benchseal.output.messages.source import source_line
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas.ledger import BusyError, RefusedError, Review
from benchseal.schemas.result import FailOn, Result
from benchseal.store.lookup import open_store
from benchseal.tasks import delivery
from benchseal.tasks.advice import advising_resume, can_be_rescheduled, for_form
from benchseal.tasks.campaign import attempt, verdict
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.pools import assign, check_workers
from benchseal.tasks.results import store_results_in
from benchseal.tasks.states import EXPECTED_ERRORS, INTERRUPTS, completed, failed_verdict, state_for_error
from benchseal.tasks.whereabouts import workers_own_files
from benchseal.text import plain, scalar


@dataclass
class _FlowJob:
    """The job that a flow run works on. It is kept out of the flow's parameters, which Prefect stores."""

    job: Job
    review: Review | None
    retried: bool = False  # somebody chose Retry or Resume, and can be asked for a reason
    outcome: Result | BaseException | None = None


_job_from_caller: ContextVar[_FlowJob | None] = ContextVar("benchseal_work", default=None)


# With "" as its default a parameter opens as a text box, even where `prefect deploy` has made the form.
@form_flow("campaign", alternatives=[("resume",), ("file", "set", "follows", "accept")])
def campaign(
    file: str | None = "",
    set: dict[str, Any] | list[str] | None = None,
    store: str | None = "",
    follows: str | None = "",
    fail_on: FailOn = "undecided",
    sign: str | None = "",
    resume: str | None = "",
    reason: str | None = "",
    add_budget: float = 0,
    review: bool = False,
    pools: dict[str, str] | None = None,
    explain: bool = False,
    accept: list[Check] | None = None,
) -> State[Any]:
    """Tune on a pilot, freeze the plan, measure twice, gather evidence and seal the run.

    Args:
        file: The campaign file, from the worker's folder. Default: campaign.toml.
        set: Overrides of the campaign's vars, as JSON: {"NAME": "VALUE"}. Prefect stores
            these, so keep secrets in the worker's environment.
        store: A folder or s3://bucket/prefix. Default: the worker's BENCHSEAL_STORE, or .benchseal.
        follows: Start on a copy of this run's ledger, so that its cost counts.
        fail_on: The claim status from which the flow run fails. A pull-request gate wants "unbounded".
        sign: The path of an SSH key on the worker to sign the seal with.
        resume: Go on with this run (an id, a folder or "latest") instead of starting one.
        reason: With resume: what went wrong and what was done about it. It allows a failed phase one
            more attempt.
        add_budget: With reason: seconds to add to the total.
        review: When a phase fails, pause for a form that takes the reason, and then try it again.
        pools: Work pools for phases, as JSON: {"measurement-a": "gpu-a", "default": "gpu"}. Any phase
            left out runs here.
        explain: Profile the variants afterwards, and say which functions changed. A run that is resumed
            keeps what it began with.
        accept: The fairness checks whose failure is intended. The verdict then stands, and names them.
    """
    work = _job_from_caller.get()
    observer = FlowObserver(also=work.job.observer if work else None)
    try:
        if work is None:
            overrides = overrides_of(set)
            if (reason and not resume) or (add_budget and not reason) or (resume and follows):
                raise InputError("add_budget needs reason, reason needs resume, and resume excludes follows.")
            # Retry and Resume run this again under the same id. It must meet the same ledger, and its
            # `reason` is spent by then.
            linked_run = open_store(store).read(progress_key())
            if run := (linked_run.decode() if linked_run else resume):
                job = _reopen(run, file, overrides, store=store, sign=sign, accept=accept or ())
                assigned = assign(pools or {}, job.project)
            else:
                project = load(Path(file or "campaign.toml"), overrides, look=not pools, explain=explain)
                assigned = assign(pools or {}, project)
                job = driver.start(
                    project,
                    store=store,
                    follows=follows,
                    sign=sign,
                    observer=observer,
                    local=not pools,
                    accept=accept or (),
                    source=workers_own_files(),
                )
            if linked_run:
                work = _FlowJob(job, submitted_review(job), retried=can_be_rescheduled())
            else:
                work = _FlowJob(job, driver.review(job, reason, add_budget) if reason else None)
            open_store(store).write(progress_key(), job.run.location.encode())
        else:
            assigned = {}
        work.job.observer = observer
        check_workers(work.job, assigned)
        result = _drive_with_reviews(work, observer, assigned, review)
        return _final_state(result, work.job, fail_on)
    except EXPECTED_ERRORS as error:
        if work:
            work.outcome = work.outcome or error
        return state_for_error(error, work.job.project.masker if work else None)


def _reopen(run: str, file: str | None, overrides: Mapping[str, str], **options: Any) -> Job:
    """Open a run to go on with. The deployment's defaults are used only if it cannot be opened without.

    They may be another campaign's. But they may also hold a secret of this one, or its path on this worker.
    """
    try:
        return driver.reopen(run, campaign=file, overrides=overrides, **options)
    except InputError:
        defaults = deployment_defaults()
        with contextlib.suppress(InputError):
            file, overrides = file or defaults.get("file"), overrides or overrides_of(defaults.get("set"))
            return driver.reopen(run, campaign=file, overrides=overrides, **options)
        raise


def drive_job(
    job: Job, observer: FlowObserver, review: Review | None, fail_on: FailOn, *, retried: bool
) -> State[Any]:
    """Run a job's phases as tasks of the current flow run, and return its final state.

    `retried` says that somebody chose Retry or Resume in the UI, and can be asked for a reason.
    """
    retried = retried and can_be_rescheduled()
    work = _FlowJob(job, submitted_review(job) if retried else review, retried=retried)
    return _final_state(_drive_with_reviews(work, observer, {}, ask=False), job, fail_on)


def overrides_of(given: Mapping[str, object] | list[str] | None) -> dict[str, str]:
    """Turn the `set` parameter, a mapping or a list of NAME=VALUE, into overrides of a campaign's vars."""
    if isinstance(given, list):
        return parse_overrides(given)
    if nested := [name for name, value in (given or {}).items() if not isinstance(value, str | int | float)]:
        raise InputError(f"set.{nested[0]} must be text, a number or a boolean.")
    return {name: scalar(value) for name, value in (given or {}).items()}


def _drive_with_reviews(
    work: _FlowJob, observer: FlowObserver, pools: Mapping[str, str], ask: bool
) -> Result:
    """Run the phases as tasks, pausing for a review after a failure if `ask` is set or a Retry needs one."""
    job, chain = work.job, _TaskChain(pools)
    name = plain(f"{job.project.campaign.name} {job.run.id}")
    observer.api.attempt(lambda client: client.set_flow_run_name(runtime.flow_run.id, name))
    store_results_in(job.run.store)
    while True:
        attempts = len(job.run.ledger()) if work.retried else None
        will_pause = functools.partial(_failure_is_reviewed, job, ask, attempts)
        with advising_resume(will_pause):
            try:
                work.outcome = result = driver.drive(job, review=work.review, step=chain, local=not pools)
            except RefusedError as refusal:
                if isinstance(refusal, BusyError) or not will_pause():
                    raise
                cause = refusal.text
            else:
                chain.publish(job, result)
                # An interrupt between two tasks leaves nothing in the ledger, and no error.
                if chain.cancelled or (result.status == "incomplete" and not result.error):
                    raise KeyboardInterrupt
                observer.look_for_cancel()  # Prefect lets a run that is Cancelling end in no other way
                if result.status == "complete" or not will_pause():
                    return result
                cause = result.error_text or result.summary
        work.review = ask_for_review(job, cause)
        # As `retry` would, read the campaign file again: the remedy may be in it.
        project = job.project
        job = driver.reopen(
            job.run.location,
            campaign=project.file,
            overrides=project.overrides,
            sign=job.signing_key,
            accept=project.accepted_outside,
            observer=observer,
        )


def _failure_is_reviewed(job: Job, ask: bool, attempts: int | None) -> bool:
    """Whether a failure leads to a review: it was asked for, or a Retry could add nothing to `attempts`."""
    return ask or (attempts is not None and attempts == len(job.run.ledger()) and needs_review(job))


class _TaskChain:
    """Runs each phase as a task, as the driver's `step`.

    Each task waits for the last, which draws them as a chain in the run graph.
    """

    def __init__(self, pools: Mapping[str, str]) -> None:
        self._pools = pools
        self._last: list[Any] = []
        self.cancelled = False

    def __call__(self, job: Job, phase: str, review: Review | None) -> None:
        arguments: tuple[Any, ...] = (quote(job), phase, quote(review), self._pools.get(phase))
        state = attempt(*arguments, wait_for=self._last, return_state=True)
        self._last = [allow_failure(state)]
        self.cancelled = state.is_cancelled()
        if self.cancelled:
            raise KeyboardInterrupt
        state.result()  # a failure is raised again here, for the driver

    def publish(self, job: Job, result: Result) -> None:
        """Publish the result's artifacts, in the chain's last task."""
        # An upstream task that was cancelled would keep this one from starting.
        upstream = [] if self.cancelled else self._last
        arguments: tuple[Any, ...] = (quote(job), quote(result))
        self._last = [allow_failure(verdict(*arguments, wait_for=upstream, return_state=True))]


def _final_state(result: Result, job: Job, fail_on: FailOn) -> State[Any]:
    """Return the state that a result stands for. Its message also says whose files were measured."""
    state = _state_of(result, job, fail_on)
    if source := source_line(result):
        state.message = f"{(state.message or '').rstrip('.')}. Measured: {plain(source)}."
    return state


def _state_of(result: Result, job: Job, fail_on: FailOn) -> State[Any]:
    code = result.exit_code(fail_on)
    if code == 0:
        return completed(result.summary, {**result.document(), "path": job.run.location})
    if result.failed_checks:
        return failed_verdict("Unfair", f"{result.summary}. {result.failed_checks[0].reason}")
    if code == 1 and result.reproduces:
        return failed_verdict(result.reproduces.outcome.capitalize(), result.summary)
    if code == 1 and not result.failing_claims(fail_on):
        return failed_verdict("VariantFailed", for_form(result.summary))
    if code == 1:
        unmet = result.failing_claims(fail_on)
        name = "Refuted" if any(claim.status == "refuted" for claim in unmet) else "Undecided"
        return failed_verdict(name, str(headline(result, fail_on)))
    return Failed(message=for_form(join(result.summary, "\n", result.error_text)).strip())


def run_in_flow(job: Job, review: Review | None = None, fail_on: FailOn = "undecided") -> Result:
    """Do what `benchseal.drive` does, as a run of the campaign flow.

    It returns and raises what `drive` would, whatever becomes of the Prefect server once the phases
    have begun.
    """
    work, own, project = _FlowJob(job, review), job.observer, job.project
    fresh = all(entry.run_id != job.run.id for entry in job.run.ledger())
    shown: dict[str, Any] = {
        "file": project.file and str(project.file),
        "set": project.masker.variables(project.overrides) or None,
        "store": job.run.store.location,
        "fail_on": fail_on,
        "resume": None if fresh else job.run.id,
        "reason": review and review.reason,
        "add_budget": review.added_seconds if review else 0,
        "explain": project.campaign.explains,
        "accept": list(project.accepted_outside) or None,
    }
    with contextlib.ExitStack() as stack:
        stack.callback(_job_from_caller.reset, _job_from_caller.set(work))
        stack.callback(setattr, job, "observer", own)
        try:
            state = campaign(**shown, return_state=True)
        except delivery.UNREACHABLE as error:
            refusal = delivery.refusal_in(error)
            trouble = (
                f"went away ({error!r})."
                if refusal is None
                else f"refused: {delivery.describe_refusal(refusal)}"
            )
            if work.outcome is None:
                raise OperationError(
                    f"The Prefect server {trouble} Without Prefect: benchseal resume {job.run.id} --direct"
                ) from None
            own.warn(f"The Prefect server {trouble} Its record of this run is not whole. The run's is.")
        except (Abort, KeyboardInterrupt):  # too late to change anything, if there is an outcome
            work.outcome = work.outcome or KeyboardInterrupt()
    if isinstance(work.outcome, Result):
        return work.outcome
    if isinstance(work.outcome, INTERRUPTS):
        raise KeyboardInterrupt
    if work.outcome:
        raise work.outcome
    state.result()
    raise OperationError(
        f"Prefect ended the flow run as {state.name}. To go on: benchseal resume {job.run.id}"
    )
