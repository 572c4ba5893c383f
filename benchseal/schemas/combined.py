"""A combined run: a sealed folder that holds runs of one campaign, and the one result that they give."""

import hashlib
import json
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

from pydantic import Field

from benchseal.core.combination import Member, PlannedRun, combine
from benchseal.files import sha256_file, strict_json
from benchseal.records import DamagedError, Record, Scalar, Versioned, parse, read_record
from benchseal.schemas import documents
from benchseal.schemas.documents import SEAL
from benchseal.schemas.ledger import RunStatus, run_status
from benchseal.schemas.result import Case, ClaimStatus, Verdict
from benchseal.schemas.stored_run import StoredRun

GROUP = ".combined"  # the folder of a store that holds them
INFO = "combined.json"
RUNS = "runs"  # under data/, with a sealed folder for each
PLAN_LABEL, REPLACES_LABEL = "job_plan", "replaces"  # in a run's run.json, which its freeze binds


class JobPlan(Versioned):
    """The runs that make up a job. It is fixed before any begins, and each of them freezes a copy."""

    job_id: str
    package_sha256: str  # of the campaign and its files
    runs: list[PlannedRun]

    @property
    def text(self) -> str:
        """The plan as one line of JSON."""
        return strict_json(self.document(), indent=None)

    @property
    def sha256(self) -> str:
        """The hash that can be published before the measurements."""
        return hashlib.sha256(self.text.encode()).hexdigest()


def plan_in(labels: dict[str, str]) -> JobPlan | None:
    """Return the plan of the job that a run with these labels belongs to, if it belongs to one."""
    if PLAN_LABEL not in labels:
        return None
    try:
        return parse(JobPlan, json.loads(labels[PLAN_LABEL]), "The job's plan")
    except ValueError:
        raise DamagedError("The job's plan is not JSON") from None


class CombinedInfo(Versioned):
    """A combined run's own record, stored as combined.json beside the runs that it joins."""

    run_id: str
    created_at: str
    benchseal_version: str
    runs: list[str] = Field(min_length=1)  # their ids, in the table's order
    errors: dict[str, str] = {}  # why a planned run is missing, by its id, where that is known


class MachineRow(Record):
    """One comparison of one run."""

    run_id: str
    hardware: str
    """The GPUs and the host that it was measured on."""
    variant: str
    baseline: str
    case: Case
    metric: str
    unit: str
    speedup: float | None
    low: float | None
    high: float | None
    verdict: Verdict
    reason_code: str


class ClaimInRun(Record):
    """How a claim stands in one run."""

    run_id: str
    claim: int
    """Its index among that run's claims."""
    status: ClaimStatus
    """Its status there."""


class CombinedClaim(Record):
    """A claim, and whether it holds in every run."""

    variant: str
    metric: str
    cases: dict[str, list[Scalar]]
    at_least: float | None
    no_worse_than: float | None
    at_most: float | None
    no_less_than: float | None
    status: ClaimStatus
    """It holds when it holds in every run, and no run is missing."""
    blocked: bool
    """Whether something other than noise stands in its way, in any run."""
    runs: list[ClaimInRun]
    """How it stands in each run."""


class RunRow(Record):
    """One of the runs that were combined."""

    run_id: str
    seal_sha256: str
    status: RunStatus
    """How that run ended."""
    hardware: str
    """The GPUs and the host that it measured on."""
    pool: str | None
    """The work pool that it ran on."""
    shard: str | None
    """Its share of the cases, as `I/N`."""
    replaces: list[str]
    """Lost runs that it stands in for. Their measurements do not count."""


class CombinedResult(Versioned):
    """The result.json of a combined run."""

    run_id: str
    name: str
    status: Literal["complete", "incomplete"]
    """`incomplete` if a run is missing or did not complete."""
    summary: str = ""
    created_at: str
    benchseal_version: str
    freeze_sha256: str | None
    """The hash of the plan, if all the runs are of one job."""
    runs: list[RunRow]
    """The runs that were combined."""
    missing: list[PlannedRun]
    """The planned runs that are absent, each with its `run_id`, `pool` and `shard`, as far as known."""
    machines: list[MachineRow]
    """Every comparison of every run."""
    claims: list[CombinedClaim]
    """The claims, across all runs."""


def is_combined(folder: Path) -> bool:
    """Whether a run's folder is that of a combined run."""
    return (folder / "data" / INFO).is_file() and not (folder / "data" / documents.INFO).exists()


def hardware_of(run: StoredRun) -> str:
    """Name the GPUs and the host that a run measured on: each, if its replicates had different ones."""
    measured = [run.completed(phase) for phase in ("measurement-a", "measurement-b")]
    names = []
    for attempt in list(filter(None, measured)) or run.attempts[-1:]:
        if attempt.status and (host := attempt.status.machine.get("before")):
            state = attempt.status.first_devices
            names.append(host.hardware_with(state.used_names() if state else []))
    return " and ".join(dict.fromkeys(names)) or "unknown hardware"


def member_of(run: StoredRun) -> Member:
    """Return what `core` reads of a run."""
    info, plan = run.info, plan_in(run.info.labels)
    return Member(
        info.run_id,
        hardware_of(run),
        run_status(run.ledger, info.run_id, alive=False),
        run.study,
        len(run.campaign_document["claims"]),
        run.verdicts.figures(),
        plan.runs if plan else (),
        info.labels.get(REPLACES_LABEL, "").split() if plan else (),
    )


class CombinedRun:
    """A combined run's folder, read into records."""

    def __init__(self, folder: Path) -> None:
        self.folder, self.data = folder, folder / "data"
        self.info = read_record(CombinedInfo, self.data / INFO)
        held = sorted(path.name for path in (self.data / RUNS).glob("*") if path.is_dir())
        if sorted(self.info.runs) != held:
            raise DamagedError(f"{INFO} does not list the runs that data/{RUNS} holds")
        self.folders = [self.data / RUNS / name for name in self.info.runs]

    @cached_property
    def runs(self) -> list[StoredRun]:
        return list(map(StoredRun, self.folders))

    @cached_property
    def members(self) -> list[Member]:
        return list(map(member_of, self.runs))

    @cached_property
    def figures(self) -> dict[str, Any]:
        """All of result.json but its sentence, computed from the runs' own files."""
        plans = {(plan := plan_in(run.info.labels)) and plan.sha256 for run in self.runs}
        rows = [
            {
                "run_id": member.run_id,
                "seal_sha256": sha256_file(run.folder / SEAL),
                "status": member.status,
                "hardware": member.hardware,
                "pool": member.place and member.place.pool,
                "shard": member.shard,
                "replaces": list(member.replaces),
            }
            for run, member in zip(self.runs, self.members, strict=True)
        ]
        return combine(self.members) | {
            "schema": self.info.schema_version,
            "run_id": self.info.run_id,
            "name": self.runs[0].info.name,
            "created_at": self.info.created_at,
            "benchseal_version": self.info.benchseal_version,
            "freeze_sha256": plans.pop() if len(plans) == 1 else None,
            "runs": rows,
        }
