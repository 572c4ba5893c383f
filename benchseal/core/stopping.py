"""Deciding whether a replicate has settled what is asked of a case, from that replicate's samples alone."""

import math
from collections.abc import Iterable, Iterator, Set
from typing import NamedTuple

import numpy as np

from benchseal.core.absolute_claims import absolute_status
from benchseal.core.claims import accepting_commit, claims_on, log_threshold, statistic_of
from benchseal.core.counts import is_count
from benchseal.core.error_rates import allowed_miss_rate
from benchseal.core.estimates import (
    Estimate,
    Estimators,
    LogInterval,
    estimate_comparison,
    median_level,
    verdict_of,
)
from benchseal.core.guards import SLACK, Guards
from benchseal.core.observations import DetailedObservations, Subject, SubjectKey
from benchseal.core.overall import mean_across_cases
from benchseal.core.peak_memory import too_small
from benchseal.core.plan import StoppingRule
from benchseal.core.ranking import pair_estimates
from benchseal.core.sample_findings import without_accepted
from benchseal.core.sets import values_by_set
from benchseal.core.student import trimmed_mean
from benchseal.core.study import CaseId, Claim, Study, covers, loss_bound

_NARROW = 0.2  # a half-width is narrow within this, but between a third and a half of the effect
_FINEST = 0.002
_BEYOND_LAYOUT = math.log(2)  # where code lies has changed a loop's time by half, and never by this much
_HULL = 1.5  # nine hulls in ten are less than this many times as wide as their replicates' intervals
_DOUBT = 1.2  # standard errors by which a case is taken to be worse than it looks, to decide its turn
_WORTH_PROVING = 2  # margins, by which the leader of a ranking must look ahead
_PATIENCE = 300  # blocks for which a guard keeps a case open, in case it was chance


class CaseState(NamedTuple):
    """Whether a case needs more blocks, how urgently, and whether it must begin again."""

    is_open: bool = False
    claimed: bool = False  # a claim is among what is open
    urgency: float = 0.0  # how far short of that claim's line it may well be, or else its half-width
    carries_over: bool = False
    needs_solo: bool = False  # lockstep gives another figure than running alone would
    claim_unsettled: bool = False  # by its interval or by a guard
    unbounded: bool = False  # a suite's gate has yet to rule out a large loss, and would fail for that
    # the interval gives a verdict or refutes a claim, by less than layout could explain
    differs: bool = False


class StoppingCheck:
    """Looks at a case's samples, and says whether to go on."""

    def __init__(self, estimators: Estimators, study: Study, stopping: StoppingRule) -> None:
        self._estimators = estimators
        self._study, self._stopping, self._edge = study, stopping, math.log1p(study.margin)
        self._miss = allowed_miss_rate(study, stopping, 0, stopping.looks[-1])
        # Past this, the difference is on a line for all that anyone can care.
        self._finest = (
            math.log1p(study.precision) / _HULL if study.precision else max(self._edge / 4, _FINEST)
        )

    def state(self, seen: DetailedObservations) -> CaseState:
        """Return the state of the most urgent comparison in `seen`."""
        found = (
            [self._single_variant_state(seen, key) for key in seen.subjects]
            if len(self._study.variants) == 1
            else []
        )
        beaten, ranking = self._ranking_state(seen) if self._study.entrants else (set(), CaseState())
        found += self._absolute_claim_states(seen)
        found += [ranking] + [
            self._comparison_state(seen.subjects[key], variant, each, seen.warmed)
            for key, variant, each in self._estimates(seen)
            if variant not in beaten and not has_failed(self._study, seen, variant)
        ]
        return max(found, default=CaseState())._replace(
            carries_over=any(each.carries_over for each in found),
            needs_solo=any(each.needs_solo for each in found),
            claim_unsettled=any(each.claim_unsettled for each in found),
            unbounded=any(each.unbounded for each in found),
            differs=any(each.differs for each in found),
        )

    def _estimates(self, seen: DetailedObservations) -> Iterator[tuple[SubjectKey, str, Estimate]]:
        study = self._study
        for key, subject in seen.subjects.items():
            for variant in (each for each in study.variants if each != study.baseline):
                if is_count(study, key, [seen], variant) or too_small(study, seen, subject, variant):
                    continue
                if found := estimate_comparison(
                    self._estimators, seen, key, variant, study.scales[subject.metric], self._miss
                ):
                    yield key, variant, found

    def _ranking_state(self, seen: DetailedObservations) -> tuple[set[str], CaseState]:
        """Return the beaten finalists, and whether two others are neither in order nor known to tie.

        While the pilot's leader still looks ahead of those, it gets the time of an open claim to prove it.
        """
        study = self._study
        out = {name for name in study.variants if has_failed(study, seen, name)}
        estimates = pair_estimates(self._estimators, study, self._stopping, seen)
        pairs = {pair: found for pair, found in estimates.items() if out.isdisjoint(pair)}
        verdicts = {pair: verdict_of(found.typical, study.margin) for pair, found in pairs.items()}
        losers = {"faster": 1, "slower": 0}  # their places in a pair
        beaten = {pair[losers[verdict]] for pair, verdict in verdicts.items() if verdict in losers}
        still_open = {
            pair: found.typical
            for pair, found in pairs.items()
            if verdicts[pair] == "inconclusive"
            and beaten.isdisjoint(pair)
            and not _is_as_narrow_as_useful(found.typical, found, self._finest)
        }
        leader = next((first for first, _ in pairs), None)
        if not still_open:
            # If a guard keeps the case open, a narrow lead must not be left to wherever the soft limit falls.
            leads = [found.typical.centre for pair, found in pairs.items() if pair[0] == leader]
            return beaten, CaseState(claim_unsettled=self._edge < min(leads, default=0) < _NARROW)
        widest = max(each.half for each in still_open.values())
        gains = [self._hoped_gain(*pair, each) for pair, each in still_open.items() if pair[0] == leader]
        is_ahead = bool(gains) and float(np.median(gains)) > _WORTH_PROVING * self._edge
        return beaten, CaseState(is_open=True, urgency=widest, claim_unsettled=is_ahead)

    def _hoped_gain(self, leader: str, rival: str, interval: LogInterval) -> float:
        """Return a leader's gain in this replicate, or that in the pilot if it is larger and may hold."""
        speedups = {each.name: each.speedup or 1 for each in self._study.entrants}
        in_pilot = math.log(speedups[leader] / speedups[rival])
        return in_pilot if interval.centre < in_pilot < interval.high else interval.centre

    def _absolute_claim_states(self, seen: DetailedObservations) -> Iterator[CaseState]:
        """Keep a case open while the interval of a variant's median includes a claim's limit."""
        for claim in (each for each in self._study.claims if each.is_absolute):
            for key, subject in seen.subjects.items():
                is_covered = subject.metric == claim.metric and covers(claim.cases, subject.case)
                if is_covered and not has_failed(self._study, seen, claim.variant):
                    _, low, high = median_level(values_by_set(seen, key, claim.variant) or [0])
                    is_narrow = low is not None and high is not None and high <= low * math.exp(self._finest)
                    is_open = absolute_status(claim, low, high) == "undecided" and not is_narrow
                    yield CaseState(is_open, is_open, claim_unsettled=is_open)

    def _single_variant_state(self, seen: DetailedObservations, key: SubjectKey) -> CaseState:
        """Keep a variant with nothing to compare open until its own interval is narrow."""
        if is_count(self._study, key, [seen], self._study.baseline):
            return CaseState()
        values = values_by_set(seen, key, self._study.baseline)
        if not values or has_failed(self._study, seen, self._study.baseline):
            return CaseState()
        half = self._estimators.blocks(np.log(values), self._miss).half
        return CaseState(half > self._finest * (1 if self._study.precision else 2), urgency=half)

    def _comparison_state(
        self, subject: Subject, variant: str, found: Estimate, warmed: Set[CaseId]
    ) -> CaseState:
        """Keep a comparison open while a claim, a guard or its width asks for more blocks."""
        study, interval = self._study, found.typical
        claims = [
            each for each in claims_on(study, subject, variant) if not accepting_commit(study, each, subject)
        ]
        guards = Guards.of([found], study.margin, max(1, self._stopping.comparisons))
        guards, verdict = without_accepted(guards, study), verdict_of(interval, study.margin)
        # Carry-over widens the interval that would show it, so it is looked for where the estimate leans.
        objections = [
            guards.against_verdict(guards.leaning, "mean"),
            guards.against_verdict(verdict, statistic_of(claims)),
        ]
        reaches, lines = [], [log_threshold(claim, subject) for claim in claims]
        for claim, line in zip(claims, lines, strict=True):
            own = found.interval(claim.statistic)
            objections.append(guards.bias(line, 1) if own.centre >= line else guards.against_refuting(line))
            if own.low >= line - SLACK:
                objections.append(guards.against_win(line, 1, claim.statistic))
            elif own.high >= line - SLACK and not _is_as_narrow_as_useful(own, found, self._finest_at(line)):
                reaches.append(line - own.centre + _DOUBT * _standard_error(found))
        codes = {reason.code for reason in objections if reason}
        if codes & {"unequal-work", "only-a-bound"}:
            return CaseState()
        if guards.solo_disagrees or (found.turns and found.turns.matters(study.margin)):
            return CaseState(
                is_open=True, urgency=interval.half, needs_solo=True, claim_unsettled=bool(claims)
            )
        if not any(found.means.low <= line <= found.means.high for line in (interval.centre, *lines)):
            codes.discard("mean-disagrees")  # it is no chance, and the claims know where they stand
        effect = abs(interval.centre)
        narrow = interval.half - found.fixed <= max(effect / 3, min(_NARROW, effect / 2))
        narrow |= self._stopping.slow_starts
        answered = not study.precision and (verdict == "equivalent" or (verdict != "inconclusive" and narrow))
        alternates = not (
            study.together
            or found.turns
            or subject.trial_case in warmed
            or study.scales[subject.metric].exact
        )
        doubted = (
            bool(codes or (alternates and guards.may_carry_over())) and len(found.pairs.ours) < _PATIENCE
        )
        is_open = (
            bool(reaches)
            or doubted
            or not (answered or _is_as_narrow_as_useful(interval, found, self._finest))
        )
        unsettled = bool(reaches or (claims and codes and doubted))
        unbounded = bool(study.suite and reaches) and any(_is_unbounded(each, found) for each in claims)
        if study.suite and not study.precision and "carry-over" not in codes:
            may_fail = unbounded or (unsettled and any(_looks_short(each, subject, found) for each in claims))
            # A slowdown is the figure that people read, so it is also worth narrowing.
            unsettled = may_fail or (is_open and not answered and verdict == "slower")
        differs = verdict in ("faster", "slower") or any(interval.high < line for line in lines)
        return CaseState(
            is_open,
            bool(reaches),
            max(reaches, default=interval.half),
            "carry-over" in codes or guards.carries_over,
            claim_unsettled=unsettled,
            unbounded=unbounded,
            differs=differs and interval.low < _BEYOND_LAYOUT and interval.high > -_BEYOND_LAYOUT,
        )

    def _finest_at(self, line: float) -> float:
        """Return the half-width that is enough for a claim, which may ask for less than the margin."""
        return self._finest if self._study.precision else min(self._finest, max(abs(line) / 4, _FINEST / 4))

    def overall_is_open(self, everything: Iterable[DetailedObservations]) -> bool:
        """Whether the mean across cases looks short of a claim on all of them, and has yet to prove so."""
        members: dict[tuple[str, str], list[tuple[Subject, Estimate]]] = {}
        for seen in everything if self._study.claims else ():
            for key, variant, found in self._estimates(seen):
                members.setdefault((variant, key[1]), []).append((seen.subjects[key], found))
        for claim in (each for each in self._study.claims if not each.is_absolute):
            own = members.get((claim.variant, claim.metric), [])
            whole = len(own) > 1 and all(
                covers(claim.cases, subject.case) and not accepting_commit(self._study, claim, subject)
                for subject, _ in own
            )
            interval = mean_across_cases(self._study, own) if whole and claim.statistic != "mean" else None
            line = log_threshold(claim, own[0][0]) if own else 0
            if interval and interval.centre < line <= interval.high and interval.half > self._finest_at(line):
                return True
        return False


def _is_unbounded(claim: Claim, found: Estimate) -> bool:
    """Whether a gate's interval includes the loss that `--fail-on unbounded` needs it to rule out."""
    limit = claim.no_worse_than
    return limit is not None and found.interval(claim.statistic).low < -math.log1p(loss_bound(limit))


def _looks_short(claim: Claim, subject: Subject, found: Estimate) -> bool:
    """Whether an undecided claim is worth a suite's extra time.

    A gate is if the loss looks over its limit, and may be twice that. One right on it would never settle.
    """
    interval, line = found.interval(claim.statistic), log_threshold(claim, subject)
    return claim.no_worse_than is None or (interval.centre < line and interval.low < 2 * line)


def _is_as_narrow_as_useful(interval: LogInterval, found: Estimate, finest: float) -> bool:
    """Whether more blocks have nothing to add to an interval."""
    return bool(found.layouts and found.layouts.spent) or interval.half - found.fixed <= max(
        finest, found.fixed / 4
    )


def has_failed(study: Study, seen: DetailedObservations, variant: str) -> bool:
    """Whether the variant or the baseline has failed, so that more blocks cannot help."""
    failed = any(who in (variant, seen.baseline) for _, who in seen.failures)
    differs = bool(seen.differing[variant] or seen.other_exits(variant))
    return failed or (differs and "answer" not in study.accepted)


def _standard_error(found: Estimate) -> float:
    """Return the standard error. An interval from a few ranks is too rough to put cases in order by."""
    logs = found.units.logs
    return math.sqrt(trimmed_mean(logs).variance) if len(logs) > 1 else 0
