"""Running one variant by itself, between its hooks, with or without a profiler."""

import contextlib
import dataclasses
import os
import shutil
import tempfile
import time
from collections.abc import Iterator
from functools import cache
from pathlib import Path
from typing import NamedTuple

from benchseal.attempt.command_runner import with_log
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.attempt.page_cache import CachedFiles
from benchseal.attempt.setups import Setups
from benchseal.attempt.trial_logs import OUTPUT_LIMIT, TrialLogs
from benchseal.attempt.variant_commands import VariantCommands, trial_name
from benchseal.config.placeholders import Scope
from benchseal.config.project import HOOKS
from benchseal.config.selection import Case
from benchseal.core.study import config_of
from benchseal.files import sha256_file
from benchseal.freeze.trace import Purpose
from benchseal.kinds.base import Standalone
from benchseal.kinds.iterations import Iterations
from benchseal.process import Command, Outcome
from benchseal.process.supervisor import Variation
from benchseal.profiling import py_spy
from benchseal.profiling.profilers import Profile, SamplingPlan, profiler
from benchseal.readers.folded_stacks import UnreadableProfileError, sanitize_stacks


class NoProfileError(Exception):
    """Why a run gave no profile."""


class UnprofiledRun(NamedTuple):
    """What a run without a profiler showed."""

    command: Command
    outcome: Outcome
    calls: int
    python: bool
    repeatable: bool  # nothing need be done between two of its runs

    @property
    def cpu(self) -> float:
        return (self.outcome.user or 0) + (self.outcome.system or 0)


class VariantProfiler:
    """Runs the variants on one case.

    A run that passes `deadline`, on `time.monotonic`, raises OutOfTimeError.
    """

    def __init__(
        self, context: PhaseContext, case: Case, scope: Scope, cached_files: CachedFiles, deadline: float
    ) -> None:
        self._context, self._case, self._scope = context, dict(case), scope
        self._cached_files, self._deadline = cached_files, deadline
        self._errors = context.scratch / "profiled.stderr"
        self._setups = Setups(
            context.project, context.runner, context.notes, apart=context.findings.setups_apart
        )
        self._iterations = Iterations(context)
        self._recipe, self.digest = cache(self._new_recipe), cache(_digest)

    def close(self) -> None:
        """Run the teardowns that are still owed."""
        self._setups.close()

    def _new_recipe(self, variant: str) -> VariantCommands:
        context, config = self._context, config_of(self._scope.selection, self._case, variant)
        scope = self._scope.plus({**self._case, **config})
        scope = self._cached_files.within(scope, context.campaign.variants[variant].cache)
        logs = TrialLogs(context.runner, context.scratch, context.campaign.measure.stdout)
        return VariantCommands(context.project, variant, self._case, config, scope, logs)

    def rehearse(self, variant: str, seed: int) -> UnprofiledRun:
        """Run a variant once without a profiler. Raises NoProfileError if it fails."""
        campaign = self._context.campaign
        with self._prepared(variant, seed) as (alone, out):
            command = alone.command
            outcome = self._run("command", variant, seed, command)
        given = [*command.argv, str(command.cwd), *(command.env or {}).values()]
        needs = [campaign.setting(variant, key) for key in (*HOOKS, "stdin", "output")]
        needs += [campaign.variants[variant].cache, campaign.measure.ignore_failure]
        repeatable = not (any(needs) or any(str(out) in text for text in given))
        return UnprofiledRun(
            command, outcome, alone.calls, alone.python or py_spy.runs_python(command), repeatable
        )

    def profile(self, variant: str, seed: int, tool: str, pace: SamplingPlan) -> Profile:
        """Run a variant under a profiler, and return the stacks of its timed part."""
        with self._folder() as raw, self._prepared(variant, seed) as (alone, _):
            for command in profiler(tool).commands(alone.command, pace, raw):
                self._run("command", variant, seed, command)
            try:
                profile = profiler(tool).read(raw, pace)
            except UnreadableProfileError as error:
                raise NoProfileError(with_log(str(error), self._errors)) from None
        timed = {
            stack: weight
            for stack, weight in profile.stacks.items()
            if not any(frame.startswith(alone.untimed) for frame in stack)
        }
        profile.stacks = sanitize_stacks(timed, self._context.project.masker.text)
        return profile

    @contextlib.contextmanager
    def _folder(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self._context.scratch))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def _prepared(self, variant: str, seed: int) -> Iterator[tuple[Standalone, Path]]:
        """Yield a variant's command and its {out}, between its `prepare` and its `cleanup`."""
        context, recipe = self._context, self._recipe(variant)
        if failure := self._setups.ensure(recipe):
            raise NoProfileError(f"the {failure}")
        with self._folder() as out:
            scope = recipe.scope.plus({"out": out, "seed": seed})
            alone = context.campaign.kind.standalone(context, variant, self._case, recipe.config, scope)
            if alone is None:
                raise NoProfileError("a variant of this kind cannot run by itself.")
            output = context.project.root / scope.expand(recipe.output) if recipe.output else None
            allowed = context.campaign.measure.allowed_exit_codes
            try:
                self._hook("prepare", variant, seed, scope)
                if output and output.is_file():
                    os.truncate(output, 0)
                if recipe.cache:
                    self._cached_files.prepare(scope, recipe.cache)
                command = dataclasses.replace(alone.command, stdout=output, allowed=allowed)
                yield alone._replace(command=command), out
            finally:
                self._hook("cleanup", variant, seed, scope)

    def _hook(self, role: str, variant: str, seed: int, scope: Scope) -> None:
        if template := self._context.campaign.setting(variant, role):
            self._run(role, variant, seed, self._context.project.command(role, template, variant, scope))

    def _run(self, role: str, variant: str, seed: int, command: Command) -> Outcome:
        context, name = self._context, trial_name(variant, self._case)
        left = self._deadline - time.monotonic()
        allowed = context.clock.allowance(None, cleanup=True) if role == "cleanup" else left
        self._errors.unlink(missing_ok=True)
        context.observer.pulse()
        outcome = Outcome("timeout")
        if allowed > 0:
            command = dataclasses.replace(command, stderr=self._errors)
            varied = Variation(iteration=self._iterations.value(0, seed, timed=False))
            outcome = context.runner.execute(
                command, allowed, Purpose(role, f"the profile of {name}", variant), varied
            )
        if outcome.ended == "timeout":
            raise OutOfTimeError(f"The time ran out in the {role} of {name}.")
        if not outcome.ok:
            raise NoProfileError(
                with_log(f"the {role} of {name} {outcome.describe(OUTPUT_LIMIT)}", self._errors)
            )
        return outcome


def _digest(binary: str) -> str:
    """Return a binary's hash, or its name if it is no file or is gone."""
    try:
        return sha256_file(Path(binary)) if Path(binary).is_file() else binary
    except OSError:
        return binary
