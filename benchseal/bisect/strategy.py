"""Which commits to measure next, and when one may be named. Its constants were set by simulation.

The commits lie in a line, at places 0 to `commits`. A commit is named only when a fresh comparison with
the one before it shows the step, and the belief over everything measured agrees.
"""

import itertools
import math
from collections import Counter
from collections.abc import Collection, Sequence
from typing import Literal, NamedTuple

import numpy as np

from benchseal.bisect.posterior import Belief, CommitCost, Floats, believe, block_variance, blocks_for

_CUTS = 3  # commits that a probe places, beside one that it measures them against
_SHARP = 5.0  # standard errors of a probe's levels in the step that is sought
_FEWEST_BLOCKS, _MOST_BLOCKS = 3, 24  # or twice what the ends took, if that is more
_WORTH_SEEKING, _WORTH_CONFIRMING, _SURE, _COVERED = 0.12, 0.7, 0.95, 0.99
_SETTLED = 0.01  # of the belief: with less on one side of a commit, measuring it tells nothing
_STALE = 0.05  # of the belief: how much worse a new commit may cut it than one that has been measured
_TRIES = 2  # comparisons of one pair
_PATIENCE = 8  # runs for one step, beyond those that halving would take
_WITNESSES = 8  # further commits that must bear a step out, where layout could have made it
_WOBBLE = 0.6  # of the step: the most by which a level may stray towards the other side
_RECHECKS = 2  # probes of the commits that stray further, in case that was noise
_BROKEN_STRETCH = 8  # commits in a row, after which those between them are not tried

Span = tuple[int, int]  # the commits after the first place, up to and with the second


class Request(NamedTuple):
    """A probe, or without `blocks` a comparison that goes on until it has a verdict."""

    places: Sequence[int]  # the baseline first
    blocks: int | None = None


class Answer(NamedTuple):
    reading: CommitCost | None = None
    sign: int = 0  # of a comparison's verdict: 1 for worse, -1 for better, and 0 for neither
    broken: Sequence[int] = ()
    timed_out: Sequence[int] = ()
    layout_luck: bool = False


class Search:
    def __init__(
        self,
        commits: int,
        ends: CommitCost,
        margin: float,
        *,
        layout_luck: bool = False,
        timed_out: Collection[int] = (),
    ) -> None:
        """With `layout_luck`, each commit's level may have a bias that no repetition removes."""
        self._commits, self._layout_luck = commits, layout_luck
        self._least = max(math.log1p(margin), 1e-3)
        self._readings = [ends]
        self.sign = 1 if ends.levels[1] > ends.levels[0] else -1
        self._broken: set[int] = set()
        self.timed_out = set(timed_out)
        self._tries: Counter[Span] = Counter()
        self._shown: set[Span] = set()
        self._witnessed: dict[Span, int] = {}  # how many commits were measured when it was first shown
        self._runs = self._asked = 0  # that gave a reading since the last step was settled; of any kind
        self._rechecks = 0
        self.steps: list[Span] = []  # confirmed. One is longer than a commit where the others are broken
        self._doubtful: list[Span] = []
        self.belief = self._believe()

    def _believe(self) -> Belief:
        """A commit that timed out counts as being like the slower end."""
        slow_end = self._commits if self.sign > 0 else 0
        unread = self.timed_out - {slow_end, *(place for each in self._readings for place in each.places)}
        return believe(
            self._commits,
            self._readings,
            sign=self.sign,
            least=self._least,
            known=[end for _, end in self.steps + self._doubtful],
            likened=[(slow_end, place) for place in sorted(unread)],
            layout_luck=self._layout_luck,
        )

    def record(self, request: Request, answer: Answer) -> None:
        self._asked += 1
        self._layout_luck |= answer.layout_luck
        troubles = len(self._broken) + len(self.timed_out)
        self._broken |= set(answer.broken) - {0, self._commits}
        self.timed_out |= set(answer.timed_out)
        if answer.reading:
            self._readings.append(answer.reading)
        self._runs += bool(answer.reading or troubles == len(self._broken) + len(self.timed_out))
        if request.blocks is None:
            span = (request.places[0], request.places[1])
            self._tries[span] += 1
            if answer.sign == self.sign:
                self._shown.add(span)
        self.belief = self._believe()

    def next(self) -> Request | None:
        """None when more runs would not help."""
        request = self._next()
        if request is None and self._is_lucky:  # the search for a further step may have belied the first
            self.steps = [span for span in self.steps if not self._strays(span)]
        return request

    def _next(self) -> Request | None:
        most = math.ceil(math.log2(self._commits)) + _PATIENCE
        while self.belief.chances.sum() >= _WORTH_SEEKING and not self._doubtful:
            usable = self._usable()
            chances = np.diff(np.cumsum(self.belief.chances)[usable])
            best = int(chances.argmax())
            span, chance = (usable[best], usable[best + 1]), float(chances[best])
            is_shown = span in self._shown
            witnesses = self._witnesses(span, usable) if is_shown and self._layout_luck else []
            if is_shown and chance >= _SURE and not witnesses:
                if not (strays := self._strays(span)):
                    self._settle(self.steps, span)
                elif self._rechecks < _RECHECKS:
                    self._rechecks += 1
                    return self._probe(strays, usable)
                else:
                    return None
            elif not is_shown and chance >= _WORTH_CONFIRMING and self._tries[span] >= _TRIES:
                self._settle(self._doubtful, span)
            elif self._runs >= most or self._asked >= 10 * most or self._is_hopeless():
                return None
            elif not is_shown and chance >= _WORTH_CONFIRMING:
                return Request(span)
            else:
                return self._probe(witnesses or self._cuts(usable), usable)
        return None

    def _settle(self, among: list[Span], span: Span) -> None:
        among.append(span)
        self._runs = self._rechecks = 0
        self.belief = self._believe()

    def _usable(self) -> list[int]:
        """The places that may yet be measured."""
        lost = set(self._broken)
        tried = sorted(self._broken | self.belief.levels.keys())
        for is_broken, group in itertools.groupby(tried, self._broken.__contains__):
            if is_broken and len(stretch := list(group)) >= _BROKEN_STRETCH:
                lost.update(range(stretch[0], stretch[-1]))
        return [place for place in range(self._commits + 1) if place not in lost]

    def _risk(self, places: Sequence[int]) -> Floats:
        """That a commit is broken, to judge by the nearest that were tried."""
        tried = sorted(self._broken | self.belief.levels.keys())
        return np.asarray(np.interp(places, tried, [place in self._broken for place in tried]))

    def _cuts(self, usable: Sequence[int]) -> list[int]:
        """The commits that cut the belief into equal parts, which is where a probe learns most.

        One that is probably broken comes after any other, so the edges of a broken stretch are halved too.
        """
        fresh = [place for place in usable if place not in self.timed_out]
        past = np.cumsum(self.belief.chances)[fresh] / self.belief.chances.sum()
        is_settled = np.minimum(past, 1 - past) < _SETTLED
        is_measured = np.array([place in self.belief.levels for place in fresh])
        ranks, chosen = np.where(is_settled, 2.0, self._risk(fresh) > 0.5), list[int]()
        for cut in range(1, _CUTS + 1):
            best = int((ranks + _STALE * is_measured + np.abs(past - cut / (_CUTS + 1))).argmin())
            if not (chosen and ranks[best]):
                chosen.append(fresh[best])
            ranks[best] = np.inf
        return chosen

    def _witnesses(self, span: Span, usable: Sequence[int]) -> list[int]:
        """Commits that the search had no need of: the step's neighbours, then the farthest from any other."""
        measured = list(self.belief.levels)
        wanted = self._witnessed.setdefault(span, len(measured)) + _WITNESSES - len(measured)
        chosen: list[int] = []
        while len(chosen) < min(wanted, _CUTS + 1):
            if not (fresh := sorted(set(usable).difference(measured, chosen))):
                break
            distances = np.abs(np.subtract.outer(fresh, measured + chosen)).min(axis=1)
            beside = [place for place in fresh if place in (span[0] - 1, span[1] + 1)]
            chosen.append(beside[0] if beside else fresh[int((distances * (1 - self._risk(fresh))).argmax())])
        return chosen

    def _probe(self, places: Sequence[int], usable: Sequence[int]) -> Request:
        """Its baseline is the commit that has been measured most, and is surely on one side."""
        blocks: Counter[int] = Counter()
        for reading in self._readings:
            blocks.update(dict.fromkeys(reading.places, reading.blocks))
        if not (anchors := sorted(blocks.keys() & set(usable) - self.timed_out - set(places))):
            anchors, places = [places[0]], places[1:] or [next(each for each in usable if each != places[0])]
        anchor = max(anchors, key=lambda place: (blocks[place], -abs(place - places[0])))
        most = max(_MOST_BLOCKS, 2 * self._readings[0].blocks)
        wanted = blocks_for(self._readings, self.belief.size / _SHARP)
        return Request([anchor, *sorted(places)], max(_FEWEST_BLOCKS, min(wanted, most)))

    def _strays(self, span: Span) -> list[int]:
        """Layout comes and goes with unrelated commits, where a real step lasts. These say it may not."""
        if not self._layout_luck:
            return []
        levels = {place: self.sign * level for place, level in self.belief.levels.items()}
        step = levels[span[1]] - levels[span[0]]
        falls = {
            (early, late): levels[early] - levels[late] + step * (early <= span[0] < late)
            for early, late in itertools.combinations(sorted(levels), 2)
        }
        worst = sorted((pair for pair in falls if falls[pair] > _WOBBLE * step), key=falls.__getitem__)
        return list(dict.fromkeys(itertools.chain(*reversed(worst))))[: _CUTS + 1]

    def _swing(self) -> tuple[float, float]:
        """The most by which the levels ever go back, and the distance from the lowest to the highest."""
        levels = self.sign * np.array(list(self.belief.levels.values()))
        return float((np.maximum.accumulate(levels) - levels).max()), float(np.ptp(levels))

    def _is_hopeless(self) -> bool:
        """Luck has moved some commit so far that even the largest step would have strays."""
        back, whole = self._swing()
        error = math.sqrt(block_variance(self._readings) / min(each.blocks for each in self._readings))
        return self._layout_luck and back > _WOBBLE * whole + 3 * error

    @property
    def _is_lucky(self) -> bool:
        """Whether a comparison showed a step that the other commits did not bear out, or none could."""
        return (self._layout_luck and bool(self._shown - set(self.steps))) or self._is_hopeless()

    def suspects(self) -> Span | None:
        """The shortest span that surely holds every step that has no commit to its name."""
        spans = [span for span in self.steps if span[1] - span[0] > 1]
        chances = self.belief.chances
        total = float(chances.sum())
        if self._is_lucky or (total < _SURE and not (self.steps or self._doubtful)):
            return (0, self._commits)
        spans += self._doubtful
        if total >= _SURE:
            past = np.cumsum(chances)
            first, last = np.searchsorted(past, [(1 - _COVERED) / 2, total - (1 - _COVERED) / 2])
            spans.append((int(first) - 1, int(last)))
        return (min(first for first, _ in spans), max(last for _, last in spans)) if spans else None

    def obstacle(self) -> Literal["skipped", "gradual", "layout", "noise"]:
        """Why there are `suspects`."""
        if any(last - first > 1 for first, last in self.steps):
            return "skipped"
        if self._is_lucky:
            return "layout"
        if self._doubtful:
            return "noise"
        back, whole = self._swing()
        if back < _WOBBLE * whole / 2 and self.belief.chances.sum() < _WORTH_SEEKING:
            return "gradual"
        return "layout" if self._layout_luck else "noise"
