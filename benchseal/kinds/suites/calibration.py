"""Choosing a benchmark's slice: the fewest iterations that give the figure of a long run."""

import math
from collections.abc import Callable, Mapping, Sequence

from benchseal.kinds.suites.drivers.base import Length, Slice

Take = Callable[[str, Length], Slice]  # runs one slice of a variant

LONGEST_SLICE = 1.0  # seconds, about what the tools themselves take
_MOST_ITERATIONS = 10**9
_STEP = 4
_SAME_TIME = 1.05  # a slice whose figure is within this factor of a longer one's is long enough
_SAME_COUNT = 0.02
_DISTURBED = 0.85  # below this factor, it is the longer slice that may have met noise
# Noise only ever adds, so the least of several slices stands for a length. Cheap ones get more tries.
_TRIES, _CHEAP_TRIES, _CHEAP_SLICE = 3, 8, 0.05
_COUNTS = ("bytes", "allocs")


class Calibration:
    """Runs ever longer slices of one benchmark, in each variant, until their figures stop falling.

    What makes a short slice dearer is a cost that is paid once: cold caches, or set-up inside the timer.
    """

    def __init__(self, take: Take, variants: Sequence[str], shortest: float) -> None:
        self._take, self._variants, self._shortest = take, variants, shortest
        self._slices: dict[int, dict[str, list[Slice]]] = {}  # by their iterations, and then by variant
        self._pace = 0.0  # the seconds of an iteration, as last seen
        self.allocated: int | None = None  # likewise, the bytes that it allocates

    def iterations(self) -> int:
        """Return the iterations of a slice. Raises what `take` raises."""
        count = 1
        while count < _MOST_ITERATIONS:
            seconds = self.length(count).seconds
            if seconds >= LONGEST_SLICE:
                return count
            if seconds < (least := self._least_seconds(count)):
                longer = math.ceil(count * min(1000, 1.25 * least / max(seconds, 1e-12)))
            else:
                longer = math.ceil(count * min(_STEP, 1.25 * LONGEST_SLICE / seconds))
                if self._agree(count, longer) and self.length(count).seconds >= self._shortest / 2:
                    return count
            count = longer
        return 1  # the benchmark does the same work whatever it is told

    def _least_seconds(self, count: int) -> float:
        """Return how long a slice must be for what a single iteration costs extra to be lost in it.

        A single iteration is short enough to escape other work, where a comparison of long slices is not.
        """
        least = self._shortest
        for variant, quickest in self.best(count).items():
            while True:
                extra = self.best(1)[variant].seconds - quickest.seconds
                needed = min(extra / (_SAME_TIME - 1), LONGEST_SLICE)
                if needed <= max(least, count * quickest.seconds) or self._taken(variant, 1) >= self._tries(
                    1
                ):
                    break
                self._add(variant, 1)
            least = max(least, needed)
        return least

    def _tries(self, count: int) -> int:
        seconds = count * max(each.seconds for each in self.best(count).values())
        return _CHEAP_TRIES if seconds < _CHEAP_SLICE else _TRIES

    def length(self, count: int) -> Length:
        """Return the length of a slice of so many iterations, in the slower variant."""
        best = self.best(count).values()
        self._pace = max(each.seconds for each in best)
        self.allocated = (
            None if any(each.bytes is None for each in best) else max(self._least(count, "bytes").values())
        )
        return Length(count, count * self._pace, self.allocated)

    def best(self, count: int) -> dict[str, Slice]:
        """Return each variant's quickest slice of a length, taking one if there is none yet."""
        if count not in self._slices:
            for variant in self._variants:
                self._add(variant, count)
        return {
            name: min(taken, key=lambda each: each.seconds) for name, taken in self._slices[count].items()
        }

    def _add(self, variant: str, count: int) -> None:
        found = self._take(variant, Length(count, count * self._pace, self.allocated))
        self._slices.setdefault(count, {}).setdefault(variant, []).append(found)

    def _agree(self, count: int, longer: int) -> bool:
        """Whether two lengths give the same figures. One that looks dearer than the other is tried again."""
        tries = self._tries(count)
        for variant in self._variants:
            while (ratio := self._ratio(variant, count, longer)) < _DISTURBED and self._taken(
                variant, longer
            ) < 2:
                self._add(variant, longer)
            while ratio > _SAME_TIME:
                if self._taken(variant, count) >= tries:
                    return False
                self._add(variant, count)
                ratio = self._ratio(variant, count, longer)
        while not all(_counts_agree(self._least(count, key), self._least(longer, key)) for key in _COUNTS):
            if min(self._taken(variant, count) for variant in self._variants) >= tries:
                return False
            for variant in self._variants:
                self._add(variant, count)
        return True

    def _ratio(self, variant: str, count: int, longer: int) -> float:
        return self.best(count)[variant].seconds / self.best(longer)[variant].seconds

    def _taken(self, variant: str, count: int) -> int:
        return len(self._slices[count][variant])

    def _least(self, count: int, key: str) -> dict[str, int]:
        return {
            variant: min(getattr(each, key) or 0 for each in taken)
            for variant, taken in self._slices[count].items()
        }


def _counts_agree(short: Mapping[str, int], long: Mapping[str, int]) -> bool:
    """Whether the variants' counts differ by as much in a longer slice.

    One allocation in set-up is a few bytes an iteration in a short slice, and none in the tool's own run.
    """
    gaps = [max(counts.values()) - min(counts.values()) for counts in (short, long)]
    return gaps[0] - gaps[1] <= _SAME_COUNT * min(long.values())
