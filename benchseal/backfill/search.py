"""Measure commits beside the reference, and then look closer wherever two neighbouring points differ.

Points only ever raise a suspicion. A step is named when its own two commits, measured afresh side by side,
bear out what an earlier run showed. The closer look is a bisection.
"""

import math
from collections.abc import Callable, Sequence

from benchseal.attempt.observer import Observer
from benchseal.backfill.points import SeriesTable, Suspect, as_ratio, usual_distance
from benchseal.backfill.records import Backfill, BackfilledStep, Stretch, StretchOutcome
from benchseal.bisect import run_results
from benchseal.bisect.records import Culprit, Question, RunOutcome, RunRequest, SkippedCommit
from benchseal.bisect.run_cache import RunCache
from benchseal.bisect.run_results import OutOfBudgetError
from benchseal.bisect.search import CommitSearch, default_timeout
from benchseal.bisect.template import variant_name as short
from benchseal.config.from_commands import SOFT_LIMIT
from benchseal.config.tables import Measure
from benchseal.core.fairness import UNFAIR
from benchseal.core.study import BENCHMARK
from benchseal.errors import OperationError, UnfairError
from benchseal.revisions.git import Repository
from benchseal.schemas.result import Comparison
from benchseal.text import count

_COMMITS_PER_RUN = 4  # besides the reference
_FINEST_PRECISION = 0.005
_MOST_FALSE_STARTS = 5  # references that fail, or unfair runs, before the fault is taken to be the campaign's
# Where code layout cannot be varied, a step must be this many times the usual distance between points.
_BEYOND_LAYOUT = 4


class BackfillSearch:
    """Grows a backfill, and hands it to `save` whenever it has learned something."""

    def __init__(
        self,
        backfill: Backfill,
        cache: RunCache,
        repository: Repository,
        observer: Observer,
        save: Callable[[Backfill], Backfill],
    ) -> None:
        self.backfill, self._table = backfill, SeriesTable(backfill)
        self._cache, self._repository, self._observer, self._save = cache, repository, observer, save
        self._line, self._place_of = [each.commit for each in backfill.commits], backfill.places()
        self._measure = Measure.model_validate(cache.template.measure)
        self._per_run = 1 if cache.template.is_suite else _COMMITS_PER_RUN

    def _update(self, **changes: object) -> None:
        self.backfill = self.backfill.model_copy(update=changes)

    def _checkpoint(self) -> None:
        """Store what the runs so far showed, after which the journal need not keep them."""
        runs = [*self.backfill.runs, *(each.run_id for each in self._cache.used if each.run_id)]
        self._update(series=list(self._table), runs=list(dict.fromkeys(runs)))
        self.backfill = self._save(self.backfill)
        self._cache.forget_runs()

    def tried(self) -> set[str]:
        """Return the commits that were measured or skipped."""
        return self._table.measured() | {each.commit for each in self.backfill.skipped}

    def run(self, first_pass: Sequence[str]) -> None:
        """Measure these commits, and then place every step. Raises OutOfBudgetError."""
        if not self.backfill.reference:
            self._choose_reference(first_pass)
        # Each run's commits are spread over the range, so that a stopped backfill already shows its shape.
        while left := [each for each in first_pass if each not in self.tried()]:
            self._observer.note(f"First pass: {count(len(left), 'commit')} to go")
            self._measure_points(_spread(left, self._per_run, self._table.measured(), self._place_of))
            self._checkpoint()
        while commit := self._next_to_edge():
            self._measure_points([commit])
            self._checkpoint()
        while suspects := self._table.suspects(self._measure.margin, self._searched()):
            first, last = suspects[0].first, suspects[0].last
            self._observer.note(f"Looking closer at {short(first)}..{short(last)}")
            try:
                outcome = self._look_closer(suspects)
            except UnfairError as error:
                self._observer.warn(str(error))
                outcome = "inconclusive"
            self._mark_searched(first, last, outcome)
            self._checkpoint()

    def _searched(self) -> set[tuple[str, str]]:
        return {(each.first, each.last) for each in self.backfill.searched}

    def _mark_searched(self, first: str, last: str, outcome: StretchOutcome) -> None:
        if (first, last) not in self._searched():
            self._update(searched=[*self.backfill.searched, Stretch(first=first, last=last, outcome=outcome)])

    def _choose_reference(self, commits: Sequence[str]) -> None:
        """Make the newest commit that works the reference. It is the likeliest to have every benchmark."""
        false_starts = 0
        while len(left := [each for each in commits if each not in self.tried()]) > 1:
            outcome = self._run_points([left[-1], left[-2]])
            if self._table.measured():
                self._update(reference=left[-1], timeout=self._measure.timeout or default_timeout(outcome))
                self._checkpoint()
                return
            false_starts += left[-1] in self.tried() or self.backfill.skipped[-1].reason_code == UNFAIR
            if false_starts == _MOST_FALSE_STARTS:
                break
        self._checkpoint()  # so that what the user mends is measured again
        fault = self.backfill.skipped[0]
        raise OperationError(
            f"No two commits could be compared. {short(fault.commit)} failed first: {fault.reason}\n"
            "Mend the command or the build, or choose a range that works."
        )

    def _measure_points(self, commits: Sequence[str]) -> None:
        """Measure commits beside the reference, until each has its points or is skipped."""
        reference = self.backfill.reference or ""
        while left := [each for each in commits if each not in self.tried()]:
            self._run_points([reference, *left[: self._per_run]])

    def _run_points(self, commits: Sequence[str]) -> RunOutcome:
        """Make one run against the first commit, and record its points, or else the commits that failed."""
        measure: dict[str, float] = {"timeout": self.backfill.timeout} if self.backfill.timeout else {}
        if not (self._measure.blocks or self._measure.precision):
            measure["precision"] = max(self._measure.margin, _FINEST_PRECISION)
            measure["soft_limit"] = self._measure.soft_limit or SOFT_LIMIT
        request = RunRequest(role="point", commits=list(commits), question=Question(), measure=measure)
        outcome = self._cache.get(request)
        self._table.add_points(outcome)
        faults = {each.commit: each for each in outcome.faults}
        for commit in outcome.timed_out:
            faults[commit] = SkippedCommit(commit=commit, reason_code="timeout", reason="It timed out.")
        if not (faults or self._table.measured().issuperset(commits)):
            reason = f"It gave no figure to compare. See: benchseal show {outcome.run_id}"
            faults = {
                each: SkippedCommit(commit=each, reason_code="missing", reason=reason) for each in commits[1:]
            }
        if fault := faults.get(self.backfill.reference or ""):
            self._checkpoint()
            raise OperationError(
                f"{short(fault.commit)}, which every commit is measured beside, now fails: {fault.reason}\n"
                "Mend that, and the same command goes on."
            )
        skipped = [each for each in faults.values() if each.commit not in self._table.measured()]
        for each in skipped:
            self._observer.note(f"Skipping {short(each.commit)} ({each.reason_code})")
        self._update(skipped=self.backfill.skipped + skipped)
        return outcome

    def _next_to_edge(self) -> str | None:
        """Return the commit halfway between the oldest or newest point and the skipped commit beyond it."""
        measured = [self._place_of[each] for each in self._table.measured()]
        tried = sorted(self._place_of[each] for each in self.tried())
        oldest, newest = tried.index(min(measured)), tried.index(max(measured))
        for pair in (tried[max(oldest - 1, 0) : oldest + 1], tried[newest : newest + 2]):
            if pair[-1] - pair[0] > 1:
                return self._line[sum(pair) // 2]
        return None

    def _look_closer(self, suspects: Sequence[Suspect]) -> StretchOutcome:
        """Compare a stretch's ends, and if they differ, bisect the series that changed most.

        That adds points. Any other step then lies in a shorter stretch, which gets its own look.
        """
        first, last = suspects[0].first, suspects[0].last
        line = self._line[self._place_of[first] : self._place_of[last] + 1]
        benchmarks = {str(each.series.case.get(BENCHMARK, "")) for each in suspects} - {""}
        search = CommitSearch(self._cache, self._repository, Question(), sorted(benchmarks))
        ends, sign = search.compare_ends(first, last, retry=suspects[0].certain > 0)
        row = ends.comparisons.get(last)
        if not (row and sign and (series := self._table.of(row))):
            return "equivalent" if row and row.verdict == "equivalent" else "inconclusive"
        if ends.layout_luck and abs(math.log(row.speedup or 1)) < _BEYOND_LAYOUT * usual_distance(
            series, last
        ):
            return "layout"
        if len(line) == 2:
            return self._confirm(first, last, ends, "confirmed")
        found = search.find_culprits(line, ends)
        if search.out_of_budget:
            raise OutOfBudgetError("The budget ran out during a closer look.")
        if sum(self._add_culprit(row, each, sign) for each in found.culprits):
            return "step"
        reason_code = found.range.reason_code if found.range else "skipped"
        if reason_code == "layout":
            return "layout"
        if found.range:
            narrowed = [line[place] for place in found.range.places]
            self._measure_points(narrowed)
            if self._table.measured().issuperset(narrowed):
                first, last = narrowed
        return self._confirm(first, last, ends, reason_code)

    def _add_culprit(self, row: Comparison, culprit: Culprit, sign: int) -> bool:
        """Give a bisection's culprit and its parent their points, and name the step between them."""
        commit = culprit.merged_by or culprit.commit
        parent = self._line[self._place_of[commit] - 1]
        self._measure_points([parent, commit])
        if not (culprit.speedup and (series := self._table.of(row))):  # one of the two timed out
            return False
        step = {
            **as_ratio(culprit, series),
            **culprit.model_dump(include={"run_id", "title"}),
            "commit": commit,
            "parent": parent,
            "culprit": culprit.commit,
            "direction": "regression" if sign > 0 else "improvement",
            "accepted": sorted({each.check for each in culprit.fairness if each.status == "accepted"}),
        }
        return self._table.add_step(row, BackfilledStep.model_validate(step))

    def _confirm(self, first: str, last: str, earlier: RunOutcome, reason_code: str) -> StretchOutcome:
        """Compare two commits afresh, and name a step in each series that moves as it did in `earlier`."""
        request = earlier.order.model_copy(update={"role": "confirmation", "commits": [first, last]})
        fresh = self._cache.get(request)
        outcome: StretchOutcome = "inconclusive"
        is_exact = self._place_of[last] - self._place_of[first] == 1
        for row in fresh.rows:
            sign, series = run_results.sign(row), self._table.of(row)
            before = [each for each in earlier.rows if (each.case, each.metric) == (row.case, row.metric)]
            if not (sign and row.speedup and series and before):
                continue
            step = {
                **as_ratio(row, series),
                "run_id": fresh.run_id,
                "title": self.backfill.commits[self._place_of[last]].title if is_exact else None,
                "commit": last,
                "parent": first,
                "culprit": last if is_exact else None,
                "direction": "regression" if sign > 0 else "improvement",
                "reason_code": "confirmed" if is_exact else reason_code,
                "accepted": sorted({each.check for each in fresh.fairness if each.status == "accepted"}),
            }
            is_named = any((each.parent, each.commit) == (first, last) for each in series.steps)
            if is_named or (
                sign == run_results.likely_sign(before[0], self._measure.margin)
                and self._table.add_step(row, BackfilledStep.model_validate(step))
            ):
                outcome = "step"
        self._mark_searched(first, last, outcome)
        return outcome


def _spread(left: Sequence[str], size: int, measured: set[str], place_of: dict[str, int]) -> list[str]:
    """Choose `size` commits, each as far as can be from those that are measured or chosen."""
    distance = {each: min(abs(place_of[each] - place_of[other]) for other in measured) for each in left}
    chosen: list[str] = []
    while distance and len(chosen) < size:
        chosen.append(far := max(distance, key=distance.__getitem__))
        del distance[far]
        distance = {each: min(gap, abs(place_of[each] - place_of[far])) for each, gap in distance.items()}
    return chosen
