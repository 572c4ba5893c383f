"""Reducing a comparison's blocks to one figure for each set.

A set is the blocks that share a process, one start of a service or a balanced group of layouts. What they
share has a speed of its own, which more of its blocks cannot average out. So the set, and not the block, is
the unit of the interval, and looks fall on whole sets.
"""

import statistics
from collections.abc import Hashable, Sequence
from typing import NamedTuple

import numpy as np

from benchseal.core.observations import PLAIN, BlockSetting, DetailedObservations, Pairs, SubjectKey
from benchseal.core.plan import LAYOUTS_PER_SET
from benchseal.core.rank_statistics import Floats

_SMALL_SHARE = 0.15  # of a variance; without it an interval would be 8% narrower
Cells = list[list[int]]  # a unit's blocks, by their index: those of each layout, or all together


def _units(places: Sequence[BlockSetting]) -> list[Cells]:
    """Group the blocks by set. Layouts that come round again stay in their first set."""
    found: dict[Hashable, dict[int | None, list[int]]] = {}
    for index, place in enumerate(places):
        unit = place.set if place.layout is None else place.layout // LAYOUTS_PER_SET
        found.setdefault(unit, {}).setdefault(place.layout, []).append(index)
    return [list(cells.values()) for cells in found.values()]


def _typical(logs: Floats, cells: Cells) -> float:
    """Return a set's figure: the mean across its layouts of each one's median, which a spike cannot move."""
    return statistics.fmean(statistics.median(logs[cell].tolist()) for cell in cells)


def _has_sets(places: Sequence[BlockSetting]) -> bool:
    return bool(places) and places[0].set is not None


def pairs_by_set(pairs: Pairs, places: Sequence[BlockSetting]) -> Pairs:
    """Return one pair for each set, or the blocks themselves where there are no sets."""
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


class LayoutEffects(NamedTuple):
    """How a comparison's log-ratio varies from one code layout to another."""

    logs: list[float]  # each one's
    noise: float  # the variance that trials add to each of those
    spent: bool  # the sets differ by so much more than noise that more blocks would narrow nothing


def layout_effects(
    logs: Floats, places: Sequence[BlockSetting], of_sets: Floats, as_built: Floats
) -> LayoutEffects | None:
    """Measure the layouts' effects, if there are any. Repeats of a layout, or as built, show the noise."""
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
    spent = min(map(len, cells)) > 1 and noise / LAYOUTS_PER_SET < _SMALL_SHARE * float(of_sets.var())
    return LayoutEffects([float(np.median(each)) for each in cells], noise, spent)


def values_by_set(seen: DetailedObservations, key: SubjectKey, variant: str) -> list[float]:
    """Return a variant's own values: one for each set, or for each block where there are no sets."""
    values, known = seen.of(key, variant), seen.places.get(seen.subjects[key].trial_case)
    places = [known.get(block, PLAIN) for block in values] if known else []
    if not _has_sets(places):
        return list(values.values())
    logs = np.log(list(values.values()))
    return [float(np.exp(_typical(logs, cells))) for cells in _units(places)]
