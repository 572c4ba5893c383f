"""The executor of a suite: one slice of one benchmark a trial."""

import contextlib
import itertools
import math
import os
import random
import sys
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from pathlib import Path

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.deadline import OutOfTimeError
from benchseal.config.tables import ALLOCATION_METRICS
from benchseal.core.plan import Block, Slot
from benchseal.core.study import BENCHMARK
from benchseal.core.trials import Trial, Value, usable
from benchseal.errors import OperationError
from benchseal.kinds.executor import Config, Executor, new_trial
from benchseal.kinds.suites.drivers import load_driver
from benchseal.kinds.suites.drivers.base import Benchmark, Length, Slice
from benchseal.kinds.suites.keys import TIME, suite_table
from benchseal.kinds.suites.layouts import LazyLayouts
from benchseal.kinds.suites.site import CheckoutSite
from benchseal.process.supervisor import Variation
from benchseal.schemas import documents
from benchseal.schemas.samples import SampleWriter
from benchseal.schemas.suite_survey import SlicedBenchmark

# Blocks differ in length by up to this share. At one length, a collection could always fall just inside one
# variant's slice and just outside the other's.
_JITTER = 0.25
_DISTURBED = 1.2  # the product of a pair's times, over the least that it has been
_MOST_TRIES, _PATIENCE = 6, 1.0  # a pair is run at most so often, and not again after so many seconds
# A set's figure is the mean of its layouts', which one disturbed slice would move. So each gets this many
# tries at least, and so many times the usual patience.
_TRIES_OF_A_LAYOUT = 3


class SuiteExecutor(Executor):
    """Has the tool's driver run each slot's slice, and records the tool's figures."""

    def __init__(self, context: PhaseContext) -> None:
        suite = suite_table(context.campaign)
        assert suite.tool
        assert suite.survey
        self._context, self._driver, self._benchmarks = (
            context,
            load_driver(suite.tool),
            suite.survey.measured,
        )
        self._quiet = [math.prod(copy.seconds for copy in each.copies.values()) for each in self._benchmarks]
        self._stack, self._count = contextlib.ExitStack(), 0
        self._samples = SampleWriter(context.folder / documents.SAMPLES)
        self._stack.callback(self._samples.close)
        untraced = self._stack.enter_context(context.traced_by(None))  # the survey has traced every benchmark
        self._sites = {name: CheckoutSite(untraced, name) for name in context.campaign.variants}
        self._layouts = LazyLayouts(untraced, {name: site.folder for name, site in self._sites.items()})
        self._stack.callback(self._layouts.close)
        for site in self._sites.values():
            self._stack.callback(site.close)

    @property
    def count(self) -> int:
        """The trials taken so far."""
        return self._count

    def close(self) -> None:
        """Stop the workers, put back the programs as they were built, and finish the records."""
        self._stack.close()

    def take(
        self, blocks: Iterable[Block], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> Iterator[list[Trial]]:
        """Take the blocks in order. A set of processes begins with new workers."""
        for block in blocks:
            if block[0].set is not None:
                for site in self._sites.values():
                    site.close()
            pairs = itertools.groupby(block, lambda slot: (slot.kind, slot.block))
            yield [trial for _, slots in pairs for trial in self._take_pair(list(slots))]

    def _take_pair(self, slots: Sequence[Slot]) -> list[Trial]:
        """Run and record each variant's slice of one block.

        If other work has disturbed them, both run again, and each keeps its least figures. The test is on the
        product of their times, so that it favours neither.
        """
        first, planned = slots[0], self._benchmarks[slots[0].case]
        self._layouts.install({name: each.relinked for name, each in planned.copies.items()}, first.layout)
        trials = [new_trial(slot, {BENCHMARK: planned.name}, {}) for slot in slots]
        began, is_whole = time.monotonic(), first.kind != "warmup" and len(slots) == len(self._sites)
        least = 1 if first.layout is None else _TRIES_OF_A_LAYOUT
        for tries in range(1, least * _MOST_TRIES + 1):
            for slot, trial in zip(slots, trials, strict=True):
                self._add_slice(slot, planned, trial)
            if not is_whole or any(trial.status != "ok" for trial in trials):
                break
            product = math.prod(trial.values[0].value for trial in trials)
            quiet = self._quiet[first.case] = min(self._quiet[first.case], product)
            is_late = time.monotonic() - began > least * _PATIENCE
            if tries >= least and (product <= _DISTURBED * quiet or is_late or not _is_crowded()):
                break
        for trial in trials:
            self._samples.add(trial)
        self._count += len(trials)
        return trials

    def _add_slice(self, slot: Slot, planned: SlicedBenchmark, trial: Trial) -> None:
        """Run one slice, and lower the trial's figures to its own where those are less."""
        began = time.monotonic()
        try:
            values = list(_values(self._slice(slot, planned), planned))
            pairs = zip(trial.values or values, values, strict=True)
            trial.values = [min(pair, key=lambda each: each.value) for pair in pairs]
        except OutOfTimeError:
            raise
        except OperationError as error:
            trial.status, trial.values = "crash", []
            trial.error = self._context.project.masker.output(str(error))
        trial.start = trial.start or round(began - self._context.monitored_from, 6)
        trial.wall = round((trial.wall or 0) + time.monotonic() - began, 6)

    def _slice(self, slot: Slot, planned: SlicedBenchmark) -> Slice:
        site, copy = self._sites[slot.variant], planned.copies[slot.variant]
        site.subject, site.variation = planned.name, Variation(slot.seed)
        stretch = 1 + _JITTER * random.Random(slot.seed).random()
        benchmark = Benchmark(
            planned.name, site.folder / copy.program if copy.program else None, copy.address
        )
        length = Length(int(planned.iterations * stretch), planned.seconds * stretch, planned.allocated)
        return self._driver.measure(site, benchmark, length)


def _is_crowded() -> bool:
    """Whether other work is running on half of the cores or more, at this moment. Only Linux says."""
    if sys.platform != "linux":
        return False
    running = int(Path("/proc/loadavg").read_text().split()[3].partition("/")[0])
    return running - 1 >= len(os.sched_getaffinity(0)) / 2


def _values(found: Slice, planned: SlicedBenchmark) -> Iterator[Value]:
    """Yield a slice's time, and the counts that the survey saw."""
    if not usable(found.seconds):
        raise OperationError(f"Its time is {found.seconds}, which is not a measurement.")
    yield Value(TIME, found.seconds, "s", "lower")
    for name in planned.counts:
        if (amount := getattr(found, name)) is None:
            raise OperationError(f"It gave no {name}, though it did in the pilot.")
        yield Value(name, float(amount), ALLOCATION_METRICS[name], "lower")
