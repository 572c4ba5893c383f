"""Racing candidates to find the best: the one rule behind tuning and `rank`.

Every pass tries each remaining candidate once, so drift hits them alike. A candidate is dropped only when
its gaps to the leader are too large and too regular for the noise that this race has itself shown. No shape
is assumed of that noise, so spikes make the race longer and not wrong.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from typing import Literal, NamedTuple

import numpy as np

from benchseal.core.rank_statistics import Floats

MOST_PASSES = 300
_FALSE_DROP = 1e-4  # at one look, shared among the candidates. benchmarks/ranking.py measures the whole race
_LOOK_GROWTH = 1.1  # in passes, from one look to the next
_LEAST_MARGIN = 1e-9

Fate = Literal["leading", "tied", "slower", "untried", "failed"]
RunPass = Callable[[Sequence[int]], Mapping[int, float | None]]


class Standing(NamedTuple):
    """How one candidate did in a race."""

    candidate: int
    costs: list[float]  # one for each pass that it ran, on the log scale. Lower is better
    fate: Fate


class RaceResult(NamedTuple):
    """Every candidate's standing, best first."""

    standings: list[Standing]
    settled: bool  # False if the passes or the time ran out while a tied candidate might still be better


def race(
    count: int,
    run_pass: RunPass,
    margin: float,
    *,
    out_of_time: Callable[[], bool] = lambda: False,
    exact: bool = False,
    places: int = 1,
) -> RaceResult:
    """Race `count` candidates until at most `places` remain, or all that remain are within `margin`.

    `run_pass` tries the given candidates once, and returns each one's log cost, or None if it failed. Only
    the first pass may leave some out, for lack of time. An `exact` cost has no noise, so one pass decides.
    """
    costs: dict[int, list[float]] = {candidate: [] for candidate in range(count)}
    field, dropped, failed = list(costs), list[int](), list[int]()
    edge = _LEAST_MARGIN if exact else max(math.log1p(margin), _LEAST_MARGIN)
    noise = _Noise()
    passes, next_look, settled = 0, 1.0, False
    while True:
        for candidate, cost in run_pass(tuple(field)).items():
            if cost is None:
                failed.append(candidate)
            else:
                costs[candidate].append(cost)
        passes += 1
        field = [each for each in field if len(costs[each]) == passes]
        if not field:  # those that were dropped are all that is left
            settled = True
            break
        noise.add_pass([costs[each] for each in field])
        is_last = exact or passes >= MOST_PASSES or out_of_time()
        if passes >= next_look or is_last:
            next_look = passes * _LOOK_GROWTH
            field = _in_order(field, costs)
            behind, settled = _look(field, costs, None if exact else noise, edge)
            dropped[:0] = behind
            field = [each for each in field if each not in behind]
            settled |= len(field) <= places
        if settled or is_last:
            break
    ranked = [
        *field,
        *sorted(dropped, key=lambda each: typical_gap(costs[each], costs[(field or dropped)[0]])),
    ]

    def fate(candidate: int) -> Fate:
        if candidate == ranked[0]:
            return "leading"
        is_close = candidate in field or typical_gap(costs[candidate], costs[ranked[0]]) < edge
        return "tied" if is_close else "slower"

    untried = [each for each in costs if not costs[each] and each not in failed]
    standings = [Standing(each, costs[each], fate(each)) for each in ranked]
    standings += [Standing(each, [], "untried") for each in untried]
    return RaceResult(standings + [Standing(each, costs[each], "failed") for each in failed], settled)


def typical_gap(costs: Sequence[float], reference: Sequence[float]) -> float:
    """Return the median by which costs lie above a reference, in the passes that both ran."""
    shared = min(len(costs), len(reference))
    return float(np.median(np.subtract(costs[:shared], reference[:shared])))


class _Noise:
    """The sizes of the gaps that chance alone has made: those between a candidate and itself a pass later."""

    def __init__(self) -> None:
        self._sizes: Floats = np.empty(0)

    def add_pass(self, costs: Sequence[Sequence[float]]) -> None:
        """Add each candidate's change in the newest pass, less the median change of the others."""
        if len(costs) < 2 or len(costs[0]) < 2:
            return
        changes = np.sort([each[-1] - each[-2] for each in costs])
        is_low = np.arange(len(changes)) < len(changes) / 2
        drift = np.where(is_low, np.median(changes[1:]), np.median(changes[:-1]))
        self._sizes = np.sort(np.concatenate([self._sizes, np.abs(changes - drift)]), kind="stable")

    def evidence(self, gaps: Floats) -> float:
        """Return minus the log of the chance that noise alone puts most of these gaps so far above zero.

        If k of n gaps reach a size that noise reaches with probability q, Chernoff's bound on that chance
        is exp(-n KL(k/n, q)). The best k above n/2 counts. A noisier pair than most has its own q.
        """
        passes = len(gaps)
        counts = np.arange(passes // 2 + 1, int((gaps > 0).sum()) + 1)
        if not len(counts):
            return 0.0
        sizes, own = np.sort(gaps)[passes - counts], np.sort(np.abs(gaps - np.median(gaps)))
        in_race = (len(self._sizes) - np.searchsorted(self._sizes, sizes) + 1) / (len(self._sizes) + 1)
        in_pair = 1 - np.searchsorted(own, sizes) / passes
        chance, share = np.maximum(in_race, in_pair) / 2, counts / passes
        rest = np.maximum(1 - share, 1e-12)
        return passes * float(np.max(share * np.log(share / chance) + rest * np.log(rest / (1 - chance))))


def _in_order(field: Sequence[int], costs: Mapping[int, Sequence[float]]) -> list[int]:
    """Sort the candidates by their median distance from the middle of each pass."""
    table = np.array([costs[each] for each in field])
    scores = np.median(table - np.median(table, axis=0), axis=1)
    return [field[place] for place in np.argsort(scores, kind="stable")]


def _look(
    field: Sequence[int], costs: Mapping[int, Sequence[float]], noise: _Noise | None, edge: float
) -> tuple[list[int], bool]:
    """Return who is behind the leader, and whether all the others are known to tie with it."""
    needed = math.log(len(field) / _FALSE_DROP)

    def is_positive(gaps: Floats) -> bool:
        return noise.evidence(gaps) > needed if noise else bool(gaps[0] > 0)

    behind, all_tie = [], True
    for candidate in field[1:]:
        gaps = np.subtract(costs[candidate], costs[field[0]])
        if is_positive(gaps):
            behind.append(candidate)
        else:
            all_tie = all_tie and bool(np.median(gaps) < edge) and is_positive(gaps + edge)
    return behind, all_tie
