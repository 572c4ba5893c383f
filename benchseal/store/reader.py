"""Everything that a run's folder holds, read into records. Analysis, reports and `verify` start here."""

import dataclasses
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchseal.config.campaign import Campaign
from benchseal.config.fields import MAX_COMBINATIONS, combinations
from benchseal.config.selection import study_of
from benchseal.core.judgement import Judgement, Reason
from benchseal.core.observations import Observations
from benchseal.core.plan import Plan
from benchseal.core.rules import RULES
from benchseal.core.study import Study
from benchseal.core.trials import ReplicateAttempt, Replies, Trial
from benchseal.files import sha256_file
from benchseal.records import DamagedError, R, parse, read_document, read_record
from benchseal.schemas import documents, ledger, schema1
from benchseal.schemas.documents import Frozen, PhaseStatus, PilotReport, RunInfo
from benchseal.schemas.ledger import Entry, attempt_folder
from benchseal.schemas.samples import read_trials

if TYPE_CHECKING:
    from benchseal.core.load_metrics import Batch


class StoredCampaign(documents.RunRecord):
    campaign: Campaign


def _optional(model: type[R], path: Path) -> R | None:
    return read_record(model, path) if path.exists() else None


def _campaign(path: Path, schema: int) -> Campaign:
    """It is validated as stored first, so that the method fills in only what is well formed."""
    stored = read_record(StoredCampaign, path).campaign
    if combinations(stored.cases) > MAX_COMBINATIONS:
        raise DamagedError(f"{path.name} has too many cases")
    if schema > 1:
        return stored
    whole = schema1.with_defaults(stored.model_dump(exclude_unset=True))
    return parse(StoredCampaign, {"campaign": whole}, path.name).campaign


@dataclass
class StoredAttempt:
    entry: Entry
    path: str  # its folder, relative to data/
    folder: Path

    @cached_property
    def status(self) -> PhaseStatus | None:
        """None when the attempt left nothing, as on a machine that died."""
        return _optional(PhaseStatus, self.folder / documents.STATUS)

    @cached_property
    def trials(self) -> list[Trial]:
        return read_trials(self.folder / documents.SAMPLES)

    @cached_property
    def batches(self) -> "list[Batch]":
        """The requests of a load."""
        from benchseal.schemas.requests import REQUESTS, read_batches

        return read_batches(self.folder / REQUESTS)

    def replies(self) -> list[Replies]:
        return [
            Replies(
                each.case,
                each.variant,
                each.seed,
                [one.reply_sha256 for one in each.requests],
                each.kind == "repeat",
            )
            for each in self.batches
            if each.kind != "warmup"
        ]


class RunReader:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.data = folder / "data"
        self.info = read_record(RunInfo, self.data / documents.INFO)
        self.rules = RULES[min(self.info.schema_version, 2)]
        self.campaign = _campaign(self.data / documents.CAMPAIGN, self.info.schema_version)
        path = self.data / documents.LEDGER
        self.ledger = ledger.decode(path.read_bytes() if path.is_file() else None)
        own = [entry for entry in self.ledger if entry.run_id == self.info.run_id]
        if unknown := {entry.phase for entry in own} - set(ledger.PHASES):
            raise DamagedError(f"{documents.LEDGER} names an unknown phase, {min(unknown)!r}")
        self.attempts = [
            StoredAttempt(entry, where, self.data / where)
            for entry in own
            for where in [attempt_folder(own, entry)]
        ]

    def completed(self, phase: str) -> StoredAttempt | None:
        """The attempt whose samples count."""
        return next(
            (each for each in self.attempts if (each.entry.phase, each.entry.status) == (phase, "complete")),
            None,
        )

    @cached_property
    def frozen(self) -> Frozen | None:
        return read_record(Frozen, self.data / documents.FROZEN) if self.completed("freeze") else None

    @cached_property
    def pilot(self) -> PilotReport | None:
        """What the newest pilot tried, even if it then failed."""
        return _optional(PilotReport, self.data / documents.PILOT)

    @cached_property
    def selection(self) -> Any:
        return read_document(self.data / documents.SELECTION) if self.completed("pilot") else None

    @cached_property
    def study(self) -> Study:
        study = study_of(self.campaign, self.selection if self.frozen else None)
        if study.harness and self.info.schema_version == 1:
            return dataclasses.replace(study, harness=dataclasses.replace(study.harness, means=False))
        return study

    @property
    def plan(self) -> Plan | None:
        return Plan(self.frozen.seed, self.frozen.blocks, self.frozen.stopping) if self.frozen else None

    @cached_property
    def replicate_attempts(self) -> list[ReplicateAttempt]:
        """Every attempt at a replicate."""
        return [
            ReplicateAttempt(
                each.entry.phase,
                each.entry.attempt,
                each.entry.status == "complete",
                each.trials,
                bool(each.status and each.status.check_failed),
                each.replies() if self.campaign.kind.name == "load" else (),
            )
            for each in self.attempts
            if each.entry.phase in ledger.REPLICATES.values()
        ]

    @cached_property
    def observations(self) -> dict[str, Observations]:
        """The values that count, by replicate, in the units that the result uses."""
        return self.rules.observe(self.study, self.replicate_attempts)

    def judge(self, obstacle: Reason | None) -> Judgement:
        judgement = self.rules.judge(self.study, self.plan, self.replicate_attempts, obstacle)
        if judgement.observations is not None:
            self.observations = dict(judgement.observations)
        return judgement

    def changed_outputs(self) -> list[str]:
        """The files that are no longer what the ledger says an attempt left."""
        changed = []
        for attempt in self.attempts:
            for name, digest in attempt.entry.outputs.items():
                first, slash, rest = name.partition("/")
                name = f"{attempt.path}/{rest}" if slash and first == attempt.entry.phase else name
                path = self.data / name
                inside = path.resolve().is_relative_to(self.data.resolve())
                if not (inside and path.is_file() and sha256_file(path) == digest):
                    changed.append(name)
        return changed
