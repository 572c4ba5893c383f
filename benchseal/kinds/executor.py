"""The executor: what takes a kind's trials. The pilot and the measurements know no more of it than this."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from benchseal.core.plan import Block, Slot
from benchseal.core.planning import PilotBlocks
from benchseal.core.study import Case, Study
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


class Executor(ABC):
    """Takes the trials of one attempt at a phase. A subclass needs `count`, `take` and `close`."""

    @property
    @abstractmethod
    def count(self) -> int:
        """The trials taken so far."""

    @abstractmethod
    def take(
        self, blocks: Iterable[Block], config_of: Callable[[Slot], Config], timeout: float | None = None
    ) -> Iterator[list[Trial]]:
        """Run the blocks in order, record their trials in samples.jsonl, and yield each block's.

        A trial that fails is recorded, not raised. Raises OutOfTimeError at the phase's limit.
        """

    @abstractmethod
    def close(self) -> None:
        """Stop what was started and finish the files. It is called once, however the phase ends."""

    def own_selection(self) -> str | None:
        """Return the text of selected-configs.json if the program tunes itself, or None for the pilot to."""
        return None

    def check_answers(self, rehearsed: Rehearsed) -> None:  # noqa: B027 (it is optional)
        """Compare the variants' answers after the pilot's rehearsal, and report the findings."""

    def check_sharing(self, trace: Trace, rehearsed: Rehearsed) -> Sharing:
        """Find out, after the pilot's rehearsal, how the variants may share a core and a setup."""
        return Sharing()


def new_trial(slot: Slot, case: Case, config: dict[str, Scalar]) -> Trial:
    """Start a slot's record: successful, with no values yet, and with all that `verify` holds to the plan."""
    return Trial(
        kind=slot.kind,
        case=case,
        variant=slot.variant,
        config=config,
        block=slot.block,
        seed=slot.seed,
        warmed=slot.warmed or None,
        set=slot.set,
        layout=slot.layout,
        turn=slot.turn,
        status="ok",
        values=[],
    )
