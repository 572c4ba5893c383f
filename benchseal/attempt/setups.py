"""`setup` and `teardown`, which go round a stretch of trials that need the same state.

Trials are interleaved, so a setup that differs between them runs again whenever it changes. Otherwise
`git checkout {rev} && make` would have one build measured twice.
"""

import itertools
import os
import time
from collections.abc import Iterator

from benchseal.attempt.command_runner import Purpose, with_log
from benchseal.attempt.context import PhaseContext
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.config.project import STRETCH_HOOKS
from benchseal.process import Command
from benchseal.process.file_trace import FileTrace
from benchseal.records import read_record
from benchseal.schemas import documents

_UNKNOWN = object()


def _identity(command: Command | None) -> object:
    return command and (tuple(command.argv), command.cwd, tuple((command.env or {}).items()))


class Setups:
    def __init__(self, context: PhaseContext) -> None:
        self._context = context
        self._commands: dict[tuple[VariantCommands, str], tuple[Command | None, object]] = {}
        self._current: object = _UNKNOWN
        self._owed: dict[object, tuple[VariantCommands, Command]] = {}
        self._set_up_ns = 0
        self._apart = False  # each variant gets the state afresh, though its setup is the others'
        campaign = context.campaign
        self._is_used = any(
            campaign.setting(name, hook) for name in campaign.variants for hook in STRETCH_HOOKS
        )
        if self._is_used and context.phase != "pilot":
            self._apart = read_record(
                documents.PhaseStatus, context.run.data / "pilot" / documents.STATUS
            ).setups_apart
        self._served: set[VariantCommands] = set()  # since the last setup

    def is_ready(self, recipe: VariantCommands) -> bool:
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
        if self._is_used and (shared := next(self._passed_on(), None)):
            self._context.notes.setups_apart = True
            self._context.observer.note(f"{shared}, so the setup will run again at each change of variant.")
        if failure := self._tear_down():
            self._context.notes.warn("teardown-failed", f"At the end of {self._context.phase}, the {failure}")

    def _passed_on(self) -> Iterator[str]:
        """In the pilot: the files through which one variant could serve another, as an index does."""
        if (tracer := self._context.runner.tracer) is None:
            return
        seen = {who: each for (who, role), each in tracer.traces.items() if role == "command"}
        for (one, ours), (other, theirs) in itertools.permutations(seen.items(), 2):
            used = theirs.read | theirs.updatable | theirs.ran
            for path in filter(os.path.isfile, tracer.shared(ours.written | ours.updatable, used)):
                if path in ours.written or os.stat(path).st_mtime_ns > self._set_up_ns:
                    yield f"{one} changes {os.path.basename(path)}, which {other} reads"

    def _command(self, recipe: VariantCommands, role: str) -> tuple[Command | None, object]:
        context = self._context
        if (recipe, role) not in self._commands:
            command, log = None, context.runner.logs(role)
            if template := context.campaign.setting(recipe.variant, role):
                command = context.project.command(
                    role, template, recipe.variant, recipe.scope, stdout=log[0], stderr=log[1]
                )
                if tracer := context.runner.tracer:  # another variant's run of it stands for this one's
                    tracer.traces.setdefault((recipe.variant, role), FileTrace())
            self._commands[recipe, role] = command, _identity(command)
        return self._commands[recipe, role]

    def _tear_down(self) -> str | None:
        owed, self._owed, self._current = self._owed, {}, _UNKNOWN
        self._served.clear()
        failures = [self._run("teardown", *each) for each in owed.values()]
        return next(filter(None, failures), None)

    def _run(self, role: str, recipe: VariantCommands, command: Command) -> str | None:
        context, name = self._context, f"{role} of {recipe.name}"
        if (allowed := context.clock.allowance(None, cleanup=role == "teardown")) <= 0:
            raise context.clock.out_of_time(f"before the {name}")
        outcome = context.runner.execute(command, allowed, Purpose(role, name, recipe.variant))
        if outcome.ended == "timeout" and role == "setup":
            raise context.clock.out_of_time(f"during the {name}")
        if outcome.leftovers and outcome.ended == "exited":
            context.notes.warn(
                "leftover-processes",
                f"The {role} left processes running, and they were killed before any trial. If the "
                "commands need a server, start it yourself or declare it as a campaign's service.",
            )
        return None if outcome.ok else with_log(f"{name} {outcome.describe()}", context.runner.logs(role)[1])
