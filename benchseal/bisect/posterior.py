"""Estimate where along a line of commits the cost steps, from noisy measurements of a few of them.

A commit's place is its index on the line, and its level is the logarithm of its cost. A level is modelled as
the sum of up to two unknown steps, the steps that are already known, slow drift, and a bias of the commit's
own, such as from the layout of its code. The amounts of drift, bias and noise are unknown too, so the
posterior averages over a grid of each. Given those, the model is linear and normal, and every likelihood is
exact.
"""

import itertools
import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]

# Each grid is of (size, prior). Bias and drift are in units of the largest unexplained difference.
_NOISE = ((0.6, 0.25), (1.0, 0.5), (1.8, 0.2), (3.5, 0.05))
_BIAS = ((0.0, 0.85), (0.08, 0.1), (0.2, 0.04), (0.5, 0.01))
_LAYOUT_BIAS = ((0.0, 0.3), (0.08, 0.25), (0.2, 0.25), (0.5, 0.2))
_DRIFT = (((0.0, 0.0), 0.8), ((1.0, 0.1), 0.15), ((0.5, 0.5), 0.05))  # a steady slope, and a random walk
_FIRST_STEPS, _FURTHER_STEPS = (0.1, 0.75, 0.15), (0.75, 0.2, 0.05)  # priors of none, one and two
_DRIFT_COMMITS = 32  # drift reaches its full size over this many; any quicker, it would look like steps
# Degrees of freedom given to the noise that an interval implies, and to the pooled noise in one level.
_PRIOR_FREEDOM = 3.0
_LEAST_ERROR = 1e-3


class MeasuredCosts(NamedTuple):
    """The levels that one run measured. Only the differences between them mean anything."""

    places: Sequence[int]
    replicates: Sequence[Sequence[float]]  # two rows, with a level for each place
    blocks: int  # in each replicate
    error: float | None = None  # the standard error of the difference, where the run has an interval

    @property
    def levels(self) -> Floats:
        """The level of each place, averaged over the replicates."""
        return np.asarray(np.mean(self.replicates, axis=0))

    @property
    def block_variances(self) -> Floats:
        """For each level, one block's variance as estimated from the gap between the replicates."""
        gaps = np.subtract(self.replicates[0], self.replicates[1])
        gaps = gaps - (np.median(gaps) if len(gaps) > 3 else gaps.mean())
        return np.asarray(gaps**2 * self.blocks / 2 * len(gaps) / (len(gaps) - 1))


class Posterior(NamedTuple):
    """Where the steps probably are, and how large."""

    probabilities: Floats  # for each place, that its commit is a step of the kind that is sought
    size: float  # of such a step, as a logarithm
    levels: dict[int, float]  # of the measured places, above the first one's


def block_variance(costs: Sequence[MeasuredCosts]) -> float:
    """Return the pooled variance of one commit's level in one block."""
    from_intervals = [
        (_PRIOR_FREEDOM, each.error**2 * each.blocks) for each in costs if each.error is not None
    ]
    from_replicates = [(len(each.places) - 1.0, float(each.block_variances.mean())) for each in costs]
    return sum(weight * value for weight, value in from_intervals + from_replicates) / sum(
        weight for weight, _ in from_intervals + from_replicates
    )


def compute_posterior(
    commits: int,
    costs: Sequence[MeasuredCosts],
    *,
    sign: int,
    least: float,
    known: Collection[int] = (),
    assumed_equal: Sequence[tuple[int, int]] = (),
    layout_luck: bool = False,
) -> Posterior:
    """Compute the probability, for each place from 0 to `commits`, of a step there.

    Only steps of this `sign` that are larger than `least` count.

    The steps at `known` places are allowed for, and get no probability themselves. Each pair in
    `assumed_equal` is taken to cost about the same, though it was never measured.
    """
    places = np.array(sorted({*itertools.chain(*assumed_equal), *(p for each in costs for p in each.places)}))
    largest = max(least, *(float(np.ptp(each.levels)) for each in costs))
    precision, rhs, squares, freedom = _normal_equations(places, costs, assumed_equal, largest)
    levels = np.linalg.lstsq(precision, rhs, rcond=None)[0]
    # What is still to be explained sets the scale, or a large step would pass smaller ones off as bias.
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
    precisions, scaled_rhs = precision / noises[:, None, None] ** 2, rhs / noises[:, None] ** 2
    system = np.eye(len(places)) + precisions @ covariances
    solved = np.linalg.solve(system, np.concatenate([precisions @ beyond, scaled_rhs[:, :, None]], axis=2))
    misfit = squares / noises**2 - np.einsum("gi,gij,gj->g", scaled_rhs, covariances, solved[:, :, -1])
    base = np.log(priors) - freedom * np.log(noises) - (np.linalg.slogdet(system)[1] + misfit) / 2

    # With steps in units of `scale`, whose prior is then the standard normal.
    cross = beyond.T @ solved[:, :, :-1] * scale**2
    score = sign * solved[:, :, -1] @ beyond * scale
    shares = np.log(np.maximum(widths, 1e-300) / max(is_open.sum(), 1))
    probabilities, size = _step_probabilities(base, cross, score, shares, least / scale, bool(known))

    spread = np.zeros(commits + 1)
    spread[places[0] + 1 : places[-1] + 1] = np.repeat(probabilities / np.maximum(widths, 1), np.diff(places))
    return Posterior(
        spread * is_open, size * scale, dict(zip(places.tolist(), (levels - levels[0]).tolist(), strict=True))
    )


def _normal_equations(
    places: Floats, costs: Sequence[MeasuredCosts], assumed_equal: Sequence[tuple[int, int]], scale: float
) -> tuple[Floats, Floats, float, int]:
    """Return the normal equations of the levels, with each run's own offset taken out.

    A level whose replicates disagree counts for less, so that a stall in one of them misleads little.
    """
    pooled, floor = block_variance(costs), max(_LEAST_ERROR, scale / 300) ** 2
    runs = [
        (
            each.places,
            each.levels,
            (_PRIOR_FREEDOM * pooled + each.block_variances) / (_PRIOR_FREEDOM + 1) / (2 * each.blocks),
        )
        for each in costs
    ]
    runs += [(pair, np.zeros(2), np.full(2, (scale / 10) ** 2)) for pair in assumed_equal]
    precision, rhs, squares = np.zeros((len(places),) * 2), np.zeros(len(places)), 0.0
    for where, levels, variances in runs:
        at, weights = np.searchsorted(places, where), 1 / (variances + floor)
        centred = levels - weights @ levels / weights.sum()
        precision[np.ix_(at, at)] += np.diag(weights) - np.outer(weights, weights) / weights.sum()
        rhs[at] += weights * centred
        squares += float(weights @ centred**2)
    return precision, rhs, squares, sum(len(where) - 1 for where, _, _ in runs)


def _grid(places: Floats, commits: int, layout_luck: bool) -> tuple[Floats, Floats, Floats]:
    """Return, for each grid point, the covariance of the levels, the factor on the noise, and the prior."""
    along, slow = places / commits, min(1.0, commits / _DRIFT_COMMITS) ** 2
    parts = np.array(
        [np.eye(len(places)), slow * np.outer(along, along), slow * np.minimum.outer(along, along)]
    )
    points = list(itertools.product(_NOISE, _LAYOUT_BIAS if layout_luck else _BIAS, _DRIFT))
    sizes = np.array([(bias, *drift) for _, (bias, _), (drift, _) in points])
    return (
        np.tensordot(sizes**2, parts, 1),
        np.array([noise for (noise, _), _, _ in points]),
        np.array([noise[1] * bias[1] * drift[1] for noise, bias, drift in points]),
    )


def _step_probabilities(
    base: Floats, cross: Floats, score: Floats, shares: Floats, least: float, further: bool
) -> tuple[Floats, float]:
    """Return each stretch's probability of a step beyond `least`, and the expected size of such a step.

    It averages over the models with no, one and two steps. Axis 0 is the grid's. In a model with two steps,
    axis 1 is the step that is asked about, and axis 2 the other.
    """
    priors = np.log(_FURTHER_STEPS if further else _FIRST_STEPS)
    own = np.maximum(np.diagonal(cross, axis1=1, axis2=2), 0) + 1
    alone = score / own
    single = base[:, None] + shares + (alone * score - np.log(own)) / 2
    # Given the other step, this one is a single step in what that leaves unexplained.
    left = np.maximum(own[:, :, None] - cross**2 / own[:, None, :], 1)
    paired = (score[:, :, None] - cross * alone[:, None, :]) / left
    double = single[:, None, :] + shares[:, None] + (paired**2 * left - np.log(left)) / 2
    double[:, *np.diag_indices(len(shares))] = -np.inf
    logs = (base + priors[0], single + priors[1], double + priors[2])
    most = max(float(each.max()) for each in logs)
    none, one, two = (np.exp(np.maximum(each - most, -200)) for each in logs)
    total = none.sum() + one.sum() + two.sum()
    one, two = one * _probability_above(alone, own, least), 2 * two * _probability_above(paired, left, least)
    probabilities = (one.sum(axis=0) + two.sum(axis=(0, 2))) / total
    size = ((one * alone).sum() + (two * paired).sum()) / max(one.sum() + two.sum(), 1e-300)
    return probabilities, max(float(size), least)


def _probability_above(mean: Floats, precision: Floats, threshold: float) -> Floats:
    """Return the probability that a normal variable exceeds `threshold`.

    It uses a logistic curve, which is within 0.01 of the normal one.
    """
    return np.asarray((1 + np.tanh(1.702 / 2 * (mean - threshold) * np.sqrt(precision))) / 2)


def blocks_needed(costs: Sequence[MeasuredCosts], error: float) -> int:
    """Return the blocks that each replicate needs for levels with this standard error."""
    return math.ceil(block_variance(costs) / (2 * error**2))
