"""What every way of taking blocks can do. The pilot and the measurements know no more than this."""

from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple, Protocol

from benchseal.core.plan import Block, Slot
from benchseal.core.planning import PilotBlocks
from benchseal.core.study import Study
from benchseal.core.trials import Trial
from benchseal.freeze.trace import Trace
from benchseal.records import Scalar

Config = Mapping[str, Scalar]


class Rehearsed(NamedTuple):
    """The pilot's rehearsal, with what it takes to run further blocks like it."""

    study: Study
    rehearsals: Sequence[PilotBlocks]
    config_of: Callable[[Slot], Config]
    seeds: Iterator[int]


class Sharing(NamedTuple):
    """What the variants may share. The default is trials one at a time, under a common setup."""

    lockstep: frozenset[int] = frozenset()  # the cases to measure in lockstep
    unfit_for_lockstep: Mapping[int, str | None] = {}  # why a case cannot be, where that is known
    setups_apart: bool = False  # the setup must run again at each change of variant


class Executor(Protocol):
    count: int  # taken so far

    def own_selection(self) -> str | None:
        """The selection's text, from a program that tunes itself. None leaves it to the pilot."""

    def take(
        self, blocks: Iterable[Block], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> Iterator[list[Trial]]:
        """Run the blocks in order, record their trials in samples.jsonl, and yield each block's.

        A trial that fails is recorded, not raised. Raises OutOfTimeError at the phase's limit.
        """

    def close(self) -> None:
        """Called once, however the phase ends."""

    def check_sharing(self, trace: Trace, rehearsed: Rehearsed) -> Sharing:
        """Find out, after the pilot's rehearsal, how the variants may share a core and a setup."""
