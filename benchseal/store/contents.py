"""Everything that a run's folder holds, read into records. Analysis, reports and `verify` start here."""

from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from benchseal.campaign.model import Campaign
from benchseal.files import sha256_file
from benchseal.records import DamagedError, R
from benchseal.store import documents, ledger
from benchseal.store.documents import Frozen, PhaseStatus, PilotReport, RunInfo, StoredCampaign
from benchseal.store.ledger import Entry
from benchseal.store.run import attempt_folder, read_document, read_record
from benchseal.store.samples import Trial, read_trials


def _optional(model: type[R], path: Path) -> R | None:
    return read_record(model, path) if path.exists() else None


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


class Contents:
    def __init__(self, folder: Path) -> None:
        self.folder = folder
        self.data = folder / "data"
        self.info = read_record(RunInfo, self.data / documents.INFO)
        self.campaign: Campaign = read_record(StoredCampaign, self.data / documents.CAMPAIGN).campaign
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
