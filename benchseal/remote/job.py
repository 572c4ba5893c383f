"""A job: runs of one package on several work pools, or in shards, which are combined when all have ended."""

import dataclasses
from collections.abc import Sequence
from typing import Self

from pydantic import model_validator

from benchseal.config.project import Project
from benchseal.config.shards import shards_of
from benchseal.core.combination import PlannedRun
from benchseal.errors import InputError, OperationError
from benchseal.files import strict_json
from benchseal.records import Versioned, parse_json
from benchseal.remote.package import LocalPackage
from benchseal.remote.parts import Part, read_part
from benchseal.remote.transfer import send
from benchseal.schemas.combined import PLAN_LABEL, REPLACES_LABEL, JobPlan
from benchseal.schemas.result import FailOn
from benchseal.store.folder import Store
from benchseal.store.run import RUN_ID, new_run_id

JOBS = ".sent/jobs"


class RemoteJob(Versioned):
    """A job's frozen plan, with the runs that have since taken the place of lost ones."""

    name: str  # the campaign's
    plan: JobPlan
    fail_on: FailOn
    reruns: dict[str, list[str]] = {}  # by the planned run's id, the oldest first

    @model_validator(mode="after")
    def _require_ids(self) -> Self:
        if not self.plan.runs or not all(each.run_id for each in self.plan.runs):
            raise ValueError("its plan must name each of its runs")
        return self

    def save(self, store: Store) -> None:
        store.write(f"{JOBS}/{self.plan.job_id}.json", strict_json(self.document()).encode())

    def attempts(self, planned: PlannedRun) -> list[str]:
        """Return the ids of a planned run and of those that replaced it. The last is the one that counts."""
        assert planned.run_id
        return [planned.run_id, *self.reruns.get(planned.run_id, ())]

    def part(self, planned: PlannedRun, store: Store) -> Part:
        """Return the part that counts for a planned run."""
        if (part := read_part(store, self.attempts(planned)[-1])) is None:
            raise OperationError(f"Job {self.plan.job_id} has been deleted in part. Start it afresh.")
        return part

    def with_rerun(self, planned: PlannedRun, store: Store) -> "RemoteJob":
        """Save a new part in place of a lost one, and return the job with it. Its run names the lost ones."""
        lost, part = self.attempts(planned), self.part(planned, store)
        labels = part.labels | {REPLACES_LABEL: " ".join(lost)}
        part = part.model_copy(update={"run_id": new_run_id(), "flow_run_id": None, "labels": labels})
        part.save(store)
        job = self.model_copy(update={"reruns": self.reruns | {lost[0]: [*lost[1:], part.run_id]}})
        job.save(store)
        return job


def planned_places(project: Project, pools: Sequence[str], shards: int | None) -> list[PlannedRun]:
    """List the runs of a job, as yet without ids: each shard on each pool. Raises InputError for bad ones."""
    if not pools:
        raise InputError(
            "--shards needs a work pool: add --on POOL. In a CI matrix, give each job --shard I/N."
        )
    if repeated := [each for each in pools if pools.count(each) > 1]:
        raise InputError(
            f"The pool {repeated[0]} is given twice. To use several of its workers, add --shards."
        )
    if project.campaign.shard:
        raise InputError("One shard cannot be spread further. Give --shards N in place of --shard.")
    names = [None] if shards is None else shards_of(project, shards)
    return [PlannedRun(pool=pool, shard=shard) for pool in pools for shard in names]


def create_job(local: LocalPackage, places: Sequence[PlannedRun], store: Store, fail_on: FailOn) -> RemoteJob:
    """Send a package, freeze the list of its runs, and save a part for each. None is started yet."""
    package = local.package
    keys: dict[str | None, str] = {}
    for shard in dict.fromkeys(each.shard for each in places):
        keys[shard] = send(LocalPackage(package.as_shard(shard), local.contents), store).key
    runs = [dataclasses.replace(each, run_id=new_run_id()) for each in places]
    plan = JobPlan(job_id=new_run_id(), package_sha256=package.sha256, runs=runs)
    for each in runs:
        assert each.run_id
        assert each.pool
        Part(
            run_id=each.run_id,
            name=package.name,
            package=keys[each.shard],
            pool=each.pool,
            fail_on=fail_on,
            labels={"job": plan.job_id, PLAN_LABEL: plan.text},
        ).save(store)
    job = RemoteJob(name=package.name, plan=plan, fail_on=fail_on)
    job.save(store)
    return job


def find_job(store: Store, reference: str) -> RemoteJob | None:
    """Return the job that an id names, or that of the `latest` run. Return None if there is no such job."""
    ids = [name.removesuffix(".json") for name in store.names(JOBS)]
    matches = ids[-1:] if reference == "latest" else [each for each in ids if each == reference]
    if not (matches and RUN_ID.fullmatch(matches[0])):
        return None
    record = store.read(key := f"{JOBS}/{matches[0]}.json")
    job = parse_json(RemoteJob, record, store.locate(key)) if record else None
    if job and reference == "latest":
        own = {run_id for each in job.plan.runs for run_id in job.attempts(each)}
        if any(run.id > job.plan.job_id and run.id not in own for run in store.runs()):
            return None
    return job
