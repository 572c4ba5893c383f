"""From a comparison's blocks to the units of its interval: one figure for each set."""

import statistics
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from benchseal.method.v1.observations import Key
from benchseal.method.v1.signed_rank import Floats
from benchseal.method.v2.observations import PLAIN, Pairs, Place, Witnessed
from benchseal.method.v2.sets import BALANCED

_SMALL_SHARE = 0.15  # of a variance; without it an interval would be 8% narrower
Cells = list[list[int]]  # a unit's blocks, by their index: those of each layout, or all together


def _units(places: Sequence[Place]) -> list[Cells]:
    """Layouts that come round again are the same layouts, and so stay in their first unit."""
    found: dict[Hashable, dict[int | None, list[int]]] = {}
    for index, place in enumerate(places):
        unit = place.set if place.layout is None else place.layout // BALANCED
        found.setdefault(unit, {}).setdefault(place.layout, []).append(index)
    return [list(cells.values()) for cells in found.values()]


def _typical(logs: Floats, cells: Cells) -> float:
    """Repeats give a median, which a spike cannot move. Layouts give a mean, since each must count."""
    return statistics.fmean(statistics.median(logs[cell].tolist()) for cell in cells)


def _has_sets(places: Sequence[Place]) -> bool:
    return bool(places) and places[0].set is not None


def of(pairs: Pairs, places: Sequence[Place]) -> Pairs:
    if not _has_sets(places):
        return pairs
    found, logs = _units(places), pairs.logs
    typical = np.exp([_typical(logs, cells) for cells in found])
    ours, theirs = (
        np.array([statistics.fmean(side[cell].mean() for cell in cells) for cells in found])
        for side in (pairs.our_means, pairs.their_means)
    )
    zeros = np.zeros(len(found))
    return Pairs(theirs * typical, theirs, ours, theirs, zeros, zeros, pairs.work)


class Layouts(NamedTuple):
    logs: list[float]  # each one's
    noise: float  # the variance that trials add to each of those
    spent: bool  # the sets differ by so much more than noise that more blocks would narrow nothing


def by_layout(logs: Floats, places: Sequence[Place], of_sets: Floats, as_built: Floats) -> Layouts | None:
    """Noise shows in the repeats of one layout, and of the programs as built."""
    if not _has_sets(places) or places[0].layout is None:
        return None
    cells = [logs[cell] for cells in _units(places) for cell in cells]
    repeats = [each for each in (*cells, as_built) if len(each) > 1]
    squares = sum(float(each.var()) * len(each) for each in repeats)
    noise = (
        squares
        / max(1, sum(len(each) - 1 for each in repeats))
        * statistics.fmean(1 / len(each) for each in cells)
    )
    spent = min(map(len, cells)) > 1 and noise / BALANCED < _SMALL_SHARE * float(of_sets.var())
    return Layouts([float(np.median(each)) for each in cells], noise, spent)


def levels(seen: Witnessed, key: Key, variant: str) -> list[float]:
    """A variant's own values, one for each unit."""
    values, known = seen.of(key, variant), seen.places.get(seen.subjects[key].trial_case)
    places = [known.get(block, PLAIN) for block in values] if known else []
    if not _has_sets(places):
        return list(values.values())
    logs = np.log(list(values.values()))
    return [float(np.exp(_typical(logs, cells))) for cells in _units(places)]
