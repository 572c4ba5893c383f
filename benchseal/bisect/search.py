"""The search of one line of commits: its ends, its probes and confirmations, and the branches of a merge."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from benchseal.bisect import messages, run_results
from benchseal.bisect.posterior import CommitCost
from benchseal.bisect.records import Change, Culprit, Obstacle, Order, Point, Question, Range, Role, Taken
from benchseal.bisect.run_cache import RunCache
from benchseal.bisect.run_results import OutOfBudgetError
from benchseal.bisect.strategy import Answer, Request, Search, Span
from benchseal.config.from_commands import SOFT_LIMIT
from benchseal.config.model import Measure
from benchseal.core.plan import FEWEST_LAYOUTS
from benchseal.revisions import ancestry
from benchseal.revisions.git import Repository

PATIENCE = 4  # times the timeout, before a commit is said to be slow for meeting it
_HUNG, _HUNG_SECONDS = 20, 10  # without a timeout: this many times the ends' slowest trial, and so much more
_LONGER = 4  # times the usual soft limit, for a second comparison of one pair


@dataclass
class Findings:
    culprits: list[Culprit] = field(default_factory=list)
    range: Range | None = None
    points: list[Point] = field(default_factory=list)


class CommitSearch:
    def __init__(self, lab: RunCache, repository: Repository, question: Question) -> None:
        self._lab, self._repository, self.question = lab, repository, question
        self._measure = Measure.model_validate(lab.template.measure)
        self._timeout = self._measure.timeout
        self._light: dict[str, bool | int | float] = {}  # what a probe can spare
        self._compared: dict[tuple[str, ...], Taken] = {}  # each pair's newest confirmation
        self.out_of_budget = False

    def _take(self, role: Role, commits: Sequence[str], **measure: bool | int | float | None) -> Taken:
        given = {"timeout": self._timeout} | measure
        order = Order(
            role=role,
            commits=list(commits),
            question=self.question,
            measure={key: value for key, value in given.items() if value is not None},
        )
        taken = self._lab.take(order)
        self._lab.observer.note(messages.of_run(taken))
        return taken

    def _compare(self, role: Role, pair: Sequence[str], earlier: Taken | None, *, patient: bool) -> Taken:
        """After an `earlier` one that was too close to call, it has more time."""
        longer = earlier and earlier.comparisons and not (self._measure.blocks or self._measure.precision)
        return self._take(
            role,
            pair,
            timeout=self._timeout and self._timeout * (PATIENCE if patient else 1),
            soft_limit=round(max(_LONGER * SOFT_LIMIT, 2 * earlier.seconds)) if earlier and longer else None,
        )

    def ends(self, first: str, last: str) -> tuple[Taken, int]:
        """Their comparison, and 1 for a loss, -1 for a gain or else 0. It settles the question too."""
        pair = (first, last)
        taken = self._compare("ends", pair, None, patient=False)
        if taken.timed_out and not taken.faults:
            taken = self._compare("ends", pair, None, patient=True)
            if not taken.timed_out and self._timeout:
                self._timeout *= PATIENCE
        row = taken.comparisons.get(last)
        if row and row.verdict == "inconclusive" and not self._sign(taken) and not self._measure.blocks:
            taken = self._compare("ends", pair, taken, patient=False)
            row = taken.comparisons.get(last)
        if row:
            self.question = Question(case=row.case, metric=row.metric)
            self._light = {"layouts": FEWEST_LAYOUTS if row.layouts else 0}
            self._light |= {"lockstep": False} if row.mode == "solo" else {}
        elif taken.timed_out:
            case = self.question.case | next(iter(taken.timed_out.values()))
            self.question = Question(case=case, metric=self.question.metric or taken.first_metric)
        if self._timeout is None and taken.longest:
            self._timeout = float(math.ceil(_HUNG * max(taken.longest.values()) + _HUNG_SECONDS))
        return taken, self._sign(taken)

    def _sign(self, taken: Taken) -> int:
        last = taken.order.commits[1]
        if row := taken.comparisons.get(last):
            return (
                run_results.leaning(row, self._measure.margin)
                if taken.order.role == "ends"
                else run_results.sign(row)
            )
        return 0 if (bound := _bound(taken)) is None else 1 if bound < 1 else -1

    def search(self, line: Sequence[str], ends: Taken) -> Findings:
        """`ends` has shown that the first and last of `line` differ."""
        place_of, last = {commit: place for place, commit in enumerate(line)}, len(line) - 1
        levels = run_results.levels(ends, place_of)
        levels = levels or CommitCost((0, last), [(0, -math.log(_bound(ends) or 1))] * 2, 1)
        slow = {place_of[each] for each in ends.timed_out if not ends.comparisons}
        search = Search(last, levels, self._measure.margin, layout_luck=ends.layout_luck, timed_out=slow)
        try:
            while request := search.next():
                self._lab.observer.note(messages.of_belief(search, line, self._lab.spent))
                search.record(request, self._answer(request, line, place_of, search))
        except OutOfBudgetError:
            self.out_of_budget = True
        return self._findings(line, search)

    def _findings(self, line: Sequence[str], search: Search) -> Findings:
        found, ranges = Findings(), []
        found.points = [
            Point(commit=line[place], place=place, cost=math.exp(level))
            for place, level in search.belief.levels.items()
            if place not in search.timed_out
        ]
        if span := search.suspects():
            ranges.append(self.range(line, span, "budget" if self.out_of_budget else search.obstacle()))
        for span in sorted(each for each in search.steps if each[1] - each[0] == 1):
            inner = self._behind(line[span[0]], line[span[1]], search.sign)
            found.culprits += inner.culprits
            ranges += [inner.range.model_copy(update={"places": span})] if inner.range else []
        if ranges[1:]:
            places = [place for each in ranges for place in each.places]
            ranges = [self.range(line, (min(places), max(places)), ranges[0].reason_code)]
        found.range = ranges[0] if ranges else None
        return found

    def _answer(
        self, request: Request, line: Sequence[str], place_of: dict[str, int], search: Search
    ) -> Answer:
        commits, sign = tuple(line[place] for place in request.places), 0
        if request.blocks:
            step = self._measure.blocks_per_start
            blocks = step * max(3, math.ceil(request.blocks / step))
            taken = self._take("probe", commits, blocks=blocks, **self._light)
        else:
            patient = not search.timed_out.isdisjoint(request.places)
            taken = self._compare("confirmation", commits, self._compared.get(commits), patient=patient)
            self._compared[commits] = taken
            sign = self._sign(taken) if patient or taken.comparisons else 0  # one timeout may be a stall
        return Answer(
            run_results.levels(taken, place_of),
            sign,
            [place_of[each.commit] for each in taken.faults],
            [place_of[each] for each in taken.timed_out if each not in taken.comparisons],
            taken.layout_luck,
        )

    def range(self, line: Sequence[str], span: Span, code: Obstacle) -> Range:
        good, bad = line[span[0]], line[span[1]]
        commits = ancestry.between(self._repository, good, bad)
        return Range(
            good=good,
            bad=bad,
            commits=commits,
            places=span,
            reason_code=code,
            reason=messages.OBSTACLES[code],
        )

    def _branches(self, parent: str, commit: str) -> Iterator[list[str]]:
        """The line of each branch that a merge brought in."""
        for other in ancestry.parents(self._repository, commit):
            if (base := ancestry.fork(self._repository, parent, other)) and base != other:
                yield ancestry.line(self._repository, base, other)

    def _behind(self, parent: str, commit: str, sign: int) -> Findings:
        """A confirmed step is its commit's, unless that merges a branch which has the change by itself."""
        found = Findings()
        for branch in self._branches(parent, commit):
            self._lab.observer.note(messages.of_merge(commit, branch))
            inner = self._in_branch(branch, sign)
            if isinstance(inner, str):
                return Findings(found.culprits, self.range((parent, commit), (0, 1), inner))
            found.culprits += [each.model_copy(update={"merged_by": commit}) for each in inner.culprits]
            if inner.range and found.range:
                return Findings(found.culprits, self.range((parent, commit), (0, 1), inner.range.reason_code))
            found.range = found.range or inner.range
        if not (found.culprits or found.range):
            taken, title = self._compared[parent, commit], ancestry.title(self._repository, commit)
            found.culprits = [
                Culprit(
                    **dict(change(taken)),
                    commit=commit,
                    title=title,
                    parent=parent,
                    explanations=taken.explanations,
                )
            ]
        return found

    def _in_branch(self, branch: Sequence[str], sign: int) -> Findings | Obstacle:
        """Nothing, if the branch is surely innocent."""
        try:
            ends, own = self.ends(branch[0], branch[-1])
        except OutOfBudgetError:
            self.out_of_budget = True
            return "budget"
        if own == sign:
            return self.search(branch, ends)
        if own or any(row.verdict == "equivalent" for row in ends.comparisons.values()):
            return Findings()
        return "noise" if ends.comparisons else "skipped"


def _bound(taken: Taken) -> float | None:
    """On the speedup, where one of two commits timed out and the other was nowhere near doing so."""
    first, last = taken.order.commits
    if len(taken.timed_out) != 1 or taken.faults or "timeout" not in taken.order.measure:
        return None
    quick = first if last in taken.timed_out else last
    share = taken.longest.get(quick, math.inf) / taken.order.measure["timeout"]
    return None if share > 0.5 else share if quick == first else 1 / share


def change(taken: Taken) -> Change:
    """Of a run that compared two commits."""
    assert taken.run_id
    assert taken.path
    if row := taken.comparisons.get(taken.order.commits[1]):
        return Change(speedup=row.speedup, low=row.low, high=row.high, run_id=taken.run_id, path=taken.path)
    bound = _bound(taken) or 1
    return Change(
        speedup=None,
        low=bound if bound > 1 else None,
        high=bound if bound < 1 else None,
        run_id=taken.run_id,
        path=taken.path,
        timed_out=next(iter(taken.timed_out), None),
    )
