"""The processes that serve a phase's variants: started when first asked, and gone when dismissed."""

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
from benchseal.kinds.functions.commands import work_of, worker_command
from benchseal.kinds.functions.worker.wire import Message
from benchseal.kinds.functions.worker_client import Worker, WorkerError
from benchseal.kinds.protocol import Config
from benchseal.process import Command, Outcome, Supervisor
from benchseal.process.supervisor import WAITING_INTERVAL
from benchseal.text import duration

_TO_LEAVE = 10.0  # seconds for a suite's fixtures, or a library's exit handlers


def default_core(context: PhaseContext, variant: str) -> list[int]:
    """For a variant with no `cpus` setting. Not the first core, which takes most interrupts."""
    if sys.platform != "linux" or context.project.cpus(variant):
        return []
    return sorted(os.sched_getaffinity(0))[:2][-1:]


@dataclass
class _Member:
    worker: Worker
    began: float
    observed_as: Hashable | None
    is_ready: bool = False
    failed: bool = False
    primed: set[Hashable] = field(default_factory=set)


class WorkerPool:
    def __init__(self, context: PhaseContext) -> None:
        self._context = context
        self._cores = {variant: default_core(context, variant) for variant in context.campaign.variants}
        self._members: dict[str, _Member] = {}
        self._spare: list[Supervisor] = []
        self._longest: dict[tuple[str, str], float] = {}
        self._last: dict[str, tuple[Command, Outcome]] = {}
        self._seconds: dict[str, float] = {}
        self._asked = self._told = 0.0
        self.greetings: dict[str, Message] = {}
        self.hash_seed = 0  # of the next processes. They share it, so that sets of strings have one order
        self.to_observe: Hashable | None = None  # in the pilot: what the next processes are to serve

    def is_confined(self, variant: str) -> bool:
        """Whether it has one core for want of a `cpus` setting."""
        return bool(self._cores[variant])

    def is_new(self, variant: str, work: Hashable) -> bool:
        """True once for each process and piece of work."""
        primed = self.member(variant).primed
        is_new = work not in primed
        primed.add(work)
        return is_new

    def _launch(self, variant: str) -> None:
        context, purpose = self._context, Purpose("command", variant, variant)
        stdout, stderr = context.runner.logs(variant)
        command = worker_command(context.project, variant, context.scope, cpus=self._cores[variant])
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
        self._members[variant] = _Member(worker, time.monotonic(), identity if observing else None)
        worker.launch()

    def launch(self, variants: Iterable[str]) -> None:
        """Interpreters start side by side. Await each with `member` before anything is timed."""
        for variant in (each for each in variants if each not in self._members):
            self._launch(variant)

    def member(self, variant: str) -> _Member:
        self.launch([variant])
        if not (member := self._members[variant]).is_ready:
            self.greetings[variant] = self._within(variant, "start", None, member.worker.greeting)
            member.is_ready = True
        return member

    def ask(
        self, variant: str, case: Config, config: Config, timeout: float | None, **request: object
    ) -> Message:
        """Raises WorkerError. A process that may be damaged is ended, and the next request starts another."""
        worker = self.member(variant).worker
        request |= work_of(self._context.project, variant, case, config, self._context.scope)
        return self._within(variant, "batch", timeout, lambda allowed: worker.ask(request, allowed))

    def _within(
        self, variant: str, what: str, timeout: float | None, wait: Callable[[float], Message]
    ) -> Message:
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
                self.dismiss(variant)
            if error.fault == "timeout" and allowed != timeout:
                doing = f"when a {what} of {variant} had run for {duration(ran_for)}"
                raise clock.out_of_time(doing, ran_for, usual) from None
            raise
        self._longest[variant, what] = max(
            self._longest.get((variant, what), 0), time.monotonic() - self._asked
        )
        return reply

    def _waiting(self, variant: str) -> None:
        if (now := time.monotonic()) - self._told >= WAITING_INTERVAL:
            self._told = now
            self._context.observer.waiting(self._context.project.masker.text(variant), now - self._asked)
            self._context.observer.pulse()

    def _note_modules(self, variant: str, member: _Member) -> None:
        """Where the system lets nothing be observed, what was imported is frozen all the same."""
        tracer = self._context.tracer
        if tracer and tracer.has_gaps and member.worker.is_idle and not member.failed:
            with contextlib.suppress(WorkerError):
                files = member.worker.ask({"do": "modules"}, _TO_LEAVE)["files"]
                tracer.add(variant, "command", files)

    def dismiss(self, *variants: str) -> None:
        """These, or else all."""
        leaving = {name: self._members[name] for name in variants or self._members}
        for variant, member in leaving.items():
            self._note_modules(variant, member)
            member.worker.dismiss()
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
        """An interrupt may have come in the middle of a supervisor's answer, so none is awaited after one."""
        try:
            if not isinstance(sys.exception(), KeyboardInterrupt):
                self.dismiss()
        finally:
            for supervisor in (*self._spare, *(each.worker.supervisor for each in self._members.values())):
                supervisor.close()
        for variant, (command, outcome) in self._last.items():
            self._context.runner.record(
                variant, command, outcome, 0, seconds=round(self._seconds[variant], 6)
            )
