"""The context that a phase's body and its executor work in: one attempt's run, folders and tools."""

import contextlib
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Self

from benchseal import scratch
from benchseal.attempt import outputs
from benchseal.attempt.command_runner import CommandRunner
from benchseal.attempt.deadline import Deadline
from benchseal.attempt.notes import Notes
from benchseal.attempt.observer import Observer
from benchseal.config.campaign import Campaign
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.errors import OperationError
from benchseal.files import write_json
from benchseal.freeze.trace import VariantRole
from benchseal.freeze.tracer import Tracer
from benchseal.process import TIMER
from benchseal.records import read_document
from benchseal.schemas import documents
from benchseal.schemas.ledger import Entry
from benchseal.schemas.manifest import LaidOut
from benchseal.store.run import Run


@dataclass(frozen=True)
class FrozenFindings:
    """The pilot's findings that trials depend on, as a later phase reads them from the run."""

    hook_reads: Mapping[VariantRole, Sequence[Path]] = field(default_factory=dict)  # outputs included
    layouts: LaidOut | None = None
    setups_apart: bool = False  # the setup runs again at each change of variant
    cores: Mapping[str, int] = field(default_factory=dict)  # that each variant's Python code gets


@dataclass(frozen=True)
class PhaseContext:
    """One attempt at a phase. Only phase bodies and executors take it; their helpers take its parts."""

    run: Run
    info: documents.RunInfo
    entry: Entry
    project: Project
    scope: Scope  # the project's placeholders, with {phase} and {replicate}
    folder: Path  # the phase's, among the run's sealed files
    logs: Path  # for the commands' raw output
    scratch: Path  # removed when the attempt ends
    clock: Deadline
    budget_left: float  # seconds of the run's total, before this attempt
    monitored_from: float  # on `time.monotonic`. Trials' starts count from here
    observer: Observer
    notes: Notes
    runner: CommandRunner
    findings: FrozenFindings = field(default_factory=FrozenFindings)

    @classmethod
    def create(
        cls,
        run: Run,
        info: documents.RunInfo,
        entry: Entry,
        project: Project,
        observer: Observer,
        *,
        began: float,
        budget_left: float,
    ) -> Self:
        """Build the context of the attempt `entry`, whose time counts from `began`. No folder is made."""
        phase = entry.phase
        folder, logs = run.data / phase, run.logs(phase)
        clock = Deadline(phase, entry.limit_seconds, project.campaign.reserve(phase), began)
        return cls(
            run=run,
            info=info,
            entry=entry,
            project=project,
            scope=project.scope.plus({"phase": phase, "replicate": phase.removeprefix("measurement-")}),
            folder=folder,
            logs=logs,
            scratch=scratch.location(entry.attempt_id),
            clock=clock,
            budget_left=budget_left,
            monitored_from=began,
            observer=observer,
            notes=Notes(project.masker, observer, info.campaign_file is not None, info.began_in_python),
            runner=CommandRunner(clock, logs, folder, project.masker, observer),
        )

    @property
    def campaign(self) -> Campaign:
        return self.project.campaign

    @property
    def phase(self) -> str:
        return self.entry.phase

    @property
    def schema(self) -> int:
        return self.info.schema_version

    @property
    def tracer(self) -> Tracer | None:
        """The tracer that records which files the commands use. Only a pilot has one."""
        return self.runner.tracer

    @contextlib.contextmanager
    def traced_by(self, tracer: Tracer | None) -> Iterator[Self]:
        """Yield a context whose commands `tracer` traces, and that knows what their hooks have read."""
        findings = FrozenFindings(tracer.hook_reads) if tracer else self.findings
        with self.runner.traced_by(tracer) as runner:
            yield replace(self, runner=runner, findings=findings)

    @contextlib.contextmanager
    def kept_out(self, name: str, fragile: Collection[Path] = ()) -> Iterator[Path]:
        """Yield a fresh {out} folder, and then store all of it in the phase's folder under `name`.

        The files that are in `fragile` by then lose only known secrets.
        """
        out = self.scratch / scratch.KEPT / name
        out.mkdir(parents=True)
        try:
            yield out
        finally:
            outputs.store_all(out, self.folder / name, self.project.masker, fragile)

    @contextlib.contextmanager
    def frozen_scope(self) -> Iterator[Scope]:
        """Yield the scope with the pilot's selection.

        Its {selected} is a copy: a program that writes to it fails, and the record stays whole.
        """
        original, copy = self.run.data / documents.SELECTION, self.scratch / documents.SELECTION
        copy.write_bytes(original.read_bytes())
        yield Scope({**self.scope.values, "selected": copy}, read_document(original))
        if not copy.is_file() or copy.read_bytes() != original.read_bytes():
            raise OperationError(
                f"A command changed {documents.SELECTION}, which is frozen. It may only read {{selected}}."
            )

    def save_status(self, **ending: object) -> documents.PhaseStatus:
        """Write the phase's status as it stands. `ending` has the fields that say how the attempt ended."""
        named = ("run_id", "phase", "attempt", "attempt_id", "limit_seconds", "started_at")
        status = documents.PhaseStatus.model_validate(
            {key: getattr(self.entry, key) for key in named}
            | {"schema": self.schema, "status": "running", "timer": TIMER, "commands": self.runner.commands}
            | self.notes.status_fields()
            | ending
        )
        document = status.document()
        write_json(self.folder / documents.STATUS, document)
        if self.runner.commands or ending:
            write_json(self.folder / "commands.json", document["commands"])
        return status
