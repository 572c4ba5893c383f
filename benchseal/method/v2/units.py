"""From a comparison's blocks to the units of its interval: one figure for each set."""

import statistics
from collections.abc import Hashable, Sequence

import numpy as np

from benchseal.method.v1.observations import Key
from benchseal.method.v1.signed_rank import Floats
from benchseal.method.v2.observations import PLAIN, Pairs, Place, Witnessed
from benchseal.method.v2.sets import BALANCED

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


def by_layout(logs: Floats, places: Sequence[Place]) -> dict[int, float]:
    cells = (cell for cells in _units(places) for cell in cells) if _has_sets(places) else ()
    return {
        layout: _typical(logs, [cell]) for cell in cells if (layout := places[cell[0]].layout) is not None
    }


def levels(seen: Witnessed, key: Key, variant: str) -> list[float]:
    """A variant's own values, one for each unit."""
    values, known = seen.of(key, variant), seen.places.get(seen.subjects[key].trial_case)
    places = [known.get(block, PLAIN) for block in values] if known else []
    if not _has_sets(places):
        return list(values.values())
    logs = np.log(list(values.values()))
    return [float(np.exp(_typical(logs, cells))) for cells in _units(places)]
