"""The pilot's first job: ranking each variant's configurations."""

import math
import statistics
import time
from collections.abc import Iterator, Sequence

from benchseal.attempt.deadline import Deadline
from benchseal.attempt.observer import Observer
from benchseal.attempt.variant_commands import describe_failure
from benchseal.config.fields import product
from benchseal.config.project import Project
from benchseal.core.plan import Slot
from benchseal.core.seeds import shuffled
from benchseal.core.trials import Trial
from benchseal.kinds.executor import Executor
from benchseal.process.service import ServiceError
from benchseal.records import Scalar
from benchseal.runner.phases.successive_halving import mean_gap, rank_candidates
from benchseal.schemas.documents import TriedConfig, Tuning
from benchseal.text import SECONDS_PER

_HOPELESS = 10  # a trial this many times longer than the quickest is cut short, when wall time is tuned on


class Tuner:
    """Ranks one variant's configurations, on one case or on all of them together."""

    def __init__(
        self,
        project: Project,
        observer: Observer,
        clock: Deadline,
        trials: Executor,
        variant: str,
        cases: Sequence[int],
        seeds: Iterator[int],
        only: dict[str, Scalar] | None = None,
    ) -> None:
        """List the variant's configurations. `only` is the one to use without trying the others."""
        self._project, self._observer, self._clock = project, observer, clock
        self._trials, self._seeds = trials, seeds
        self.variant, self.cases = variant, cases
        self._own = project.campaign.variants[variant]
        self.configs = product(self._own.tune) if only is None else [only]
        self.ranking = list(range(len(self.configs)))  # those that have not failed, best first
        self.errors: dict[int, str] = {}
        self._metric = next(iter(project.campaign.scales()))
        self._costs: dict[int, list[float]] = {}
        self._unit, self._sign = "", 1
        self._passes = self.untried = 0
        self._quickest = self._deadline = math.inf

    def tune(self, seconds: float) -> None:
        """Try the configurations for about `seconds`, and set `ranking`."""
        self._deadline = time.monotonic() + seconds
        exact = self._project.campaign.scales()[self._metric].exact  # then one pass ranks them
        standings = rank_candidates(len(self.configs), self._run_pass, lambda: exact or self._out_of_time())
        self._costs = {each.candidate: each.costs for each in standings}
        self.ranking = [each.candidate for each in standings if each.fate != "failed"]
        self.untried = sum(each.fate == "untried" for each in standings)

    def drop_leader(self, error: str) -> None:
        """Drop the best configuration, which has failed with `error`."""
        self.errors[self.ranking.pop(0)] = error

    def _out_of_time(self) -> bool:
        return time.monotonic() > self._deadline and self._quickest < math.inf

    def _run_pass(self, field: Sequence[int]) -> dict[int, float | None]:
        """Try each of these configurations once, and return its cost, or None if it failed."""
        seeds = {case: next(self._seeds) for case in self.cases}
        costs: dict[int, float | None] = {}
        for candidate in shuffled(field, str(seeds)):
            # Passes that are all alike keep drift out of the ranking, so only the first may stop midway.
            if not self._passes and self._out_of_time():
                break
            # A configuration may compile or fill a cache once, so none is judged on its first trial.
            warmup = self._project.campaign.measure.warmup
            rounds = range(warmup if self._own.service else 0) if self._passes else range(max(warmup, 1))
            slots = [
                Slot("warmup", case, self.variant, self._passes, next(self._seeds))
                for case in self.cases
                for _ in rounds
            ]
            slots += [Slot("tune", case, self.variant, self._passes, seed) for case, seed in seeds.items()]
            costs[candidate] = self._try(candidate, slots)
            self._observer.progress(self._trials.count, 0, self._clock.remaining())
        self._passes += 1
        return costs

    def _try(self, candidate: int, slots: Sequence[Slot]) -> float | None:
        """Run one configuration's trials, and return their mean cost, or None if one fails."""
        given, hopeless = self._project.campaign.measure.timeout or math.inf, _HOPELESS * self._quickest + 1
        # Once another has worked, a warm-up gets half the time that tuning has left, and no more.
        patient = max(hopeless, (self._deadline - time.monotonic()) / 2)
        warmups = [slot for slot in slots if slot.kind == "warmup"]
        timed = (slots[len(warmups) :], hopeless if self._metric == "wall" else math.inf)
        parts = [(warmups, patient), timed]
        if warmups and self._own.service:  # one start of the service must serve both
            parts = [(slots, patient)]
        done: list[Trial] = []
        try:
            for part, limit in parts:
                if part and all(trial.status == "ok" for trial in done):
                    timeout = min(given, limit) if min(given, limit) < math.inf else None
                    done += next(self._trials.take([list(part)], lambda _: self.configs[candidate], timeout))
        except ServiceError as error:
            self.errors[candidate] = self._project.masker.output(str(error))
            return None
        if failed := next((trial for trial in done if trial.status != "ok"), None):
            self.errors[candidate] = describe_failure(failed)
            return None
        self._quickest = min(self._quickest, max(trial.wall or 0 for trial in done if trial.kind == "tune"))
        return statistics.fmean(self._cost(trial) for trial in done if trial.kind == "tune")

    def _cost(self, trial: Trial) -> float:
        """Return the logarithm of a trial's value, signed so that lower is better."""
        values = [value for value in trial.values if value.metric == self._metric]
        self._unit = "s" if values[0].unit in SECONDS_PER else values[0].unit
        self._sign = 1 if values[0].better == "lower" else -1
        return self._sign * statistics.fmean(
            math.log(each.value * SECONDS_PER.get(each.unit, 1)) for each in values
        )

    def report(self) -> Tuning:
        """Return how each configuration did, for the pilot's report."""
        contenders = []
        leader = self._costs.get(self.ranking[0], []) if self.ranking else []
        for place, candidate in enumerate([*self.ranking, *self.errors]):
            costs = self._costs.get(candidate, [])
            cost = statistics.median(leader or costs) + mean_gap(costs, leader or costs) if costs else None
            contenders.append(
                TriedConfig(
                    config=self.configs[candidate],
                    fate="failed"
                    if candidate in self.errors
                    else "selected"
                    if not place
                    else "slower"
                    if costs
                    else "untried",
                    trials=len(costs) * len(self.cases),
                    value=None if cost is None else math.exp(self._sign * cost),
                    error=self.errors.get(candidate),
                )
            )
        case = self._project.campaign.case_list()[self.cases[0]] if len(self.cases) == 1 else None
        return Tuning(
            variant=self.variant, case=case, metric=self._metric, unit=self._unit, contenders=contenders
        )
