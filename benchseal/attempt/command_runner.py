"""Running an attempt's commands under a supervisor, with their logs and their records."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Self

from benchseal.attempt.deadline import Deadline
from benchseal.attempt.observer import Observer
from benchseal.errors import OperationError
from benchseal.files import tail
from benchseal.freeze.trace import Purpose
from benchseal.freeze.tracer import Tracer
from benchseal.masking import Masker
from benchseal.process import Command, Outcome, Supervisor
from benchseal.process.activity import Activity, sample_activity
from benchseal.process.supervisor import UNVARIED, Variation
from benchseal.schemas.documents import CommandRecord
from benchseal.text import file_name


def with_log(message: str, log: Path) -> str:
    """Return the message as a sentence, followed by the end of the stderr in `log` if there is any."""
    ending = tail(log)
    return f"{message}. Its stderr ends:\n{ending}" if ending else f"{message}."


@dataclasses.dataclass(frozen=True)
class CommandRunner:
    """Runs an attempt's commands within its deadline, and keeps the list of those that ran."""

    clock: Deadline
    log_folder: Path  # for what commands print
    evidence_folder: Path  # for what evidence prints, which is sealed
    masker: Masker
    observer: Observer
    tracer: Tracer | None = None
    commands: list[CommandRecord] = dataclasses.field(default_factory=list)
    _supervisors: list[Supervisor] = dataclasses.field(default_factory=list)  # one a simultaneous command
    _tracing: list[Supervisor] = dataclasses.field(default_factory=list)  # at most one

    @contextlib.contextmanager
    def traced_by(self, tracer: Tracer | None) -> Iterator[Self]:
        """Yield a runner with another tracer, or with none. It adds to this one's list of commands."""
        other = dataclasses.replace(self, tracer=tracer, _tracing=[])
        try:
            yield other
        finally:
            _close_all(other._tracing)

    def execute(
        self, command: Command, timeout: float, purpose: Purpose, variation: Variation = UNVARIED
    ) -> Outcome:
        """Run one command, traced if the tracer wants that. The caller records it."""
        if self.tracer and self.tracer.wants(command, purpose, purpose):
            if not self._tracing and (supervisor := self.tracer.new_supervisor(purpose, purpose)):
                self._tracing.append(supervisor)
            if self._tracing:
                return self._run_traced(command, timeout, purpose, variation)
        return self._run(command, timeout, purpose, variation)

    def _run(self, command: Command, timeout: float, purpose: Purpose, variation: Variation) -> Outcome:
        with self._supervising() as (supervisor,):
            return supervisor.run(
                command, timeout=timeout, waiting=self._waiting(purpose.name), variation=variation
            )

    def _run_traced(
        self, command: Command, timeout: float, purpose: Purpose, variation: Variation
    ) -> Outcome:
        """Run a command traced and, only if that may have made it fail, once more untraced."""
        assert self.tracer
        logs = {
            log: log.stat().st_size if log.is_file() else 0 for log in (command.stdout, command.stderr) if log
        }
        try:
            outcome = self._tracing[0].run(
                command, timeout=timeout, waiting=self._waiting(purpose.name), variation=variation
            )
        except BaseException:
            self.stop_processes()
            raise
        spoilt = self.tracer.note(command, purpose, purpose, outcome, ok=outcome.ok)
        allowed = self.clock.allowance(timeout, cleanup=purpose.role == "cleanup")
        if not spoilt or allowed <= 0:
            return outcome
        for log in filter(Path.is_file, logs):
            os.truncate(log, logs[log])
        if (outcome := self._run(command, allowed, purpose, variation)).ok:
            self.tracer.passed_unobserved(purpose, purpose)
        return outcome

    def execute_series(
        self, commands: Sequence[Command], variations: Sequence[Variation], timeout: float
    ) -> list[Outcome]:
        """Run commands back to back, as `Supervisor.run_series` does. Each has run by itself before."""
        with self._supervising() as (supervisor,):
            return supervisor.run_series(commands, timeout, self._waiting("a trial"), variations)

    def execute_together(
        self, commands: Sequence[Command], timeout: float, turn: float, variation: Variation
    ) -> list[Outcome]:
        """Run commands in lockstep. Each has run by itself before."""
        from benchseal.process.lockstep import take_turns

        with self._supervising(len(commands)) as supervisors:
            waiting = self._waiting("a block in lockstep")
            return take_turns(
                supervisors, commands, turn=turn, timeout=timeout, variation=variation, waiting=waiting
            )

    def execute_watched(
        self, command: Command, timeout: float, purpose: Purpose, variation: Variation, usual_cpu: float
    ) -> tuple[Outcome, Activity]:
        """Run a command that took `usual_cpu` seconds before, and see what its threads do."""
        with self._supervising() as (supervisor,):
            pid = supervisor.try_start(command, timeout, variation)
            activity = (
                sample_activity(supervisor, pid, self._waiting(purpose.name), usual_cpu)
                if pid
                else Activity()
            )
            return supervisor.outcome(), activity

    def _waiting(self, name: str) -> Callable[[], None]:
        """Return the callback that tells the observer that a long command is still running."""
        began = time.monotonic()

        def waiting() -> None:
            self.observer.waiting(self.masker.text(name), time.monotonic() - began)
            self.observer.pulse()

        return waiting

    @contextlib.contextmanager
    def _supervising(self, count: int = 1) -> Iterator[list[Supervisor]]:
        """Yield `count` supervisors, starting those that are missing.

        An interrupt ends the running command with its supervisor, and cleanup gets a fresh one.
        """
        while len(self._supervisors) < count:
            self._supervisors.append(Supervisor())
        try:
            yield self._supervisors[:count]
        except BaseException:
            self.stop_processes()
            raise

    def stop_processes(self) -> None:
        """End the supervisors and whatever they still run. The next command starts a new one."""
        _close_all(self._supervisors)
        _close_all(self._tracing)

    def logs(self, name: str, *, is_evidence: bool = False) -> tuple[Path, Path]:
        """Return the files for a command's stdout and stderr."""
        folder = self.evidence_folder if is_evidence else self.log_folder
        return folder / f"{file_name(name)}.stdout", folder / f"{file_name(name)}.stderr"

    def run(
        self, purpose: Purpose, command: Command, timeout: float | None = None, *, required: bool = True
    ) -> Outcome:
        """Run a command that is not a trial, with its output in `<name>.stdout` and `.stderr`."""
        name = purpose.name
        allowed = self.clock.allowance(timeout, cleanup=purpose.role == "cleanup")
        if allowed <= 0:
            raise self.clock.out_of_time(f"before {name}")
        began, outcome = time.monotonic(), Outcome("stopped")
        stdout, stderr = self.logs(name, is_evidence=purpose.role == "evidence")
        try:
            outcome = self.execute(
                dataclasses.replace(command, stdout=stdout, stderr=stderr), allowed, purpose
            )
        finally:
            seconds = outcome.wall or time.monotonic() - began
            self.record(name, command, outcome, allowed, seconds=seconds, required=required)
        return outcome

    def require(self, purpose: Purpose, command: Command) -> None:
        """Run a command as `run` does, and raise OperationError if it fails."""
        self.require_success(purpose.name, self.run(purpose, command))

    def require_success(self, name: str, outcome: Outcome) -> None:
        """Raise OperationError, or OutOfTimeError at the phase's limit, unless the outcome is a success."""
        if outcome.ended == "timeout" and self.clock.remaining() <= 0:
            raise self.clock.out_of_time(f"during {name}")
        if not outcome.ok:
            raise OperationError(with_log(f"{name} {outcome.describe()}", self.logs(name)[1]))

    def record(self, name: str, command: Command, outcome: Outcome, allowed: float, **fields: Any) -> None:
        """Add a command to the list that goes into the phase's status."""
        if outcome.ended == "timeout":
            fields["timeout_seconds"] = round(allowed, 3)
        else:
            fields["returncode"] = outcome.returncode
        self.commands.append(CommandRecord(name=name, command=self.masker.command(command.argv), **fields))


def _close_all(supervisors: list[Supervisor]) -> None:
    while supervisors:
        supervisors.pop().close()
