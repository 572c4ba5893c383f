"""Where along a line of commits the cost steps, given noisy measurements of a few of them.

A commit's level is the logarithm of its cost. It is taken to be the sum of up to two unknown steps, the
steps that are already known, slow drift, and luck of the commit's own, such as the layout of its code.
How much drift, luck and noise there is, is unknown too, so the belief averages over a grid of each. Given
those the model is linear and normal, and every likelihood is exact.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Each grid is of (size, prior). Luck and drift are in units of the largest unexplained difference.
_NOISE = ((0.6, 0.25), (1.0, 0.5), (1.8, 0.2), (3.5, 0.05))
_LUCK = ((0.0, 0.85), (0.08, 0.1), (0.2, 0.04), (0.5, 0.01))
_LAYOUT_LUCK = ((0.0, 0.3), (0.08, 0.25), (0.2, 0.25), (0.5, 0.2))
_DRIFT = (((0.0, 0.0), 0.8), ((1.0, 0.1), 0.15), ((0.5, 0.5), 0.05))  # a steady slope, and a random walk
_FIRST_STEPS, _FURTHER_STEPS = (0.1, 0.75, 0.15), (0.75, 0.2, 0.05)  # priors of none, one and two
_SLOW = 32  # commits. Over fewer, drift of the whole size would be steps
_TRUST = 3.0  # degrees of freedom: of an interval's word on the noise, and of the pooled noise in one level
_LEAST_ERROR = 1e-3


class CommitCost(NamedTuple):
    """One run. Only the differences between its levels mean anything."""

    places: Sequence[int]
    replicates: Sequence[Sequence[float]]  # two rows, with a level for each place
    blocks: int  # in each replicate
    error: float | None = None  # the standard error of the difference, where the run has an interval

    @property
    def levels(self) -> Floats:
        return np.asarray(np.mean(self.replicates, axis=0))

    @property
    def squares(self) -> Floats:
        """For each level, what the replicates' disagreement makes of one block's variance."""
        gaps = np.subtract(self.replicates[0], self.replicates[1])
        gaps = gaps - (np.median(gaps) if len(gaps) > 3 else gaps.mean())
        return np.asarray(gaps**2 * self.blocks / 2 * len(gaps) / (len(gaps) - 1))


class Belief(NamedTuple):
    chances: Floats  # for each place, that its commit is a step of the kind that is sought
    size: float  # of such a step, as a logarithm
    levels: dict[int, float]  # of the measured places, above the first one's


def block_variance(readings: Sequence[CommitCost]) -> float:
    """Of one commit's level in one block."""
    told = [(_TRUST, each.error**2 * each.blocks) for each in readings if each.error is not None]
    seen = [(len(each.places) - 1.0, float(each.squares.mean())) for each in readings]
    return sum(weight * value for weight, value in told + seen) / sum(weight for weight, _ in told + seen)


def believe(
    commits: int,
    readings: Sequence[CommitCost],
    *,
    sign: int,
    least: float,
    known: Collection[int] = (),
    likened: Sequence[tuple[int, int]] = (),
    layout_luck: bool = False,
) -> Belief:
    """The places are 0 to `commits`. Sought are steps of this `sign` that are larger than `least`.

    The steps at `known` places are allowed for, and have no chance themselves. Each pair in `likened` is
    taken to be about level, though it was never measured.
    """
    places = np.array(sorted({*itertools.chain(*likened), *(p for each in readings for p in each.places)}))
    largest = max(least, *(float(np.ptp(each.levels)) for each in readings))
    precision, pull, squares, freedom = _evidence(places, readings, likened, largest)
    levels = np.linalg.lstsq(precision, pull, rcond=None)[0]
    # What is still to be explained sets the scale, or a large step would pass smaller ones off as luck.
    given = (places[:, None] >= np.array(list(known))[None, :]).astype(float)
    plateaus = given.sum(axis=1)
    scale = max(2 * least, *(float(np.ptp(levels[plateaus == each])) for each in set(plateaus)))
    # Commits between two measured ones cannot be told apart, so a step is in a stretch between two.
    beyond = (places[:, None] >= places[None, 1:]).astype(float)
    is_open = np.ones(commits + 1)
    is_open[[0, *known]] = 0
    widths = np.diff(np.cumsum(is_open)[places])

    covariances, noises, priors = _grid(places, commits, layout_luck)
    covariances = covariances * scale**2 + given @ given.T * largest**2
    precisions, pulls = precision / noises[:, None, None] ** 2, pull / noises[:, None] ** 2
    system = np.eye(len(places)) + precisions @ covariances
    solved = np.linalg.solve(system, np.concatenate([precisions @ beyond, pulls[:, :, None]], axis=2))
    misfit = squares / noises**2 - np.einsum("gi,gij,gj->g", pulls, covariances, solved[:, :, -1])
    base = np.log(priors) - freedom * np.log(noises) - (np.linalg.slogdet(system)[1] + misfit) / 2

    # With steps in units of `scale`, whose prior is then the standard normal.
    cross = beyond.T @ solved[:, :, :-1] * scale**2
    lean = sign * solved[:, :, -1] @ beyond * scale
    shares = np.log(np.maximum(widths, 1e-300) / max(is_open.sum(), 1))
    chances, size = _steps(base, cross, lean, shares, least / scale, bool(known))

    spread = np.zeros(commits + 1)
    spread[places[0] + 1 : places[-1] + 1] = np.repeat(chances / np.maximum(widths, 1), np.diff(places))
    return Belief(
        spread * is_open, size * scale, dict(zip(places.tolist(), (levels - levels[0]).tolist(), strict=True))
    )


def _evidence(
    places: Floats, readings: Sequence[CommitCost], likened: Sequence[tuple[int, int]], scale: float
) -> tuple[Floats, Floats, float, int]:
    """The normal equations of the levels, with each run's own offset taken out.

    A level whose replicates disagree counts for less, so that a stall in one of them misleads little.
    """
    pooled, floor = block_variance(readings), max(_LEAST_ERROR, scale / 300) ** 2
    runs = [
        (each.places, each.levels, (_TRUST * pooled + each.squares) / (_TRUST + 1) / (2 * each.blocks))
        for each in readings
    ]
    runs += [(pair, np.zeros(2), np.full(2, (scale / 10) ** 2)) for pair in likened]
    precision, pull, squares = np.zeros((len(places),) * 2), np.zeros(len(places)), 0.0
    for where, levels, variances in runs:
        at, weights = np.searchsorted(places, where), 1 / (variances + floor)
        centred = levels - weights @ levels / weights.sum()
        precision[np.ix_(at, at)] += np.diag(weights) - np.outer(weights, weights) / weights.sum()
        pull[at] += weights * centred
        squares += float(weights @ centred**2)
    return precision, pull, squares, sum(len(where) - 1 for where, _, _ in runs)


def _grid(places: Floats, commits: int, layout_luck: bool) -> tuple[Floats, Floats, Floats]:
    """For each point: the covariance of the levels, the factor on the noise, and the prior."""
    along, slow = places / commits, min(1.0, commits / _SLOW) ** 2
    parts = np.array(
        [np.eye(len(places)), slow * np.outer(along, along), slow * np.minimum.outer(along, along)]
    )
    points = list(itertools.product(_NOISE, _LAYOUT_LUCK if layout_luck else _LUCK, _DRIFT))
    sizes = np.array([(luck, *drift) for _, (luck, _), (drift, _) in points])
    return (
        np.tensordot(sizes**2, parts, 1),
        np.array([noise for (noise, _), _, _ in points]),
        np.array([noise[1] * luck[1] * drift[1] for noise, luck, drift in points]),
    )


def _steps(
    base: Floats, cross: Floats, lean: Floats, shares: Floats, least: float, further: bool
) -> tuple[Floats, float]:
    """Each stretch's chance of a step beyond `least`, over the models with none, one and two. Axis 0 is
    the grid's. In a model with two, axis 1 is the step that is asked about, and axis 2 the other."""
    priors = np.log(_FURTHER_STEPS if further else _FIRST_STEPS)
    own = np.maximum(np.diagonal(cross, axis1=1, axis2=2), 0) + 1
    alone = lean / own
    single = base[:, None] + shares + (alone * lean - np.log(own)) / 2
    # Given the other step, this one is a single step in what that leaves unexplained.
    left = np.maximum(own[:, :, None] - cross**2 / own[:, None, :], 1)
    paired = (lean[:, :, None] - cross * alone[:, None, :]) / left
    double = single[:, None, :] + shares[:, None] + (paired**2 * left - np.log(left)) / 2
    double[:, *np.diag_indices(len(shares))] = -np.inf
    logs = (base + priors[0], single + priors[1], double + priors[2])
    most = max(float(each.max()) for each in logs)
    none, one, two = (np.exp(np.maximum(each - most, -200)) for each in logs)
    total = none.sum() + one.sum() + two.sum()
    one, two = one * _above(alone, own, least), 2 * two * _above(paired, left, least)
    chances = (one.sum(axis=0) + two.sum(axis=(0, 2))) / total
    size = ((one * alone).sum() + (two * paired).sum()) / max(one.sum() + two.sum(), 1e-300)
    return chances, max(float(size), least)


def _above(mean: Floats, precision: Floats, line: float) -> Floats:
    """A logistic curve, which is within 0.01 of the normal one."""
    return np.asarray((1 + np.tanh(1.702 / 2 * (mean - line) * np.sqrt(precision))) / 2)


def blocks_for(readings: Sequence[CommitCost], error: float) -> int:
    """In each replicate, for levels with this standard error."""
    return math.ceil(block_variance(readings) / (2 * error**2))
