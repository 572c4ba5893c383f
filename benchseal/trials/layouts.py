"""Giving each trial its layout of the programs that were built."""

from benchseal.process import Command
from benchseal.trials.bench import Bench


def available(bench: Bench) -> int:
    """How many layouts every variant has."""
    return 0


class Layouts:
    def __init__(self, bench: Bench) -> None:
        self._bench = bench

    def applied(self, variant: str, layout: int | None, command: Command) -> Command:
        return command

    def close(self) -> None:
        pass
