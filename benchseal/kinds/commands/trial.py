"""One trial of a command: what comes just before it, running it, and reading its figures."""

import contextlib
import dataclasses
import functools
import os
import shutil
import time
from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from benchseal.attempt.command_runner import with_log
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.trial_logs import OUTPUT_LIMIT
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.core.fairness import Finding
from benchseal.core.plan import Slot
from benchseal.core.trials import Trial, lockstep_seconds
from benchseal.freeze.trace import Purpose
from benchseal.kinds.commands.answers import AnswerRecorder
from benchseal.kinds.commands.instruction_count import find_counter
from benchseal.kinds.commands.metrics import MetricReader, NoValueError
from benchseal.kinds.commands.output_checks import (
    NO_OUTPUT,
    StaleCheckDetector,
    Stamp,
    StderrSampler,
    digest,
    stamp,
)
from benchseal.kinds.executor import new_trial
from benchseal.kinds.trial_lifecycle import PreparedTrial, TrialLifecycle
from benchseal.layouts.install import LayoutInstaller
from benchseal.messages import Message
from benchseal.process import Command, Outcome
from benchseal.process.supervisor import Variation
from benchseal.schemas import documents

_SIGNALLED = 128


class Launch(NamedTuple):
    """A trial's command, and how the files that it should write stood just before."""

    command: Command
    files: Mapping[str, tuple[Path, Stamp]]  # by metric
    output: tuple[Path, Stamp] | None
    checked: dict[Path, Stamp]
    asked: float


class CommandTrials:
    """Runs a trial's command inside its hooks, and reads its figures."""

    def __init__(self, context: PhaseContext, lifecycle: TrialLifecycle, layouts: LayoutInstaller) -> None:
        self._context, self._lifecycle, self._logs, self._layouts = (
            context,
            lifecycle,
            lifecycle.logs,
            layouts,
        )
        self._metrics = context.campaign.metric_table()
        self._counts = context.scratch / "counts" if context.campaign.counts_instructions else None
        pilot_samples = None if context.phase == "pilot" else context.run.data / "pilot" / documents.SAMPLES
        self._reader = MetricReader(context.notes, pilot_samples)
        self._stderr = StderrSampler(context.project.masker, context.scratch)
        self._checked = StaleCheckDetector(context.findings.hook_reads)
        self.answers = AnswerRecorder(context, self._logs.pipe) if context.phase == "pilot" else None
        self._is_exact = any(scale.exact for scale in context.campaign.scales().values())

    def variation_of(self, slot: Slot) -> Variation:
        """Return what varies the command's environment. It has no seed if something must repeat exactly."""
        return Variation(None if self._is_exact else slot.seed, self._lifecycle.iteration_of(slot))

    def run(
        self, slot: Slot, commands: VariantCommands, timeout: float | None, port: Mapping[str, int]
    ) -> Trial:
        """Take one whole trial, from `prepare` to `cleanup`."""
        if self.answers and self.answers.is_recording:  # so that it writes the files that were seen before
            self._lifecycle.iterations.repeat_first(slot.case, slot.seed)
        with self._lifecycle.prepared(slot, commands, port) as begun:
            if begun.trial.status == "ok":
                self._measure(begun, timeout)
            self._lifecycle.conclude(begun)
        return begun.trial

    def from_outcome(
        self, slot: Slot, commands: VariantCommands, outcome: Outcome, allowed: float, timeout: float | None
    ) -> Trial:
        """Return the trial of a command that ran in a series, and so has no hooks."""
        trial = new_trial(slot, commands.case, commands.config)
        self._lifecycle.examine("command", commands, outcome, allowed != timeout)
        self._read(commands, commands.command("command", commands.scope), outcome, allowed, trial, {})
        return trial

    def _execute(
        self, begun: PreparedTrial, command: Command, timeout: float | None
    ) -> tuple[Outcome, float]:
        """Run a trial's command, and return its outcome and the seconds that it was allowed."""
        context, commands, varied = self._context, begun.commands, self.variation_of(begun.slot)
        allowed, purpose = (
            context.clock.allowance(timeout),
            Purpose("command", commands.name, commands.variant),
        )
        if allowed <= 0:
            outcome = Outcome("timeout")
        elif begun.slot.kind == "solo" and context.phase == "pilot":
            outcome, did = context.runner.execute_watched(
                command, allowed, purpose, varied, commands.least_cpu
            )
            begun.trial.working_set = did.working_set
            begun.trial.waited, begun.trial.parallel = round(did.waited, 6), round(did.parallel, 6)
            begun.trial.device, begun.trial.footprint = did.device, did.footprint
        else:
            outcome = context.runner.execute(command, allowed, purpose, varied)
        self._lifecycle.examine("command", commands, outcome, allowed != timeout)
        return outcome, allowed

    def _measure(self, begun: PreparedTrial, timeout: float | None) -> None:
        """Run a prepared trial's command, and fill in the trial."""
        launch = self.before_command(begun)
        try:
            execute = functools.partial(self._execute, begun, timeout=timeout)
            outcome, allowed = (
                self.answers.run(begun, launch.command, execute) if self.answers else execute(launch.command)
            )
        except BaseException:
            with contextlib.suppress(OSError):  # before cleanup's output joins it
                self._logs.roll(begun.commands.variant, failed=True)
            raise
        self.after_command(begun, launch, outcome, allowed)

    def before_command(self, begun: PreparedTrial) -> Launch:
        """Install the layout, set the page cache, and note how the command's output files stand."""
        slot, commands, scope, _, trial = begun
        command = commands.command("command", scope)
        self._layouts.install(slot.layout)
        folder, same_output = command.cwd or Path(), self._context.campaign.measure.same_output
        files = {name: folder / scope.expand(each.file) for name, each in self._metrics.items() if each.file}
        before = {name: (path, stamp(path)) for name, path in files.items()}
        output = folder / scope.expand(same_output) if isinstance(same_output, str) else None
        output_before, checked = (
            (output, stamp(output)) if output else None,
            self._checked.before(commands, scope),
        )
        if commands.output and command.stdout and command.stdout.is_file():
            os.truncate(command.stdout, 0)
        if self._is_exact:
            command = dataclasses.replace(command, env={"PYTHONHASHSEED": "0", **(command.env or {})})
        if self._counts:
            shutil.rmtree(self._counts, ignore_errors=True)
            self._counts.mkdir()
            command = find_counter().wrap(command, self._counts)
        if commands.cache:
            trial.cache = self._lifecycle.cached_files.prepare(scope, commands.cache)
        return Launch(command, before, output_before, checked, time.monotonic())

    def after_command(self, begun: PreparedTrial, launch: Launch, outcome: Outcome, allowed: float) -> None:
        """Check the command's output, and fill in the trial."""
        commands, trial, same_output = begun.commands, begun.trial, self._context.campaign.measure.same_output
        output, output_before = launch.output or (None, None)
        outcome.began = outcome.began or launch.asked
        trial.stale = self._checked.is_stale(commands, launch.checked) or None
        if outcome.ok and output and stamp(output) in (None, output_before):
            self._lifecycle.fail(trial, "wrong-answer", f"the command did not write {same_output}")
        elif outcome.ok and same_output:
            self._note_output(output or self._logs.stdout, commands, trial)
        self._read(commands, launch.command, outcome, allowed, trial, launch.files)

    def _note_output(self, path: Path, commands: VariantCommands, trial: Trial) -> None:
        """Store the hash of the output that the variants must agree on."""
        trial.output_sha256 = digest(path)
        is_baseline = commands.variant == self._context.campaign.baseline_name
        if self.answers and trial.output_sha256 == NO_OUTPUT and not is_baseline:
            self._context.notes.report(Finding("answer", commands.variant, "unchecked", "empty-output"))
        if not commands.logs_stdout:
            self._logs.stdout.unlink(missing_ok=True)

    def _read(
        self,
        commands: VariantCommands,
        command: Command,
        outcome: Outcome,
        allowed: float,
        trial: Trial,
        files: Mapping[str, tuple[Path, Stamp]],
    ) -> None:
        """Fill in the trial's figures. `files` has each metric's file, and its stamp before the command."""
        commands.ran(command, outcome, allowed)
        trial.start = outcome.began and round(outcome.began - self._context.monitored_from, 6)
        trial.wall, trial.user, trial.system = outcome.wall, outcome.user, outcome.system
        trial.returncode = outcome.returncode
        trial.peak_rss_bytes = None if self._counts else outcome.peak_rss_bytes  # it would be the counter's
        trial.peak_rss_is_upper_bound = outcome.peak_rss_is_upper_bound
        trial.lingered, trial.leftovers = round(outcome.lingered, 6) or None, outcome.leftovers or None
        trial.leftovers_idle = outcome.leftovers_idle or None
        if outcome.ok and outcome.returncode:
            signalled = Message("failure-ignored.signalled") if outcome.returncode > _SIGNALLED else None

            self._context.notes.warn(
                Message(
                    "failure-ignored",
                    variant=commands.variant,
                    exit_code=outcome.returncode,
                    signalled=signalled,
                )
            )
        if outcome.ok and outcome.wrote:
            trial.stderr = self._stderr.new_line(commands, self._logs.stderr)
        if not outcome.ok:
            message = with_log(f"the command {outcome.describe(OUTPUT_LIMIT)}", self._logs.stderr)
            self._lifecycle.fail(trial, "timeout" if outcome.ended == "timeout" else "crash", message)
        if trial.turn:
            trial.waited = outcome.waited or None
            outcome = dataclasses.replace(outcome, wall=lockstep_seconds(trial))
        for name, metric in self._metrics.items() if trial.status == "ok" else ():
            path, before = files.get(name, (None, None))
            try:
                if path and stamp(path) == before:
                    raise NoValueError(f"the command did not write {metric.file}")
                path = self._counts if metric.count else path
                sources = [path] if path else [self._logs.stdout, self._logs.stderr]
                trial.values += self._reader.read(name, metric, commands, outcome, sources)
            except NoValueError as error:
                self._lifecycle.fail(trial, "no-metric", f"there is no {name}: {error}")
                break
        if outcome.wrote:
            self._logs.roll(commands.variant, failed=trial.status != "ok")
