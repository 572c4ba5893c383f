"""The worker processes of a phase's variants, each started when it is first needed."""

import contextlib
import dataclasses
import math
import os
import sys
import time
from collections.abc import Callable, Hashable, Iterable
from dataclasses import dataclass, field

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.trial_logs import OUTPUT_LIMIT
from benchseal.freeze.trace import Purpose
from benchseal.kinds.executor import Config
from benchseal.kinds.functions.commands import default_core, work_of, worker_command
from benchseal.kinds.functions.worker.wire import Message
from benchseal.kinds.functions.worker_client import Worker, WorkerError
from benchseal.process import Command, Outcome, Supervisor
from benchseal.process.supervisor import WAITING_INTERVAL
from benchseal.text import duration

_TO_LEAVE = 10.0  # seconds for a suite's fixtures, or a library's exit handlers


def _all_cores() -> list[int]:
    """Return the cores on which benchseal may run."""
    return sorted(os.sched_getaffinity(0)) if sys.platform == "linux" else list(range(os.cpu_count() or 1))


@dataclass
class _RunningWorker:
    """A worker, with what the pool knows of it."""

    worker: Worker
    began: float
    observed_as: Hashable | None
    is_ready: bool = False
    has_worked: bool = False
    failed: bool = False
    primed: set[Hashable] = field(default_factory=set)


class WorkerPool:
    """Starts, asks and stops one worker for each variant, within the phase's deadline."""

    def __init__(self, context: PhaseContext) -> None:
        self._context = context
        self._cores = {
            variant: default_core(context.project, variant) for variant in context.campaign.variants
        }
        self._is_pilot = not context.findings.cores
        for variant in (each for each, count in context.findings.cores.items() if count > 1):
            self._cores[variant] = []
        self._is_parallel = False  # in the pilot: a variant has been seen to use several cores
        self._members: dict[str, _RunningWorker] = {}
        self._spare: list[Supervisor] = []
        self._longest: dict[tuple[str, str], float] = {}
        self._last: dict[str, tuple[Command, Outcome]] = {}
        self._seconds: dict[str, float] = {}
        self._asked = self._told = 0.0
        self.greetings: dict[str, Message] = {}
        self.hash_seed = 0  # of the next processes. They share it, so that sets of strings have one order
        self.to_observe: Hashable | None = None  # in the pilot: what the next processes are to serve

    def give_all_cores(self) -> None:
        """Let every variant with no `cpus` setting use all the cores from now on, if this is a pilot."""
        self._is_parallel = self._is_pilot

    def cores(self) -> dict[str, int]:
        """Return the number of cores that each variant has."""
        every, project = len(_all_cores()), self._context.project
        return {
            variant: len(project.cpus(variant)) or (1 if core and not self._is_parallel else every)
            for variant, core in self._cores.items()
        }

    def is_running(self, variant: str) -> bool:
        """Whether a variant has a worker. One that fails is stopped."""
        return variant in self._members

    def is_new(self, variant: str, work: Hashable) -> bool:
        """Whether the variant's current worker is yet to see this work. It is true only once."""
        primed = self.ready_worker(variant).primed
        is_new = work not in primed
        primed.add(work)
        return is_new

    def _launch(self, variant: str) -> None:
        """Start a variant's worker, traced if the pilot has yet to see it."""
        context, purpose = self._context, Purpose("command", variant, variant)
        stdout, stderr = context.runner.logs(variant)
        # A pilot's workers start with every core, since libraries size their pools by what they find.
        cpus = [] if self._is_pilot else self._cores[variant]
        command = worker_command(context.project, variant, context.scope, cpus=cpus)
        command = dataclasses.replace(
            command,
            env={"PYTHONHASHSEED": str(self.hash_seed), **(command.env or {})},
            stdout=stdout if context.campaign.measure.stdout == "keep" else None,
            stderr=stderr,
            output_limit=OUTPUT_LIMIT,
        )
        tracer, identity, observing = context.tracer, (variant, self.to_observe), None
        if tracer and self.to_observe and tracer.wants(command, purpose, identity):
            observing = tracer.new_supervisor(purpose, identity)
        supervisor = observing or (self._spare.pop() if self._spare else Supervisor())
        worker = Worker(command, supervisor, lambda: self._waiting(variant))
        self._members[variant] = _RunningWorker(worker, time.monotonic(), identity if observing else None)
        worker.launch()

    def launch(self, variants: Iterable[str]) -> None:
        """Start the missing workers side by side. Await each with `ready_worker` before anything is timed."""
        for variant in (each for each in variants if each not in self._members):
            self._launch(variant)

    def ready_worker(self, variant: str) -> _RunningWorker:
        """Return a variant's worker once it is ready, starting it if need be."""
        self.launch([variant])
        if not (member := self._members[variant]).is_ready:
            self.greetings[variant] = self._await_reply(variant, "start", None, member.worker.greeting)
            member.is_ready = True
        return member

    def ask(
        self, variant: str, case: Config, config: Config, timeout: float | None, **request: object
    ) -> Message:
        """Send a request, and return the reply or raise WorkerError.

        A process that may be damaged is ended, and the next request starts another.
        """
        member = self.ready_worker(variant)
        request |= work_of(self._context.project, variant, case, config, self._context.scope)
        if self._is_pilot and self._cores[variant]:
            is_free = self._is_parallel or request.get("settle") or not member.has_worked
            request["cpus"] = _all_cores() if is_free else self._cores[variant]
        worker, member.has_worked = member.worker, True
        return self._await_reply(variant, "batch", timeout, lambda allowed: worker.ask(request, allowed))

    def _await_reply(
        self, variant: str, what: str, timeout: float | None, wait: Callable[[float], Message]
    ) -> Message:
        """Wait for a reply, within `timeout` and the phase's deadline."""
        clock, usual = self._context.clock, self._longest.get((variant, what), math.inf)
        if (allowed := clock.allowance(timeout)) <= 0:
            raise clock.out_of_time(f"before a {what} of {variant}")
        self._asked = self._told = time.monotonic()
        try:
            reply = wait(allowed)
        except WorkerError as error:
            ran_for = time.monotonic() - self._asked
            if error.fault not in ("asserted", "skipped"):
                self._members[variant].failed = True
                self.stop_workers(variant)
            if error.fault == "timeout" and allowed != timeout:
                doing = f"when a {what} of {variant} had run for {duration(ran_for)}"
                raise clock.out_of_time(doing, ran_for, usual) from None
            raise
        self._longest[variant, what] = max(
            self._longest.get((variant, what), 0), time.monotonic() - self._asked
        )
        return reply

    def _waiting(self, variant: str) -> None:
        """Tell the observer, every so often, which variant is being waited for."""
        if (now := time.monotonic()) - self._told >= WAITING_INTERVAL:
            self._told = now
            self._context.observer.waiting(self._context.project.masker.text(variant), now - self._asked)
            self._context.observer.pulse()

    def _note_modules(self, variant: str, member: _RunningWorker) -> None:
        """Record a worker's imports, so that they are frozen even where tracing is not allowed."""
        tracer = self._context.tracer
        if tracer and tracer.has_gaps and member.worker.is_idle and not member.failed:
            with contextlib.suppress(WorkerError):
                files = member.worker.ask({"do": "modules"}, _TO_LEAVE)["files"]
                tracer.add(variant, "command", files)

    def stop_workers(self, *variants: str) -> None:
        """Stop the named variants' workers, or all of them if none is named."""
        leaving = {name: self._members[name] for name in variants or self._members}
        for variant, member in leaving.items():
            self._note_modules(variant, member)
            member.worker.disconnect()
        for variant, member in leaving.items():
            worker, tracer = member.worker, self._context.tracer
            outcome = worker.end(self._context.clock.allowance(_TO_LEAVE, cleanup=True))
            del self._members[variant]
            self._seconds[variant] = self._seconds.get(variant, 0) + time.monotonic() - member.began
            if tracer and member.observed_as:
                purpose = Purpose("command", variant, variant)
                tracer.note(worker.command, purpose, member.observed_as, outcome, ok=not member.failed)
                worker.supervisor.close()
            else:
                self._spare.append(worker.supervisor)
            self._last[variant] = (worker.command, outcome)

    def close(self) -> None:
        """Stop every worker and record its command.

        An interrupt may have come in the middle of a supervisor's answer, so none is awaited after one.
        """
        try:
            if not isinstance(sys.exception(), KeyboardInterrupt):
                self.stop_workers()
        finally:
            for supervisor in (*self._spare, *(each.worker.supervisor for each in self._members.values())):
                supervisor.close()
        for variant, (command, outcome) in self._last.items():
            self._context.runner.record(
                variant, command, outcome, 0, seconds=round(self._seconds[variant], 6)
            )
