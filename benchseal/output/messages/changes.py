"""A speedup in ordinary words: a percentage below 2×, a factor from there on, and never a factor below 1.

A time that is 10% slower takes 1.1 times as long, and a rate that is 10% slower is 0.9 of what it was, as
in a gate's limit. 25% faster is a speedup of 1.25. Any other figure is higher or lower by its own percentage.
"""

from dataclasses import dataclass

from benchseal.core.study import Better
from benchseal.schemas.result import better_word
from benchseal.text import number

_AS_FACTOR = 1.995  # from here, a percentage would round to 100%
_WHOLE_PERCENTS, _ONE_DECIMAL = 0.05, 0.5  # an interval this wide needs no finer digits


@dataclass(frozen=True)
class Scale:
    """Words the speedups of one metric."""

    unit: str = "s"
    better: Better | None = None  # if unknown, a figure that is no speed is only called better or worse

    @property
    def is_speed(self) -> bool:
        """Whether the metric is a time or a rate."""
        return better_word(self.unit) == "faster"

    @property
    def _higher_is_better(self) -> bool:
        return self.better == "higher" if self.better else self.unit.endswith("/s")

    def direction(self, speedup: float) -> str:
        """Return "faster" or "slower", or for other metrics "higher" or "lower"."""
        if self.is_speed:
            return "faster" if speedup > 1 else "slower"
        if self.better is None:
            return "better" if speedup > 1 else "worse"
        return "higher" if (speedup > 1) == self._higher_is_better else "lower"

    def _size(self, speedup: float, like: float) -> float:
        """Return a speedup as a factor or a fraction, in the form and the direction that suit `like`."""
        is_gain = like > 1
        if _is_factor(like):
            return speedup if is_gain else 1 / speedup
        if is_gain and (self.is_speed or self.better is None):
            return speedup - 1
        grown = (speedup if self._higher_is_better else 1 / speedup) - 1
        return grown if is_gain == self._higher_is_better else -grown

    def amount(self, speedup: float) -> str:
        """Format the size of a speedup without its direction, as `2.5%` or `3×`."""
        size = self._size(speedup, speedup)
        if _is_factor(speedup):
            return f"{number(size) if size >= 10 else f'{size:.3g}'}×"
        return f"{round(abs(size) * 100, 1):g}%"

    def bound(self, speedup: float) -> str:
        """Word a single speedup, such as the end of an interval, as `2.5% slower`."""
        return f"{self.amount(speedup)} {self.direction(speedup)}"

    def between(self, low: float, high: float) -> str:
        """Word an interval by its ends, as `between 2% faster and 5% slower`."""
        if self.direction(low) != self.direction(high):
            return f"between {self.bound(high)} and {self.bound(low)}"
        near, far = (low, high) if low > 1 else (high, low)
        return f"between {self.amount(near)} and {self.bound(far)}"

    def parts(self, speedup: float, low: float | None, high: float | None) -> tuple[str, str]:
        """Return a speedup and its interval, as `10% slower` and ` (7% to 13%)`. An exact one has none."""
        if not (low and high):
            return self.bound(speedup), ""
        centre = self._size(speedup, speedup)
        first, last = sorted(self._size(each, speedup) for each in (low, high))
        if _is_factor(speedup):
            decimals = 0 if first >= 10 and last - first >= 2 else 1 if last - first >= _ONE_DECIMAL else 2
            texts = [f"{each:,.{decimals}f}×" for each in (centre, first, last)]
        else:
            is_coarse = last - first >= _WHOLE_PERCENTS or (centre >= 0.2 and last - first >= 0.02)
            decimals = 0 if is_coarse and centre >= 0.005 else 1
            texts = [f"{each:z,.{decimals}%}" for each in (centre, first, last)]
        if texts[1] == texts[2]:
            return self.bound(speedup), ""
        return f"{texts[0]} {self.direction(speedup)}", f" ({texts[1]} to {texts[2]})"

    def change(self, speedup: float | None, low: float | None = None, high: float | None = None) -> str:
        """Word a speedup with its interval, as `10% slower (7% to 13%)`."""
        if speedup is None:
            return ""
        return "no change" if speedup == low == high == 1 else "".join(self.parts(speedup, low, high))


def _is_factor(speedup: float) -> bool:
    return max(speedup, 1 / speedup) >= _AS_FACTOR
