"""The time that one attempt at a phase has."""

import math
import time
from dataclasses import dataclass

from benchseal.errors import BudgetError

_LEAST_CLEANUP_SECONDS = 2.0


class OutOfTimeError(BudgetError):
    """The phase's limit, less the reserve, has passed.

    The command that it cut off `ran_for` so long, where its longest earlier run had taken `usual`.
    """

    def __init__(self, message: str, ran_for: float = 0, usual: float = math.inf) -> None:
        super().__init__(message)
        self.ran_for, self.usual = ran_for, usual


@dataclass(frozen=True)
class Deadline:
    """The time limit of one attempt, of which `reserve` seconds are kept for cleaning up and recording."""

    phase: str
    limit: float
    reserve: float
    began: float  # on `time.monotonic`

    def elapsed(self) -> float:
        """Return the seconds since the attempt began."""
        return time.monotonic() - self.began

    def remaining(self) -> float:
        """Return the seconds that are left for work, which is negative once they are used up."""
        return self.limit - self.reserve - self.elapsed()

    def allowance(self, timeout: float | None, *, cleanup: bool = False) -> float:
        """Return a timeout, cut to the time left. Cleanup always gets some, from the reserve if need be."""
        left = (
            max(self.remaining(), self.reserve / 2, _LEAST_CLEANUP_SECONDS) if cleanup else self.remaining()
        )
        return min(left, timeout or left)

    def out_of_time(self, doing: str, ran_for: float = 0, usual: float = math.inf) -> OutOfTimeError:
        """Return the error for reaching the limit. `doing` says when, as in "before build"."""
        return OutOfTimeError(
            f"{self.phase} reached its limit of {self.limit:g} s, "
            f"less {self.reserve:g} s of reserve, {doing}. "
            f"Raise budget.{self.phase.partition('-')[0]} (or budget.total), or do less in it.",
            ran_for,
            usual,
        )
