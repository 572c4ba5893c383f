"""The bisection's search on simulated histories, with no process.

    python bisection_simulated.py [HISTORIES [WORDS IN A ROW'S NAME]]

The search is the real one. Each comparison is a model of a run: two replicates that stop once they know, and
the hull of their intervals. "Not relinked" is code whose layout cannot be varied, so each build has luck.
"""

import math
import statistics
import sys
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from figures import figure

from benchseal.bisect.posterior import MeasuredCosts
from benchseal.bisect.strategy import Observation, PlannedRun, Span, Strategy
from benchseal.core.student import t_quantile

MARGIN = 0.02
LOOKS = (3, 6, 10, 17, 29, 49, 83, 141, 240)
USUAL_LOOKS = 7  # the rest are for a second, longer comparison
LUA = (0.0, 0.03, 0.11, 0.07)  # what four alignments cost a real interpreter


@dataclass(frozen=True)
class Kind:
    steps: Sequence[float] = (0.05,)
    noise: float = 0.02  # of one commit in one block
    tails: float = 30  # degrees of freedom
    swings: float = 0.3  # of the noise itself between replicates, as a logarithm
    luck: Sequence[float] = (0.0,)  # a layout's cost, where commits cannot be relinked
    shifts: float = 1.0  # the share of commits that move the layout
    residue: float = 0.0  # the luck that relinking leaves
    drift: float = 0.0
    broken: int = 0  # commits in one stretch
    commits: int = 64


class Outcome(NamedTuple):
    named: set[int]
    suspects: Span | None
    culprits: set[int]
    cost: float  # in comparisons of the ends
    runs: int


class History:
    def __init__(self, kind: Kind, seed: Sequence[int]) -> None:
        self.kind, self.random = kind, np.random.default_rng(seed)
        random, places = self.random, np.arange(kind.commits + 1)
        at = random.choice(places[1:], len(kind.steps), replace=False)
        self.culprits = {int(p) for p, step in zip(at, kind.steps, strict=True) if step * sum(kind.steps) > 0}
        layout = np.maximum.accumulate(np.where(random.random(len(places)) < kind.shifts, places, 0))
        self.levels = np.log1p(random.choice(kind.luck, len(places)))[layout]
        self.levels += kind.residue * random.normal(size=len(places)) + kind.drift * places / kind.commits
        for place, step in zip(at, kind.steps, strict=True):
            self.levels[place:] += math.log1p(step)
        first = int(random.integers(1, kind.commits - kind.broken + 1))
        self.broken = set(range(first, first + kind.broken))
        self.trials = self.runs = 0
        self._compared: set[tuple[int, ...]] = set()

    def _blocks(self, places: Sequence[int], count: int) -> np.ndarray:
        """Each block's levels above the baseline's."""
        noise = self.kind.noise * math.exp(self.kind.swings * self.random.normal())
        values = self.levels[list(places)] + noise * self.random.standard_t(
            self.kind.tails, (count, len(places))
        )
        return values - values[:, :1]

    def _replicate(self, places: Sequence[int], looks: Sequence[int]) -> tuple[float, float, int]:
        logs = self._blocks(places, looks[-1])[:, 1]
        for count in looks:
            ordered, cut = np.sort(logs[:count]), count // 8
            kept = ordered[cut : count - cut]
            spread = np.clip(ordered, kept[0], kept[-1]).std(ddof=1) * math.sqrt(count) / len(kept)
            centre, half = float(kept.mean()), t_quantile(0.1 / len(looks), len(kept) - 1) * spread
            if abs(centre) + half < MARGIN or (abs(centre) - half > MARGIN and half < abs(centre) / 2):
                break
        self.trials += 2 * count
        return centre, half, count

    def answer(self, request: PlannedRun) -> Observation:
        places = tuple(request.places)
        if failing := [place for place in places if place in self.broken]:
            return Observation(broken=failing[:1])
        self.runs += 1
        if request.blocks:
            self.trials += 2 * request.blocks * len(places)
            rows = [np.median(self._blocks(places, request.blocks), axis=0) for _ in range(2)]
            return Observation(MeasuredCosts(places, rows, request.blocks))
        looks = LOOKS if places in self._compared else LOOKS[:USUAL_LOOKS]
        self._compared.add(places)
        centres, halves, counts = np.array([self._replicate(places, looks) for _ in range(2)]).T
        low, high = min(centres - halves), max(centres + halves)
        cost = MeasuredCosts(places, [(0, each) for each in centres], int(min(counts)), (high - low) / 8)
        return Observation(cost, int(low > MARGIN) - int(high < -MARGIN))


def bisect(kind: Kind, seed: Sequence[int]) -> Outcome:
    history, whole = History(kind, seed), PlannedRun((0, kind.commits))
    ends = history.answer(whole)
    once = history.trials
    assert ends.cost
    if not ends.sign and abs(ends.cost.levels[1]) + 4 * (ends.cost.error or 0) > MARGIN:
        ends = history.answer(whole)
    if not (ends.sign and ends.cost):
        return Outcome(set(), None, history.culprits, history.trials / once, history.runs)
    search = Strategy(kind.commits, ends.cost, MARGIN, layout_luck=len(kind.luck) > 1)
    while request := search.next():
        search.record(request, history.answer(request))
    named = {last for first, last in search.steps if last - first == 1}
    return Outcome(named, search.suspects(), history.culprits, history.trials / once, history.runs)


PLAIN = Kind(residue=0.002)
KINDS = {
    "One 5% step": PLAIN,
    "No step": replace(PLAIN, steps=()),
    "One 5% step, heavy tails": replace(PLAIN, tails=2, swings=0.7),
    "No step, heavy tails": replace(PLAIN, steps=(), tails=2, swings=0.7),
    "One 5% gain": replace(PLAIN, steps=(-0.05,)),
    "One 5% step in 2,000 commits": replace(PLAIN, commits=2000),
    "One 5% step in 3 commits": replace(PLAIN, commits=3),
    "Two 5% steps": replace(PLAIN, steps=(0.05, 0.05)),
    "Steps of 50%, 10% and 5%": replace(PLAIN, steps=(0.5, 0.1, 0.05)),
    "A 10% step and a 4% gain": replace(PLAIN, steps=(0.1, -0.04)),
    "10% of drift": replace(PLAIN, steps=(), drift=0.1),
    "One 5% step in 5% of drift": replace(PLAIN, drift=0.05),
    "One 5% step, and 12 commits that do not build": replace(PLAIN, broken=12),
    "Not relinked, luck of 1%: one 5% step": Kind(luck=(0, 0.003, 0.01, 0.007)),
    "Not relinked, luck of 11%: one 5% step": Kind(luck=LUA),
    "Not relinked, luck of 11%: one 30% step": Kind(luck=LUA, steps=(0.3,)),
    "Not relinked, luck of 11%: no step": Kind(luck=LUA, steps=()),
    "Not relinked, luck of 0 or 10%: no step": Kind(luck=(0, 0.1), steps=()),
    "Not relinked, luck that one commit in four moves: no step": Kind(luck=LUA, steps=(), shifts=0.25),
    "Not relinked, luck that one commit in four moves: one 5% step": Kind(luck=LUA, shifts=0.25),
}


def rates(kind: Kind, histories: int, seed: int = 0) -> dict[str, float]:
    """Percentages of histories, and the median cost. A range is `astray` if it holds no unnamed culprit."""
    outcomes = [bisect(kind, (2026, seed, index)) for index in range(histories)]

    def astray(each: Outcome) -> bool:
        first, last = each.suspects or (0, kind.commits)
        return bool(each.culprits) and not any(first < place <= last for place in each.culprits)

    return {
        "exact": 100 * statistics.mean(each.named == each.culprits for each in outcomes),
        "wrong": 100 * statistics.mean(bool(each.named - each.culprits) for each in outcomes),
        "range": 100 * statistics.mean(each.suspects is not None for each in outcomes),
        "astray": 100 * statistics.mean(map(astray, outcomes)),
        "cost": statistics.median(each.cost for each in outcomes),
        "runs": statistics.median(each.runs for each in outcomes),
    }


def main(histories: int, only: str) -> None:
    for seed, (name, kind) in enumerate(KINDS.items()):
        if only not in name:
            continue
        found = rates(kind, histories, seed)
        exact = f"exactly right in {found['exact']:.1f}%, " if kind.steps else ""
        detail = (
            f"of {histories:,}: {exact}a range in {found['range']:.1f}%, one without the step in "
            f"{found['astray']:.1f}%; median {found['runs']:g} runs, {found['cost']:.1f}× the ends' trials"
        )
        figure(f"Simulated. {name}: a wrong commit", found["wrong"], "%", at_most=1, detail=detail)


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1000, "".join(sys.argv[2:]))
