"""The executor of a suite: one slice of one benchmark a trial."""

import contextlib
import itertools
import math
import os
import random
import statistics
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
# A set's figure is the mean of its layouts', which one disturbed slice would move. So a layout's pair is run
# until so many tries are this close to the median ratio, within limits like those above.
_AGREEING, _CLOSE = 3, 0.03
_MOST_TRIES_OF_A_LAYOUT, _PATIENCE_WITH_A_LAYOUT = 15, 3.0

Times = tuple[float, ...]  # of one try, for each variant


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
        """Run and record each variant's slice of one block, with more tries where noise calls for them."""
        first, planned = slots[0], self._benchmarks[slots[0].case]
        self._layouts.install({name: each.relinked for name, each in planned.copies.items()}, first.layout)
        trials = [new_trial(slot, {BENCHMARK: planned.name}, {}) for slot in slots]

        def tries(most: int, patience: float) -> Iterator[Times]:
            began = time.monotonic()
            for done in range(1, most + 1):
                times = tuple(self._add_slice(*each, planned) for each in zip(slots, trials, strict=True))
                if any(trial.status != "ok" for trial in trials):
                    return
                yield times
                if time.monotonic() - began > patience and (first.layout is None or done >= _AGREEING):
                    return

        if first.kind == "warmup" or len(slots) < len(self._sites):
            list(tries(1, 0))
        elif first.layout is None:
            self._repeat_while_disturbed(first.case, tries(_MOST_TRIES, _PATIENCE))
        else:
            times = typical_try(tries(_MOST_TRIES_OF_A_LAYOUT, _PATIENCE_WITH_A_LAYOUT))
            for trial, seconds in zip(trials, times, strict=False):
                if trial.values:
                    trial.values[0].value = seconds
        for trial in trials:
            self._samples.add(trial)
        self._count += len(trials)
        return trials

    def _repeat_while_disturbed(self, case: int, tries: Iterable[Times]) -> None:
        """Take tries while other work is running and slows them. Each variant keeps its least figures.

        The test is on the product of their times, so that it favours neither.
        """
        least: Times = ()
        for times in tries:
            least = tuple(map(min, least or times, times))
            quiet = self._quiet[case] = min(self._quiet[case], math.prod(least))
            if math.prod(least) <= _DISTURBED * quiet or not _is_crowded():
                return

    def _add_slice(self, slot: Slot, trial: Trial, planned: SlicedBenchmark) -> float:
        """Run one slice and return its time. The trial keeps the least of each figure, or the failure."""
        began, seconds = time.monotonic(), math.nan
        try:
            values = list(_values(self._slice(slot, planned), planned))
            seconds, pairs = values[0].value, zip(trial.values or values, values, strict=True)
            trial.values = [min(pair, key=lambda each: each.value) for pair in pairs]
        except OutOfTimeError:
            raise
        except OperationError as error:
            trial.status, trial.values = "crash", []
            trial.error = self._context.project.masker.output(str(error))
        trial.start = trial.start or round(began - self._context.monitored_from, 6)
        trial.wall = round((trial.wall or 0) + time.monotonic() - began, 6)
        return seconds

    def _slice(self, slot: Slot, planned: SlicedBenchmark) -> Slice:
        site, copy = self._sites[slot.variant], planned.copies[slot.variant]
        site.subject, site.variation = planned.name, Variation(slot.seed)
        stretch = 1 + _JITTER * random.Random(slot.seed).random()
        benchmark = Benchmark(
            planned.name, site.folder / copy.program if copy.program else None, copy.address
        )
        length = Length(int(planned.iterations * stretch), planned.seconds * stretch, planned.allocated)
        return self._driver.measure(site, benchmark, length)


def typical_try(tries: Iterable[Times]) -> Times:
    """Take tries until enough agree with the median ratio, and return the quickest of those that do.

    Each variant's least would not do. Where a neighbour on the host slows most slices, one side alone gets a
    lucky one.
    """
    taken: list[Times] = []
    agreeing: list[Times] = []
    for times in tries:
        taken.append(times)
        ratios = [math.log(first / second) for first, second in taken]
        middle = min(statistics.median_low(ratios), statistics.median_high(ratios), key=abs)
        agreeing = [each for each, ratio in zip(taken, ratios, strict=True) if abs(ratio - middle) < _CLOSE]
        if len(taken) % 2 and len(agreeing) >= _AGREEING:
            break
    return min(agreeing, key=math.prod, default=())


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
