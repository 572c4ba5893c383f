"""Blocks of commands, one after the other, each variant's under its service."""

import contextlib
import itertools
from collections.abc import Callable, Iterable, Iterator, Sequence

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.page_cache import CachedFiles
from benchseal.attempt.services import Services, Turn
from benchseal.attempt.trial_logs import TrialLogs
from benchseal.attempt.variant_commands import VariantCommands
from benchseal.core.plan import Block, Slot
from benchseal.core.trials import Trial
from benchseal.freeze.trace import Trace
from benchseal.kinds.commands import lockstep_eligibility
from benchseal.kinds.commands.lockstep import run_together
from benchseal.kinds.commands.trial import Steps
from benchseal.kinds.protocol import Config, Rehearsed, Sharing
from benchseal.layouts.install import LayoutInstaller
from benchseal.process import TIMER
from benchseal.process.supervisor import SERIES_SECONDS
from benchseal.schemas import documents
from benchseal.schemas.samples import SampleWriter

_BATCH_SECONDS = 0.1  # of quick blocks that are recorded together, and so the most that a kill can lose
_QUICK_SECONDS = 0.02  # a block so short that waking this process between its trials would cost as much
_LEAST_TRIAL_SECONDS = 2e-4

Work = list[tuple[Slot, VariantCommands]]


class CommandExecutor:
    def __init__(self, context: PhaseContext) -> None:
        self._context, self._campaign = context, context.campaign
        self._cases = self._campaign.case_list()
        self.count = 0
        self._recipes: dict[tuple[str, int, str], VariantCommands] = {}
        project, runner = context.project, context.runner
        self._logs = TrialLogs(runner, context.scratch, self._campaign.measure.stdout)
        self._snapshots = CachedFiles(project, context.run.store.root, context.notes, context.tracer)
        self._services = Services(project, runner, context.scope, context.scratch, self._snapshots)
        self._layouts = LayoutInstaller(context)
        self._steps = Steps(context, self._logs, self._snapshots, self._layouts)
        self._samples = SampleWriter(context.folder / documents.SAMPLES)
        self._series_work = TIMER == "wait4" and not self._campaign.has_services

    def own_selection(self) -> None:
        return None

    def check_sharing(self, trace: Trace, rehearsed: Rehearsed) -> Sharing:
        found = lockstep_eligibility.check_cases(self._context, self, trace, rehearsed)
        return found._replace(setups_apart=self._steps.setups.must_be_apart(trace))

    def close(self) -> None:
        with contextlib.ExitStack() as stack:
            stack.callback(self._write_down)
            self._steps.setups.close()

    def _write_down(self) -> None:
        for each in self._recipes.values():
            if each.last:
                self._context.runner.record(
                    each.name, *each.last, seconds=round(each.seconds, 6), trials=each.trials
                )
        with contextlib.closing(self._layouts):
            self._logs.close()
            self._samples.close()

    def take(
        self, blocks: Iterable[Block], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> Iterator[list[Trial]]:
        timeout = timeout or self._campaign.measure.timeout
        batch: list[Work] = []
        seconds = 0.0
        for block in blocks:
            work = [(slot, self._recipe(slot, config_of(slot))) for slot in block]
            cost = self._quick_cost(work)
            if cost:
                batch.append(work)
                seconds += cost
            if batch and (not cost or seconds >= _BATCH_SECONDS):
                yield from self._back_to_back(batch, timeout)
                batch, seconds = [], 0.0
            if not cost:
                yield self._in_parts(work, timeout)
        yield from self._back_to_back(batch, timeout)

    def _recipe(self, slot: Slot, config: Config) -> VariantCommands:
        key = (slot.variant, slot.case, repr(config))
        if key not in self._recipes:
            case = self._cases[slot.case]
            scope = self._snapshots.within(
                self._context.scope.plus({**case, **config}), self._campaign.variants[slot.variant].cache
            )
            self._recipes[key] = VariantCommands(
                self._context.project, slot.variant, case, config, scope, self._logs
            )
        return self._recipes[key]

    def _quick_cost(self, work: Work) -> float | None:
        """A block's seconds, if its trials have been quick and need nothing done in between."""
        if not (
            self._series_work
            and all(
                recipe.bare and recipe.trials and slot.set is None and not slot.turn and slot.kind != "solo"
                for slot, recipe in work
            )
        ):
            return None
        if not all(self._steps.setups.is_ready(recipe) for _, recipe in work):
            return None
        cost = sum(max(recipe.quickest, _LEAST_TRIAL_SECONDS) for _, recipe in work)
        return cost if cost < _QUICK_SECONDS else None

    def _back_to_back(self, batch: Sequence[Work], timeout: float | None) -> Iterator[list[Trial]]:
        """Once a series ends early there are no more: breaks after one variant would favour the other."""
        context, flat = self._context, list(itertools.chain.from_iterable(batch))
        trials: list[Trial] = []
        if flat and self._series_work and context.clock.remaining() > 2 * SERIES_SECONDS:
            context.observer.pulse()
            allowed = context.clock.allowance(timeout)
            commands = [recipe.command("command", recipe.scope) for _, recipe in flat]
            outcomes = context.runner.execute_series(
                commands, [self._steps.seed_of(slot) for slot, _ in flat], allowed
            )
            self._series_work = len(outcomes) == len(flat)
            for (slot, recipe), outcome in zip(flat, outcomes, strict=False):
                trials.append(
                    self._recorded(self._steps.from_outcome(slot, recipe, outcome, allowed, timeout), recipe)
                )
        done = iter(trials)
        for work in batch:
            ran = list(itertools.islice(done, len(work)))
            yield ran + self._one_by_one(work[len(ran) :], timeout)

    def _in_parts(self, work: Work, timeout: float | None) -> list[Trial]:
        """Each block in lockstep as one, and whatever lies between them one by one."""
        done: list[Trial] = []
        for together, part in itertools.groupby(
            work, key=lambda pair: pair[0].turn and (pair[0].kind, pair[0].block)
        ):
            if together:
                self._context.observer.pulse()
                block = list(part)
                trials = run_together(self._context, self._steps, self._logs, block, timeout)
                done += map(self._recorded, trials, (recipe for _, recipe in block))
            else:
                done += self._one_by_one(list(part), timeout)
        return done

    def _one_by_one(self, work: Work, timeout: float | None) -> list[Trial]:
        done = []
        for _, group in itertools.groupby(work, key=lambda pair: pair[0].variant):
            own = list(group)
            with self._turn(own) as turn:
                for slot, recipe in own:
                    self._context.observer.pulse()
                    done.append(turn.add(self._steps.run(slot, recipe, timeout, turn.port)))
        return done

    def _recorded(self, trial: Trial, recipe: VariantCommands) -> Trial:
        self._samples.add(trial)
        recipe.recorded(trial)
        self.count += 1
        return trial

    def _turn(self, own: Work) -> contextlib.AbstractContextManager[Turn]:
        """For one variant's trials, which it records in this order."""
        first, recipes = own[0][1], (recipe for _, recipe in own)
        return self._services.turn(
            first.variant,
            {**self._cases[0], **first.config},
            lambda trial: self._recorded(trial, next(recipes)),
        )
