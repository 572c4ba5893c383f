"""Decide which commits to measure next, and when one may be named. The constants were set by simulation.

The commits lie in a line, at places 0 to `commits`. A commit is named only when a fresh comparison with
the one before it shows the step, and the posterior over everything measured agrees.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from benchseal.bisect.posterior import (
    Floats,
    MeasuredCosts,
    Posterior,
    block_variance,
    blocks_needed,
    compute_posterior,
)

_PROBE_COMMITS = 3  # commits in a probe besides its baseline, unless a run takes only pairs
_STEP_IN_ERRORS = 5.0  # a probe is sized so that the step is this many standard errors
_FEWEST_BLOCKS, _MOST_BLOCKS = 3, 24  # or twice what the ends took, if that is more
# Probabilities: to go on searching, to confirm a commit, to name it, and that a reported range covers.
_WORTH_SEEKING, _WORTH_CONFIRMING, _SURE, _COVERED = 0.12, 0.7, 0.95, 0.99
_NEGLIGIBLE_SHARE = 0.01  # of the posterior: with less on one side of a commit, measuring it tells nothing
_REMEASURE_PENALTY = 0.05  # how much worse a new commit may cut the posterior than a measured one
_MOST_CONFIRMATIONS = 2  # comparisons of one pair
_SPARE_RUNS = 8  # runs for one step, beyond those that halving would take
_CONTROL_COMMITS = 8  # further commits that must bear a step out, where layout could have made it
_OUTLIER_SHARE = 0.6  # of the step: the most by which a level may stray towards the other side
_RECHECKS = 2  # probes of the commits that stray further, in case that was noise
_BROKEN_STRETCH = 8  # commits in a row, after which those between them are not tried

Span = tuple[int, int]  # the commits after the first place, up to and with the second


class PlannedRun(NamedTuple):
    """The run to make next: a probe, or without `blocks` a comparison that goes on until it has a verdict."""

    places: Sequence[int]  # the baseline first
    blocks: int | None = None


class Observation(NamedTuple):
    """What a planned run showed, by place."""

    cost: MeasuredCosts | None = None
    sign: int = 0  # of a comparison's verdict: 1 for worse, -1 for better, and 0 for neither
    broken: Sequence[int] = ()
    timed_out: Sequence[int] = ()
    layout_luck: bool = False


class Strategy:
    """Chooses the runs of a bisection. Call `next` and `record` in turn until `next` returns None.

    With `layout_luck`, each commit's level may have a bias that no repetition removes.
    """

    def __init__(
        self,
        commits: int,
        ends: MeasuredCosts,
        margin: float,
        *,
        layout_luck: bool = False,
        timed_out: Collection[int] = (),
        only_pairs: bool = False,
    ) -> None:
        self._only_pairs = only_pairs
        self._commits, self._layout_luck = commits, layout_luck
        self._least = max(math.log1p(margin), 1e-3)
        self._costs = [ends]
        self.sign = 1 if ends.levels[1] > ends.levels[0] else -1
        self._broken: set[int] = set()
        self.timed_out = set(timed_out)
        self._tries: Counter[Span] = Counter()
        self._shown: set[Span] = set()
        self._measured_when_shown: dict[
            Span, int
        ] = {}  # how many commits were measured when it was first shown
        self._runs = 0  # since the last step was settled, without those that only found broken commits
        self._total_runs = 0  # runs of any kind
        self._rechecks = 0
        self.steps: list[Span] = []  # confirmed. One is longer than a commit where the others are broken
        self._doubtful: list[Span] = []
        self.posterior = self._compute_posterior()

    def _compute_posterior(self) -> Posterior:
        """Compute the posterior. A commit that timed out counts as costing what the slower end does."""
        slow_end = self._commits if self.sign > 0 else 0
        unread = self.timed_out - {slow_end, *(place for each in self._costs for place in each.places)}
        return compute_posterior(
            self._commits,
            self._costs,
            sign=self.sign,
            least=self._least,
            known=[end for _, end in self.steps + self._doubtful],
            assumed_equal=[(slow_end, place) for place in sorted(unread)],
            layout_luck=self._layout_luck,
        )

    def record(self, planned: PlannedRun, observation: Observation) -> None:
        """Add what a run showed, and update the posterior."""
        self._total_runs += 1
        self._layout_luck |= observation.layout_luck
        failures = len(self._broken) + len(self.timed_out)
        self._broken |= set(observation.broken) - {0, self._commits}
        self.timed_out |= set(observation.timed_out)
        if observation.cost:
            self._costs.append(observation.cost)
        if observation.cost or failures == len(self._broken) + len(self.timed_out):
            self._runs += 1
        if planned.blocks is None:
            span = (planned.places[0], planned.places[1])
            self._tries[span] += 1
            if observation.sign == self.sign:
                self._shown.add(span)
        self.posterior = self._compute_posterior()

    def next(self) -> PlannedRun | None:
        """Return the run to make next, or None when more runs would not help."""
        planned = self._next()
        if (
            planned is None and self._layout_prevents_answer
        ):  # the search for a further step may refute the first
            self.steps = [span for span in self.steps if not self._outliers(span)]
        return planned

    def _next(self) -> PlannedRun | None:
        most = math.ceil(math.log2(self._commits)) + _SPARE_RUNS
        while self.posterior.probabilities.sum() >= _WORTH_SEEKING and not self._doubtful:
            usable = self._usable()
            probabilities = np.diff(np.cumsum(self.posterior.probabilities)[usable])
            best = int(probabilities.argmax())
            span, chance = (usable[best], usable[best + 1]), float(probabilities[best])
            is_shown = span in self._shown
            controls = self._control_commits(span, usable) if is_shown and self._layout_luck else []
            if is_shown and chance >= _SURE and not controls:
                if not (outliers := self._outliers(span)):
                    self._settle(self.steps, span)
                elif self._rechecks < _RECHECKS:
                    self._rechecks += 1
                    return self._probe(outliers, usable)
                else:
                    return None
            elif not is_shown and chance >= _WORTH_CONFIRMING and self._tries[span] >= _MOST_CONFIRMATIONS:
                self._settle(self._doubtful, span)
            elif self._runs >= most or self._total_runs >= 10 * most or self._is_hopeless():
                return None
            elif not is_shown and chance >= _WORTH_CONFIRMING:
                return PlannedRun(span)
            else:
                return self._probe(controls or self._quantile_commits(usable), usable)
        return None

    def _settle(self, among: list[Span], span: Span) -> None:
        """Add a span to the confirmed or the doubtful steps, and begin to look for a further one."""
        among.append(span)
        self._runs = self._rechecks = 0
        self.posterior = self._compute_posterior()

    def _usable(self) -> list[int]:
        """Return the places that may still be measured."""
        lost = set(self._broken)
        tried = sorted(self._broken | self.posterior.levels.keys())
        for is_broken, group in itertools.groupby(tried, self._broken.__contains__):
            if is_broken and len(stretch := list(group)) >= _BROKEN_STRETCH:
                lost.update(range(stretch[0], stretch[-1]))
        return [place for place in range(self._commits + 1) if place not in lost]

    def _chance_broken(self, places: Sequence[int]) -> Floats:
        """Estimate the probability that each commit is broken, from the nearest that were tried."""
        tried = sorted(self._broken | self.posterior.levels.keys())
        return np.asarray(np.interp(places, tried, [place in self._broken for place in tried]))

    def _quantile_commits(self, usable: Sequence[int]) -> list[int]:
        """Return the commits that cut the posterior into equal parts, which is where a probe learns most.

        One that is probably broken comes after any other, so the edges of a broken stretch are halved too.
        """
        fresh = [place for place in usable if place not in self.timed_out]
        past = np.cumsum(self.posterior.probabilities)[fresh] / self.posterior.probabilities.sum()
        is_settled = np.minimum(past, 1 - past) < _NEGLIGIBLE_SHARE
        is_measured = np.array([place in self.posterior.levels for place in fresh])
        ranks, chosen = np.where(is_settled, 2.0, self._chance_broken(fresh) > 0.5), list[int]()
        parts = 2 if self._only_pairs else _PROBE_COMMITS + 1
        for cut in range(1, parts):
            best = int((ranks + _REMEASURE_PENALTY * is_measured + np.abs(past - cut / parts)).argmin())
            if not (chosen and ranks[best]):
                chosen.append(fresh[best])
            ranks[best] = np.inf
        return chosen

    def _control_commits(self, span: Span, usable: Sequence[int]) -> list[int]:
        """Return further commits to measure, to check that a step is not an accident of layout.

        The step's neighbours come first, then the commits farthest from any measured one.
        """
        measured = list(self.posterior.levels)
        wanted = self._measured_when_shown.setdefault(span, len(measured)) + _CONTROL_COMMITS - len(measured)
        chosen: list[int] = []
        while len(chosen) < min(wanted, _PROBE_COMMITS + 1):
            if not (fresh := sorted(set(usable).difference(measured, chosen))):
                break
            distances = np.abs(np.subtract.outer(fresh, measured + chosen)).min(axis=1)
            beside = [place for place in fresh if place in (span[0] - 1, span[1] + 1)]
            chosen.append(
                beside[0] if beside else fresh[int((distances * (1 - self._chance_broken(fresh))).argmax())]
            )
        return chosen

    def _probe(self, places: Sequence[int], usable: Sequence[int]) -> PlannedRun:
        """Plan a probe, against the commit that has been measured most and is surely on one side."""
        places = places[:1] if self._only_pairs else places
        blocks: Counter[int] = Counter()
        for cost in self._costs:
            blocks.update(dict.fromkeys(cost.places, cost.blocks))
        if not (anchors := sorted(blocks.keys() & set(usable) - self.timed_out - set(places))):
            anchors, places = [places[0]], places[1:] or [next(each for each in usable if each != places[0])]
        anchor = max(anchors, key=lambda place: (blocks[place], -abs(place - places[0])))
        most = max(_MOST_BLOCKS, 2 * self._costs[0].blocks)
        wanted = blocks_needed(self._costs, self.posterior.size / _STEP_IN_ERRORS)
        return PlannedRun([anchor, *sorted(places)], max(_FEWEST_BLOCKS, min(wanted, most)))

    def _outliers(self, span: Span) -> list[int]:
        """Return the commits whose levels contradict a lasting step at `span`.

        Layout effects come and go with unrelated commits, whereas a real step lasts.
        """
        if not self._layout_luck:
            return []
        levels = {place: self.sign * level for place, level in self.posterior.levels.items()}
        step = levels[span[1]] - levels[span[0]]
        falls = {
            (early, late): levels[early] - levels[late] + step * (early <= span[0] < late)
            for early, late in itertools.combinations(sorted(levels), 2)
        }
        worst = sorted((pair for pair in falls if falls[pair] > _OUTLIER_SHARE * step), key=falls.__getitem__)
        return list(dict.fromkeys(itertools.chain(*reversed(worst))))[: _PROBE_COMMITS + 1]

    def _reversal_and_spread(self) -> tuple[float, float]:
        """Return the most by which the levels ever go back, and the distance from lowest to highest."""
        levels = self.sign * np.array(list(self.posterior.levels.values()))
        return float((np.maximum.accumulate(levels) - levels).max()), float(np.ptp(levels))

    def _is_hopeless(self) -> bool:
        """Whether layout has moved some commit so far that even the largest step would have outliers."""
        back, whole = self._reversal_and_spread()
        error = math.sqrt(block_variance(self._costs) / min(each.blocks for each in self._costs))
        return self._layout_luck and back > _OUTLIER_SHARE * whole + 3 * error

    @property
    def _layout_prevents_answer(self) -> bool:
        """Whether a comparison showed a step that the other commits did not bear out, or none could."""
        return (self._layout_luck and bool(self._shown - set(self.steps))) or self._is_hopeless()

    def suspects(self) -> Span | None:
        """Return the shortest span that surely holds every step that is not pinned to one commit."""
        spans = [span for span in self.steps if span[1] - span[0] > 1]
        probabilities = self.posterior.probabilities
        total = float(probabilities.sum())
        if self._layout_prevents_answer or (total < _SURE and not (self.steps or self._doubtful)):
            return (0, self._commits)
        spans += self._doubtful
        if total >= _SURE:
            past = np.cumsum(probabilities)
            first, last = np.searchsorted(past, [(1 - _COVERED) / 2, total - (1 - _COVERED) / 2])
            spans.append((int(first) - 1, int(last)))
        return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None

    def obstacle(self) -> Literal["skipped", "gradual", "layout", "noise"]:
        """Return why the span that `suspects` gives could not be narrowed."""
        if any(last - first > 1 for first, last in self.steps):
            return "skipped"
        if self._layout_prevents_answer:
            return "layout"
        if self._doubtful:
            return "noise"
        back, whole = self._reversal_and_spread()
        if back < _OUTLIER_SHARE * whole / 2 and self.posterior.probabilities.sum() < _WORTH_SEEKING:
            return "gradual"
        return "layout" if self._layout_luck else "noise"
