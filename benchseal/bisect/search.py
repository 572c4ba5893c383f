"""Search a line of commits with real runs: compare its ends, probe, confirm, and follow merges."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchseal.bisect import messages, run_results
from benchseal.bisect.posterior import MeasuredCosts
from benchseal.bisect.records import (
    CommitPoint,
    CommitRange,
    Culprit,
    MeasuredChange,
    Obstacle,
    Question,
    Role,
    RunOutcome,
    RunRequest,
)
from benchseal.bisect.run_cache import RunCache
from benchseal.bisect.run_results import OutOfBudgetError
from benchseal.bisect.strategy import Observation, PlannedRun, Span, Strategy
from benchseal.config.from_commands import SOFT_LIMIT
from benchseal.config.tables import Measure
from benchseal.core.plan import FEWEST_LAYOUTS
from benchseal.revisions import ancestry
from benchseal.revisions.git import Repository

_RETRY_TIMEOUT_FACTOR = 4  # a commit counts as slow only if it also exceeds this many times the timeout
# The default timeout is this many times the ends' slowest trial, plus these seconds.
_DEFAULT_TIMEOUT_FACTOR, _DEFAULT_TIMEOUT_SECONDS = 20, 10
_RETRY_SOFT_LIMIT_FACTOR = 4  # times the usual soft limit, for a second comparison of one pair


@dataclass
class Findings:
    """The culprits of a search, the range that holds any other change, and the commits measured."""

    culprits: list[Culprit] = field(default_factory=list)
    range: CommitRange | None = None
    points: list[CommitPoint] = field(default_factory=list)


class CommitSearch:
    """Turns the requests of a `Strategy` into runs, and its conclusions into commits."""

    def __init__(
        self, cache: RunCache, repository: Repository, question: Question, benchmarks: Sequence[str] = ()
    ) -> None:
        self._benchmarks = list(benchmarks)
        self._cache, self._repository, self.question = cache, repository, question
        self._measure = Measure.model_validate(cache.template.measure)
        self._timeout = self._measure.timeout
        self._probe_settings: dict[str, bool | int | float] = {}  # settings that make a probe cheaper
        self._compared: dict[tuple[str, ...], RunOutcome] = {}  # each pair's newest confirmation
        self.out_of_budget = False

    def _run(self, role: Role, commits: Sequence[str], **measure: bool | int | float | None) -> RunOutcome:
        given = {"timeout": self._timeout} | measure
        request = RunRequest(
            role=role,
            commits=list(commits),
            question=self.question,
            measure={key: value for key, value in given.items() if value is not None},
            benchmarks=self._benchmarks,
        )
        outcome = self._cache.get(request)
        self._cache.observer.note(messages.describe_run(outcome))
        return outcome

    def _compare(
        self, role: Role, pair: Sequence[str], earlier: RunOutcome | None, *, longer_timeout: bool
    ) -> RunOutcome:
        """Compare two commits until there is a verdict.

        It gets more time after an `earlier` comparison that was too close to call.
        """
        soft_limit = None
        if earlier and earlier.comparisons and not (self._measure.blocks or self._measure.precision):
            soft_limit = round(max(_RETRY_SOFT_LIMIT_FACTOR * SOFT_LIMIT, 2 * earlier.seconds))
        return self._run(
            role,
            pair,
            timeout=self._timeout and self._timeout * (_RETRY_TIMEOUT_FACTOR if longer_timeout else 1),
            soft_limit=soft_limit,
        )

    def compare_ends(self, first: str, last: str, *, retry: bool = True) -> tuple[RunOutcome, int]:
        """Compare the two ends. Return the outcome, and 1 for a loss, -1 for a gain or else 0.

        This also fixes the question's case and metric, and the timeout of later runs. With `retry`, ends that
        are too close to call get a second, longer run.
        """
        pair = (first, last)
        outcome = self._compare("ends", pair, None, longer_timeout=False)
        if outcome.timed_out and not outcome.faults:
            outcome = self._compare("ends", pair, None, longer_timeout=True)
            if not outcome.timed_out and self._timeout:
                self._timeout *= _RETRY_TIMEOUT_FACTOR
        row = outcome.comparisons.get(last)
        is_open = row and row.verdict == "inconclusive" and not self._sign(outcome)
        if is_open and retry and not self._measure.blocks:
            outcome = self._compare("ends", pair, outcome, longer_timeout=False)
            row = outcome.comparisons.get(last)
        if row:
            self.question = Question(case=row.case, metric=row.metric)
            self._probe_settings = {"layouts": FEWEST_LAYOUTS if row.layouts else 0}
            if row.mode == "solo":
                self._probe_settings["lockstep"] = False
        elif outcome.timed_out:
            case = self.question.case | next(iter(outcome.timed_out.values()))
            self.question = Question(case=case, metric=self.question.metric or outcome.first_metric)
        self._timeout = self._timeout or default_timeout(outcome)
        return outcome, self._sign(outcome)

    def _sign(self, outcome: RunOutcome) -> int:
        last = outcome.order.commits[1]
        if row := outcome.comparisons.get(last):
            return (
                run_results.likely_sign(row, self._measure.margin)
                if outcome.order.role == "ends"
                else run_results.sign(row)
            )
        if (bound := _timeout_bound(outcome)) is None:
            return 0
        return 1 if bound < 1 else -1

    def find_culprits(self, line: Sequence[str], ends: RunOutcome) -> Findings:
        """Find the steps along `line`, whose first and last commit `ends` has shown to differ."""
        place_of, last = {commit: place for place, commit in enumerate(line)}, len(line) - 1
        levels = run_results.measured_costs(ends, place_of)
        levels = levels or MeasuredCosts((0, last), [(0, -math.log(_timeout_bound(ends) or 1))] * 2, 1)
        slow = {place_of[each] for each in ends.timed_out if not ends.comparisons}
        strategy = Strategy(
            last,
            levels,
            self._measure.margin,
            layout_luck=ends.layout_luck,
            timed_out=slow,
            only_pairs=self._cache.template.is_suite,
        )
        try:
            while planned := strategy.next():
                self._cache.observer.note(messages.describe_suspects(strategy, line, self._cache.spent))
                strategy.record(planned, self._observe(planned, line, place_of, strategy))
        except OutOfBudgetError:
            self.out_of_budget = True
        return self._findings(line, strategy)

    def _findings(self, line: Sequence[str], strategy: Strategy) -> Findings:
        found, ranges = Findings(), []
        found.points = [
            CommitPoint(commit=line[place], place=place, cost=math.exp(level))
            for place, level in strategy.posterior.levels.items()
            if place not in strategy.timed_out
        ]
        if span := strategy.suspects():
            ranges.append(
                self.commit_range(line, span, "budget" if self.out_of_budget else strategy.obstacle())
            )
        for span in sorted(each for each in strategy.steps if each[1] - each[0] == 1):
            inner = self._attribute_step(line[span[0]], line[span[1]], strategy.sign)
            found.culprits += inner.culprits
            if inner.range:
                ranges.append(inner.range.model_copy(update={"places": span}))
        if len(ranges) > 1:
            places = [place for each in ranges for place in each.places]
            ranges = [self.commit_range(line, (min(places), max(places)), ranges[0].reason_code)]
        found.range = ranges[0] if ranges else None
        return found

    def _observe(
        self, planned: PlannedRun, line: Sequence[str], place_of: dict[str, int], strategy: Strategy
    ) -> Observation:
        """Run what the strategy asked for, and report it in terms of places."""
        commits, sign = tuple(line[place] for place in planned.places), 0
        if planned.blocks:
            per_start = self._measure.blocks_per_start
            blocks = per_start * max(3, math.ceil(planned.blocks / per_start))
            outcome = self._run("probe", commits, blocks=blocks, **self._probe_settings)
        else:
            longer_timeout = not strategy.timed_out.isdisjoint(planned.places)
            outcome = self._compare(
                "confirmation", commits, self._compared.get(commits), longer_timeout=longer_timeout
            )
            self._compared[commits] = outcome
            if longer_timeout or outcome.comparisons:  # one timeout may be a stall
                sign = self._sign(outcome)
        return Observation(
            run_results.measured_costs(outcome, place_of),
            sign,
            [place_of[each.commit] for each in outcome.faults],
            [place_of[each] for each in outcome.timed_out if each not in outcome.comparisons],
            outcome.layout_luck,
        )

    def commit_range(self, line: Sequence[str], span: Span, code: Obstacle) -> CommitRange:
        """Return the range of commits that a span of `line` covers."""
        good, bad = line[span[0]], line[span[1]]
        commits = ancestry.commits_between(self._repository, good, bad)
        return CommitRange(
            good=good,
            bad=bad,
            commits=commits,
            places=span,
            reason_code=code,
            reason=messages.OBSTACLES[code],
        )

    def _branches(self, parent: str, commit: str) -> Iterator[list[str]]:
        """Yield the line of each branch that a merge brought in."""
        for other in ancestry.parents(self._repository, commit):
            if (base := ancestry.merge_base(self._repository, parent, other)) and base != other:
                yield ancestry.commit_chain(self._repository, base, other)

    def _attribute_step(self, parent: str, commit: str, sign: int) -> Findings:
        """Blame a confirmed step on its commit, or on a merged branch that has the change by itself."""
        found = Findings()
        for branch in self._branches(parent, commit):
            self._cache.observer.note(messages.describe_merge(commit, branch))
            inner = self._search_branch(branch, sign)
            if isinstance(inner, str):
                return Findings(found.culprits, self.commit_range((parent, commit), (0, 1), inner))
            found.culprits += [each.model_copy(update={"merged_by": commit}) for each in inner.culprits]
            if inner.range and found.range:
                return Findings(
                    found.culprits, self.commit_range((parent, commit), (0, 1), inner.range.reason_code)
                )
            found.range = found.range or inner.range
        if not (found.culprits or found.range):
            outcome, title = self._compared[parent, commit], ancestry.commit_subject(self._repository, commit)
            found.culprits = [
                Culprit(
                    **dict(measured_change(outcome)),
                    commit=commit,
                    title=title,
                    parent=parent,
                    explanations=outcome.explanations,
                    fairness=outcome.fairness,
                )
            ]
        return found

    def _search_branch(self, branch: Sequence[str], sign: int) -> Findings | Obstacle:
        """Search a merged branch, or return what prevents that.

        The findings are empty if the branch surely does not hold the change.
        """
        try:
            ends, own = self.compare_ends(branch[0], branch[-1])
        except OutOfBudgetError:
            self.out_of_budget = True
            return "budget"
        if own == sign:
            return self.find_culprits(branch, ends)
        if own or any(row.verdict == "equivalent" for row in ends.comparisons.values()):
            return Findings()
        return "noise" if ends.comparisons else "skipped"


def default_timeout(outcome: RunOutcome) -> float | None:
    """Return a timeout far beyond a run's slowest trial, or None if no trial succeeded."""
    if not outcome.longest:
        return None
    return float(
        math.ceil(_DEFAULT_TIMEOUT_FACTOR * max(outcome.longest.values()) + _DEFAULT_TIMEOUT_SECONDS)
    )


def _timeout_bound(outcome: RunOutcome) -> float | None:
    """Return a bound on the speedup, if one of two commits timed out and the other was nowhere near it."""
    first, last = outcome.order.commits
    if len(outcome.timed_out) != 1 or outcome.faults or "timeout" not in outcome.order.measure:
        return None
    quick = first if last in outcome.timed_out else last
    share = outcome.longest.get(quick, math.inf) / outcome.order.measure["timeout"]
    if share > 0.5:
        return None
    return share if quick == first else 1 / share


def measured_change(outcome: RunOutcome) -> MeasuredChange:
    """Return the change that a run of two commits showed."""
    assert outcome.run_id
    assert outcome.path
    if row := outcome.comparisons.get(outcome.order.commits[1]):
        return MeasuredChange(
            speedup=row.speedup, low=row.low, high=row.high, run_id=outcome.run_id, path=outcome.path
        )
    bound = _timeout_bound(outcome) or 1
    return MeasuredChange(
        speedup=None,
        low=bound if bound > 1 else None,
        high=bound if bound < 1 else None,
        run_id=outcome.run_id,
        path=outcome.path,
        timed_out=next(iter(outcome.timed_out), None),
    )
