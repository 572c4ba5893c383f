"""Running `setup` and `teardown`, which go round a stretch of trials that need the same state.

Trials are interleaved, so a setup that differs between them runs again whenever it changes. Otherwise
`git checkout {rev} && make` would have one build measured twice.
"""

import itertools
import os
import time
from collections.abc import Iterator

from benchseal.attempt.command_runner import CommandRunner, with_log
from benchseal.attempt.notes import Notes
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.config.project import SETUP_HOOKS, Project
from benchseal.freeze.trace import Purpose, Trace
from benchseal.messages import Message
from benchseal.process import Command

_UNKNOWN = object()


def _identity(command: Command | None) -> object:
    return command and (tuple(command.argv), command.cwd, tuple((command.env or {}).items()))


class Setups:
    """Keeps track of whose setup is in force, and runs setups and teardowns when that must change."""

    def __init__(self, project: Project, runner: CommandRunner, notes: Notes, *, apart: bool) -> None:
        """Start with no setup in force.

        With `apart`, each variant gets the state afresh, though its setup is the others'.
        """
        self._project, self._runner, self._notes, self._apart = project, runner, notes, apart
        self._commands: dict[tuple[VariantCommands, str], tuple[Command | None, object]] = {}
        self._current: object = _UNKNOWN
        self._owed: dict[object, tuple[VariantCommands, Command]] = {}
        self._set_up_ns = 0
        self._served: set[VariantCommands] = set()  # since the last setup

    def is_ready(self, recipe: VariantCommands) -> bool:
        """Return whether these commands' setup is in force."""
        return recipe in self._served

    def ensure(self, recipe: VariantCommands) -> str | None:
        """Bring about the state that a trial needs. Returns what went wrong, if anything."""
        if self.is_ready(recipe):
            return None
        (setup, wanted), (teardown, owed) = (self._command(recipe, role) for role in ("setup", "teardown"))
        wanted = (wanted, setup and owed, self._apart and recipe.variant)
        failure = self._tear_down() if wanted != self._current else None
        if teardown:
            self._owed.setdefault(owed, (recipe, teardown))
        if setup and wanted != self._current:
            failure = failure or self._run("setup", recipe, setup)
        if wanted != self._current:
            self._set_up_ns = time.time_ns()
        if not failure:
            self._current = wanted
            self._served.add(recipe)
        return failure

    def close(self) -> None:
        """Run the teardowns that are still owed."""
        if failure := self._tear_down():
            self._notes.warn(Message("teardown-failed", phase=self._runner.clock.phase, failure=failure))

    def must_be_apart(self, trace: Trace) -> bool:
        """Return whether one variant changes what another reads, and tell the user if so.

        Call it in the pilot after the last trial, and before `close`.
        """
        campaign = self._project.campaign
        is_used = any(campaign.setting(name, hook) for name in campaign.variants for hook in SETUP_HOOKS)
        if not is_used or (shared := next(self._passed_on(trace), None)) is None:
            return False
        self._runner.observer.note(f"{shared}, so the setup will run again at each change of variant.")
        return True

    def _passed_on(self, trace: Trace) -> Iterator[str]:
        """Describe each file through which one variant could serve another, as an index does."""
        seen = {who: each for (who, role), each in trace.files.items() if role == "command"}
        for (one, ours), (other, theirs) in itertools.permutations(seen.items(), 2):
            used = theirs.read | theirs.updatable | theirs.ran
            for path in filter(os.path.isfile, trace.shared(ours.written | ours.updatable, used)):
                if path in ours.written or os.stat(path).st_mtime_ns > self._set_up_ns:
                    yield f"{one} changes {os.path.basename(path)}, which {other} reads"

    def _command(self, recipe: VariantCommands, role: str) -> tuple[Command | None, object]:
        """Return a setup or teardown command, with a value that is equal for equal commands."""
        if (recipe, role) not in self._commands:
            command, log = None, self._runner.logs(role)
            if template := self._project.campaign.setting(recipe.variant, role):
                command = self._project.command(
                    role, template, recipe.variant, recipe.scope, stdout=log[0], stderr=log[1]
                )
                if tracer := self._runner.tracer:  # another variant's run of it stands for this one's
                    tracer.add(recipe.variant, role)
            self._commands[recipe, role] = command, _identity(command)
        return self._commands[recipe, role]

    def _tear_down(self) -> str | None:
        owed, self._owed, self._current = self._owed, {}, _UNKNOWN
        self._served.clear()
        failures = [self._run("teardown", *each) for each in owed.values()]
        return next(filter(None, failures), None)

    def _run(self, role: str, recipe: VariantCommands, command: Command) -> str | None:
        name = f"{role} of {recipe.name}"
        if (allowed := self._runner.clock.allowance(None, cleanup=role == "teardown")) <= 0:
            raise self._runner.clock.out_of_time(f"before the {name}")
        outcome = self._runner.execute(command, allowed, Purpose(role, name, recipe.variant))
        if outcome.ended == "timeout" and role == "setup":
            raise self._runner.clock.out_of_time(f"during the {name}")
        if outcome.leftovers and outcome.ended == "exited":
            self._notes.warn(Message("leftover-processes.setup", role=role))
        return None if outcome.ok else with_log(f"{name} {outcome.describe()}", self._runner.logs(role)[1])
