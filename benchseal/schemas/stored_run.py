"""Reading a run's folder, of any schema, into records and into the terms of `core`."""

import contextlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from benchseal.core.fairness import Finding
from benchseal.core.load_metrics import Batch
from benchseal.core.observations import Observations
from benchseal.core.plan import Plan
from benchseal.core.profile_explanations import PairedProfiles
from benchseal.core.rules import RULES, Rules
from benchseal.core.study import Study
from benchseal.core.trials import REPLICATES, ReplicateAttempt, Replies, Trial
from benchseal.core.verdicts import RunData, Verdicts, compute_verdicts
from benchseal.files import sha256_file
from benchseal.records import DamagedError, NewerFormatError, R, parse, read_document, read_record
from benchseal.schemas import documents, ledger
from benchseal.schemas.documents import Frozen, PhaseStatus, PilotReport, RunInfo, StoredStudy
from benchseal.schemas.harness_trials import OUT, harness_trials
from benchseal.schemas.ledger import Entry, attempt_folder
from benchseal.schemas.machine import DeviceState
from benchseal.schemas.manifest import Manifest
from benchseal.schemas.requests import REQUESTS, read_batches
from benchseal.schemas.result import Result
from benchseal.schemas.samples import read_trials
from benchseal.schemas.suite_survey import SuiteSurvey

if TYPE_CHECKING:
    from benchseal.core.relocation import Moves
    from benchseal.core.reproduction import Original
    from benchseal.schemas.legacy.adapters import Adapter

_OLDEST_RULES = 2  # that a run which names its own may have. Rules 1 have no guards


def _optional(model: type[R], path: Path) -> R | None:
    return read_record(model, path) if path.exists() else None


@dataclass
class StoredAttempt:
    """One attempt at a phase, with its files read on first use."""

    entry: Entry
    path: str  # its folder, relative to data/
    folder: Path

    @cached_property
    def status(self) -> PhaseStatus | None:
        """Its status file, or None when the attempt left nothing, as on a machine that died."""
        return _optional(PhaseStatus, self.folder / documents.STATUS)

    @cached_property
    def trials(self) -> list[Trial]:
        return read_trials(self.folder / documents.SAMPLES)

    @cached_property
    def batches(self) -> list[Batch]:
        """The batches of requests that a load test recorded in this attempt."""
        return read_batches(self.folder / REQUESTS)

    def as_replicate(self, study: Study) -> ReplicateAttempt:
        """Return what the rules read of an attempt at a replicate."""
        batches = self.batches if study.loads else []
        replies = [
            Replies(
                each.case,
                each.variant,
                each.seed,
                [one.reply_sha256 for one in each.requests],
                each.kind == "repeat",
            )
            for each in batches
            if not each.part
            if each.kind != "warmup"
        ]
        entry, check_failed = self.entry, bool(self.status and self.status.check_failed)
        return ReplicateAttempt(
            entry.phase,
            entry.attempt,
            entry.status == "complete",
            self.trials,
            check_failed,
            replies,
            batches,
        )


class StoredRun:
    """A run's records and its verdicts, read from its folder without applying today's defaults."""

    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.data = folder / "data"
        self.info = read_record(RunInfo, self.data / documents.INFO)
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
        """Return the attempt at a phase that completed, if one did."""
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
    def campaign_document(self) -> dict[str, Any]:
        """The campaign as JSON data, with every default that held when it was stored."""
        stored = read_record(documents.StoredCampaign, self.data / documents.CAMPAIGN).campaign
        if (adapter := self._adapter) is None:
            return stored
        try:
            return adapter.with_defaults(stored)
        except (TypeError, AttributeError, ArithmeticError) as error:
            raise DamagedError(f"{documents.CAMPAIGN} is damaged: {error}") from None

    @property
    def _adapter(self) -> "Adapter | None":
        """The adapter of a schema that stored no study, or None."""
        if self.info.schema_version >= documents.FIRST_SCHEMA_WITH_STUDY:
            return None
        from benchseal.schemas.legacy.adapters import ADAPTERS

        return ADAPTERS[self.info.schema_version]

    @cached_property
    def stored_study(self) -> StoredStudy:
        """The study and the id of its rules: those of the freeze, or before it those of campaign.json."""
        if adapter := self._adapter:
            try:
                study = adapter.study_of(self.campaign_document, self.selection if self.frozen else None)
            except (LookupError, TypeError, ValueError, AttributeError) as error:
                raise DamagedError(f"{documents.CAMPAIGN} is damaged: {error!r}") from None
            return parse(StoredStudy, {"rules": adapter.rules, "study": study}, documents.CAMPAIGN)
        name = documents.FROZEN if self.completed("freeze") else documents.CAMPAIGN
        found = read_record(StoredStudy, self.data / name)
        if found.rules > max(RULES):
            raise NewerFormatError(
                f"{name} names rules {found.rules}, and this benchseal knows up to {max(RULES)}. "
                "Upgrade benchseal."
            )
        if found.rules < _OLDEST_RULES:
            raise DamagedError(f"{name} names rules {found.rules}, which never measured a run of its schema")
        return found

    @property
    def study(self) -> Study:
        return self.stored_study.study

    @property
    def rules(self) -> Rules:
        return RULES[self.stored_study.rules]

    @property
    def plan(self) -> Plan | None:
        return Plan(self.frozen.seed, self.frozen.blocks, self.frozen.stopping) if self.frozen else None

    @cached_property
    def replicate_attempts(self) -> list[ReplicateAttempt]:
        """Every attempt at a replicate."""
        own = (each for each in self.attempts if each.entry.phase in REPLICATES.values())
        return [each.as_replicate(self.study) for each in own]

    @cached_property
    def observations(self) -> Mapping[str, Observations]:
        """The values that count, by replicate, in the units that the result uses."""
        if "verdicts" in vars(self) and (known := self.verdicts.judgement.observations) is not None:
            return known
        return self.rules.observe(self.study, self.replicate_attempts)

    @cached_property
    def profiles(self) -> list[PairedProfiles]:
        """The profiles that explain a difference, in the order of the result's explanations."""
        if not (self.study.profiles and (attempt := self.completed("evidence")) and attempt.status):
            return []
        from benchseal.schemas.profiles import read_paired_profiles

        items = zip(self.study.evidence, attempt.status.evidence, strict=False)
        names = [name for name, row in items if row.files and name in self.study.profiles]
        return [paired for name in names for paired in read_paired_profiles(attempt.folder, name)]

    @property
    def survey(self) -> SuiteSurvey | None:
        """What the pilot found out about a suite's benchmarks."""
        attempt = self.completed("pilot")
        return attempt.status.survey if attempt and attempt.status else None

    @property
    def unchanged(self) -> dict[str, list[str]]:
        """Each variant's changed files, if the pilot found that none needs to be measured."""
        attempt = self.completed("pilot")
        return attempt.status.unchanged if attempt and attempt.status else {}

    @property
    def devices(self) -> DeviceState | None:
        """The state of the GPUs in the first replicate, if that completed and recorded one."""
        attempt = self.completed("measurement-a")
        return attempt.status.first_devices if attempt and attempt.status else None

    @property
    def gpus(self) -> list[str]:
        """The models of the GPUs that the first replicate could use."""
        return self.devices.used_names() if self.devices else []

    @cached_property
    def findings(self) -> list[Finding]:
        """What the fairness checks found, in the newest pilot and in every attempt at a later phase.

        A retried pilot takes the campaign as it then is. After the freeze the program is the same in each
        attempt, so a retry erases nothing.
        """
        counted = (each for each in self.attempts if each.entry.phase != "pilot" or each.path == "pilot")
        return [finding for each in counted if each.status for finding in each.status.fairness]

    @cached_property
    def verdicts(self) -> Verdicts:
        """What `core` concludes from the run's files."""
        items = (item for each in self.attempts if each.status for item in each.status.evidence)
        run = RunData(
            self.stored_study.rules,
            self.study,
            self.plan,
            self.replicate_attempts,
            complete=not ledger.pending(self.ledger, self.info.run_id),
            evidence_errors=[item.name for item in items if item.status == "findings"],
            profiles=self.profiles,
            original=self.reproduced,
            findings=self.findings,
        )
        return compute_verdicts(run)

    @cached_property
    def result_document(self) -> Any:
        """The stored result.json, as JSON data."""
        stored: Any = read_document(self.data / documents.RESULT)
        return self._adapter.result_with_defaults(stored) if self._adapter else stored

    @cached_property
    def result(self) -> Result:
        """The stored result.json, as a record."""
        return parse(Result, self.result_document, documents.RESULT)

    def harness_trials(self, attempt: StoredAttempt) -> list[Trial]:
        """Read an attempt's trials afresh from the files that its harness wrote."""
        if (files := self.study.harness) is None:
            return []
        prepare = self._adapter.readable_sample_files if self._adapter else contextlib.nullcontext
        return harness_trials(files, attempt.folder / OUT, attempt.entry.phase, prepare)[0]

    @cached_property
    def original(self) -> "StoredRun":
        """The records, without the samples, of the run that a reproduction repeats."""
        return StoredRun(self.data / documents.ORIGINAL)

    @property
    def moves(self) -> "Moves":
        """The paths of the original's campaign that became others in a reproduction."""
        from benchseal.core.relocation import Moves

        return Moves(self.info.reproduces.moves if self.info.reproduces else {}, self.study.variants)

    @cached_property
    def reproduced(self) -> "Original | None":
        """What `core` compares a reproduction with, or None for any other run."""
        if (origin := self.info.reproduces) is None:
            return None
        from benchseal.core.reproduction import Conclusions, Original
        from benchseal.core.reproduction_inputs import InputComparison

        result = self.original.result_document
        errors = [each["name"] for each in result["evidence"] if each["status"] == "findings"]
        rows = (result["claims"], result["comparisons"], result.get("overall", []))
        files = InputComparison(
            original=Manifest.read(self.original.data).used_files(),
            own=Manifest.read(self.data).used_files() if self.completed("pilot") else None,
            required=origin.inputs,
            installed=origin.packages,
            moves=self.moves,
            campaign_file=self.original.info.campaign_file,
            tuned=self.original.study.tuned,
        )
        conclusions = Conclusions(result["status"] == "complete", *rows, errors)
        return Original(origin.run_id, origin.seal_sha256, conclusions, self.moves, files)

    def changed_outputs(self) -> Iterator[str]:
        """Yield the files that are no longer what the ledger says an attempt left."""
        for attempt in self.attempts:
            for name, digest in attempt.entry.outputs.items():
                first, slash, rest = name.partition("/")
                name = f"{attempt.path}/{rest}" if slash and first == attempt.entry.phase else name
                path = self.data / name
                inside = path.resolve().is_relative_to(self.data.resolve())
                if not (inside and path.is_file() and sha256_file(path) == digest):
                    yield name
