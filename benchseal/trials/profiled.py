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

from benchseal.campaign.placeholders import Scope
from benchseal.campaign.project import HOOKS
from benchseal.campaign.selection import Case, config_of
from benchseal.evidence import py_spy
from benchseal.evidence.profilers import Pace, Profile, profiler
from benchseal.evidence.stacks import UnreadableProfileError, tidied
from benchseal.files import sha256_file
from benchseal.process import Command, Outcome
from benchseal.trials.bench import Bench
from benchseal.trials.clock import OutOfTimeError
from benchseal.trials.kinds import Standalone, standalone
from benchseal.trials.logs import OUTPUT_LIMIT, TrialLogs
from benchseal.trials.recipes import Recipe, trial_name
from benchseal.trials.runner import Purpose, with_log
from benchseal.trials.setups import Setups
from benchseal.trials.snapshots import Snapshots


class UnprofiledError(Exception):
    """Why a run gave no profile."""


class Rehearsed(NamedTuple):
    """What a run without a profiler showed."""

    command: Command
    outcome: Outcome
    calls: int
    python: bool
    repeatable: bool  # nothing need be done between two of its runs

    @property
    def cpu(self) -> float:
        return (self.outcome.user or 0) + (self.outcome.system or 0)


class Profiling:
    """The runs of one case. They end by `deadline`, on `time.monotonic`, or raise OutOfTimeError."""

    def __init__(self, bench: Bench, case: Case, scope: Scope, snapshots: Snapshots, deadline: float) -> None:
        self._bench, self._case, self._scope = bench, dict(case), scope
        self._snapshots, self._deadline = snapshots, deadline
        self._errors = bench.scratch / "profiled.stderr"
        self._setups, self._recipe, self.digest = Setups(bench), cache(self._new_recipe), cache(_digest)

    def close(self) -> None:
        self._setups.close()

    def _new_recipe(self, variant: str) -> Recipe:
        bench, config = self._bench, config_of(self._scope.selection, self._case, variant)
        scope = self._scope.plus({**self._case, **config})
        scope = self._snapshots.within(scope, bench.campaign.variants[variant].cache)
        return Recipe(bench.project, variant, self._case, config, scope, TrialLogs(bench))

    def rehearse(self, variant: str, seed: int) -> Rehearsed:
        campaign = self._bench.campaign
        with self._prepared(variant, seed) as (alone, out):
            command = alone.command
            outcome = self._run("command", variant, command)
        given = [*command.argv, str(command.cwd), *(command.env or {}).values()]
        needs = [campaign.setting(variant, key) for key in (*HOOKS, "stdin", "output")]
        needs += [campaign.variants[variant].cache, campaign.measure.ignore_failure]
        repeatable = not (any(needs) or any(str(out) in text for text in given))
        return Rehearsed(
            command, outcome, alone.calls, alone.python or py_spy.runs_python(command), repeatable
        )

    def profile(self, variant: str, seed: int, tool: str, pace: Pace) -> Profile:
        with self._folder() as raw, self._prepared(variant, seed) as (alone, _):
            for command in profiler(tool).commands(alone.command, pace, raw):
                self._run("command", variant, command)
            try:
                profile = profiler(tool).read(raw, pace)
            except UnreadableProfileError as error:
                raise UnprofiledError(with_log(str(error), self._errors)) from None
        timed = {
            stack: weight
            for stack, weight in profile.stacks.items()
            if not any(frame.startswith(alone.untimed) for frame in stack)
        }
        profile.stacks = tidied(timed, self._bench.project.masker.text)
        return profile

    @contextlib.contextmanager
    def _folder(self) -> Iterator[Path]:
        folder = Path(tempfile.mkdtemp(dir=self._bench.scratch))
        try:
            yield folder
        finally:
            shutil.rmtree(folder, ignore_errors=True)

    @contextlib.contextmanager
    def _prepared(self, variant: str, seed: int) -> Iterator[tuple[Standalone, Path]]:
        bench, recipe = self._bench, self._recipe(variant)
        if failure := self._setups.ensure(recipe):
            raise UnprofiledError(f"the {failure}")
        with self._folder() as out:
            scope = recipe.scope.plus({"out": out, "seed": seed})
            if (alone := standalone(bench, variant, self._case, recipe.config, scope)) is None:
                raise UnprofiledError("a variant of this kind cannot run by itself.")
            output = bench.project.root / scope.expand(recipe.output) if recipe.output else None
            allowed = bench.campaign.measure.allowed_exit_codes
            try:
                self._hook("prepare", variant, scope)
                if output and output.is_file():
                    os.truncate(output, 0)
                if recipe.cache:
                    self._snapshots.prepare(scope, recipe.cache)
                command = dataclasses.replace(alone.command, stdout=output, allowed=allowed)
                yield alone._replace(command=command), out
            finally:
                self._hook("cleanup", variant, scope)

    def _hook(self, role: str, variant: str, scope: Scope) -> None:
        if template := self._bench.campaign.setting(variant, role):
            self._run(role, variant, self._bench.project.command(role, template, variant, scope))

    def _run(self, role: str, variant: str, command: Command) -> Outcome:
        bench, name = self._bench, trial_name(variant, self._case)
        left = self._deadline - time.monotonic()
        allowed = bench.clock.allowance(None, cleanup=True) if role == "cleanup" else left
        self._errors.unlink(missing_ok=True)
        bench.observer.pulse()
        outcome = Outcome("timeout")
        if allowed > 0:
            command = dataclasses.replace(command, stderr=self._errors)
            outcome = bench.runner.execute(command, allowed, Purpose(role, f"the profile of {name}", variant))
        if outcome.ended == "timeout":
            raise OutOfTimeError(f"The time ran out in the {role} of {name}.")
        if not outcome.ok:
            raise UnprofiledError(
                with_log(f"the {role} of {name} {outcome.describe(OUTPUT_LIMIT)}", self._errors)
            )
        return outcome


def _digest(binary: str) -> str:
    """Its name, for what is no file or is gone."""
    try:
        return sha256_file(Path(binary)) if Path(binary).is_file() else binary
    except OSError:
        return binary
