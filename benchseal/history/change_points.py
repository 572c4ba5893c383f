"""Find lasting steps in a series of nightly figures.

Excursions of one or two nights are set aside. Binary segmentation then proposes cuts, and a cut stays
only if Student's test, widened for the correlation between nights, separates the stretches beside it.
Positive series are judged in logarithms. Within a stretch the noise is assumed to be roughly normal.
"""

import math
import statistics
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

LEAST_NIGHTS = 3  # nights that a level must last; also the fewest before a step

# A series is looked at every night and at every cut, so no textbook level applies. The threshold was set by
# simulation, between the two targets that benchmarks/nightly_alerts.py checks on other seeds.
_STEP_THRESHOLD = 4.2  # standard normal deviates
_PROPOSAL_THRESHOLD = 3.5  # the same, for a cut to be considered at all
_HINT_FACTOR = 0.75  # scales both thresholds, for a step that only leads to measuring its commits
_SPIKE_THRESHOLD = 4.0  # standard deviations from the running median
_WINDOW = 32  # nights; a short stretch that ends again is lost in a scan of the whole series
_REACH = 60  # nights on each side of a cut that count, so that drift long ago does not
_MOST_CORRELATION = 0.8
_PLAUSIBLE = -2 * math.log(1 - math.sqrt(0.95))  # the likelihood-ratio bound on a change point's place


class ChangePoint(NamedTuple):
    """A step in a series, with the median before and after it.

    `night` is the likeliest first night at the new level. It lies in `earliest..latest` at about 95%.
    """

    night: int
    earliest: int
    latest: int
    before: float
    after: float

    def shows(self, value: float) -> bool:
        """Whether a figure is nearer to the new level than to the old one."""
        return (value - (self.before + self.after) / 2) * (self.after - self.before) > 0


def find_steps(values: Sequence[float], margin: float = 0.02, *, hints: bool = False) -> list[ChangePoint]:
    """Return, in order of time, each step whose 95% interval is beyond `margin`.

    `margin` is a fraction of the level before. With `hints`, weaker steps are returned too.
    """
    if len(values) < 2 * LEAST_NIGHTS:
        return []
    raw = np.asarray(values, dtype=np.float64)
    series = np.log(raw) if raw.min() > 0 else raw / (np.abs(raw).max() or 1)
    series = series - series[0]
    noise = _noise(series)
    series = _without_spikes(series, noise)
    factor = _HINT_FACTOR if hints else 1
    edges = [0, *_propose_cuts(series, factor * noise), len(series)]
    if len(edges) == 2:
        return []
    strengths = [_strength(series, *edges[at - 1 : at + 2]) for at in range(1, len(edges) - 1)]
    while strengths and min(strengths) < factor * _STEP_THRESHOLD:
        weakest = strengths.index(min(strengths))
        del strengths[weakest], edges[weakest + 1]
        for at in range(max(weakest, 1), min(weakest + 2, len(edges) - 1)):
            strengths[at - 1] = _strength(series, *edges[at - 1 : at + 2])
    steps = []
    for at in range(1, len(edges) - 1):
        low, high = _neighbourhood(*edges[at - 1 : at + 2])
        edges[at], earliest, latest = _locate_cut(series, low, high)
        before, after = float(np.median(raw[low : edges[at]])), float(np.median(raw[edges[at] : high]))
        sure = 1 if hints else _sure_share(series, low, edges[at], high)
        if abs(after - before) * sure > margin * abs(before):
            steps.append(ChangePoint(edges[at], earliest, latest, before, after))
    return steps


def current_step(values: Sequence[float], margin: float = 0.02, *, hints: bool = False) -> ChangePoint | None:
    """Return the newest step, if the last night and most of the last few still show it."""
    steps = find_steps(values, margin, hints=hints)
    if steps and steps[-1].shows(values[-1]) and steps[-1].shows(statistics.median(values[-LEAST_NIGHTS:])):
        return steps[-1]
    return None


def _noise(series: Floats) -> float:
    """Estimate the standard deviation from night-to-night differences, which a step hardly touches.

    The 80th percentile stands in for the usual median, which is zero for a coarsely rounded metric.
    """
    jumps = np.sort(np.abs(np.diff(series)))
    return max(float(jumps[int(0.8 * (len(jumps) - 1))]) / (1.2816 * math.sqrt(2)), 1e-9)


def _without_spikes(series: Floats, noise: float) -> Floats:
    """Replace outliers by the running median.

    A running median of five follows any level that lasts three nights, and none that is shorter.
    """
    width = 2 * LEAST_NIGHTS - 1
    starts = np.clip(np.arange(len(series)) - width // 2, 0, len(series) - width)
    medians = np.sort(series[starts[:, None] + np.arange(width)])[:, width // 2]
    allowance = 1 + 10 / len(series)  # a few nights can understate the noise, and make any night look odd
    return np.where(np.abs(series - medians) > _SPIKE_THRESHOLD * allowance * noise, medians, series)


def _gains(part: Floats) -> Floats:
    """Return the squared error that each cut removes. Entry k is the cut before `part[k + 1]`."""
    left = np.arange(1, len(part))
    sums = part.cumsum()
    return np.asarray((sums[:-1] - left * sums[-1] / len(part)) ** 2 * len(part) / (left * left[::-1]))


def _best_cut(series: Floats, low: int, high: int) -> tuple[float, int]:
    gains = _gains(series[low:high])[LEAST_NIGHTS - 1 : 1 - LEAST_NIGHTS]
    best = int(gains.argmax())
    return float(gains[best]), low + LEAST_NIGHTS + best


def _propose_cuts(series: Floats, noise: float) -> list[int]:
    """Return candidate cuts, by binary segmentation."""
    cuts, stretches = [], [(0, len(series))]
    while stretches:
        low, high = stretches.pop()
        if high - low < 2 * LEAST_NIGHTS:
            continue
        starts = range(low, high - _WINDOW // 2, _WINDOW // 2) if high - low > _WINDOW else ()
        windows = [(low, high), *((start, min(start + _WINDOW, high)) for start in starts)]
        gain, cut = max(_best_cut(series, *window) for window in windows)
        if gain > (_PROPOSAL_THRESHOLD * noise) ** 2:
            cuts.append(cut)
            stretches += [(low, cut), (cut, high)]
    return sorted(cuts)


def _neighbourhood(low: int, cut: int, high: int) -> tuple[int, int]:
    """Return the part of `low..high` that is near enough to the cut to count."""
    return max(low, cut - _REACH), min(high, cut + _REACH)


def _residuals(series: Floats, low: int, cut: int, high: int) -> Floats:
    return np.concatenate([part - part.mean() for part in (series[low:cut], series[cut:high])])


def _variance(residuals: Floats) -> float:
    """Return what one night adds to the variance of a mean. Correlated nights add more.

    The lag-one correlation counts only as far as it exceeds its own standard error: otherwise chance
    alone would blunt the test on half of all independent series.
    """
    squares = float(residuals @ residuals)
    if squares < 1e-20:
        return 1e-20
    correlation = float(residuals[1:] @ residuals[:-1]) / squares
    if correlation < 1 / math.sqrt(len(residuals)):
        correlation = 0
    correlation = min(correlation, _MOST_CORRELATION)
    return squares / (len(residuals) - 2) * (1 + correlation) / (1 - correlation)


def _t_squared(series: Floats, low: int, cut: int, high: int) -> float:
    return float(_gains(series[low:high])[cut - low - 1]) / _variance(_residuals(series, low, cut, high))


def _strength(series: Floats, low: int, cut: int, high: int) -> float:
    """Return Student's t for a cut, as a normal deviate by Wallace's approximation."""
    low, high = _neighbourhood(low, cut, high)
    freedom = high - low - 2
    squared = freedom * math.log1p(_t_squared(series, low, cut, high) / freedom)
    return (8 * freedom + 1) / (8 * freedom + 3) * math.sqrt(squared)


def _sure_share(series: Floats, low: int, cut: int, high: int) -> float:
    """Return the share of a step that is left at the near end of its 95% interval."""
    return 1 - 2 / max(math.sqrt(_t_squared(series, low, cut, high)), 2)


def _locate_cut(series: Floats, low: int, high: int) -> tuple[int, int, int]:
    """Return the best cut of a stretch, and the first and last that fit nearly as well."""
    gain, cut = _best_cut(series, low, high)
    slack = _PLAUSIBLE * _variance(_residuals(series, low, cut, high))
    plausible = np.flatnonzero(_gains(series[low:high]) >= gain - slack) + low + 1
    return cut, int(plausible[0]), int(plausible[-1])
