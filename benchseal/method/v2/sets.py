"""Sets: blocks that share a process, one start of a service or a balanced group of layouts.

What they share has a speed of its own, which more of its blocks cannot average out. So the set, and not
the block, is the unit of the interval, and looks fall on whole sets.
"""

import math
from collections.abc import Sequence

from benchseal.method.terms import Rehearsal, Study
from benchseal.method.v2.levels import FEWEST_BLOCKS

BALANCED = 4  # layouts in a set: one for each 16-byte offset in a cache line
FEWEST_LAYOUTS = 2 * FEWEST_BLOCKS * BALANCED
REHEARSED = 3  # blocks in the pilot's sets of resident processes
_LEAST_SECONDS = 0.1  # for which a resident process is measured, however quickly it starts
_LARGEST = 200
_NOISIER = 3  # than processes differ from each other, a busy machine's blocks are taken to be


def size(study: Study, rehearsals: Sequence[Rehearsal]) -> int:
    """A resident process is measured for about as long as it takes to start, or less where blocks are cheap.

    For a given cost, the variance is least when a set has √(start / block) × `_NOISIER` blocks.
    """
    if study.layouts:
        return BALANCED
    if not study.resident:
        return study.set_blocks
    start, block = _costs(rehearsals[0])
    ratio = max(start, _LEAST_SECONDS) / block
    wanted = max(1, round(min(ratio, _NOISIER * math.sqrt(ratio), _LARGEST)))
    if not study.blocks:
        return wanted
    most = max(1, min(wanted, study.blocks // FEWEST_BLOCKS))
    return max(each for each in range(1, most + 1) if not study.blocks % each)


def count(study: Study, blocks: int) -> int | None:
    """The sets of that many blocks that a fixed count asks for."""
    return study.blocks and max(FEWEST_BLOCKS, math.ceil(study.blocks / blocks))


def seconds(study: Study, rehearsal: Rehearsal, blocks: int) -> float:
    """What a set of that many blocks will cost."""
    least = min(rehearsal.seconds)
    if study.resident:
        start, block = _costs(rehearsal)
        return start + blocks * block
    if study.layouts:
        return least * (blocks + 1)  # with one block as built
    timed = sum(each.wall or 0 for each in rehearsal.trials if each.kind == "trial") / len(rehearsal.seconds)
    return least + (blocks - 1) * timed


def _costs(rehearsal: Rehearsal) -> tuple[float, float]:
    """Of starting and ending the processes, and of each block in between."""
    began: dict[str, dict[int | str, float]] = {}
    for trial in rehearsal.trials:
        if trial.kind == "trial":
            began.setdefault(repr(trial.case), {}).setdefault(trial.block, trial.start or 0)
    spans = (
        min(
            last - first
            for first, last in zip(starts[::REHEARSED], starts[REHEARSED - 1 :: REHEARSED], strict=False)
        )
        for starts in (list(each.values()) for each in began.values())
    )
    block = max(sum(spans) / (REHEARSED - 1), 1e-5)
    return max(0, min(rehearsal.seconds) - REHEARSED * block), block
