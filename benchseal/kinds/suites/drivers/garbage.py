"""Choosing a slice that is long enough to pay its share of garbage collection."""

import math
from collections.abc import Mapping
from typing import Any

_TOLERANCE = 0.01  # of a benchmark's time, that the typical slice may miss of each kind of collection


def iterations_spanning_collections(survey: Mapping[str, Any]) -> int:
    """Return the iterations that hold enough of each costly kind of collection, up to the survey's own.

    A survey has the `iterations` and `seconds` of a longer run, and each kind's `count` and `seconds`.
    """
    needed = 1.0
    for kind in survey["collections"]:
        if (tolerances := kind["seconds"] / survey["seconds"] / _TOLERANCE) >= 1:
            wanted = math.ceil(tolerances / 2)  # the typical slice is off by at most half of one
            needed = max(needed, survey["iterations"] * min(1, wanted / kind["count"]))
    return math.ceil(needed)
