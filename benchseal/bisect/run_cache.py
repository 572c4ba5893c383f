"""Execute a bisection's runs under one budget, and remember them so that none is repeated."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator, Mapping
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from benchseal.attempt.observer import Observer
from benchseal.bisect import run_results
from benchseal.bisect.records import Journal, RunOutcome, RunRequest, SkippedCommit
from benchseal.bisect.run_results import OutOfBudgetError
from benchseal.bisect.template import CampaignTemplate
from benchseal.config.portable_paths import REVISION, PortablePaths
from benchseal.errors import BenchsealError, OperationError
from benchseal.files import strict_json
from benchseal.freeze.hashes import Hashes
from benchseal.machine.lock import lock_folder
from benchseal.messages import Message
from benchseal.records import DamagedError, parse
from benchseal.revisions.git import GitError
from benchseal.revisions.pinning import pin
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas import documents
from benchseal.schemas.ledger import BusyError, Entry
from benchseal.schemas.manifest import Manifest, Observed
from benchseal.schemas.result import Result
from benchseal.store.folder import Store
from benchseal.store.run import Run

ROLE_LABEL = "bisect"  # a run's label: its part in a bisection
_LEAST_SECONDS = 1.0


class ProgressOnlyObserver(Observer):
    """Passes on a run's progress, but not the notes and warnings that each of a dozen runs would print."""

    def __init__(self, observer: Observer) -> None:
        self._observer = observer

    def queued(self, message: str) -> None:
        self._observer.queued(message)

    def printed(self, text: str, *, is_stderr: bool) -> None:
        self._observer.printed(text, is_stderr=is_stderr)

    def phase_started(self, entry: Entry) -> None:
        self._observer.phase_started(entry)

    def progress(self, done: int, total: int, seconds_left: float) -> None:
        self._observer.progress(done, total, seconds_left)

    def waiting(self, name: str, seconds: float) -> None:
        self._observer.waiting(name, seconds)

    def pulse(self) -> None:
        self._observer.pulse()


class RunCache:
    """Answers each request from the bisection's journal, or else by a new run that it charges and stores."""

    def __init__(
        self,
        template: CampaignTemplate,
        name: str,
        store: Store,
        budget: float,
        observer: Observer,
        drive: Callable[[Job], Result],
        sign: str | Path | None = None,
        invocation: str | None = None,
    ) -> None:
        self.template, self.name, self.budget, self.observer = template, name, budget, observer
        self._store, self._drive, self._sign, self._invocation = store, drive, sign, invocation
        self._key, self._journal = f"{name}/.bisection.json", Journal()
        self._inputs = InputHashes()
        self._unused: list[RunOutcome] = []
        self.used: list[RunOutcome] = []
        self.changed_input: str | None = None  # the file that made it begin again

    @property
    def spent(self) -> float:
        """The seconds charged so far, including those of earlier calls."""
        return self._journal.spent_seconds

    @contextlib.contextmanager
    def open(self, *, fresh: bool) -> Iterator[None]:
        """Lock the bisection and load its journal.

        An earlier bisection of the same thing is continued, unless `fresh` is set, it finished, or its inputs
        changed.
        """
        try:
            held = FileLock(lock_folder() / f"{self.name}.lock", mode=0o666).acquire(timeout=0)
        except Timeout:
            raise BusyError(f"{self.name} is running already. Wait for it, or stop it.") from None
        with held:
            if not fresh and not (journal := self._read()).finished:
                if path := self._inputs.first_changed(journal.inputs):
                    self.observer.note(f"Beginning again, since {path} has changed.")
                    self.changed_input = path
                else:
                    self._journal, self._unused = journal, list(journal.taken)
            yield

    def _read(self) -> Journal:
        if (data := self._store.read(self._key)) is None:
            return Journal()
        source = self._store.locate(self._key)
        try:
            return parse(Journal, json.loads(data), source)
        except (ValueError, DamagedError):
            raise DamagedError(Message("journal-damaged", source=source)) from None

    def _save(self, **changes: object) -> None:
        self._journal = self._journal.model_copy(update=changes)
        self._store.write(self._key, strict_json(self._journal.document()).encode())

    def finish(self) -> None:
        """Mark the journal as finished, so that the same bisection begins again."""
        self._save(finished=True)

    def forget_runs(self) -> None:
        """Empty the journal of its runs, once the caller has stored what they showed."""
        self._unused = []
        self._save(taken=[])

    def get(self, request: RunRequest) -> RunOutcome:
        """Return the outcome of a request, running it only if the journal lacks it.

        Raises OutOfBudgetError, or OperationError for a failure that is no commit's fault.
        """
        if not self.used and (self._journal.taken or self._journal.under_way):
            self._seal_killed_run(request)
            self.observer.show(Message("bisection-goes-on", runs=len(self._unused), seconds=self.spent))
        if outcome := next((each for each in self._unused if each.order == request), None):
            self._unused.remove(outcome)
        else:
            outcome = self._unavailable(request) or self._run(request)
            self._save(taken=[*self._journal.taken, outcome])
        self.used.append(outcome)
        return outcome

    def _unavailable(self, request: RunRequest) -> RunOutcome | None:
        """Return an outcome that skips the commits that cannot be checked out, if there are any.

        That happens where the clone lacks a commit of a submodule.
        """
        if request.role == "ends" and not self.used:  # for these it is an error, which their run raises
            return None
        faults = []
        for commit in request.commits:
            try:
                pin(self.template.root, [commit])
            except GitError as error:
                faults.append(SkippedCommit(commit=commit, reason_code="checkout", reason=str(error)))
        return RunOutcome(order=request, faults=faults) if faults else None

    def _run(self, request: RunRequest) -> RunOutcome:
        if (left := self.budget - self.spent) < _LEAST_SECONDS:
            raise OutOfBudgetError("Nothing is left of the budget.")
        job = driver.begin(
            self.template.project(self.name, request, left),
            store=self._store.location,
            sign=self._sign,
            observer=ProgressOnlyObserver(self.observer),
            labels={ROLE_LABEL: request.role},
            invocation=self._invocation,
            try_first=False,  # a broken commit is for the pilot to record, and the search to skip
        )
        self._save(under_way=job.run.id)
        with job.hold(machine=True):  # waiting for it is not charged
            began = time.monotonic()
            try:
                result = self._drive(job)
            finally:
                self._save(under_way=None, spent_seconds=self.spent + time.monotonic() - began)
        if result.status == "cancelled" or (result.status == "incomplete" and not result.error):
            raise KeyboardInterrupt
        if path := self._inputs.first_changed(self._journal.inputs):
            raise OperationError(
                f"{path} changed during the search, so its runs cannot be compared. "
                "The same command begins again."
            )
        if request.role in ("ends", "point"):
            self._save(inputs=self._journal.inputs | self._inputs.frozen_by(job.run, self.template.root))
        return run_results.read_outcome(request, job, result)

    def _seal_killed_run(self, request: RunRequest) -> None:
        """Seal the run that a kill cut short, and charge it up to its last sign of life.

        Its own ledger charges the phase's whole limit, which would leave little of the budget.
        """
        if not self._journal.under_way:
            return
        run, seconds = Run(self._store, self.name, self._journal.under_way), 0.0
        with contextlib.suppress(BenchsealError, OSError):  # it was pruned, or is another machine's
            for entry in run.ledger():
                if entry.status == "running" or entry.interrupted:
                    began = datetime.fromisoformat(entry.started_at).timestamp()
                    written = (each.stat().st_mtime for each in (run.data / entry.phase).rglob("*"))
                    seconds += min(max(0, max(written, default=began) - began), entry.limit_seconds)
                else:
                    seconds += entry.charge
            driver.finish(Job(run, self.template.project(self.name, request, self.budget)))
        self._save(under_way=None, spent_seconds=self.spent + seconds)


class InputHashes:
    """Hashes the benchmark's own files, which must stay the same through all of a bisection's runs.

    A large file is read again only once it has been written to.
    """

    def __init__(self) -> None:
        self._hashes = Hashes()

    def _digest(self, path: str) -> str | None:
        try:
            return self._hashes.of({path: path}).get(path)
        except OSError:
            return None

    def frozen_by(self, run: Run, root: Path) -> dict[str, str]:
        """Return the hashes, by path, of the files that a run froze outside its checkouts."""
        if not (run.data / documents.SOURCES).exists():
            return {}
        manifest, places = Manifest.read(run.data), PortablePaths(root)
        seen = manifest.observed or Observed()
        names = (seen.programs.get(name, name) for name in manifest.files if name not in seen.built)
        paths = filter(None, (places.locate(name) for name in names if not name.startswith(REVISION)))
        return {path: digest for path in paths if (digest := self._digest(path))}

    def first_changed(self, inputs: Mapping[str, str]) -> str | None:
        """Return the first path whose content no longer has the given hash, if there is one."""
        return next((path for path, digest in inputs.items() if self._digest(path) != digest), None)
