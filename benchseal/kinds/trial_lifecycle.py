"""What surrounds the timed part of a trial: service, setup, prepare, then check, keep and cleanup.

Commands and loads share this, and so may any kind that honours those keys.
"""

import contextlib
import math
import shutil
import tempfile
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from benchseal.attempt import outputs
from benchseal.attempt.command_runner import with_log
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.page_cache import CachedFiles
from benchseal.attempt.services import Services, Turn
from benchseal.attempt.setups import Setups
from benchseal.attempt.trial_logs import OUTPUT_LIMIT, TrialLogs
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.config.placeholders import Scope
from benchseal.core.plan import Slot
from benchseal.core.trials import Trial, TrialStatus
from benchseal.freeze.declared_inputs import matching
from benchseal.freeze.trace import Purpose
from benchseal.kinds.executor import Config, new_trial
from benchseal.kinds.iterations import Iterations
from benchseal.messages import Message
from benchseal.process import Outcome
from benchseal.process.supervisor import Variation
from benchseal.schemas import documents
from benchseal.schemas.samples import SampleWriter
from benchseal.text import duration, file_name

Work = list[tuple[Slot, VariantCommands]]  # trials to take, each with its variant's commands


class PreparedTrial(NamedTuple):
    """A trial whose `prepare` has run."""

    slot: Slot
    commands: VariantCommands
    scope: Scope
    out: Path | None
    trial: Trial


class TrialLifecycle:
    """Runs the services and hooks round one phase's trials, and records the trials in samples.jsonl."""

    def __init__(self, context: PhaseContext) -> None:
        project, runner = context.project, context.runner
        self._context, self._cases = context, context.campaign.case_list()
        self._commands: dict[tuple[str, int, str], VariantCommands] = {}
        self.logs = TrialLogs(runner, context.scratch, context.campaign.measure.stdout)
        self.cached_files = CachedFiles(project, context.run.store.root, context.notes, context.tracer)
        self.setups = Setups(project, runner, context.notes, apart=context.findings.setups_apart)
        self._services = Services(project, runner, context.scope, context.scratch, self.cached_files)
        self._samples = SampleWriter(context.folder / documents.SAMPLES)
        self.iterations = Iterations(context)
        self.count = 0  # of the trials recorded

    def close(self) -> None:
        """Run the teardowns that are owed, and finish the records."""
        try:
            self.setups.close()
        finally:
            for each in self._commands.values():
                if each.last:
                    self._context.runner.record(
                        each.name, *each.last, seconds=round(each.seconds, 6), trials=each.trials
                    )
            self.logs.close()
            self._samples.close()

    def commands_of(self, slot: Slot, config: Config) -> VariantCommands:
        """Return the commands of a slot's variant on its case, in this configuration."""
        key, context = (slot.variant, slot.case, repr(config)), self._context
        if key not in self._commands:
            case, cache = self._cases[slot.case], context.campaign.variants[slot.variant].cache
            scope = self.cached_files.within(context.scope.plus({**case, **config}), cache)
            self._commands[key] = VariantCommands(
                context.project, slot.variant, case, config, scope, self.logs
            )
        return self._commands[key]

    def iteration_of(self, slot: Slot) -> str:
        """Return the `$HYPERFINE_ITERATION` of a slot's command and hooks."""
        return self.iterations.value(slot.case, slot.seed, timed=slot.kind == "trial")

    def turn(self, work: Work) -> contextlib.AbstractContextManager[Turn]:
        """Start a variant's service, if it has one, for these trials. Add them to the turn in this order."""
        first, commands = work[0][1], (each for _, each in work)
        return self._services.turn(
            first.variant,
            {**self._cases[0], **first.config},
            lambda trial: self.record(trial, next(commands)),
        )

    def record(self, trial: Trial, commands: VariantCommands) -> Trial:
        """Add a finished trial to samples.jsonl, and return it."""
        self._samples.add(trial)
        commands.recorded(trial)
        self.count += 1
        return trial

    @contextlib.contextmanager
    def prepared(
        self, slot: Slot, commands: VariantCommands, port: Mapping[str, int]
    ) -> Iterator[PreparedTrial]:
        """Run the setup and `prepare`, yield the trial, and run `cleanup` however it ends."""
        trial = new_trial(slot, commands.case, commands.config)
        out = Path(tempfile.mkdtemp(dir=self._context.scratch)) if "out" in commands.changing else None
        scope = (
            commands.scope.plus({"out": out, "seed": slot.seed, **port})
            if commands.changing
            else commands.scope
        )
        try:
            if failure := self.setups.ensure(commands):
                self.fail(trial, "hook-failed", f"the {failure}")
            else:
                self._run_hook("prepare", slot, commands, scope, trial)
            yield PreparedTrial(slot, commands, scope, out, trial)
        finally:
            self._run_hook("cleanup", slot, commands, scope, trial)
            if out:
                shutil.rmtree(out, ignore_errors=True)

    def conclude(self, begun: PreparedTrial) -> None:
        """Run a successful trial's `check`, and keep the files that `keep` names."""
        slot, commands, scope, out, trial = begun
        if trial.status == "ok":
            self._run_hook("check", slot, commands, scope, trial)
        if out:
            self._keep(out, commands, scope, trial)

    def fail(self, trial: Trial, status: TrialStatus, message: str) -> None:
        """Mark a trial as failed, unless it has failed already."""
        if trial.status == "ok":
            trial.status, trial.values = status, []
            trial.error = self._context.project.masker.output(message)

    def examine(self, role: str, commands: VariantCommands, outcome: Outcome, until_limit: bool) -> None:
        """Note how long a command ran, and warn of processes that it left.

        `until_limit` says that it was allowed what the phase had left, and not a timeout of its own. Its
        timeout then raises OutOfTimeError.
        """
        if outcome.ended == "timeout" and until_limit:
            usual = commands.longest.get(role, math.inf)
            earlier = f", where earlier ones took at most {duration(usual)}" if usual < math.inf else ""
            doing = f"when a {role} of {commands.name} had run for {duration(outcome.wall)}{earlier}"
            raise self._context.clock.out_of_time(doing, outcome.wall, usual)
        commands.longest[role] = max(commands.longest.get(role, 0), outcome.wall)
        if outcome.leftovers and outcome.ended == "exited":
            self._context.notes.warn(Message("leftover-processes.trial", role=role, variant=commands.variant))

    def _run_hook(self, role: str, slot: Slot, commands: VariantCommands, scope: Scope, trial: Trial) -> None:
        """Run one of the variant's hooks, if it has it, and fail the trial if the hook fails."""
        if role not in commands.templates:
            return
        command, is_cleanup = commands.command(role, scope), role == "cleanup"
        allowed = self._context.clock.allowance(None, cleanup=is_cleanup)
        purpose = Purpose(role, f"{role} of {commands.name}", commands.variant)
        varied = Variation(iteration=self.iteration_of(slot))
        outcome = (
            self._context.runner.execute(command, allowed, purpose, varied)
            if allowed > 0
            else Outcome("timeout")
        )
        self.examine(role, commands, outcome, not is_cleanup)
        if not outcome.ok:
            message = with_log(f"{role} {outcome.describe(OUTPUT_LIMIT)}", self.logs.stderr)
            self.fail(trial, "wrong-answer" if role == "check" else "hook-failed", message)
        if outcome.wrote:
            self.logs.roll(f"{commands.variant}.{role}", failed=not outcome.ok)

    def _keep(self, out: Path, commands: VariantCommands, scope: Scope, trial: Trial) -> None:
        """Store the files in {out} that `keep` matches."""
        keep = self._context.campaign.setting(commands.variant, "keep") or []
        patterns = [
            scope.expand(pattern.removeprefix("{out}/"))
            for pattern in ([keep] if isinstance(keep, str) else keep)
        ]
        files = [path for pattern in patterns for path in matching(out, pattern)]
        if patterns and not files and trial.status == "ok":
            message = Message("nothing-kept", variant=commands.variant)
            self._context.notes.warn(message)
        folder = self._context.folder / "kept" / file_name(commands.name)
        outputs.store(
            files, out, folder / f"{trial.kind}-{trial.block}-{trial.seed}", self._context.project.masker
        )
