"""The `campaign-job` flow: one campaign on several work pools, or in shards, with one combined result."""

from contextvars import ContextVar
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from prefect import runtime
from prefect.client.schemas.objects import State
from prefect.exceptions import Abort
from prefect.states import Failed
from prefect.utilities.annotations import quote

from benchseal.attempt.observer import Observer
from benchseal.bundle.combine import combine_runs
from benchseal.config.loader import load
from benchseal.config.project import Project
from benchseal.core.fairness import Check
from benchseal.errors import InputError, OperationError
from benchseal.flows.campaign import overrides_of
from benchseal.flows.forms import form_flow
from benchseal.flows.retries import progress_key
from benchseal.output.combined.view import CombinedView
from benchseal.remote.job import RemoteJob, create_job, find_job, planned_places
from benchseal.remote.packing import make_package
from benchseal.runner.driver import signing_key
from benchseal.schemas.result import FailOn
from benchseal.store.folder import Store
from benchseal.store.lookup import open_store
from benchseal.store.run import Run
from benchseal.tasks import delivery
from benchseal.tasks.job import JobFollower, name_of, publish_verdict
from benchseal.tasks.observer import FlowObserver
from benchseal.tasks.results import store_results_in
from benchseal.tasks.states import EXPECTED_ERRORS, INTERRUPTS, completed, failed_verdict, state_for_error
from benchseal.text import plain


@dataclass
class _Caller:
    """The command that runs the flow in its own process: where it shows progress, and what it gets back."""

    observer: Observer
    outcome: tuple[CombinedView, Run] | BaseException | None = None


_caller: ContextVar[_Caller | None] = ContextVar("benchseal_job_caller", default=None)


@form_flow("campaign-job")
def job(
    file: str | None = "",
    on: list[str] | None = None,
    shards: int | None = None,
    set: dict[str, Any] | list[str] | None = None,
    store: str | None = "",
    fail_on: FailOn = "undecided",
    sign: str | None = "",
    resume: str | None = "",
    accept: list[Check] | None = None,
) -> State[Any]:
    """Send a campaign to several work pools, or in shards to a pool's workers, and seal one result.

    Args:
        file: The campaign file, from the folder of whatever runs this flow. Default: campaign.toml.
        on: The work pools, as JSON: ["h100", "a10"]. Each measures every variant.
        shards: Spread the cases, or a suite's benchmarks, over this many runs on each pool.
        set: Overrides of the campaign's vars, as JSON: {"NAME": "VALUE"}.
        store: s3://bucket/prefix, or a folder that all the machines share. Default: BENCHSEAL_STORE.
        fail_on: The claim status from which the flow run fails.
        sign: The path of an SSH key to sign the combined run with.
        resume: Go on with this job instead of starting one. A run that was lost is run again.
        accept: The fairness checks whose failure is intended. The verdict then stands, and names them.
    """
    caller = _caller.get() or _Caller(Observer())
    observer = FlowObserver(also=caller.observer)
    try:
        opened, key = open_store(store), signing_key(sign)
        # Prefect's Retry runs this again under the same id, and must meet the same job.
        if reference := (opened.read(progress_key()) or b"").decode() or resume:
            if (found := find_job(opened, reference)) is None:
                raise InputError(f"There is no job {reference} in {opened.location}.")
        else:
            project = load(Path(file or "campaign.toml"), overrides_of(set), look=False)
            found = _send(project.accepting(accept or ()), on or [], shards, opened, fail_on)
        opened.write(progress_key(), found.plan.job_id.encode())
        name = plain(f"{found.name} {found.plan.job_id}")
        observer.api.attempt(lambda client: client.set_flow_run_name(runtime.flow_run.id, name))
        store_results_in(opened)
        observer.frozen(found.plan.sha256)
        follower = JobFollower(found, opened, observer)
        follower.follow()
        caller.outcome = view, run = _combine(follower, opened, key, fail_on)
        arguments: tuple[Any, ...] = (quote(view), quote(run))
        document = publish_verdict(*arguments)
        if follower.is_cancelled:
            raise KeyboardInterrupt
    except EXPECTED_ERRORS as error:
        caller.outcome = caller.outcome or error
        return state_for_error(error)
    if (code := view.exit_code()) == 1:
        is_open = view.answer.title.endswith("(undecided)")
        return failed_verdict("Undecided" if is_open else "Refuted", str(view.answer))
    return Failed(message=plain(view.answer)) if code else completed(str(view.answer), document)


def _send(project: Project, pools: list[str], shards: int | None, store: Store, fail_on: FailOn) -> RemoteJob:
    """Make a job of a campaign file that lies on this machine."""
    from benchseal.deployments.remote import prepare_pool

    if not pools:
        raise InputError('Name the work pools in `on`, as ["h100", "a10"].')
    places = planned_places(project, pools, shards)
    for pool in pools:
        prepare_pool(pool)
    return create_job(make_package(project, store.root), places, store, fail_on)


def _combine(
    follower: JobFollower, store: Store, key: Path | None, fail_on: FailOn
) -> tuple[CombinedView, Run]:
    """Seal the job's runs as one. Raises their errors if none of them has a result."""
    if not follower.results:
        if not follower.errors:
            raise KeyboardInterrupt
        is_bad_input = all(isinstance(each, InputError) for each in follower.errors.values())
        said = [f"{name_of(planned)}: {error}" for planned, error in follower.errors.items()]
        if is_bad_input:
            raise InputError("None of the job's runs could start:", said)
        raise OperationError(
            "None of the job's runs has a result:" + "".join(f"\n  - {each}" for each in said)
        )
    folders = [str(run.folder) for run in follower.results.values()]  # each has been fetched
    combined, run = combine_runs(folders, store, key=key, errors=follower.error_texts())
    return CombinedView(combined, fail_on), run


def follow_in_flow(
    found: RemoteJob, store: Store, observer: Observer, *, sign: Path | None, fail_on: FailOn
) -> tuple[CombinedView, Run]:
    """Take a job to its end as a run of this flow, and return its combined run."""
    caller, plan = _Caller(observer), found.plan
    shown: dict[str, Any] = {
        "on": list(dict.fromkeys(each.pool for each in plan.runs)),
        "shards": len({each.shard for each in plan.runs}) if plan.runs[0].shard else None,
        "store": store.location,
        "fail_on": fail_on,
        "sign": sign and str(sign),
        "resume": plan.job_id,
    }
    token = _caller.set(caller)
    try:
        job(**shown, return_state=True).result(raise_on_failure=caller.outcome is None)
    except (*delivery.UNREACHABLE, Abort, KeyboardInterrupt):
        if caller.outcome is None:  # else it is too late to change anything
            raise
    finally:
        _caller.reset(token)
    if isinstance(caller.outcome, tuple):
        return caller.outcome
    if isinstance(caller.outcome, INTERRUPTS):
        raise KeyboardInterrupt
    raise caller.outcome or OperationError(f"The job stopped. To go on: benchseal resume {plan.job_id}")
