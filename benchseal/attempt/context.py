"""Where one attempt at a phase does its work: its folders, and the parts that it works with."""

import contextlib
from collections.abc import Collection, Iterator
from pathlib import Path

from benchseal.attempt import outputs
from benchseal.attempt.command_runner import CommandRunner
from benchseal.attempt.deadline import Deadline
from benchseal.attempt.notes import Notes
from benchseal.attempt.observer import Observer
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.errors import OperationError
from benchseal.files import write_json
from benchseal.process import TIMER
from benchseal.records import read_document, read_record
from benchseal.schemas import documents
from benchseal.schemas.ledger import Entry
from benchseal.store.run import Run


class PhaseContext:
    def __init__(
        self, run: Run, project: Project, observer: Observer, entry: Entry, began: float, budget_left: float
    ) -> None:
        self.run, self.project, self.campaign, self.observer = run, project, project.campaign, observer
        self.info = read_record(documents.RunInfo, run.data / documents.INFO)  # the store may be out of reach
        self.entry, self.phase, self.schema = entry, entry.phase, self.info.schema_version
        self.budget_left = budget_left  # of the run's total, before this attempt
        self.folder, self.scratch = run.data / entry.phase, outputs.scratch_folder(entry.attempt_id)
        self.logs = run.logs(entry.phase)  # for the commands' raw output
        replicate = entry.phase.removeprefix("measurement-")
        self.scope = project.scope.plus({"phase": entry.phase, "replicate": replicate})
        self.clock = Deadline(entry.phase, entry.limit_seconds, self.campaign.reserve(entry.phase), began)
        self.notes = Notes(project.masker, observer)
        self.runner = CommandRunner(self.clock, self.logs, self.folder, project.masker, observer)
        self.monitored_from = began  # trials' starts count from here

    @contextlib.contextmanager
    def kept_out(self, name: str, fragile: Collection[Path] = ()) -> Iterator[Path]:
        """A fresh {out} that ends up whole in the phase's folder, under `name`.

        The files that are in `fragile` by then lose only known secrets.
        """
        out = self.scratch / outputs.ALL_KEPT / name
        out.mkdir(parents=True)
        try:
            yield out
        finally:
            outputs.store_all(out, self.folder / name, self.project.masker, fragile)

    @contextlib.contextmanager
    def frozen_scope(self) -> Iterator[Scope]:
        """Its {selected} is a copy: a program that writes to it fails, and the record stays whole."""
        original, copy = self.run.data / documents.SELECTION, self.scratch / documents.SELECTION
        copy.write_bytes(original.read_bytes())
        yield Scope({**self.scope.values, "selected": copy}, read_document(original))
        if not copy.is_file() or copy.read_bytes() != original.read_bytes():
            raise OperationError(
                f"A command changed {documents.SELECTION}, which is frozen. It may only read {{selected}}."
            )

    def save(self, **ending: object) -> documents.PhaseStatus:
        """Write the phase's status as it stands."""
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
