"""One trial of a command: prepare → cache → command → check → cleanup, of which only the command is timed."""

import contextlib
import dataclasses
import math
import os
import shutil
import tempfile
import time
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import NamedTuple

from benchseal.attempt import outputs
from benchseal.attempt.command_runner import with_log
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.page_cache import CachedFiles
from benchseal.attempt.setups import Setups
from benchseal.attempt.trial_logs import OUTPUT_LIMIT, TrialLogs
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.config.placeholders import Scope
from benchseal.core.plan import Slot
from benchseal.core.trials import Trial, TrialStatus
from benchseal.freeze.declared_inputs import matching
from benchseal.freeze.trace import Purpose
from benchseal.kinds.commands.instruction_count import find_counter
from benchseal.kinds.commands.metrics import Metrics, NoValueError
from benchseal.kinds.commands.output_checks import NO_OUTPUT, CheckedFiles, Complaints, Stamp, digest, stamp
from benchseal.layouts.install import LayoutInstaller
from benchseal.process import Command, Outcome
from benchseal.text import duration, file_name

_SIGNALLED = 128


def _blank(slot: Slot, recipe: VariantCommands) -> Trial:
    return Trial(
        kind=slot.kind,
        case=recipe.case,
        variant=slot.variant,
        config=recipe.config,
        block=slot.block,
        seed=slot.seed,
        warmed=slot.warmed or None,
        set=slot.set,
        layout=slot.layout,
        turn=slot.turn,
        status="ok",
        values=[],
    )


class Begun(NamedTuple):
    """A trial whose `prepare` has run."""

    slot: Slot
    recipe: VariantCommands
    scope: Scope
    out: Path | None
    trial: Trial


class Launch(NamedTuple):
    """A trial's command, and how the files that it should write stood just before."""

    command: Command
    files: Mapping[str, tuple[Path, Stamp]]  # by metric
    output: tuple[Path, Stamp] | None
    checked: dict[Path, Stamp]
    asked: float


class Steps:
    def __init__(
        self, context: PhaseContext, logs: TrialLogs, snapshots: CachedFiles, layouts: LayoutInstaller
    ) -> None:
        self._layouts = layouts
        self.setups = Setups(
            context.project, context.runner, context.notes, apart=context.findings.setups_apart
        )
        self._context, self._logs, self._snapshots = context, logs, snapshots
        self._metrics = context.campaign.metric_table()
        self._counts = context.scratch / "counts" if context.campaign.counts_instructions else None
        self._reader, self._complaints, self._checked = (
            Metrics(context),
            Complaints(context.project.masker, context.scratch),
            CheckedFiles(context.findings.hook_reads),
        )
        self._is_exact = any(scale.exact for scale in context.campaign.scales().values())

    def seed_of(self, slot: Slot) -> int | None:
        """The seed that varies the command's environment, unless something must repeat exactly."""
        return None if self._is_exact else slot.seed

    def run(
        self, slot: Slot, recipe: VariantCommands, timeout: float | None, port: Mapping[str, int]
    ) -> Trial:
        with self.prepared(slot, recipe, port) as begun:
            if begun.trial.status == "ok":
                self._measure(begun, timeout)
            self.conclude(begun)
        return begun.trial

    @contextlib.contextmanager
    def prepared(self, slot: Slot, recipe: VariantCommands, port: Mapping[str, int]) -> Iterator[Begun]:
        """From `prepare` to `cleanup`."""
        trial = _blank(slot, recipe)
        out = Path(tempfile.mkdtemp(dir=self._context.scratch)) if "out" in recipe.changing else None
        scope = (
            recipe.scope.plus({"out": out, "seed": slot.seed, **port}) if recipe.changing else recipe.scope
        )
        try:
            if failure := self.setups.ensure(recipe):
                self._fail(trial, "hook-failed", f"the {failure}")
            else:
                self._hook("prepare", recipe, scope, trial)
            yield Begun(slot, recipe, scope, out, trial)
        finally:
            self._hook("cleanup", recipe, scope, trial)
            if out:
                shutil.rmtree(out, ignore_errors=True)

    def conclude(self, begun: Begun) -> None:
        _, recipe, scope, out, trial = begun
        if trial.status == "ok":
            self._hook("check", recipe, scope, trial)
        if out:
            self._keep(out, recipe, scope, trial)

    def from_outcome(
        self, slot: Slot, recipe: VariantCommands, outcome: Outcome, allowed: float, timeout: float | None
    ) -> Trial:
        """The trial of a bare recipe whose command has run."""
        trial = _blank(slot, recipe)
        self.examine("command", recipe, outcome, allowed != timeout)
        self._read(recipe, recipe.command("command", recipe.scope), outcome, allowed, trial, {})
        return trial

    def _fail(self, trial: Trial, status: TrialStatus, message: str) -> None:
        if trial.status == "ok":
            trial.status, trial.values = status, []
            trial.error = self._context.project.masker.output(message)

    def _execute(
        self,
        role: str,
        command: Command,
        recipe: VariantCommands,
        timeout: float | None,
        begun: Begun | None = None,
    ) -> tuple[Outcome, float]:
        """`begun` is the trial, if this is its command."""
        context, seed = self._context, begun and self.seed_of(begun.slot)
        allowed = context.clock.allowance(timeout, cleanup=role == "cleanup")
        purpose = Purpose(role, recipe.name if begun else f"{role} of {recipe.name}", recipe.variant)
        if allowed <= 0:
            outcome = Outcome("timeout")
        elif begun and begun.slot.kind == "solo" and context.phase == "pilot":
            outcome, did = context.runner.execute_watched(command, allowed, purpose, seed)
            begun.trial.waited, begun.trial.parallel = round(did.waited, 6), round(did.parallel, 6)
            begun.trial.device, begun.trial.footprint = did.device, did.footprint
        else:
            outcome = context.runner.execute(command, allowed, purpose, seed)
        self.examine(role, recipe, outcome, allowed != timeout and role != "cleanup")
        return outcome, allowed

    def examine(self, role: str, recipe: VariantCommands, outcome: Outcome, until_limit: bool) -> None:
        """`until_limit`: the command was allowed what the phase had left, and not a timeout of its own."""
        if outcome.ended == "timeout" and until_limit:
            usual = recipe.longest.get(role, math.inf)
            earlier = f", where earlier ones took at most {duration(usual)}" if usual < math.inf else ""
            doing = f"when a {role} of {recipe.name} had run for {duration(outcome.wall)}{earlier}"
            raise self._context.clock.out_of_time(doing, outcome.wall, usual)
        recipe.longest[role] = max(recipe.longest.get(role, 0), outcome.wall)
        if outcome.leftovers and outcome.ended == "exited":
            self._context.notes.warn(
                "leftover-processes",
                f"The {role} of {recipe.variant} left processes running. They were killed, and their work is "
                "not timed. Wait for them in the command, or declare a server as the variant's service.",
            )

    def _hook(self, role: str, recipe: VariantCommands, scope: Scope, trial: Trial) -> None:
        if role in recipe.templates:
            outcome, _ = self._execute(role, recipe.command(role, scope), recipe, None)
            if not outcome.ok:
                message = with_log(f"{role} {outcome.describe(OUTPUT_LIMIT)}", self._logs.stderr)
                self._fail(trial, "wrong-answer" if role == "check" else "hook-failed", message)
            if outcome.wrote:
                self._logs.roll(f"{recipe.variant}.{role}", failed=not outcome.ok)

    def _measure(self, begun: Begun, timeout: float | None) -> None:
        launch = self.launch(begun)
        try:
            outcome, allowed = self._execute("command", launch.command, begun.recipe, timeout, begun)
        except BaseException:
            with contextlib.suppress(OSError):  # before cleanup's output joins it
                self._logs.roll(begun.recipe.variant, failed=True)
            raise
        self.landed(begun, launch, outcome, allowed)

    def launch(self, begun: Begun) -> Launch:
        """All that comes just before the command."""
        slot, recipe, scope, _, trial = begun
        command = recipe.command("command", scope)
        self._layouts.install(slot.layout)
        folder, same_output = command.cwd or Path(), self._context.campaign.measure.same_output
        files = {name: folder / scope.expand(each.file) for name, each in self._metrics.items() if each.file}
        before = {name: (path, stamp(path)) for name, path in files.items()}
        output = folder / scope.expand(same_output) if isinstance(same_output, str) else None
        output_before, checked = (
            (output, stamp(output)) if output else None,
            self._checked.before(recipe, scope),
        )
        if recipe.output and command.stdout and command.stdout.is_file():
            os.truncate(command.stdout, 0)
        if self._is_exact:
            command = dataclasses.replace(command, env={"PYTHONHASHSEED": "0", **(command.env or {})})
        if self._counts:
            shutil.rmtree(self._counts, ignore_errors=True)
            self._counts.mkdir()
            command = find_counter().wrap(command, self._counts)
        if recipe.cache:
            trial.cache = self._snapshots.prepare(scope, recipe.cache)
        return Launch(command, before, output_before, checked, time.monotonic())

    def landed(self, begun: Begun, launch: Launch, outcome: Outcome, allowed: float) -> None:
        """All that comes just after it."""
        recipe, trial, same_output = begun.recipe, begun.trial, self._context.campaign.measure.same_output
        output, output_before = launch.output or (None, None)
        outcome.began = outcome.began or launch.asked
        trial.stale = self._checked.is_stale(recipe, launch.checked) or None
        if outcome.ok and output and stamp(output) in (None, output_before):
            self._fail(trial, "wrong-answer", f"the command did not write {same_output}")
        elif outcome.ok and same_output:
            self._note_output(output or self._logs.stdout, recipe, trial)
        self._read(recipe, launch.command, outcome, allowed, trial, launch.files)

    def _note_output(self, path: Path, recipe: VariantCommands, trial: Trial) -> None:
        trial.output_sha256 = digest(path)
        if trial.output_sha256 == NO_OUTPUT and recipe.variant == self._context.campaign.baseline_name:
            self._context.notes.warn(
                "no-output",
                "The baseline's output is empty, so comparing the outputs shows little. "
                "Have the commands print their answer.",
            )
        if not recipe.logs_stdout:
            self._logs.stdout.unlink(missing_ok=True)

    def _read(
        self,
        recipe: VariantCommands,
        command: Command,
        outcome: Outcome,
        allowed: float,
        trial: Trial,
        files: Mapping[str, tuple[Path, Stamp]],
    ) -> None:
        """Fill in the trial's figures. `files` has each metric's file, and its stamp before the command."""
        recipe.ran(command, outcome, allowed)
        trial.start = outcome.began and round(outcome.began - self._context.monitored_from, 6)
        trial.wall, trial.user, trial.system = outcome.wall, outcome.user, outcome.system
        trial.returncode = outcome.returncode
        trial.peak_rss_bytes = None if self._counts else outcome.peak_rss_bytes  # it would be the counter's
        trial.peak_rss_is_upper_bound = outcome.peak_rss_is_upper_bound
        trial.lingered, trial.leftovers = round(outcome.lingered, 6) or None, outcome.leftovers or None
        trial.leftovers_idle = outcome.leftovers_idle or None
        if outcome.ok and outcome.returncode:
            signalled = ", which is how a shell reports a crash" if outcome.returncode > _SIGNALLED else ""
            message = (
                f"{recipe.variant} exited with code {outcome.returncode}{signalled}. That was ignored, as "
                "asked."
            )
            self._context.notes.warn("failure-ignored", message)
        if outcome.ok and outcome.wrote:
            trial.stderr = self._complaints.new_line(recipe, self._logs.stderr)
        if not outcome.ok:
            message = with_log(f"the command {outcome.describe(OUTPUT_LIMIT)}", self._logs.stderr)
            self._fail(trial, "timeout" if outcome.ended == "timeout" else "crash", message)
        if trial.turn:  # its CPU time stands in for the clock's
            outcome = dataclasses.replace(outcome, wall=outcome.cpu or 0)
        for name, metric in self._metrics.items() if trial.status == "ok" else ():
            path, before = files.get(name, (None, None))
            try:
                if path and stamp(path) == before:
                    raise NoValueError(f"the command did not write {metric.file}")
                path = self._counts if metric.count else path
                sources = [path] if path else [self._logs.stdout, self._logs.stderr]
                trial.values += self._reader.read(name, metric, recipe, outcome, sources)
            except NoValueError as error:
                self._fail(trial, "no-metric", f"there is no {name}: {error}")
                break
        if outcome.wrote:
            self._logs.roll(recipe.variant, failed=trial.status != "ok")

    def _keep(self, out: Path, recipe: VariantCommands, scope: Scope, trial: Trial) -> None:
        keep = self._context.campaign.setting(recipe.variant, "keep") or []
        patterns = [
            scope.expand(pattern.removeprefix("{out}/"))
            for pattern in ([keep] if isinstance(keep, str) else keep)
        ]
        files = [path for pattern in patterns for path in matching(out, pattern)]
        if patterns and not files and trial.status == "ok":
            message = (
                f"A trial of {recipe.variant} left nothing in {{out}} that `keep` matches, "
                "so nothing was kept of it. Check the globs."
            )
            self._context.notes.warn("nothing-kept", message)
        folder = self._context.folder / "kept" / file_name(recipe.name)
        outputs.store(
            files, out, folder / f"{trial.kind}-{trial.block}-{trial.seed}", self._context.project.masker
        )
