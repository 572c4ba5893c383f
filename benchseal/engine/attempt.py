"""One attempt at one phase while it runs: its clock, its folder and the commands that it has run."""

import contextlib
import dataclasses
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from benchseal.campaign.placeholders import Scope
from benchseal.engine.job import Job
from benchseal.errors import OperationError
from benchseal.files import tail, write_json
from benchseal.process import TIMER, Command, Outcome, Supervisor
from benchseal.records import Caveat
from benchseal.store import documents
from benchseal.store.documents import CommandRecord, EvidenceResult, PhaseStatus
from benchseal.store.ledger import Entry
from benchseal.text import file_name
from benchseal.trials import outputs

_LEAST_CLEANUP_SECONDS = 2.0


class OutOfTimeError(OperationError):
    """The phase's limit, less the reserve, has passed."""


def with_log(message: str, log: Path) -> str:
    ending = tail(log)
    return f"{message}. Its stderr ends:\n{ending}" if ending else f"{message}."


class Attempt:
    def __init__(self, job: Job, entry: Entry, began: float, budget_left: float) -> None:
        self.budget_left = budget_left  # of the run's total, before this attempt
        self.job, self.entry, self.began = job, entry, began
        self.project, self.campaign, self.observer = job.project, job.project.campaign, job.observer
        self.phase = entry.phase
        self.folder = job.run.data / entry.phase
        self.scratch = outputs.scratch_folder(entry.attempt_id)
        self.reserve = min(self.campaign.budget.seconds("reserve"), entry.limit_seconds / 2)
        replicate = entry.phase.removeprefix("measurement-")
        self.scope: Scope = self.project.scope.plus({"phase": entry.phase, "replicate": replicate})
        self.monitored_from = began
        self.commands: list[CommandRecord] = []
        self.evidence: list[EvidenceResult] = []
        self.warnings: list[Caveat] = []
        self.facts: dict[str, Any] = {"machine": {}, "devices": {}}  # more fields of the phase's status
        self._supervisor: Supervisor | None = None

    def elapsed(self) -> float:
        return time.monotonic() - self.began

    def remaining(self) -> float:
        return self.entry.limit_seconds - self.reserve - self.elapsed()

    def out_of_time(self, doing: str) -> OutOfTimeError:
        return OutOfTimeError(
            f"{self.phase} reached its limit of {self.entry.limit_seconds:g} s, "
            f"less {self.reserve:g} s of reserve, {doing}. "
            f"Raise budget.{self.phase.partition('-')[0]} (or budget.total), or do less in it."
        )

    def warn(self, code: str, message: str) -> None:
        caveat = Caveat(code=code, message=self.project.masker.text(message))
        if caveat not in self.warnings:
            self.warnings.append(caveat)
            self.observer.warn(caveat.message)

    def allowance(self, timeout: float | None, *, cleanup: bool = False) -> float:
        """A timeout, cut to the time left. Cleanup always gets some, from the reserve if need be."""
        left = (
            max(self.remaining(), self.reserve / 2, _LEAST_CLEANUP_SECONDS) if cleanup else self.remaining()
        )
        return min(left, timeout or left)

    def execute(self, command: Command, timeout: float) -> Outcome:
        with self.supervising() as supervisor:
            return supervisor.run(command, timeout=timeout, waiting=self.observer.pulse)

    @contextlib.contextmanager
    def supervising(self) -> Iterator[Supervisor]:
        """An interrupt ends the running command with its supervisor, and cleanup gets a fresh one."""
        self._supervisor = self._supervisor or Supervisor()
        try:
            yield self._supervisor
        except BaseException:
            self.stop_processes()
            raise

    def stop_processes(self) -> None:
        if self._supervisor:
            self._supervisor.close()
            self._supervisor = None

    def logs(self, name: str) -> tuple[Path, Path]:
        return self.folder / f"{file_name(name)}.stdout", self.folder / f"{file_name(name)}.stderr"

    def run(
        self,
        name: str,
        command: Command,
        timeout: float | None = None,
        *,
        required: bool = True,
        cleanup: bool = False,
    ) -> Outcome:
        """Run a command that is not a trial, with its output in `<name>.stdout` and `.stderr`."""
        allowed, (stdout, stderr) = self.allowance(timeout, cleanup=cleanup), self.logs(name)
        if allowed <= 0:
            raise self.out_of_time(f"before {name}")
        began, outcome = time.monotonic(), Outcome("stopped")
        try:
            outcome = self.execute(dataclasses.replace(command, stdout=stdout, stderr=stderr), allowed)
        finally:
            self.record(
                name,
                command,
                outcome,
                allowed,
                seconds=outcome.wall or time.monotonic() - began,
                required=required,
            )
        return outcome

    def require(
        self, name: str, command: Command, timeout: float | None = None, *, cleanup: bool = False
    ) -> None:
        """Like `run`, and the phase fails if the command does."""
        outcome = self.run(name, command, timeout, cleanup=cleanup)
        if outcome.ended == "timeout" and self.remaining() <= 0:
            raise self.out_of_time(f"during {name}")
        if not outcome.ok:
            raise OperationError(with_log(f"{name} {outcome.describe()}", self.logs(name)[1]))

    def record(self, name: str, command: Command, outcome: Outcome, allowed: float, **fields: Any) -> None:
        if outcome.ended == "timeout":
            fields["timeout_seconds"] = round(allowed, 3)
        else:
            fields["returncode"] = outcome.returncode
        self.commands.append(
            CommandRecord(name=name, command=self.project.masker.document(list(command.argv)), **fields)
        )

    @contextlib.contextmanager
    def kept_out(self, name: str) -> Iterator[Path]:
        """A fresh {out} that ends up whole in the phase's folder, under `name`."""
        out = self.scratch / outputs.ALL_KEPT / name
        out.mkdir(parents=True)
        try:
            yield out
        finally:
            outputs.store_all(out, self.folder / name, self.project.masker)

    def save(self, **ending: Any) -> PhaseStatus:
        """Write the phase's status as it stands."""
        entry = self.entry
        status = PhaseStatus(
            **{
                key: getattr(entry, key)
                for key in ("run_id", "phase", "attempt", "attempt_id", "limit_seconds", "started_at")
            },
            **{"status": "running", **self.facts, **ending},
            timer=TIMER,
            commands=self.commands,
            warnings=self.warnings,
            evidence=self.evidence,
        )
        document = status.document()
        write_json(self.folder / documents.STATUS, document)
        if self.commands or ending:
            write_json(self.folder / "commands.json", document["commands"])
        return status
