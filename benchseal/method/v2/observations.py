"""A replicate's values, with what the guards need to know of the trials behind them."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import partial
from itertools import islice
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np

from benchseal.method.terms import Scale, Study, Take
from benchseal.method.v1.observations import CaseId, Key, Observations, Subjects, case_id
from benchseal.method.v1.signed_rank import Floats
from benchseal.method.v1.tally import Collect, completed
from benchseal.method.v2.sets import BALANCED

if TYPE_CHECKING:
    from benchseal.store.samples import Trial, Value

NEITHER, BASELINE, VARIANT = 0, 1, 2  # which of a pair ran straight after itself; 3 is both
_UNBOUNDED = 50.0  # on the log scale: work that had to be killed might have gone on for ever


class Pairs(NamedTuple):
    """One comparison's blocks. Rates are turned into costs, so that less is always better."""

    ours: Floats  # the baseline's
    theirs: Floats
    our_means: Floats  # the same, but where a block is several rows
    their_means: Floats
    repeats: Floats
    lingering: Floats  # how far the log-ratio would fall if work left in the background had been timed
    work: dict[
        str, tuple[float, float]
    ]  # what each side got done: requests, tokens, and `fresh` outputs to check

    @property
    def logs(self) -> Floats:
        """Above zero where the variant is better."""
        logs: Floats = np.log(self.ours) - np.log(self.theirs)
        return logs


class Place(NamedTuple):
    """How a block was taken."""

    set: int | None
    layout: int | None
    turn: float | None


PLAIN = Place(None, None, None)


def pooled(replicates: Sequence[Pairs]) -> Pairs:
    """For the guards alone: an estimate never pools replicates."""
    work: dict[str, tuple[float, float]] = {}
    for kind, (ours, theirs) in (item for each in replicates for item in each.work.items()):
        so_far = work.get(kind, (0, 0))
        work[kind] = (so_far[0] + ours, so_far[1] + theirs)
    columns = (np.concatenate(arrays) for arrays in zip(*(each[:-1] for each in replicates), strict=True))
    return Pairs._make([*columns, work])


@dataclass
class Witnessed(Observations):
    baseline: str = ""
    warmed: set[CaseId] = field(default_factory=set)  # cases that began again, with a warm-up for each trial
    differing: Counter[str] = field(default_factory=Counter)  # by variant: outputs unlike the baseline's
    stderr: dict[tuple[CaseId, str], list[str]] = field(default_factory=dict)
    places: dict[CaseId, dict[int | str, Place]] = field(default_factory=dict)  # of all but plain blocks
    gone_solo: set[CaseId] = field(default_factory=set)  # cases that began again, out of lockstep
    asides: dict[str, Observations] = field(default_factory=dict)  # the solo and the as-built blocks
    exits: dict[tuple[CaseId, str], dict[int | str, int]] = field(default_factory=dict)  # allowed codes but 0
    _repeats: dict[tuple[CaseId, str], dict[int | str, None]] = field(default_factory=dict)  # lean sets
    _stale: dict[tuple[CaseId, str], set[int | str]] = field(default_factory=dict)
    _lingering: dict[tuple[CaseId, str], dict[int | str, "Trial"]] = field(default_factory=dict)
    _skews: dict[tuple[Key, str], dict[int | str, float]] = field(default_factory=dict)  # mean over median
    _work: dict[tuple[Key, str], dict[int | str, dict[str, float]]] = field(default_factory=dict)
    _outputs: dict[tuple[CaseId, int | None], dict[str, str]] = field(default_factory=dict)
    _previous: str | None = None

    def add(self, trials: Iterable["Trial"]) -> Self:
        return super().add(map(self._noted, trials))

    def _noted(self, trial: "Trial") -> "Trial":
        variant = trial.variant
        repeated, self._previous = self._previous == variant and not trial.turn, variant
        if not repeated and hasattr(trial, "series"):  # a harness's plain row
            return trial
        if self.places or trial.turn or trial.set is not None:
            self._place(trial)
        if trial.returncode and trial.status == "ok" and trial.kind == "trial":
            self.exits.setdefault((self._identity(trial.case), variant), {})[trial.block] = trial.returncode
        if not (
            repeated or trial.warmed or trial.stderr or trial.output_sha256 or trial.lingered or trial.stale
        ):
            return trial
        identity = self._identity(trial.case)
        who = (identity, variant)
        if trial.warmed and identity not in self.warmed:
            self.warmed.add(identity)
            self.forget(identity, None)
        if trial.stderr:
            self.stderr.setdefault(who, []).append(trial.stderr)
        if trial.output_sha256 and trial.status == "ok":
            self._compare_output(identity, trial.seed, trial.variant, trial.output_sha256)
        if trial.kind == "trial" and repeated:
            self._repeats.setdefault(who, {})[trial.block] = None
        if trial.kind == "trial" and trial.stale:
            self._stale.setdefault(who, set()).add(trial.block)
        if trial.kind == "trial" and trial.lingered and trial.wall:
            self._lingering.setdefault(who, {})[trial.block] = trial
        return trial

    def _place(self, trial: "Trial") -> None:
        identity = self._identity(trial.case)
        if trial.kind in ("solo", "as-built"):
            aside = self.asides.setdefault(trial.kind, Observations(self.subjects))
            aside.add([replace(trial, kind="trial")])
        elif trial.kind == "trial":
            if not trial.turn and self.in_lockstep(identity):
                self.gone_solo.add(identity)
                self.forget(identity, None)
            if trial.turn or trial.set is not None:
                self.places.setdefault(identity, {})[trial.block] = Place(trial.set, trial.layout, trial.turn)

    def in_lockstep(self, identity: CaseId) -> bool:
        return any(place.turn for place in islice(self.places.get(identity, {}).values(), 1))

    def other_exits(self, variant: str) -> int:
        """The blocks in which it and the baseline both succeeded, with different exit codes."""
        found = 0
        for case in {case for case, _ in self.exits}:
            sides = [(case, self.baseline), (case, variant)]
            ours, theirs = (self.exits.get(side, {}) for side in sides)
            done = [
                {each.block for each in self.trials.get(side, ()) if each.status == "ok"} for side in sides
            ]
            found += sum(ours.get(block) != theirs.get(block) for block in done[0] & done[1])
        return found

    def blocks(self, key: Key, variant: str) -> list[int | str]:
        """Those that `paired` has."""
        return self._matched(key, self.baseline, variant)[0]

    def _compare_output(self, identity: CaseId, seed: int | None, variant: str, digest: str) -> None:
        digests = self._outputs.setdefault((identity, seed), {})
        digests[variant] = digest
        if self.baseline in digests:
            for other in digests if variant == self.baseline else [variant]:
                self.differing[other] += digests[other] != digests[self.baseline]

    def _add_value(self, identity: CaseId, trial: "Trial", value: "Value") -> Key:
        key = super()._add_value(identity, trial, value)
        if value.mean:
            self._skews.setdefault((key, trial.variant), {})[trial.block] = value.mean / value.value
        if value.work:
            self._work.setdefault((key, trial.variant), {})[trial.block] = value.work
        return key

    def forget(self, identity: CaseId, block: int | str | None) -> None:
        """Take one block of a case out of the values, or all of them. Its failures still count."""
        places = self.places.get(identity, {})
        places.clear() if block is None else places.pop(block, None)
        for (case, _), trials in self.trials.items():
            if case == identity:
                trials[:] = [] if block is None else [each for each in trials if each.block != block]
        for key, variants in (item for each in (self, *self.asides.values()) for item in each.values.items()):
            for values in variants.values() if self.subjects[key].trial_case == identity else ():
                values.clear() if block is None else values.pop(block, None)

    def paired(self, key: Key, variant: str, scale: Scale) -> Pairs:
        subject, sides = self.subjects[key], (self.baseline, variant)
        blocks, *values = self._matched(key, *sides)
        ours, theirs = map(np.array, values)
        repeats, lingering = np.zeros(len(blocks)), np.zeros(len(blocks))
        for who, flag, sign in zip(sides, (BASELINE, VARIANT), (-1, 1), strict=True):
            if repeated := self._repeats.get((subject.trial_case, who)):
                repeats += [flag * (block in repeated) for block in blocks]
            # A count or a size owes nothing to the clock.
            if (
                (left := self._lingering.get((subject.trial_case, who)))
                and not scale.exact
                and subject.unit != "B"
            ):
                lingering += [sign * _untimed(left.get(block), scale) for block in blocks]
        stale = [self._stale.get((subject.trial_case, who), set()) for who in sides]
        fresh = [len(blocks) - len(each.intersection(blocks) if each else ()) for each in stale]
        work: dict[str, tuple[float, float]] = {"fresh": (fresh[0], fresh[1])}
        done = [self._work.get((key, who), {}) for who in sides]
        for block in blocks if all(done) else ():
            first, second = (side.get(block, {}) for side in done)
            for kind in (each for each in first if each in second):
                so_far = work.get(kind, (0, 0))
                work[kind] = (so_far[0] + first[kind], so_far[1] + second[kind])
        columns = [ours, theirs] + [
            side * [skews.get(block, 1) for block in blocks]
            if (skews := self._skews.get((key, who)))
            else side
            for who, side in zip(sides, (ours, theirs), strict=True)
        ]
        costs = [1 / each for each in columns] if subject.better == "higher" else columns
        return Pairs._make([*costs, repeats, lingering, work])


def _untimed(trial: "Trial | None", scale: Scale) -> float:
    """The log of how much longer a trial took with its background work. An idle daemon is no such work
    to a program that times itself, though a wait is as real as any other on the wall clock."""
    if trial is None or (trial.leftovers_idle and scale.printed):
        return 0.0
    return _UNBOUNDED if trial.leftovers else math.log1p((trial.lingered or 0) / (trial.wall or 1))


def _collect(study: Study, trials: Sequence["Trial"], subjects: Subjects) -> Witnessed:
    """A last block that the clock cut off lacks some variants, and is left out. So is a part of a set."""
    seen = Witnessed(subjects, baseline=study.baseline).add(trials)
    if study.variants and trials:
        last = trials[-1]
        identities = list(map(case_id, study.cases if study.together else [last.case]))
        if last.set is None:
            cut = [(each, last.block) for each in identities if not _all_ran(study, seen, each, last.block)]
        else:
            cut = _partial_set(study, seen, identities, last)
        for identity, block in cut:
            seen.forget(identity, block)
    for key in [key for key, each in seen.trials.items() if not each]:
        del seen.trials[key]
    return seen


def _all_ran(study: Study, seen: Witnessed, identity: CaseId, block: int | str) -> bool:
    ran = (seen.trials.get((identity, variant)) for variant in study.variants)
    return all(each and each[-1].block == block for each in ran)


def _partial_set(
    study: Study, seen: Witnessed, identities: Sequence[CaseId], last: "Trial"
) -> list[tuple[CaseId, int | str]]:
    """The blocks of the last set, unless it has as many trials as the others."""
    trials = [
        trial for each in identities for who in study.variants for trial in seen.trials.get((each, who), ())
    ]
    sizes = Counter(trial.set for trial in trials)
    balanced = (
        BALANCED * len(identities) * len(study.variants)
        if any(each.layout is not None for each in trials[:1])
        else 0
    )
    if sizes[last.set] >= max(balanced, *sizes.values(), 0):
        return []
    blocks = dict.fromkeys(trial.block for trial in trials if trial.set == last.set)
    return [(each, block) for each in identities for block in blocks]


def collector(study: Study) -> Collect[Witnessed]:
    return partial(_collect, study)


def observe(study: Study, takes: Sequence[Take]) -> dict[str, Observations]:
    return dict(completed(takes, collector(study), {}))
