"""The executor of Python code: a process for each variant, and a batch of calls for each trial."""

import itertools
import math
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from benchseal.attempt.context import PhaseContext
from benchseal.config.fields import product
from benchseal.core.plan import Block, Slot
from benchseal.core.trials import CheckedAnswers, Trial, TrialStatus, Value
from benchseal.errors import OperationError
from benchseal.kinds.executor import Config, Executor, new_trial
from benchseal.kinds.functions import batches, threads
from benchseal.kinds.functions.answer_checks import NO_ANSWER, AnswerChecker, Batch, fresh_seeds, seeds_from
from benchseal.kinds.functions.caveats import CaveatCollector
from benchseal.kinds.functions.keys import code_of, function_table
from benchseal.kinds.functions.pool import WorkerPool
from benchseal.kinds.functions.worker.wire import Message
from benchseal.kinds.functions.worker_client import WorkerError
from benchseal.schemas import documents
from benchseal.schemas.samples import SampleWriter

_STATUS: dict[str, TrialStatus] = {
    "timeout": "timeout",
    "asserted": "wrong-answer",
    "unreadable": "wrong-answer",
}
_LEAST_SECONDS = 1e-9
_BRIEF_SECONDS, _FAR_SLOWER = 1e-4, 10  # a call beyond both is slower however it is timed


class _BatchSize(NamedTuple):
    """The number of calls in a variant's batches, and what its threads do after one."""

    calls: int
    after_call: threads.AfterCall
    alone: bool = False  # a call overwrites what the one before left, so each must be a batch of its own
    restored: bool = False  # its data is put back before each call, so each is timed by itself
    seconds: float = math.inf  # of its quickest call


def _set_seconds(trial: Trial, seconds: float, calls: int) -> None:
    """Record a batch's time in its trial."""
    trial.wall, trial.calls = max(seconds, _LEAST_SECONDS), calls
    trial.values = [Value("time", trial.wall / calls, "s", "lower")]


def _take_off_preemption(timed: Sequence[tuple[Trial, Message]]) -> None:
    """Shorten one block's trials by the time for which other programs had their core, where that is known."""
    shortened = threads.without_preemption([reply for _, reply in timed])
    for (trial, reply), seconds in zip(timed, shortened or (), strict=False):
        _set_seconds(trial, (trial.wall or 0) - reply["seconds"] + seconds, reply["calls"])


class FunctionExecutor(Executor):
    """Asks each variant's worker for timed batches, and checks their answers."""

    def __init__(self, context: PhaseContext) -> None:
        self._context, self._campaign = context, context.campaign
        self._cases, self._baseline = self._campaign.case_list(), self._campaign.baseline_name
        table = function_table(self._campaign)
        self._are_functions = any(code_of(self._campaign, name).function for name in self._campaign.variants)
        self._is_suite = table.pytest is not None
        self._pool, self._caveats = WorkerPool(context), CaveatCollector(context)
        checked = self._are_functions and table.check_answers
        self._checker = AnswerChecker(self._campaign, self._for_checker) if checked else None
        self._samples = SampleWriter(context.folder / documents.SAMPLES)
        self._sizes: dict[tuple[str, int, str], _BatchSize] = {}
        self._references: dict[int, Config] = {}  # the baseline's configuration while others are tuned
        self._suspects = self._caveats.earlier_wrong_seeds()
        # Of the block in hand, by variant and case:
        self._configs: dict[tuple[str, int], Config] = {}
        self._failures: dict[tuple[str, int], WorkerError] = {}
        self._timeout: float | None = None
        self._has_answered: bool | None = None  # in the pilot: the baseline, with anything but None
        self._count = 0

    @property
    def count(self) -> int:
        """The trials taken so far."""
        return self._count

    def close(self) -> None:
        """Stop the workers, give the warnings, and finish samples.jsonl."""
        try:
            self._pool.close()
            if self._context.phase == "pilot":
                self._context.notes.cores = self._pool.cores()
            self._caveats.report(self._pool.greetings)
            if self._checker and self._context.phase != "pilot" and not sys.exception():
                for finding in self._checker.shortfalls():
                    self._context.notes.report(finding)
        finally:
            self._samples.close()

    def take(
        self, blocks: Iterable[Block], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> Iterator[list[Trial]]:
        """Take the blocks in order. Each set of blocks gets fresh workers."""
        self._timeout = timeout or self._campaign.measure.timeout
        for block in blocks:
            self._configs = {(slot.variant, slot.case): config_of(slot) for slot in block}
            self._failures, is_set = {}, block[0].set is not None
            if is_set:
                self._pool.stop_workers()
                self._pool.hash_seed = block[0].seed
            work = {(case, repr(config)) for (_, case), config in self._configs.items()}
            self._pool.to_observe = repr(sorted(work)) if is_set else None
            self._pool.launch(dict.fromkeys(slot.variant for slot in block))
            trials = [
                trial
                for case, slots in itertools.groupby(block, key=lambda slot: slot.case)
                for trial in self._take_case(case, list(slots))
            ]
            if is_set:
                self._pool.stop_workers()
            if self._has_answered is False and all(trial.status == "ok" for trial in trials):
                raise OperationError(f"{code_of(self._campaign, self._baseline).function} {NO_ANSWER}.")
            yield trials

    def _take_case(self, case: int, slots: Sequence[Slot]) -> list[Trial]:
        """Take and record consecutive trials on one case."""
        counts, trials = self._batch_sizes(case, slots), list[Trial]()
        apart = bool(self._calls_apart(case))
        try:
            for _, group in itertools.groupby(slots, key=lambda slot: (slot.kind, slot.seed)):
                self._context.observer.pulse()
                together = list(group)
                if slots[0].set is not None and self._suspects.get(case):
                    seed = self._suspects[case].pop()
                    together = [slot._replace(seed=seed) for slot in together]
                ran = [(slot, *self._time_batch(slot, counts, apart=apart)) for slot in together]
                _take_off_preemption([(trial, batch.reply) for _, trial, batch in ran if batch])
                trials += self._check_answers(ran)
            for variant in counts if self._is_suite else ():
                self._finish_test(variant, case, trials)
        finally:
            for trial in trials:
                self._samples.add(trial)
            self._count += len(trials)
        return trials

    def _ask(
        self,
        do: str,
        variant: str,
        case: int,
        seeds: Sequence[int],
        config: Config | None = None,
        **more: object,
    ) -> Batch:
        """Send a worker one request.

        After a failure, the variant is not tried on that case again in this block.
        """
        if failure := self._failures.get((variant, case)):
            raise failure
        config = self._configs[variant, case] if config is None else config
        try:
            reply = self._pool.ask(
                variant,
                self._cases[case],
                config,
                self._timeout,
                do=do,
                seeds=seeds,
                calls=len(seeds),
                **more,
            )
        except WorkerError as error:
            self._failures[variant, case] = error
            raise
        return Batch(variant, case, seeds, reply)

    def _key(self, variant: str, case: int) -> tuple[str, int, str]:
        """Return what identifies a variant's work on a case in the block in hand."""
        return variant, case, repr(self._configs[variant, case])

    def _batch_sizes(self, case: int, slots: Sequence[Slot]) -> dict[str, int]:
        """Return the calls in each variant's batches. No process's first call on a case is ever timed."""
        sizes = {}
        for variant in {slot.variant for slot in slots}:
            try:
                self._pool.ready_worker(variant)
            except WorkerError as error:
                self._failures[variant, case] = error
        for slot in slots:
            key = self._key(slot.variant, case)
            if slot.variant in sizes or (slot.variant, case) in self._failures:
                continue
            try:
                is_new = self._pool.is_new(slot.variant, key)
                if key not in self._sizes:
                    self._sizes[key] = self._calibrate(slot.variant, case)
                elif is_new and slot.kind != "warmup":
                    self._ask("batch", slot.variant, case, fresh_seeds(self._sizes[key].calls))
                sizes[slot.variant] = self._sizes[key]
            except WorkerError as error:
                self._failures[slot.variant, case] = error
        if any(size.alone for size in sizes.values()):
            return dict.fromkeys(sizes, 1)
        most = self._calls_apart(case) or batches.MOST_CALLS
        return batches.equalize_counts({variant: min(size.calls, most) for variant, size in sizes.items()})

    def _calls_apart(self, case: int) -> int:
        """Return the most calls in a batch if all variants' calls on a case are timed one by one, or else 0.

        All are if one's must be. A call by itself takes longer than one in a tight loop, and that would count
        against that variant alone.
        """
        sizes = [size for (_, own, _), size in self._sizes.items() if own == case]
        longest = max(_BRIEF_SECONDS, _FAR_SLOWER * min((size.seconds for size in sizes), default=0))
        return max((size.calls for size in sizes if size.restored and size.seconds < longest), default=0)

    def _calibrate(self, variant: str, case: int) -> _BatchSize:
        """Find how a variant uses threads on a case, and how many calls its batches need."""

        def ask(calls: int, *, settle: bool = True) -> Message:
            return self._ask("batch", variant, case, fresh_seeds(calls), settle=settle).reply

        def run(calls: int) -> batches.Cost:
            began = time.monotonic()
            reply = ask(calls, settle=False)
            seconds, _ = threads.inside_and_outside(reply, use.after_call)
            each_call.append(seconds / calls)
            untimed = time.monotonic() - began - seconds if self._are_functions or "apart" in reply else 0
            return batches.Cost(seconds / calls, untimed / calls, reply.get("size", 0))

        use, one = threads.probe(ask)
        each_call = [one["seconds"]]
        if use.is_parallel:
            self._pool.give_all_cores()
        if "trained" in one:  # its gradients are in the same place after every call
            return _BatchSize(1, use.after_call, alone=True)
        if "fixed" in one or use.after_call == "work":  # longer batches would only pile that work up
            return _BatchSize(1, use.after_call)
        calls = batches.calibrate(run, one["seconds"], is_parallel=use.is_parallel)
        asks = self._are_functions and calls > 1
        reuses = asks and self._ask("reuses", variant, case, fresh_seeds(2)).reply["reuses"]
        return _BatchSize(calls, use.after_call, reuses, "restored" in one, min(each_call))

    def _time_batch(self, slot: Slot, counts: dict[str, int], *, apart: bool) -> tuple[Trial, Batch | None]:
        """Time one batch, and return its trial. The batch is None if the worker failed."""
        trial = new_trial(slot, self._cases[slot.case], dict(self._configs[slot.variant, slot.case]))
        trial.start = round(time.monotonic() - self._context.monitored_from, 6)
        size = self._sizes.get(self._key(slot.variant, slot.case))
        after_call = size.after_call if size else "idle"
        seeds = seeds_from(slot.seed, counts.get(slot.variant, 1))
        try:
            batch = self._ask(
                "batch", slot.variant, slot.case, seeds, settle=after_call == "work", apart=apart
            )
        except WorkerError as error:
            self._fail(trial, _STATUS.get(error.fault, "crash"), str(error))
            return trial, None
        seconds, outside = threads.inside_and_outside(batch.reply, after_call)
        _set_seconds(trial, seconds, batch.reply["calls"])
        trial.outside = round(outside, 7) or None
        if slot.kind == "trial":
            self._caveats.note(batch, after_call)
        return trial, batch

    def _fail(self, trial: Trial, status: TrialStatus, message: str) -> None:
        """Mark a trial as failed, unless it has failed already."""
        if trial.status == "ok":
            trial.status, trial.values = status, []
            trial.error = self._context.project.masker.output(message)

    def _check_answers(self, ran: Sequence[tuple[Slot, Trial, Batch | None]]) -> list[Trial]:
        """Check the answers of one seed's batches, and return their trials.

        Where the baseline's own failed, the case can have no verdict anyway.
        """
        in_set = ran[0][0].set is not None
        reference = next((batch for slot, _, batch in ran if slot.variant == self._baseline), None)
        if (
            in_set
            and reference
            and self._checker
            and self._context.phase == "pilot"
            and not self._has_answered
        ):
            self._has_answered = any(each.value is not None for each in reference.answers().values())
        for slot, trial, batch in ran:
            if batch and "changed" in batch.reply:
                trial.wrong_seed = batch.reply["changed"]
                self._fail(
                    trial,
                    "wrong-answer",
                    f"it changed its arguments, for seed {batch.reply['changed']}. If it is meant to, set "
                    "in_place = true for it",
                )
            if not (batch and self._checker) or trial.status != "ok":
                continue
            if in_set and (batch is reference or (self._baseline, slot.case) in self._failures):
                continue
            try:
                found = self._checker.check(batch, reference if in_set else None, trial.config)
                if isinstance(found, CheckedAnswers):
                    trial.answers = found
                else:
                    trial.wrong_seed = found.seed
                    self._fail(trial, "wrong-answer", found.message)
                    if self._campaign.rank and slot.variant != self._baseline:  # it is out, so spare the rest
                        self._failures[slot.variant, slot.case] = WorkerError("asserted", found.message)
            except WorkerError as error:
                self._fail(trial, "crash", f"the baseline failed on the same arguments: {error}")
        return [trial for _, trial, _ in ran]

    def _for_checker(self, do: str, variant: str, case: int, seeds: Sequence[int], **more: object) -> Batch:
        """Run a batch for the answer checker.

        While tuning, the baseline's first configuration that works gives the answers.
        """
        if variant != self._baseline or self._pool.to_observe:
            return self._ask(do, variant, case, seeds, None, **more)
        known, last = self._references.get(case), None
        for config in product(self._campaign.variants[variant].tune) if known is None else [known]:
            try:
                batch = self._ask(do, variant, case, seeds, config, **more)
            except WorkerError:
                last = self._failures.pop((variant, case))
                continue
            self._references[case] = config
            return batch
        raise OperationError(
            f"The baseline {variant} failed, so no answer can be checked: {last}", variants=[variant]
        )

    def _finish_test(self, variant: str, case: int, trials: Sequence[Trial]) -> None:
        """Let a test run its assertions. They come after all its batches, so a failure fails them all."""
        try:
            self._ask("leave", variant, case, ())
        except WorkerError as error:
            for trial in (each for each in trials if each.variant == variant):
                self._fail(trial, _STATUS.get(error.fault, "crash"), str(error))
