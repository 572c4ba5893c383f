"""The guards: tests for patterns in a comparison's samples that speak against a conclusion.

All figures are on the log scale. A conclusion is that the speedup lies on one `side` of a `line`: +1 for
above, and -1 for below.
"""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np

from benchseal.core.estimates import Estimate, LogInterval, hull, mean_ratio_interval, verdict_of
from benchseal.core.judgement import Reason, Verdict
from benchseal.core.load_trials import REPLY_TOKENS, STREAMED_TOKENS
from benchseal.core.lockstep_bias import SoloCheck, solo_check
from benchseal.core.observations import BASELINE, NEITHER, VARIANT, Pairs, pooled
from benchseal.core.rank_statistics import Floats
from benchseal.core.student import trimmed_mean, weighted_sum
from benchseal.core.study import Bound

SLACK = 1e-12  # an exact metric right on a line must not fall to rounding
_LEAST_GAP = 0.01  # a smaller disagreement decides nothing that the interval does not
_CARRY_OVER_MISS = 0.0001  # on each side: how often chance alone passes for it
_TESTED_FROM = 5  # blocks in which a side followed itself; the test has little power with fewer
_UNTESTED_BLOCKS = 10  # among very many variants, not all can follow themselves in time
_MEAN_MISS = 0.005
_STALL_FACTOR = 3  # a stall is this many times the largest excess that the other variant had
_ROUGHLY_ALIKE = 0.25  # the lengths of replies, for a metric that is taken per token
_USUAL_LAYOUT = math.log(1.1)  # what moving a program's code often costs, or gains
_STALE_GAP = 0.2  # of the blocks; file times tick coarsely, so a few rewrites go unseen


@dataclass
class Guards:
    """One comparison's samples, with a method or property for each guard."""

    pairs: Pairs
    centre: float  # of a typical block
    margin: float
    comparisons: int
    rounding: float = 0.0
    balanced: Floats | None = None  # the log-ratios of sets of layouts, whose blocks are meant to differ
    solo: SoloCheck | None = None
    bounds: frozenset[Bound] = frozenset()  # the ways in which the speedup is only a bound
    only_as_built: bool = False  # the programs differ, and could not be tried in other layouts

    @classmethod
    def of(cls, found: Sequence[Estimate], margin: float, comparisons: int) -> Self:
        """Build the guards from the estimates of one replicate, or of both."""
        together = [each for each in found if each.turns]
        return cls(
            pooled([each.pairs for each in found]),
            hull([each.typical for each in found]).centre,
            margin,
            comparisons,
            max(each.rounding for each in found),
            np.concatenate([each.units.logs for each in found]) if found[0].layouts else None,
            solo_check(
                np.concatenate([each.solo for each in together]),
                np.concatenate([each.as_built if each.layouts else each.pairs.logs for each in together]),
                comparisons,
            )
            if together
            else None,
            frozenset(bound for each in found for bound in each.bounds),
        )

    @property
    def solo_disagrees(self) -> Reason | None:
        """The objection that the solo blocks give another ratio than lockstep, if they do."""
        if self.solo and abs(self.solo.gap) > max(self.solo.reach, self.margin, _LEAST_GAP):
            return Reason("lockstep-disagrees", figure=math.exp(self.solo.centre))
        return None

    @property
    def may_be_layout(self) -> Reason | None:
        """The objection that a difference is small enough to come from code layout, which was not varied."""
        return Reason("may-be-layout") if self.only_as_built and abs(self.centre) < _USUAL_LAYOUT else None

    @property
    def leaning(self) -> Verdict:
        """The verdict that the estimate would give if it were exact."""
        return verdict_of(LogInterval(self.centre, self.centre, self.centre), self.margin)

    def against_verdict(self, verdict: Verdict, statistic: str | None) -> Reason | None:
        """Return the first guard's objection to a verdict, or None."""
        edge = math.log1p(self.margin)
        if verdict == "faster":
            return self.against_win(edge, 1, statistic) or self.may_be_layout
        if verdict == "slower":
            return self.bias(-edge, -1) or self.may_be_layout
        if verdict == "inconclusive":
            carried = (
                Reason("carry-over", figure=math.exp(self._without_carry_over or 0))
                if self.carries_over
                else None
            )
            return (
                self.unequal_work(-edge, 1)
                or self.unequal_work(edge, -1)
                or self.solo_disagrees
                or carried
                or (Reason("only-a-bound") if self.bounds else None)
            )
        return self.against_win(-edge, 1, statistic) or self.against_win(edge, -1, statistic)

    def against_win(self, line: float, side: int, statistic: str | None) -> Reason | None:
        """Return the first guard's objection to the speedup lying on that side of the line, or None."""
        reason = self.bias(line, side)
        if statistic != "mean":
            reason = reason or self._mixed_modes(line, side)
        return reason or (None if statistic else self._mean_disagrees(line, side))

    def against_refuting(self, line: float) -> Reason | None:
        """Object to refuting a claim, or not. An overstated loss refutes if it would remain one."""
        if self.solo and self.solo.centre + self.solo.reach < line:
            return self.unequal_work(line, -1)
        if self._without_carry_over is not None and self._without_carry_over < line:
            return self.unequal_work(line, -1) or self.solo_disagrees
        return self.bias(line, -1) or self.may_be_layout

    def bias(self, line: float, side: int) -> Reason | None:
        """Object if the figure itself is wrong, which stands against a loss as much as against a win."""
        if reason := self.unequal_work(line, side) or self.solo_disagrees:
            return reason
        if ("at-most" if side > 0 else "at-least") in self.bounds:
            return Reason("only-a-bound")
        if (alone := self._without_carry_over) is not None and self._undoes(alone, line, side):
            return Reason("carry-over", figure=math.exp(alone))
        return None

    def unequal_work(self, line: float, side: int) -> Reason | None:
        """Object if the favoured side did less work. The reason's `who` says which side that is."""
        who = "variant" if side > 0 else "baseline"
        for kind, totals in self.pairs.work.items():
            more, less = totals[::side]
            blocks = len(self.pairs.ours)
            if self._tokens_differ(kind, less, more):
                short = "variant" if totals[1] < totals[0] else "baseline"
                return Reason(
                    "unequal-work",
                    who=short,
                    what=kind,
                    figure=min(totals) / blocks,
                    other=max(totals) / blocks,
                )
            if kind == STREAMED_TOKENS:
                continue
            if more - less > _STALE_GAP * blocks if kind == "fresh" else less * (1 + self.margin) < more:
                return Reason("unequal-work", who=who, what=kind, figure=less / blocks, other=more / blocks)
        if side * float(np.median(self.pairs.lingering)) > max(self.margin, _LEAST_GAP):
            timed_whole = float(np.median(self.pairs.logs - self.pairs.lingering))
            if self._undoes(timed_whole, line, side):
                return Reason("unequal-work", who=who, what="background")
        return None

    def _tokens_differ(self, kind: str, favoured: float, other: float) -> bool:
        """Whether two counts of output tokens are too unlike for a conclusion.

        Not a token fewer may win where the length is fixed. Nor may more, which are more throughput.
        """
        if kind == "generated_tokens":
            return favoured < other or other * (1 + self.margin) < favoured
        allowed = {REPLY_TOKENS: self.margin, STREAMED_TOKENS: _ROUGHLY_ALIKE}.get(kind, math.inf)
        return min(favoured, other) * (1 + allowed) < max(favoured, other)

    def _undoes(self, corrected: float, line: float, side: int) -> bool:
        """Whether correcting for a bias undoes a conclusion: it misses its threshold, or loses half."""
        difference = side * self.centre
        return side * (corrected - line) < 0 or (
            difference > 2 * self.margin and side * corrected < difference / 2
        )

    @property
    def carries_over(self) -> bool:
        """Whether carry-over moves the figure by enough to be worth removing."""
        if self._without_carry_over is None:
            return False
        return abs(self._without_carry_over - self.centre) > max(self.margin, abs(self.centre) / 4)

    @cached_property
    def _without_carry_over(self) -> float | None:
        """The log-ratio if each variant only followed itself, where that is clearly another.

        A block in which one of the two follows itself lacks the other's after-effects on that side. So the
        two kinds of such block, less a block with neither, leave the ratio with none. Drift cancels in each.
        """
        neither, own = self._by_predecessor
        if len(neither) < 2 or not (own := [each for each in own if len(each) > 1]):
            return None
        crossed = trimmed_mean(neither)
        gap = weighted_sum([(-len(own), crossed), *((1, trimmed_mean(each)) for each in own)])
        chance = gap.reach(_CARRY_OVER_MISS / math.sqrt(self.comparisons))
        return (
            crossed.centre + gap.centre
            if abs(gap.centre) > max(chance, 2 * self.rounding, _LEAST_GAP)
            else None
        )

    @cached_property
    def _by_predecessor(self) -> tuple[Floats, list[Floats]]:
        """The log-ratios of the blocks in which neither side followed itself, and in which each one did."""
        logs, repeats = self.pairs.logs, self.pairs.repeats
        return logs[repeats == NEITHER], [logs[repeats == kind] for kind in (BASELINE, VARIANT)]

    def may_carry_over(self) -> bool:
        """Whether a side has yet to follow itself, or has too seldom to test, and then looked otherwise."""
        edge, side = math.log1p(self.margin), 1 if self.centre > 0 else -1
        for logs in self._by_predecessor[1]:
            if not len(logs) and len(self.pairs.ours) < _UNTESTED_BLOCKS:
                return True
            doubtful = 0 < len(logs) < _TESTED_FROM and abs(self.centre) > edge
            if doubtful and self._undoes(float(np.median(logs)), side * edge, side):
                return True
        return False

    @property
    def has_stalls(self) -> bool:
        """Whether the variant's mean is worse than its own estimate, wherever that lies."""
        return self._mean_disagrees(self.centre - max(self.margin, _LEAST_GAP), 1) is not None

    def _mixed_modes(self, line: float, side: int) -> Reason | None:
        """Object if most blocks do not clear the line, so that the estimate lies between two groups."""
        logs = self.pairs.logs if self.balanced is None else self.balanced
        if side * (float(np.median(logs)) - line) >= -SLACK:
            return None
        return Reason("mixed-modes", found=int((side * (logs - line) < 0).sum()), needed=len(logs))

    def _mean_disagrees(self, line: float, side: int) -> Reason | None:
        """Object if the means fall short, and not just by spikes that hit both variants alike."""
        means = mean_ratio_interval(self.pairs, _MEAN_MISS)
        if side * (means.centre - line) >= 0 or side * (self.centre - means.centre) < _LEAST_GAP:
            return None
        ours, theirs = self.pairs.our_means, self.pairs.their_means
        excess = side * (theirs * math.exp(self.centre) - ours)
        calm = excess <= _STALL_FACTOR * max(0.0, -float(excess.min()))
        stalls_undo_it = (
            not calm.any() or side * (math.log(ours[calm].sum() / theirs[calm].sum()) - line) >= 0
        )
        if stalls_undo_it or not means.low <= self.centre <= means.high:
            return Reason("mean-disagrees", who="variant" if side > 0 else "baseline")
        return None
