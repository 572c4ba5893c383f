"""A variant's geometric mean across cases, in one replicate.

Cases stop at different looks, chosen by how they looked, so their final estimates are each a little
biased, and averaging would not shrink that. Only the blocks that every case has are used.
"""

from collections.abc import Hashable, Sequence

import numpy as np

from benchseal.method.terms import Study
from benchseal.method.v1.observations import Subject
from benchseal.method.v1.signed_rank import Floats
from benchseal.method.v2 import student
from benchseal.method.v2.estimates import Band, Estimate, around
from benchseal.method.v2.levels import FEWEST_BLOCKS


def across(study: Study, members: Sequence[tuple[Subject, Estimate]]) -> Band | None:
    """Figures that come from one trial, or one start of a process, or the same layouts, share their noise."""
    common = min(len(each.units.ours) for _, each in members)
    if common < FEWEST_BLOCKS:
        return None
    together: dict[Hashable, list[Floats]] = {}
    for subject, each in members:
        apart = study.variants and not (study.together or each.layouts)
        together.setdefault(subject.trial_case if apart else None, []).append(each.units.logs[:common])
    spread = student.weighted_sum(
        [
            (len(logs) / len(members), student.trimmed_mean(np.mean(logs, axis=0)))
            for logs in together.values()
        ]
    )
    band = around(spread, min(each.miss for _, each in members))
    for turns in filter(None, (each.turns for _, each in members)):
        band = band.extended(turns.allowance / len(members))
    return band.widened(sum(each.rounding for _, each in members) / len(members))
