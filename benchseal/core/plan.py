"""The frozen plan of a run, and the interface through which a replicate follows it."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from benchseal.core.trials import Trial, TrialKind

FEWEST_BLOCKS = 3
LAYOUTS_PER_SET = 4  # one for each 16-byte offset in a cache line
FEWEST_LAYOUTS = 2 * FEWEST_BLOCKS * LAYOUTS_PER_SET


class Slot(NamedTuple):
    """A trial that is planned and yet to run."""

    kind: TrialKind
    case: int  # its place in the list of cases
    variant: str
    block: int
    seed: int
    warmed: bool = False  # it follows a warm-up of its own, so that nothing carries over from another variant
    set: int | None = None  # the number of its set of blocks, where there are sets
    layout: int | None = None  # None for the programs as they were built
    turn: float | None = None  # in lockstep: the seconds for which each of a block's commands runs at a time


Block = list[Slot]  # or a whole set of blocks, which is taken and recorded as one


@dataclass(frozen=True)
class StoppingRule:
    """When a replicate may stop, as the pilot planned it."""

    seconds: float  # that a replicate may take
    comparisons: int
    looks: list[
        int
    ]  # the numbers of blocks, or of sets, at which a case is looked at; the last is the ceiling
    block_seconds: list[float]  # for each of the study's groups, as the pilot found them; or a set's
    set_blocks: int = 1
    layouts: int = 0
    lockstep: list[bool] = field(default_factory=list)  # for each group, or empty when all are solo
    slow_starts: bool = False  # a set takes so long to start that none is added only to narrow an interval


class Plan(NamedTuple):
    """The frozen seed, numbers of blocks and stopping rule."""

    seed: str
    blocks: Sequence[int]  # for each case: the count, or with a stopping rule the ceiling
    stopping: StoppingRule | None = None


class Scheduler(Protocol):
    """Decides which blocks a replicate runs next. Measuring and `verify` ask the same one."""

    ends_in_time: bool  # a replicate that meets its limit is judged on what it has, and has not failed

    def next(self, now: float) -> Iterable[Block] | None:
        """Return the blocks to run before asking again, or None to stop. `now` is in the phase's time."""

    def record(self, trials: Sequence[Trial]) -> None:
        """Take note of one whole block's trials, in the order in which they ran."""

    def progress(self, now: float) -> tuple[int, int, float]:
        """Return the blocks that are done, their total or 0 when that is open, and the seconds left."""
