"""Hold a backfill's series while they grow, and decide where their points call for a closer look."""

import itertools
import math
import statistics
from collections.abc import Collection, Iterator
from typing import NamedTuple

from benchseal.backfill.records import Backfill, BackfilledSeries, BackfilledStep, Ratio
from benchseal.bisect.records import MeasuredChange, RunOutcome
from benchseal.bisect.run_results import INTERVAL_WIDTH_IN_ERRORS
from benchseal.bisect.template import variant_name
from benchseal.core.study import CaseId, case_id
from benchseal.schemas.result import Comparison

_DOUBT = 2  # standard errors by which the difference between two points may be off
_SOUGHT = 2  # margins: two points must rule out a step of this size, or their commits are compared directly


class Suspect(NamedTuple):
    """Two neighbouring points of a series, between which there may be a step."""

    first: str
    last: str
    series: BackfilledSeries
    certain: float  # how far apart they surely are, as a logarithm. Below 0 it may all be noise


def as_ratio(change: Comparison | MeasuredChange, series: BackfilledSeries) -> dict[str, float | None]:
    """Turn a speedup and its interval into the keys of a `Ratio`."""
    if series.better == "higher":
        return {"ratio": change.speedup, "low": change.low, "high": change.high}
    speedups = {"ratio": change.speedup, "low": change.high, "high": change.low}
    return {key: speedup and 1 / speedup for key, speedup in speedups.items()}


class SeriesTable:
    """The series of one backfill, by case and metric."""

    def __init__(self, backfill: Backfill) -> None:
        self._place_of = backfill.places()
        self._series: dict[tuple[CaseId, str], BackfilledSeries] = {}
        for each in backfill.series:
            self._put(each)

    def __iter__(self) -> Iterator[BackfilledSeries]:
        return iter(self._series.values())

    def _put(self, series: BackfilledSeries, **changes: object) -> None:
        self._series[case_id(series.case), series.metric] = series.model_copy(update=changes)

    def of(self, row: Comparison) -> BackfilledSeries | None:
        """Return the series of a comparison's case and metric, if there is one."""
        return self._series.get((case_id(row.case), row.metric))

    def measured(self) -> set[str]:
        """Return the commits that have a point in any series."""
        return {point.commit for series in self for point in series.points}

    def add_points(self, outcome: RunOutcome) -> None:
        """Add the commits that a run compared with the reference, which is its baseline."""
        commit_of = {variant_name(each): each for each in outcome.order.commits}
        figures = {(case_id(each.case), each.metric): each for each in outcome.baseline_figures}
        for row in (each for each in outcome.rows if each.speedup):
            figure = figures.get((case_id(row.case), row.metric))
            same_case = [each for each in self if each.case == row.case]
            reference = Ratio(
                commit=commit_of[row.baseline], ratio=1, low=1, high=1, run_id=outcome.run_id or ""
            )
            series = self.of(row) or BackfilledSeries(
                **row.model_dump(include={"case", "metric", "unit"}),
                better=figure.better if figure else "lower",
                reference_value=None,
                points=[
                    reference,
                    *(point for each in same_case[:1] for point in each.points if point.unchanged),
                ],
            )
            values = filter(None, (series.reference_value, figure.median if figure else None))
            self._put(
                series, reference_value=(min if series.better == "lower" else max)(values, default=None)
            )
            keys = {"commit": commit_of[row.variant], "unchanged": row.reason_code == "unchanged"}
            point = Ratio.model_validate({**keys, **as_ratio(row, series), "run_id": outcome.run_id})
            # An unchanged benchmark has one row, which holds for all its metrics.
            for each in list(self):
                if each.case == row.case and (point.unchanged or each.metric == row.metric):
                    points = sorted([*each.points, point], key=lambda it: self._place_of[it.commit])
                    self._put(each, points=points)

    def add_step(self, row: Comparison, step: BackfilledStep) -> bool:
        """Add a step to a comparison's series in place of any wider one, unless an end has no point."""
        series, place_of = self.of(row), self._place_of
        if not series or not {step.parent, step.commit} <= {each.commit for each in series.points}:
            return False
        others = [
            each
            for each in series.steps
            if not place_of[each.parent] < place_of[step.commit] <= place_of[each.commit]
        ]
        self._put(series, steps=sorted([*others, step], key=lambda each: place_of[each.commit]))
        return True

    def suspects(self, margin: float, searched: Collection[tuple[str, str]]) -> list[Suspect]:
        """Return the suspects in the stretch that most surely changed, among those not yet `searched`."""
        least, found = max(math.log1p(margin), 1e-3), []
        for series in self:
            named = {(each.parent, each.commit) for each in series.steps}
            for old, new in itertools.pairwise(series.points):
                ends, distance = (old.commit, new.commit), _distance(old, new)
                doubt = _DOUBT * math.hypot(_error(old, least), _error(new, least))
                may_differ = distance > least or distance + doubt > _SOUGHT * least
                if may_differ and ends not in searched and ends not in named:
                    found.append(Suspect(*ends, series, distance - doubt))
        found.sort(key=lambda each: -each.certain)
        return [each for each in found if (each.first, each.last) == (found[0].first, found[0].last)]


def usual_distance(series: BackfilledSeries, apart_from: str) -> float:
    """Return the median distance between neighbouring points, without the pair that ends at `apart_from`."""
    pairs = itertools.pairwise(series.points)
    return statistics.median([_distance(old, new) for old, new in pairs if new.commit != apart_from] or [0])


def _distance(old: Ratio, new: Ratio) -> float:
    return abs(math.log(new.ratio / old.ratio))


def _error(point: Ratio, unknown: float) -> float:
    """Return the standard error of a point's logarithm."""
    return (
        math.log(point.high / point.low) / INTERVAL_WIDTH_IN_ERRORS if point.low and point.high else unknown
    )
