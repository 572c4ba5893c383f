"""Running an attempt's commands under a supervisor, with their logs and their records."""

import contextlib
import dataclasses
import os
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from typing import Any

from benchseal.attempt.deadline import Deadline
from benchseal.attempt.observer import Observer
from benchseal.errors import OperationError
from benchseal.files import tail
from benchseal.freeze.tracer import Purpose, Tracer
from benchseal.masking import Masker
from benchseal.process import Command, Outcome, Supervisor
from benchseal.process.activity import Activity, watch
from benchseal.schemas.documents import CommandRecord
from benchseal.text import file_name

__all__ = ["CommandRunner", "Purpose", "with_log"]


def with_log(message: str, log: Path) -> str:
    ending = tail(log)
    return f"{message}. Its stderr ends:\n{ending}" if ending else f"{message}."


class CommandRunner:
    def __init__(
        self, clock: Deadline, logs: Path, evidence: Path, masker: Masker, observer: Observer
    ) -> None:
        """Commands print into the folder `logs`. What evidence prints is sealed, and goes to `evidence`."""
        self._clock, self._masker, self._observer = clock, masker, observer
        self._logs, self._evidence = logs, evidence
        self.commands: list[CommandRecord] = []
        self.tracer: Tracer | None = None  # in the pilot
        self.hook_reads: Mapping[tuple[str | None, str], Sequence[Path]] = {}
        self._supervisors: list[Supervisor] = []  # one for each command that has run at the same time
        self._observing: Supervisor | None = None

    def execute(self, command: Command, timeout: float, purpose: Purpose, seed: int | None = None) -> Outcome:
        if self.tracer and self.tracer.wants(command, purpose, purpose):
            self._observing = self._observing or self.tracer.new_supervisor(purpose, purpose)
            if self._observing:
                return self._observe(command, timeout, purpose, seed)
        return self._run(command, timeout, purpose, seed)

    def files_read(self, variant: str | None, role: str) -> Sequence[Path]:
        """The user's files, outputs included, that a variant's hook was seen to read in the pilot."""
        return self.hook_reads.get((variant, role), ())

    def _run(self, command: Command, timeout: float, purpose: Purpose, seed: int | None) -> Outcome:
        with self._supervising() as (supervisor,):
            return supervisor.run(command, timeout=timeout, waiting=self._waiting(purpose.name), seed=seed)

    def _observe(self, command: Command, timeout: float, purpose: Purpose, seed: int | None) -> Outcome:
        """Run under observation and, only if that may have made it fail, once more without."""
        assert self.tracer
        assert self._observing
        logs = {
            log: log.stat().st_size if log.is_file() else 0 for log in (command.stdout, command.stderr) if log
        }
        try:
            outcome = self._observing.run(
                command, timeout=timeout, waiting=self._waiting(purpose.name), seed=seed
            )
        except BaseException:
            self.stop_processes()
            raise
        spoilt = self.tracer.note(command, purpose, purpose, outcome, ok=outcome.ok)
        allowed = self._clock.allowance(timeout, cleanup=purpose.role == "cleanup")
        if not spoilt or allowed <= 0:
            return outcome
        for log in filter(Path.is_file, logs):
            os.truncate(log, logs[log])
        if (outcome := self._run(command, allowed, purpose, seed)).ok:
            self.tracer.passed_unobserved(purpose, purpose)
        return outcome

    def execute_series(
        self, commands: Sequence[Command], seeds: Sequence[int | None], timeout: float
    ) -> list[Outcome]:
        """Run commands back to back, as `Supervisor.run_series` does. Each has run by itself before."""
        with self._supervising() as (supervisor,):
            return supervisor.run_series(commands, timeout, self._waiting("a trial"), seeds)

    def execute_together(
        self, commands: Sequence[Command], timeout: float, turn: float, seed: int | None
    ) -> list[Outcome]:
        """Run commands in lockstep. Each has run by itself before."""
        from benchseal.process.lockstep import take_turns

        with self._supervising(len(commands)) as supervisors:
            waiting = self._waiting("a block in lockstep")
            return take_turns(supervisors, commands, turn=turn, timeout=timeout, seed=seed, waiting=waiting)

    def execute_watched(
        self, command: Command, timeout: float, purpose: Purpose, seed: int | None
    ) -> tuple[Outcome, Activity]:
        """Run a command that has run before, and see what its threads do."""
        with self._supervising() as (supervisor,):
            pid = supervisor.try_start(command, timeout, seed)
            activity = watch(supervisor, pid, self._waiting(purpose.name)) if pid else Activity()
            return supervisor.outcome(), activity

    def _waiting(self, name: str) -> Callable[[], None]:
        began = time.monotonic()

        def waiting() -> None:
            self._observer.waiting(self._masker.text(name), time.monotonic() - began)
            self._observer.pulse()

        return waiting

    @contextlib.contextmanager
    def _supervising(self, count: int = 1) -> Iterator[list[Supervisor]]:
        """An interrupt ends the running command with its supervisor, and cleanup gets a fresh one."""
        while len(self._supervisors) < count:
            self._supervisors.append(Supervisor())
        try:
            yield self._supervisors[:count]
        except BaseException:
            self.stop_processes()
            raise

    def stop_processes(self) -> None:
        for supervisor in filter(None, (*self._supervisors, self._observing)):
            supervisor.close()
        self._supervisors, self._observing = [], None

    def logs(self, name: str, *, is_evidence: bool = False) -> tuple[Path, Path]:
        """Return the files for a command's stdout and stderr."""
        folder = self._evidence if is_evidence else self._logs
        return folder / f"{file_name(name)}.stdout", folder / f"{file_name(name)}.stderr"

    def run(
        self, purpose: Purpose, command: Command, timeout: float | None = None, *, required: bool = True
    ) -> Outcome:
        """Run a command that is not a trial, with its output in `<name>.stdout` and `.stderr`."""
        name = purpose.name
        allowed = self._clock.allowance(timeout, cleanup=purpose.role == "cleanup")
        if allowed <= 0:
            raise self._clock.out_of_time(f"before {name}")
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

    def require(self, purpose: Purpose, command: Command, timeout: float | None = None) -> None:
        """Like `run`, and the phase fails if the command does."""
        self.insist(purpose.name, self.run(purpose, command, timeout))

    def insist(self, name: str, outcome: Outcome) -> None:
        if outcome.ended == "timeout" and self._clock.remaining() <= 0:
            raise self._clock.out_of_time(f"during {name}")
        if not outcome.ok:
            raise OperationError(with_log(f"{name} {outcome.describe()}", self.logs(name)[1]))

    def record(self, name: str, command: Command, outcome: Outcome, allowed: float, **fields: Any) -> None:
        if outcome.ended == "timeout":
            fields["timeout_seconds"] = round(allowed, 3)
        else:
            fields["returncode"] = outcome.returncode
        self.commands.append(CommandRecord(name=name, command=self._masker.command(command.argv), **fields))
