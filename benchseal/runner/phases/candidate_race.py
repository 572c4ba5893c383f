"""The pilot of a ranking: weed out the bad candidates, race the others, and choose the finalists."""

import contextlib
import math
import statistics
import time
from collections.abc import Iterable, Iterator, Sequence

import numpy as np

from benchseal.attempt.context import PhaseContext
from benchseal.config.selection import study_of
from benchseal.core.block_order import BlockArranger
from benchseal.core.estimates import signed_rank_interval
from benchseal.core.fairness import unaccepted_failures
from benchseal.core.race import RaceResult, race
from benchseal.core.ranking import PLACES, choose_finalists, status_of_check, status_of_failure
from benchseal.core.seeds import seed_stream, shuffled
from benchseal.core.study import Entrant, config_of
from benchseal.core.trials import Trial
from benchseal.errors import OperationError
from benchseal.kinds.executor import Executor
from benchseal.output.messages import fairness
from benchseal.output.messages.advice import Advice
from benchseal.runner.phases.forecast import time_budget
from benchseal.schemas import documents
from benchseal.schemas.samples import read_trials
from benchseal.text import SECONDS_PER

_RACE_SHARE = 0.6  # of the pilot's time
_SET_BLOCKS = 5  # for each start of a function's process
_SOFT_BLOCKS = 20  # that a close candidate gets whatever the soft limit
_SOFT_FACTOR = 4  # the race's soft limit, in a replicate's
_COMPILE_SECONDS = 180.0
# A candidate's time limit has so many times the baseline's first block, and its typical trial.
_TIMES_BLOCK, _TIMES_TRIAL = 5, 50
_ONCE_PROVEN = 5  # times that limit, for a candidate that has worked, so that a stall does not end it
_TURNS_TO_FIT = 6  # blocks, or sets, of the finalists that a replicate must have time for
_MISS_RATE = 0.025  # of a pilot's figure, on one side


def take_baseline(context: PhaseContext, executor: Executor, seeds: Iterator[int]) -> list[Trial]:
    """Take one block of the baseline alone. Raises OperationError if it fails, or has several figures."""
    baseline, metric = context.campaign.baseline_name, next(iter(context.campaign.scales()))
    trials = _take(context, executor, [], seeds, 0, None)
    if failed := next((each for each in trials if each.status != "ok"), None):
        raise OperationError(
            f"The baseline {baseline} failed: {failed.error}\nEvery candidate is checked against it. "
            "Mend it, or give another first."
        )
    if sum(value.metric == metric for value in trials[-1].values) > 1:
        raise OperationError(
            f"{baseline} prints several benchmarks, and a ranking needs one figure. Select one."
        )
    return trials


def _take(
    context: PhaseContext,
    executor: Executor,
    names: Sequence[str],
    seeds: Iterator[int],
    number: int,
    timeout: float | None,
) -> list[Trial]:
    """Take a block of the baseline and these candidates, or a set of blocks if they are resident."""
    campaign = context.campaign.narrowed_to(names)
    study, key = study_of(campaign, None), f"{context.run.id}/{context.entry.attempt}/race"
    arranger = BlockArranger(study, key, seeds, _SET_BLOCKS if study.resident else 1)
    block = arranger.step([0], number, 0, warmed=False, lockstep=False)
    selection = {
        name: {key: each[0] for key, each in own.tune.items()} for name, own in campaign.variants.items()
    }
    (trials,) = executor.take([block], lambda slot: config_of(selection, {}, slot.variant), timeout)
    return trials


class CandidateRace:
    """Races a campaign's candidates in heats, each with the baseline to check and time them against."""

    def __init__(self, context: PhaseContext) -> None:
        campaign = context.campaign
        assert campaign.rank
        self._context, self._settings, self._study = context, campaign.rank, study_of(campaign, None)
        self._baseline, self._metric = campaign.baseline_name, next(iter(campaign.scales()))
        self._names = [name for name in campaign.variants if name != self._baseline]
        self._key = f"{context.run.id}/{context.entry.attempt}"
        self._seeds = seed_stream(f"{self._key}/race", "pilot")
        self._failures: dict[str, tuple[str, str]] = {}  # each bad candidate's status and error
        self._gains: dict[str, list[float]] = {name: [] for name in self._names}  # log speedups, by block
        self._result = RaceResult([], settled=True)
        self._turn_seconds: list[float] = []  # of one variant, on average, in each heat
        self._most_finalists = campaign.rank.finalists
        self._passes = self._heats = 0
        self._limit = self._deadline = self._soft_deadline = math.inf

    def run(self) -> None:
        """Run the race. Raises OperationError if the baseline fails."""
        context, study = self._context, self._study
        self._deadline = time.monotonic() + context.clock.remaining() * _RACE_SHARE
        with contextlib.closing(context.campaign.kind.open_executor(context)) as executor:
            began = time.monotonic()
            typical = statistics.median(
                each.wall or 0 for each in take_baseline(context, executor, self._seeds)
            )
            usual = _TIMES_BLOCK * (time.monotonic() - began) + _TIMES_TRIAL * typical
            self._limit = self._settings.grace + usual
            self._result = race(
                len(self._names),
                lambda field: self._run_pass(executor, field),
                study.margin,
                out_of_time=self._out_of_time,
                exact=study.scales[self._metric].exact,
                places=min(PLACES, self._settings.finalists),
            )
        if self._turn_seconds:
            fitting = min(time_budget(context)) / (_TURNS_TO_FIT * statistics.median(self._turn_seconds))
            self._most_finalists = max(1, min(self._most_finalists, int(fitting) - 1))
        self.drop_unfair()

    def _out_of_time(self) -> bool:
        blocks, now = self._passes * (_SET_BLOCKS if self._study.resident else 1), time.monotonic()
        return now > self._deadline or (blocks >= _SOFT_BLOCKS and now > self._soft_deadline)

    def _timeout(self, names: Iterable[str]) -> float:
        """Return the seconds that one trial of these candidates may take."""
        if given := self._context.campaign.measure.timeout:
            return given
        limit = self._limit * (_ONCE_PROVEN if self._passes else 1)
        return limit if set(names).isdisjoint(self._settings.compiling) else limit + _COMPILE_SECONDS

    def _heats_of(self, names: Sequence[str]) -> Iterator[Sequence[str]]:
        """Split a pass into heats.

        Resident processes all hold their memory, so few run side by side. In the first pass those that may
        compile are kept apart, since a hang in their heat is waited for much longer.
        """
        order = shuffled(names, f"{self._key}/{self._passes}")
        if self._passes and not self._study.resident:
            yield order
            return
        apart = set() if self._passes else set(self._settings.compiling)
        for group in (
            [each for each in order if each not in apart],
            [each for each in order if each in apart],
        ):
            count = math.ceil(len(group) / self._settings.finalists)
            yield from (group[place::count] for place in range(count))

    def _run_pass(self, executor: Executor, field: Sequence[int]) -> dict[int, float | None]:
        """Try each candidate once, and return its cost over the baseline's, or None if it fails."""
        context, places = self._context, {self._names[each]: each for each in field}
        costs: dict[int, float | None] = {}
        for heat in self._heats_of(list(places)):
            if not self._passes and time.monotonic() > self._deadline:
                break
            self._heats += 1
            began = time.monotonic()
            trials = _take(context, executor, heat, self._seeds, self._heats, self._timeout(heat))
            self._turn_seconds.append((time.monotonic() - began) / (len(heat) + 1))
            reference = [each for each in trials if each.variant == self._baseline]
            if failed := next((each for each in reference if each.status != "ok"), None):
                raise OperationError(
                    f"The baseline {self._baseline} failed: {failed.error}", variants=[self._baseline]
                )
            for name in heat:
                own = [each for each in trials if each.variant == name]
                costs[places[name]] = self._cost(name, own, reference)
            context.observer.progress(executor.count, 0, context.clock.remaining())
        if not self._passes and self._study.soft_limit:
            self._soft_deadline = time.monotonic() + _SOFT_FACTOR * self._study.soft_limit
        self._passes += 1
        return costs

    def _cost(self, name: str, trials: Sequence[Trial], reference: Sequence[Trial]) -> float | None:
        """Return a candidate's median log cost over the baseline's in one heat, or record why it is out."""
        pairs = [pair for pair in zip(trials, reference, strict=True) if pair[0].kind == "trial"]
        if failure := self._failure(trials) or next(
            filter(None, (self._fault(*each) for each in pairs)), None
        ):
            self._failures[name] = failure
            return None
        gains = [self._log_cost(theirs) - self._log_cost(ours) for ours, theirs in pairs]
        self._gains[name] += gains
        return -statistics.median(gains)

    def _failure(self, trials: Iterable[Trial]) -> tuple[str, str] | None:
        """Return the status and the error of the first trial that failed, if any did."""
        if (failed := next((each for each in trials if each.status != "ok"), None)) is None:
            return None
        advice = ". If it is only slow, give it a longer timeout" if failed.status == "timeout" else ""
        return status_of_failure([failed.status]), f"{failed.error or failed.status}{advice}"

    def _fault(self, trial: Trial, reference: Trial) -> tuple[str, str] | None:
        """Return the status and the error of a command that succeeded, but did not do the baseline's job."""
        accepted = self._study.accepted
        if "answer" not in accepted and trial.output_sha256 != reference.output_sha256:
            return "wrong", "its output is not the baseline's"
        if "timing" not in accepted and _leaves_work(trial) and not _leaves_work(reference):
            return "unfair", "it left work running in the background, where it is not timed"
        return None

    def _log_cost(self, trial: Trial) -> float:
        """Return the logarithm of a trial's value, signed so that lower is better."""
        value = next(each for each in trial.values if each.metric == self._metric)
        if not value.value:
            raise OperationError(
                f"{self._metric} is 0 for {trial.variant}, and a ranking goes by ratios. Remove [rank] to "
                "compare each variant's count with the baseline's."
            )
        return math.log(value.value * SECONDS_PER.get(value.unit, 1)) * (1 if value.better == "lower" else -1)

    def drop_unfair(self) -> bool:
        """Drop the candidates that have failed a fairness check, and return whether a finalist was one."""
        context, before = self._context, self.finalists
        advice = Advice.of(context.campaign, context.info)
        for each in unaccepted_failures(context.notes.fairness, self._study.accepted):
            if each.variant != self._baseline:
                failure = (status_of_check(each.check), fairness.sentence(each, advice))
                self._failures.setdefault(each.variant, failure)
        return self.finalists != before

    def drop_failed(self, error: OperationError) -> bool:
        """Drop the finalists that ended a rehearsal with this error, and return whether there were any."""
        names = [name for name in self.finalists if name in error.variants]
        trials = read_trials(self._context.folder / documents.SAMPLES) if names else []
        for name in names:
            failure = self._failure(each for each in trials if each.variant == name)
            self._failures[name] = failure or ("crashed", str(error))
        return bool(names)

    def _running(self) -> list[tuple[str, str]]:
        """Return the name and the fate of each candidate that worked, best first."""
        standings = ((self._names[each.candidate], each.fate) for each in self._result.standings)
        return [(name, fate) for name, fate in standings if name not in self._failures and fate != "untried"]

    @property
    def finalists(self) -> list[str]:
        """The candidates to measure afresh: the first few, and as many as fit of those that tie."""
        return choose_finalists(self._running(), self._most_finalists)

    @property
    def timeout(self) -> float:
        """The seconds that one trial of a finalist may take."""
        return self._timeout(self.finalists)

    def record(self) -> documents.Race:
        """Return what became of every candidate, best first, with the baseline in its place."""
        finalists, entrants = self.finalists, []
        for name, fate in self._running():
            speedup, low, high = signed_rank_interval(np.array(self._gains[name]), _MISS_RATE).ratios()
            outcome = "finalist" if name in finalists else "slower" if fate == "slower" else "close"
            entrants.append(Entrant(name, outcome, speedup, low, high))
        baseline = Entrant(self._baseline, "finalist", 1.0)
        entrants.insert(sum((each.speedup or 0) > 1 for each in entrants), baseline)
        known = {each.name for each in entrants}
        for name in (each for each in self._names if each not in known):
            entrants.append(Entrant(name, self._failures[name][0] if name in self._failures else "untried"))
        errors = {name: error for name, (_, error) in self._failures.items()}
        return documents.Race(entrants=entrants, errors=errors, timeout=self.timeout)


def _leaves_work(trial: Trial) -> bool:
    """Whether a command's children had to be killed, or outlived it by more than its own time."""
    return bool(trial.leftovers) or (trial.lingered or 0) > (trial.wall or math.inf)
