"""Taking a bisection's runs under one budget, and remembering them so that none is taken twice."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator
from datetime import datetime
from pathlib import Path

from filelock import FileLock, Timeout

from benchseal.attempt.observer import Observer
from benchseal.bisect import run_results
from benchseal.bisect.inputs import Inputs
from benchseal.bisect.records import Journal, Order, Skipped, Taken
from benchseal.bisect.run_results import OutOfBudgetError
from benchseal.bisect.template import Template
from benchseal.errors import BenchsealError, OperationError
from benchseal.files import strict_json
from benchseal.machine.lock import lock_folder
from benchseal.output.result import Result
from benchseal.records import DamagedError, parse
from benchseal.revisions.git import GitError
from benchseal.revisions.resolve import pin
from benchseal.runner import driver
from benchseal.runner.job import Job
from benchseal.schemas.ledger import BusyError, Entry
from benchseal.store.folder import Store
from benchseal.store.run import Run
from benchseal.text import count, duration

ROLE = "bisect"  # a run's label: its part in a bisection
_LEAST_SECONDS = 1.0


class Brief(Observer):
    """Passes on a run's progress, but not the lines that each of a dozen runs would print."""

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
    def __init__(
        self,
        template: Template,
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
        self._inputs = Inputs()
        self._unused: list[Taken] = []
        self.used: list[Taken] = []

    @property
    def spent(self) -> float:
        return self._journal.spent_seconds

    @contextlib.contextmanager
    def opened(self, *, fresh: bool) -> Iterator[None]:
        """Goes on from an earlier bisection of the same thing, unless that finished or its inputs changed."""
        try:
            held = FileLock(lock_folder() / f"{self.name}.lock", mode=0o666).acquire(timeout=0)
        except Timeout:
            raise BusyError("The same bisection is running already. Wait for it, or stop it.") from None
        with held:
            if not fresh and not (journal := self._read()).finished:
                if path := self._inputs.changed(journal.inputs):
                    self.observer.note(f"Beginning again, since {path} has changed.")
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
            raise DamagedError(f"{source} is damaged. To begin again, add --fresh.") from None

    def _save(self, **changes: object) -> None:
        self._journal = self._journal.model_copy(update=changes)
        self._store.write(self._key, strict_json(self._journal.document()).encode())

    def finish(self) -> None:
        self._save(finished=True)

    def take(self, order: Order) -> Taken:
        """Raises OutOfBudgetError, or OperationError for a failure that is no commit's fault."""
        if not self.used and (self._journal.taken or self._journal.under_way):
            self._settle_killed(order)
            self.observer.note(
                f"Going on after {count(len(self._unused), 'run')} and {duration(self.spent)}. "
                "To begin again, add --fresh."
            )
        if taken := next((each for each in self._unused if each.order == order), None):
            self._unused.remove(taken)
        else:
            taken = self._unavailable(order) or self._run(order)
            self._save(taken=[*self._journal.taken, taken])
        self.used.append(taken)
        return taken

    def _unavailable(self, order: Order) -> Taken | None:
        """As where the clone lacks a commit of a submodule."""
        faults = []
        for commit in order.commits if self.used else ():
            try:
                pin(self.template.root, [commit])
            except GitError as error:
                faults.append(Skipped(commit=commit, reason_code="checkout", reason=str(error)))
        return Taken(order=order, faults=faults) if faults else None

    def _run(self, order: Order) -> Taken:
        if (left := self.budget - self.spent) < _LEAST_SECONDS:
            raise OutOfBudgetError("Nothing is left of the budget.")
        job = driver.begin(
            self.template.project(self.name, order, left),
            store=self._store.location,
            sign=self._sign,
            observer=Brief(self.observer),
            labels={ROLE: order.role},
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
        if path := self._inputs.changed(self._journal.inputs):
            raise OperationError(
                f"{path} changed during the bisection, so its runs cannot be compared. "
                "The same command begins again."
            )
        if order.role == "ends":
            self._save(inputs=self._inputs.frozen_by(job.run, self.template.root))
        return run_results.read(order, job, result)

    def _settle_killed(self, order: Order) -> None:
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
            driver.finish(Job(run, self.template.project(self.name, order, self.budget)))
        self._save(under_way=None, spent_seconds=self.spent + seconds)
