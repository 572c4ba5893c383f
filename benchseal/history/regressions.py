"""Decide which of a series' regressions still stand, and which are mended or accepted."""

import itertools
import math
import statistics
from collections.abc import Iterator, Sequence

from benchseal.history.change_points import LEAST_NIGHTS
from benchseal.history.records import AcceptedStep, Point, Regression, Step, Trend
from benchseal.history.series import series_key

_MEDIAN_JUMP = 0.954  # between two figures, in standard deviations of one
_MEDIAN_ERROR = 1.253  # of the median of n figures, in standard deviations over the root of n
_DEVIATIONS = 2
_RUNS_BEFORE = 60  # the most that the level before a step rests on


def find_regressions(
    series: Trend, margin: float, accepted: Sequence[AcceptedStep], cleared: Sequence[Step]
) -> Iterator[Regression]:
    """Yield each regression of a series with its status, oldest first.

    `cleared` are the steps that their commits did not show. They count only if they were confirmed later.
    """
    for step in series.steps:
        if step.direction != "regression":
            continue
        if not step.confirmed_by and any(is_same_step(series, step, each) for each in cleared):
            continue
        level = _OldLevel(series, step, margin)
        acceptance = next(
            (each.acceptance for each in accepted if is_same_step(series, step, each.step)), None
        )
        still = "accepted" if acceptance else "standing" if step.confirmed_by else "unconfirmed"
        since = level.points(series.ends(step)[1])
        # Older figures than the last step's are of another level.
        recent = level.points(max(series.ends(each)[1] for each in series.steps)) or since
        yield Regression(
            step=step,
            status="mended" if level.is_undone() or level.is_regained() else still,
            now=statistics.median(point.value for point in recent[-LEAST_NIGHTS:]),
            measured_at=since[-1].created_at,
            runs_back=len(list(itertools.takewhile(level.holds, (point.value for point in since[::-1])))),
            title=next((point.title for point in series.points if [point.commit] == step.culprits), None),
            acceptance=acceptance,
        )


def is_same_step(series: Trend, step: Step, earlier: Step) -> bool:
    """Whether a step is one that was recorded earlier. Its estimated place moves as figures are added."""
    if earlier.direction != step.direction or series_key(earlier.subject) != series_key(step.subject):
        return False
    if step.confirmed_by and step.confirmed_by == earlier.confirmed_by and not step.backfill:
        return True
    if earlier.backfill:
        names, ends = (
            [(point.commit or "")[:12] for point in series.points],
            str(earlier.commit_range).split(".."),
        )
    else:
        names, ends = [point.run_id for point in series.points], [earlier.last_old_run, earlier.first_new_run]
    if not set(ends) <= set(names):
        return False
    old, new = series.ends(step)
    return names.index(ends[0]) < new and old < names.index(ends[1])


class _OldLevel:
    """The level before a regression, and the tests of whether the series has come back to it."""

    def __init__(self, series: Trend, step: Step, margin: float) -> None:
        self._series, self._step, self._margin = series, step, margin
        self._later = [each for each in series.steps if series.ends(each) > series.ends(step)]
        before = [point.value for point in self.points(0, series.ends(step)[0] + 1)][-_RUNS_BEFORE:]
        jumps = [abs(late - early) for early, late in itertools.pairwise(before)]
        self._noise = statistics.median(jumps) / _MEDIAN_JUMP if len(before) >= LEAST_NIGHTS else 0
        self._runs_before = max(len(before), 1)

    def points(self, start: int, stop: int | None = None) -> list[Point]:
        """Return those of a stretch's points that can be compared with the step's levels."""
        mixes = bool(self._step.backfill) and not self._series.has_gap
        return [
            point
            for point in self._series.points[start:stop]
            if not point.rerun and (mixes or bool(point.backfill) == bool(self._step.backfill))
        ]

    def _is_within(self, value: float, error: float) -> bool:
        """Whether a value is no worse than the margin and its error allow, and nearer to this level."""
        before, after = self._step.before, self._step.after
        excess = value - before if after > before else before - value
        return excess <= self._margin * abs(before) + error and excess < abs(after - before) / 2

    def holds(self, value: float, runs: int = 1) -> bool:
        """Whether the median of this many runs is at this level, or better."""
        spread = self._noise * _MEDIAN_ERROR * math.sqrt(1 / runs + 1 / self._runs_before)
        return self._is_within(value, _DEVIATIONS * spread)

    def is_regained(self) -> bool:
        """Whether three runs in a row came back, and the level then lasted until the next regression."""
        starts = [self._series.ends(each) for each in self._later if each.direction == "regression"]
        firsts = [self._series.ends(self._step)[1], *(new for _, new in starts)]
        for first, stop in zip(firsts, [*(old + 1 for old, _ in starts), None], strict=True):
            values = [point.value for point in self.points(first, stop)]
            for place in range(len(values) - LEAST_NIGHTS + 1):
                if all(map(self.holds, values[place : place + LEAST_NIGHTS])) and self.holds(
                    statistics.median(values[place:]), len(values) - place
                ):
                    return True
        return False

    def is_undone(self) -> bool:
        """Whether later steps together took it back. One backfilled step needs no three runs to be sure."""
        value = self._step.after
        for later in self._later:
            if min(value, later.before, later.after) <= 0:
                return False
            value *= later.after / later.before
            if self._is_within(value, self._uncertainty(self._step) + self._uncertainty(later)):
                return True
        return False

    def _uncertainty(self, step: Step) -> float:
        """Return half the width of the interval of a backfilled step's commit."""
        point = self._series.points[self._series.ends(step)[1]]
        return (point.high - point.low) / 2 if step.backfill and point.low and point.high else 0
