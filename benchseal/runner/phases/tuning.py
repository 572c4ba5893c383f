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
from benchseal.core.race import race, typical_gap
from benchseal.core.seeds import shuffled
from benchseal.core.trials import Trial
from benchseal.kinds.executor import Executor
from benchseal.process.service import ServiceError
from benchseal.records import Scalar
from benchseal.schemas.documents import TriedConfig, Tuning
from benchseal.text import SECONDS_PER

_HOPELESS = 10  # a trial this many times longer than the quickest is cut short, when wall time is tuned on
_FOR_ZERO = 1e-9  # stands in for a count of zero, which has no logarithm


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
        self._close: set[int] = set()  # the leader, and those that tie with it
        self.settled = True  # more passes would not have changed the choice by more than the margin
        self._unit, self._sign = "", 1
        self._passes = self.untried = 0
        self._quickest = self._deadline = math.inf

    def tune(self, seconds: float) -> None:
        """Try the configurations for about `seconds`, and set `ranking`."""
        self._deadline = time.monotonic() + seconds
        exact = self._project.campaign.scales()[self._metric].exact  # then one pass ranks them
        margin = self._project.campaign.measure.margin
        standings, self.settled = race(
            len(self.configs), self._run_pass, margin, out_of_time=self._out_of_time, exact=exact
        )
        self._costs = {each.candidate: each.costs for each in standings}
        self._close = {each.candidate for each in standings if each.fate in ("leading", "tied")}
        self.ranking = [each.candidate for each in standings if each.fate != "failed"]
        self.untried = sum(each.fate == "untried" for each in standings)

    @property
    def tied(self) -> list[int]:
        """The configurations that tie with the selected one."""
        return [each for each in self.ranking if each in self._close][1:]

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
        """Run one configuration's trials, and return their mean cost, or None if one fails.

        They are run once more if benchseal cut a trial short.
        """
        for _ in range(2):
            try:
                done = self._take(candidate, slots)
            except ServiceError as error:
                self.errors[candidate] = self._project.masker.output(str(error))
                return None
            if not (failures := [trial for trial in done if trial.status != "ok"]):
                timed = [trial for trial in done if trial.kind == "tune"]
                self._quickest = min(self._quickest, max(trial.wall or 0 for trial in timed))
                return statistics.fmean(map(self._cost, timed))
            if not all(map(self._was_cut_short, failures)):
                break
            slots = [slot._replace(seed=next(self._seeds)) for slot in slots]  # a server may cache a prompt
        self.errors[candidate] = describe_failure(failures[0])
        return None

    def _was_cut_short(self, trial: Trial) -> bool:
        """Whether a trial met tuning's own limit and not the user's, as one stall of the machine would."""
        given = self._project.campaign.measure.timeout or math.inf
        return trial.status == "timeout" and trial.kind == "tune" and self._hopeless < given

    @property
    def _hopeless(self) -> float:
        """The seconds past which a trial is far slower than the quickest."""
        return _HOPELESS * self._quickest + 1

    def _take(self, candidate: int, slots: Sequence[Slot]) -> list[Trial]:
        """Take one configuration's warm-ups, and then its timed trials unless a warm-up failed."""
        given = self._project.campaign.measure.timeout or math.inf
        # Once another has worked, a warm-up gets half the time that tuning has left, and no more.
        patient = max(self._hopeless, (self._deadline - time.monotonic()) / 2)
        warmups = [slot for slot in slots if slot.kind == "warmup"]
        timed = (slots[len(warmups) :], self._hopeless if self._metric == "wall" else math.inf)
        parts = [(warmups, patient), timed]
        if warmups and self._own.service:  # one start of the service must serve both
            parts = [(slots, patient)]
        done: list[Trial] = []
        for part, limit in parts:
            if part and all(trial.status == "ok" for trial in done):
                timeout = min(given, limit) if min(given, limit) < math.inf else None
                done += next(self._trials.take([list(part)], lambda _: self.configs[candidate], timeout))
        return done

    def _cost(self, trial: Trial) -> float:
        """Return the logarithm of a trial's value, signed so that lower is better."""
        values = [value for value in trial.values if value.metric == self._metric]
        self._unit = "s" if values[0].unit in SECONDS_PER else values[0].unit
        self._sign = 1 if values[0].better == "lower" else -1
        return self._sign * statistics.fmean(
            math.log(each.value * SECONDS_PER.get(each.unit, 1) or _FOR_ZERO) for each in values
        )

    def report(self) -> Tuning:
        """Return how each configuration did, for the pilot's report."""
        contenders = []
        leader = self._costs.get(self.ranking[0], []) if self.ranking else []
        fates = dict.fromkeys(self.tied, "tied") | dict.fromkeys(self.ranking[:1], "selected")
        fates |= dict.fromkeys(self.errors, "failed")
        for candidate in (*self.ranking, *self.errors):
            value = None
            if costs := self._costs.get(candidate, []):
                cost = statistics.median(leader or costs) + typical_gap(costs, leader or costs)
                value = math.exp(self._sign * cost)
            row = {
                "config": self.configs[candidate],
                "fate": fates.get(candidate, "slower" if costs else "untried"),
                "trials": len(costs) * len(self.cases),
                "value": value,
                "error": self.errors.get(candidate),
            }
            contenders.append(TriedConfig.model_validate(row))
        case = self._project.campaign.case_list()[self.cases[0]] if len(self.cases) == 1 else None
        return Tuning(
            variant=self.variant, case=case, metric=self._metric, unit=self._unit, contenders=contenders
        )
