"""What every way of taking blocks can do. The pilot and the measurements know no more than this."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Protocol

from benchseal.core.plan import Block, Slot
from benchseal.core.trials import Trial
from benchseal.records import Scalar

Config = Mapping[str, Scalar]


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
