"""The figures that a result gives about lockstep, layouts and sets."""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from benchseal.core.estimates import Estimate, hull, median_level, signed_rank_interval, verdict_of
from benchseal.core.guards import Guards
from benchseal.core.observations import DetailedObservations, SubjectKey
from benchseal.core.sets import values_by_set
from benchseal.core.tally import spanning_bounds

_AS_BUILT_MISS = 0.025


def mode_keys(found: Sequence[Estimate], guards: Guards | None, margin: float) -> dict[str, Any]:
    """Return a comparison's `solo_check` and `layouts`."""
    solo = guards.solo if guards else None
    return {
        "solo_check": solo
        and {
            "blocks": solo.blocks,
            "speedup": math.exp(solo.centre),
            "could_miss": math.expm1(far) if (far := abs(solo.gap) + solo.reach) < 50 else None,
        },
        "layouts": _layouts(found, margin),
    }


def _layouts(found: Sequence[Estimate], margin: float) -> dict[str, Any] | None:
    """Return how the speedup spreads across layouts, and what it is as built."""
    if not (measured := [each.layouts for each in found if each.layouts]):
        return None
    logs = [log for each in measured for log in each.logs]
    variance = statistics.pvariance(logs) - statistics.fmean(each.noise for each in measured)
    blocks, across = np.concatenate([each.as_built for each in found]), hull([each.typical for each in found])
    built = signed_rank_interval(blocks, _AS_BUILT_MISS) if len(blocks) else None
    centre, low, high = built.ratios() if built else (None, None, None)
    only = (
        built is not None
        and verdict_of(built, margin) in {"faster", "slower"} - {verdict_of(across, margin)}
        and not across.low <= built.centre <= across.high
    )
    return {
        "count": len(logs),
        "spread": math.expm1(math.sqrt(max(0, variance))),
        "as_built": centre,
        "as_built_low": low,
        "as_built_high": high,
        "only_as_built": only,
        "needs_more": any(each.spent for each in measured),
    }


def measurement_overrides(
    replicates: Mapping[str, DetailedObservations], key: SubjectKey, variant: str
) -> dict[str, Any]:
    """Return a measurement's figures where they are not those of its blocks, and else nothing.

    In lockstep they are the solo blocks', since nobody waits for a CPU time. With sets, they are the sets'.
    """
    levels: dict[str, Any] = {}
    for name, seen in replicates.items():
        case = seen.subjects[key].trial_case
        if not (seen.places.get(case) or any(each.places.get(case) for each in replicates.values())):
            return {}
        values, trials = values_by_set(seen, key, variant), len(seen.of(key, variant))
        if seen.in_lockstep(case):
            values = (
                list(seen.extra_blocks["solo"].of(key, variant).values())
                if "solo" in seen.extra_blocks
                else []
            )
            trials = len(values)
        if values:
            found = median_level(values)
            levels[name] = {"median": found.centre, "low": found.low, "high": found.high, "trials": trials}
    if not levels:
        return {}
    low, high = spanning_bounds([(each["low"], each["high"]) for each in levels.values()])
    median = statistics.fmean(each["median"] for each in levels.values())
    return {"median": median, "low": low, "high": high, "replicates": levels}
