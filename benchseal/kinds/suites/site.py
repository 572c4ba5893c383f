"""One revision's copy of a suite, in which a driver starts its tool's processes."""

import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from benchseal.attempt.command_runner import with_log
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.trial_logs import OUTPUT_LIMIT
from benchseal.files import tail
from benchseal.freeze.trace import Purpose
from benchseal.kinds.suites.drivers.base import Launch, LaunchError
from benchseal.kinds.suites.keys import suite_table
from benchseal.kinds.suites.worker import Worker
from benchseal.process import Command
from benchseal.process.file_trace import FileTrace
from benchseal.process.supervisor import UNVARIED
from benchseal.text import duration

_TIMEOUT = 600.0  # seconds for one slice, unless `measure.timeout` says otherwise
_MOST_WORKERS = 4


class CheckoutSite:
    """A variant's `Site`. Its owner closes it."""

    def __init__(self, context: PhaseContext, variant: str) -> None:
        self._context, self.variant, project = context, variant, context.project
        self.folder = project.cwd(variant, context.scope).resolve()
        self.paths = suite_table(context.campaign).paths
        self.scratch = Path(tempfile.mkdtemp(dir=context.scratch))
        self.env = project.environment(variant, context.scope)
        self.variation = UNVARIED  # of the processes that run to their end
        self.subject: str | None = None  # the benchmark that is being run, if any
        self.requests = 0  # to workers, so far
        self._cpus, self._logs = project.cpus(variant), Path(tempfile.mkdtemp(dir=context.scratch))
        self._workers: dict[str, Worker] = {}  # the one that was used last comes last
        self._purposes: dict[tuple[str | None, str], set[Purpose]] = {}  # by subject and program

    def _command(self, launch: Launch, stdout: Path, stderr: Path) -> Command:
        cwd = launch.cwd or self.folder
        env = {**self.env, "PWD": str(cwd), **launch.env}
        return Command(launch.argv, cwd, env, stdout, stderr, cpus=self._cpus, output_limit=OUTPUT_LIMIT)

    def _allowance(self) -> tuple[float, bool]:
        """Return the seconds that a process may take, and whether the phase's limit is what sets them."""
        clock, timeout = self._context.clock, self._context.campaign.measure.timeout or _TIMEOUT
        if (allowed := clock.allowance(timeout)) <= 0:
            raise clock.out_of_time(f"before a slice of {self.variant}")
        self._context.observer.pulse()
        return allowed, allowed < timeout

    def run(self, launch: Launch) -> str:
        """Run a process to its end and return its stdout. Raises LaunchError if it fails."""
        stdout, stderr = self._logs / "stdout", self._logs / "stderr"
        for log in (stdout, stderr):
            log.unlink(missing_ok=True)
        command = self._command(launch, stdout, stdout if launch.with_stderr else stderr)
        name = self.subject or " ".join([Path(launch.argv[0]).name, *launch.argv[1:], str(command.cwd)])
        purpose = Purpose("command", f"{name} of {self.variant}", self.variant)
        self._purposes.setdefault((self.subject, launch.argv[0]), set()).add(purpose)
        allowed, until_limit = self._allowance()
        outcome = self._context.runner.execute(command, allowed, purpose, self.variation)
        if outcome.ended == "timeout" and until_limit:
            doing = f"when {purpose.name} had run for {duration(outcome.wall)}"
            raise self._context.clock.out_of_time(doing, outcome.wall)
        output = stdout.read_text("utf-8", "replace") if stdout.exists() else ""
        if not outcome.ok:
            ended = f"{Path(launch.argv[0]).name} {outcome.describe(OUTPUT_LIMIT)}"
            is_silent = not tail(stderr) and output.strip()
            message = f"{ended}. Its output ends:\n{tail(stdout)}" if is_silent else with_log(ended, stderr)
            raise LaunchError(message, output)
        return output

    def ask(self, launch: Launch, request: Mapping[str, Any]) -> dict[str, Any]:
        """Send a request to the launch's worker, which is started if need be, and return its reply."""
        key, (allowed, until_limit) = repr(launch), self._allowance()
        self.requests += 1
        if (worker := self._workers.pop(key, None)) is None:
            if len(self._workers) >= _MOST_WORKERS:
                self._workers.pop(next(iter(self._workers))).close()
            stderr = self._context.runner.logs(self.variant)[1]
            worker = Worker(self._context, self.variant, self._command(launch, stderr, stderr))
        try:
            return worker.ask(request, allowed, until_limit=until_limit)
        finally:
            if worker.is_idle:
                self._workers[key] = worker
            else:
                worker.close()

    def files_used(self, subject: str | None, program: Path) -> FileTrace | None:
        """Return the files that a program used for a benchmark, or with None while it listed them.

        Returns None unless it ran, and every such run succeeded and was traced whole.
        """
        tracer, merged = self._context.tracer, FileTrace()
        purposes = self._purposes.get((subject, str(program)), set())
        for purpose in purposes:
            if (seen := tracer.files_of(purpose) if tracer else None) is None:
                return None
            merged.absorb(seen)
        return merged if purposes else None

    def end_last_worker(self) -> FileTrace | None:
        """Stop the worker that answered last, and return the files that it used if it was traced whole."""
        (worker := self._workers.popitem()[1]).close()
        return self._context.tracer.files_of(worker) if self._context.tracer else None

    def close(self) -> None:
        """Stop the workers. A later request starts a new one."""
        while self._workers:
            self._workers.popitem()[1].close()
