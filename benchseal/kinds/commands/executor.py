"""The executor of commands: blocks one after the other, each variant's under its service."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.core.plan import Block, Slot
from benchseal.core.trials import Trial
from benchseal.freeze.trace import Trace
from benchseal.kinds.commands import lockstep_eligibility
from benchseal.kinds.commands.answers import RevisionAnswers
from benchseal.kinds.commands.lockstep import run_in_lockstep
from benchseal.kinds.commands.trial import CommandTrials
from benchseal.kinds.executor import Config, Executor, Rehearsed, Sharing
from benchseal.kinds.trial_lifecycle import TrialLifecycle, Work
from benchseal.layouts.install import LayoutInstaller
from benchseal.process import TIMER
from benchseal.process.supervisor import SERIES_SECONDS

_BATCH_SECONDS = 0.1  # of quick blocks that are recorded together, and so the most that a kill can lose
_QUICK_SECONDS = 0.02  # a block so short that waking this process between its trials would cost as much
_LEAST_TRIAL_SECONDS = 2e-4


class CommandExecutor(Executor):
    """Runs blocks of commands: one at a time, in lockstep, or as one series when they are very quick."""

    def __init__(self, context: PhaseContext) -> None:
        self._context, self._campaign = context, context.campaign
        self._layouts, self._lifecycle = LayoutInstaller(context), TrialLifecycle(context)
        self._trials = CommandTrials(context, self._lifecycle, self._layouts)
        self._series_work = TIMER == "wait4" and not self._campaign.has_services

    @property
    def count(self) -> int:
        """The trials taken so far."""
        return self._lifecycle.count

    def check_answers(self, rehearsed: Rehearsed) -> None:
        """Compare the answers of revisions, and say which commands time themselves."""
        assert self._trials.answers

        def commands_of(slot: Slot) -> VariantCommands:
            return self._lifecycle.commands_of(slot, rehearsed.config_of(slot))

        revisions = RevisionAnswers(self._context, self, self._trials.answers, commands_of, rehearsed)
        for finding in (*revisions.findings(), *self._trials.answers.timing_findings()):
            self._context.notes.report(finding)

    def check_sharing(self, trace: Trace, rehearsed: Rehearsed) -> Sharing:
        """Find which cases are fit for lockstep, and whether the variants need a setup each."""
        found = lockstep_eligibility.check_cases(self._context, self, trace, rehearsed)
        return found._replace(setups_apart=self._lifecycle.setups.must_be_apart(trace))

    def close(self) -> None:
        """Run the teardowns, finish the records, and put back the programs as they were built."""
        with contextlib.closing(self._layouts):
            self._lifecycle.close()

    def take(
        self, blocks: Iterable[Block], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> Iterator[list[Trial]]:
        """Take the blocks in order. Quick blocks are gathered, and run as one series."""
        timeout = timeout or self._campaign.measure.timeout
        batch: list[Work] = []
        seconds = 0.0
        for block in blocks:
            work = [(slot, self._lifecycle.commands_of(slot, config_of(slot))) for slot in block]
            cost = self._quick_cost(work)
            if cost:
                batch.append(work)
                seconds += cost
            if batch and (not cost or seconds >= _BATCH_SECONDS):
                yield from self._take_series(batch, timeout)
                batch, seconds = [], 0.0
            if not cost:
                yield self._take_block(work, timeout)
        yield from self._take_series(batch, timeout)

    def _quick_cost(self, work: Work) -> float | None:
        """Return a block's seconds, if its trials have been quick and need nothing done in between."""
        if not (
            self._series_work
            and not (self._trials.answers and self._trials.answers.is_recording)
            and all(
                commands.bare
                and commands.trials
                and slot.set is None
                and not slot.turn
                and slot.kind != "solo"
                for slot, commands in work
            )
        ):
            return None
        if not all(self._lifecycle.setups.is_ready(commands) for _, commands in work):
            return None
        cost = sum(max(commands.quickest, _LEAST_TRIAL_SECONDS) for _, commands in work)
        return cost if cost < _QUICK_SECONDS else None

    def _take_series(self, batch: Sequence[Work], timeout: float | None) -> Iterator[list[Trial]]:
        """Run quick blocks as one series.

        Once a series ends early there are no more, since breaks after one variant would favour the other.
        """
        context, flat = self._context, list(itertools.chain.from_iterable(batch))
        trials: list[Trial] = []
        if flat and self._series_work and context.clock.remaining() > 2 * SERIES_SECONDS:
            context.observer.pulse()
            allowed = context.clock.allowance(timeout)
            series = [commands.command("command", commands.scope) for _, commands in flat]
            outcomes = context.runner.execute_series(
                series, [self._trials.variation_of(slot) for slot, _ in flat], allowed
            )
            self._series_work = len(outcomes) == len(flat)
            for (slot, commands), outcome in zip(flat, outcomes, strict=False):
                trials.append(
                    self._lifecycle.record(
                        self._trials.from_outcome(slot, commands, outcome, allowed, timeout), commands
                    )
                )
        done = iter(trials)
        for work in batch:
            ran = list(itertools.islice(done, len(work)))
            yield ran + self._take_singly(work[len(ran) :], timeout)

    def _take_block(self, work: Work, timeout: float | None) -> list[Trial]:
        """Take a block or a set: each block in lockstep as one, and whatever lies between them one by one."""
        done: list[Trial] = []
        for together, part in itertools.groupby(
            work, key=lambda pair: pair[0].turn and (pair[0].kind, pair[0].block)
        ):
            if together:
                self._context.observer.pulse()
                block = list(part)
                trials = run_in_lockstep(self._context, self._lifecycle, self._trials, block, timeout)
                done += map(self._lifecycle.record, trials, (commands for _, commands in block))
            else:
                done += self._take_singly(list(part), timeout)
        return done

    def _take_singly(self, work: Work, timeout: float | None) -> list[Trial]:
        """Take trials one at a time, with each variant's under one start of its service."""
        done = []
        for _, group in itertools.groupby(work, key=lambda pair: pair[0].variant):
            own = list(group)
            with self._lifecycle.turn(own) as turn:
                for slot, commands in own:
                    self._context.observer.pulse()
                    done.append(turn.add(self._trials.run(slot, commands, timeout, turn.port)))
        return done
