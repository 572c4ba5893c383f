"""Whether one replicate has settled what is asked of a case. Only that replicate's samples are looked at."""

import math
from collections.abc import Iterable, Iterator, Sequence, Set
from typing import NamedTuple

import numpy as np

from benchseal.method.terms import Claim, Stopping, Study
from benchseal.method.v1.claims import covers, threshold
from benchseal.method.v1.observations import CaseId, Key, Subject
from benchseal.method.v2 import levels, overall, student, units
from benchseal.method.v2.estimates import Band, Estimate, estimate, typical, verdict_of
from benchseal.method.v2.guards import SLACK, Guards
from benchseal.method.v2.observations import Witnessed

_NARROW = 0.2  # a half-width is narrow within this, but between a third and a half of the effect
_FINEST = 0.002
_HULL = 1.5  # nine hulls in ten are less than this many times as wide as their replicates' intervals
_DOUBT = 1.2  # standard errors by which a case is taken to be worse than it looks, to decide its turn
_PATIENCE = 300  # blocks for which a guard keeps a case open, in case it was chance


class Standing(NamedTuple):
    is_open: bool = False
    claimed: bool = False  # a claim is among what is open
    urgency: float = 0.0  # how far short of that claim's line it may well be, or else its half-width
    carries_over: bool = False
    needs_solo: bool = False  # lockstep gives another figure than running alone would


def claims_on(study: Study, subject: Subject, variant: str) -> list[Claim]:
    return [
        claim
        for claim in study.claims
        if (claim.variant, claim.metric) == (variant, subject.metric) and covers(claim.cases, subject.case)
    ]


def statistic_of(claims: Sequence[Claim]) -> str | None:
    """A verdict is of the typical block. It sets the means aside only if every claim on it does."""
    return "median" if claims and all(claim.statistic == "median" for claim in claims) else None


def line_of(claim: Claim, subject: Subject) -> float:
    return math.log(threshold(claim, subject.better))


class Questions:
    def __init__(self, study: Study, stopping: Stopping) -> None:
        self._study, self._stopping, self._edge = study, stopping, math.log1p(study.margin)
        self._miss = levels.miss(study, stopping, 0, stopping.looks[-1])
        # Past this, the difference is on a line for all that anyone can care.
        self._finest = (
            math.log1p(study.precision) / _HULL if study.precision else max(self._edge / 4, _FINEST)
        )

    def standing(self, seen: Witnessed) -> Standing:
        """Of all that `seen` holds."""
        found = [self._lone(seen, key) for key in seen.subjects] if len(self._study.variants) == 1 else []
        found += [
            self._compared(seen.subjects[key], variant, each, seen.warmed)
            for key, variant, each in self._estimates(seen)
            if not _has_failed(seen, variant)
        ]
        return max(found, default=Standing())._replace(
            carries_over=any(each.carries_over for each in found),
            needs_solo=any(each.needs_solo for each in found),
        )

    def _estimates(self, seen: Witnessed) -> Iterator[tuple[Key, str, Estimate]]:
        study = self._study
        for key, subject in seen.subjects.items():
            for variant in (each for each in study.variants if each != study.baseline):
                if found := estimate(seen, key, variant, study.scales[subject.metric], self._miss):
                    yield key, variant, found

    def _lone(self, seen: Witnessed, key: Key) -> Standing:
        values = units.levels(seen, key, self._study.baseline)
        if not values or _has_failed(seen, self._study.baseline):
            return Standing()
        half = typical(np.log(values), self._miss).half
        return Standing(half > self._finest * (1 if self._study.precision else 2), urgency=half)

    def _compared(self, subject: Subject, variant: str, found: Estimate, warmed: Set[CaseId]) -> Standing:
        study, band = self._study, found.typical
        claims = claims_on(study, subject, variant)
        guards = Guards.of([found], study.margin, max(1, self._stopping.comparisons))
        verdict = verdict_of(band, study.margin)
        # Carry-over widens the interval that would show it, so it is looked for where the estimate leans.
        objections = [
            guards.against_verdict(guards.leaning, "mean"),
            guards.against_verdict(verdict, statistic_of(claims)),
        ]
        reaches, lines = [], [line_of(claim, subject) for claim in claims]
        for claim, line in zip(claims, lines, strict=True):
            own = found.band(claim.statistic)
            objections.append(guards.bias(line, 1) if own.centre >= line else guards.against_refuting(line))
            if own.low >= line - SLACK:
                objections.append(guards.against_win(line, 1, claim.statistic))
            elif own.high >= line - SLACK and not _within(own, found, self._finest_at(line)):
                reaches.append(line - own.centre + _DOUBT * _error(found))
        codes = {why.code for why in objections if why}
        if "unequal-work" in codes:
            return Standing()
        if guards.solo_disagrees or (found.turns and found.turns.matters(study.margin)):
            return Standing(is_open=True, urgency=band.half, needs_solo=True)
        if not any(found.means.low <= line <= found.means.high for line in (band.centre, *lines)):
            codes.discard("mean-disagrees")  # it is no chance, and the claims know where they stand
        effect = abs(band.centre)
        narrow = band.half - found.fixed <= max(effect / 3, min(_NARROW, effect / 2))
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
        is_open = bool(reaches) or doubted or not (answered or _within(band, found, self._finest))
        return Standing(
            is_open,
            bool(reaches),
            max(reaches, default=band.half),
            "carry-over" in codes or guards.carries_over,
        )

    def _finest_at(self, line: float) -> float:
        """A claim may ask for less than the margin."""
        return self._finest if self._study.precision else min(self._finest, max(abs(line) / 4, _FINEST / 4))

    def overall_is_open(self, everything: Iterable[Witnessed]) -> bool:
        """Whether the mean across cases looks short of a claim on all of them, and has yet to prove so."""
        members: dict[tuple[str, str], list[tuple[Subject, Estimate]]] = {}
        for seen in everything if self._study.claims else ():
            for key, variant, found in self._estimates(seen):
                members.setdefault((variant, key[1]), []).append((seen.subjects[key], found))
        for claim in self._study.claims:
            own = members.get((claim.variant, claim.metric), [])
            whole = len(own) > 1 and all(covers(claim.cases, subject.case) for subject, _ in own)
            band = overall.across(self._study, own) if whole and claim.statistic != "mean" else None
            line = line_of(claim, own[0][0]) if own else 0
            if band and band.centre < line <= band.high and band.half > self._finest_at(line):
                return True
        return False


def _within(band: Band, found: Estimate, finest: float) -> bool:
    """Whether more blocks have nothing to add."""
    return bool(found.layouts and found.layouts.spent) or band.half - found.fixed <= max(
        finest, found.fixed / 4
    )


def _has_failed(seen: Witnessed, variant: str) -> bool:
    """Then it cannot win, however many blocks follow."""
    failed = any(who in (variant, seen.baseline) for _, who in seen.failures)
    return failed or bool(seen.differing[variant] or seen.other_exits(variant))


def _error(found: Estimate) -> float:
    """The standard error. An interval from a few ranks is too rough to put cases in order by."""
    logs = found.units.logs
    return math.sqrt(student.trimmed_mean(logs).variance) if len(logs) > 1 else 0
