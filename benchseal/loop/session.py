"""What every command of a loop works with: its journal, its snapshots, and a way to make its runs."""

from collections.abc import Mapping, Sequence
from pathlib import Path

from benchseal.attempt.observer import Observer
from benchseal.config.project import Project
from benchseal.loop import runs
from benchseal.loop.benchmark import Role, project_for
from benchseal.loop.fixed_files import FixedFiles
from benchseal.loop.folder import LoopFolder
from benchseal.loop.snapshots import Snapshots
from benchseal.runner.job import Job
from benchseal.schemas.loop import Version
from benchseal.store.run import Run


class Session:
    """One command's view of a loop."""

    def __init__(self, folder: LoopFolder, observer: Observer) -> None:
        self.folder, self.observer, self.journal = folder, observer, folder.read()
        self.root = (folder.home / self.journal.root).resolve()
        self.snapshots = Snapshots(folder, self.root, has_own_repository=self.journal.has_own_repository)

    def save(self, **changes: object) -> None:
        """Change fields of the journal, and store it."""
        self.journal = self.folder.write(self.journal, **changes)

    def changed_files(self) -> list[str]:
        """Return the files of the benchmark, its inputs and its checks that have been edited."""
        subject = self.journal.benchmark.variant.get("function") or ""
        fixed = FixedFiles(
            self.root, self.snapshots.repository.top, self.folder.path / "hashes.json", subject
        )
        return fixed.changed(self.journal.fixed)

    def run_of(self, run_id: str) -> Run:
        """Return the run of a try."""
        return Run(self.folder.store, self._campaign_name("screen"), run_id)

    def _campaign_name(self, role: Role) -> str:
        return self.journal.name if role == "finish" else f"{self.journal.name}-tries"

    def project(self, role: Role, variants: Sequence[str], **measure: object) -> Project:
        """Return the campaign of one of the loop's runs."""
        journal = self.journal
        holdout = journal.holdout if role == "holdout" else None
        name = self._campaign_name(role)
        return project_for(journal.benchmark, self.root, name, role, variants, holdout=holdout, **measure)

    def begin(
        self,
        role: Role,
        versions: Mapping[str, Version],
        labels: Mapping[str, str],
        sign: str | Path | None = None,
        **measure: object,
    ) -> Job:
        """Make a run of these versions. One on held-out cases is silent, and lies in a store of its own."""
        is_held_out = role == "holdout"
        return runs.begin(
            self.project(role, list(versions), **measure),
            self.snapshots,
            list(versions.values()),
            {runs.ROLE_LABEL: role, **labels},
            store=self.folder.held_out_store if is_held_out else self.folder.store.location,
            observer=runs.HeldOutObserver(self.observer) if is_held_out else self.observer,
            sign=sign,
        )
