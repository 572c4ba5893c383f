"""Sorting trials into series: one variant's values of one metric on one case, by block."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from itertools import islice
from typing import NamedTuple, Self

import numpy as np

from benchseal.core.plan import LAYOUTS_PER_SET
from benchseal.core.rank_statistics import Floats
from benchseal.core.study import Better, Bound, Case, CaseId, Scale, Study, case_id
from benchseal.core.trials import Trial, Value

SubjectKey = tuple[CaseId, str]  # a subject's case and metric
_SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}
NEITHER, BASELINE, VARIANT = 0, 1, 2  # which of a pair ran straight after itself; 3 is both
_UNBOUNDED = 50.0  # on the log scale: work that had to be killed might have gone on for ever


@dataclass
class Subject:
    """One metric on one case: what variants are compared on."""

    case: Case  # with `benchmark`, when an output holds several
    trial_case: CaseId  # without it
    metric: str
    unit: str
    better: Better
    mixed: bool = False  # the values come in units, or directions, that cannot be reconciled


Subjects = dict[SubjectKey, Subject]


@dataclass
class Observations:
    """One attempt's values and failures. Attempts share `subjects`, and so their units."""

    subjects: Subjects
    values: dict[SubjectKey, dict[str, dict[int | str, float]]] = field(default_factory=dict)
    trials: dict[tuple[CaseId, str], list[Trial]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[tuple[CaseId, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # By the id of a case that trials share. Holding the case keeps that id from being given to another.
    _identities: dict[int, tuple[CaseId, Case]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def of(self, key: SubjectKey, variant: str) -> dict[int | str, float]:
        """Return one variant's values of a subject, by block."""
        return self.values.get(key, {}).get(variant, {})

    def pairs(self, key: SubjectKey, baseline: str, variant: str) -> tuple[list[float], list[float]]:
        """Return the baseline's and the variant's values in the blocks that both have."""
        return self._matched(key, baseline, variant)[1:]

    def _matched(
        self, key: SubjectKey, baseline: str, variant: str
    ) -> tuple[list[int | str], list[float], list[float]]:
        """Return the blocks that both have, in the baseline's order, and each one's values in them."""
        ours, theirs = self.of(key, baseline), self.of(key, variant)
        if (blocks := list(ours)) == list(theirs):
            return blocks, list(ours.values()), list(theirs.values())
        blocks = [block for block in ours if block in theirs]
        return blocks, [ours[block] for block in blocks], [theirs[block] for block in blocks]

    def add(self, trials: Iterable[Trial]) -> Self:
        """Add trials, and return this object. Warm-ups give no values, but their failures count."""
        # A harness's rows share a `series`, and differ only in their block and `number`. So each goes where
        # the first of its series went, unless its value has to be converted.
        routes: dict[int, tuple[list[Trial], dict[int | str, float]]] = {}
        for trial in trials:
            series = getattr(trial, "series", None)
            if route := routes.get(id(series)):
                route[0].append(trial)
                route[1][trial.block] = trial.number  # type: ignore[attr-defined]
                continue
            identity = self._identity(trial.case)
            if trial.status != "ok":
                self.failures[identity, trial.variant][trial.status] += 1
            if trial.kind == "trial":
                kept = self.trials[identity, trial.variant]
                kept.append(trial)
                for value in trial.values if trial.status == "ok" else ():
                    key = self._add_value(identity, trial, value)
                    if series and value.unit == self.subjects[key].unit:
                        routes[id(series)] = kept, self.values[key][trial.variant]
        return self

    def _identity(self, case: Case) -> CaseId:
        if (known := self._identities.get(id(case))) is None:
            known = self._identities[id(case)] = (case_id(case), case)
        return known[0]

    def _add_value(self, identity: CaseId, trial: Trial, value: Value) -> SubjectKey:
        """File one value under its subject, converted to the subject's unit."""
        named = () if value.benchmark is None else (("benchmark", value.benchmark),)
        key = (identity + named, value.metric)
        if (subject := self.subjects.get(key)) is None:
            subject = self.subjects[key] = Subject(
                trial.case | dict(named), identity, value.metric, value.unit, value.better
            )
        number = value.value
        if value.unit != subject.unit and {value.unit, subject.unit} <= _SECONDS_PER.keys():
            number *= _SECONDS_PER[value.unit] / _SECONDS_PER[subject.unit]
        elif value.unit != subject.unit:
            subject.mixed = True
        subject.mixed |= value.better != subject.better
        self.values.setdefault(key, {}).setdefault(trial.variant, {})[trial.block] = number
        return key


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
        """The blocks' log-ratios, which are above zero where the variant is better."""
        logs: Floats = np.log(self.ours) - np.log(self.theirs)
        return logs


class BlockSetting(NamedTuple):
    """The set, the layout and the length of lockstep's turns with which a block ran."""

    set: int | None
    layout: int | None
    turn: float | None


PLAIN = BlockSetting(None, None, None)


def pooled(replicates: Sequence[Pairs]) -> Pairs:
    """Join the replicates' blocks. Only the guards do that: an estimate never pools replicates."""
    work: dict[str, tuple[float, float]] = {}
    for kind, (ours, theirs) in (item for each in replicates for item in each.work.items()):
        so_far = work.get(kind, (0, 0))
        work[kind] = (so_far[0] + ours, so_far[1] + theirs)
    columns = (np.concatenate(arrays) for arrays in zip(*(each[:-1] for each in replicates), strict=True))
    return Pairs._make([*columns, work])


@dataclass
class DetailedObservations(Observations):
    """Observations, with what the guards need to know of the trials behind the values."""

    baseline: str = ""
    warmed: set[CaseId] = field(default_factory=set)  # cases that began again, with a warm-up for each trial
    differing: Counter[str] = field(default_factory=Counter)  # by variant: outputs unlike the baseline's
    stderr: dict[tuple[CaseId, str], list[str]] = field(default_factory=dict)
    places: dict[CaseId, dict[int | str, BlockSetting]] = field(
        default_factory=dict
    )  # of all but plain blocks
    gone_solo: set[CaseId] = field(default_factory=set)  # cases that began again, out of lockstep
    extra_blocks: dict[str, Observations] = field(default_factory=dict)  # the solo and the as-built blocks
    exits: dict[tuple[CaseId, str], dict[int | str, int]] = field(default_factory=dict)  # allowed codes but 0
    _repeats: dict[tuple[CaseId, str], dict[int | str, None]] = field(default_factory=dict)  # lean sets
    _stale: dict[tuple[CaseId, str], set[int | str]] = field(default_factory=dict)
    _lingering: dict[tuple[CaseId, str], dict[int | str, Trial]] = field(default_factory=dict)
    _skews: dict[tuple[SubjectKey, str], dict[int | str, float]] = field(
        default_factory=dict
    )  # mean over median
    _work: dict[tuple[SubjectKey, str], dict[int | str, dict[str, float]]] = field(default_factory=dict)
    _bounds: dict[tuple[SubjectKey, str], set[Bound]] = field(default_factory=dict)
    _outputs: dict[tuple[CaseId, int | None], dict[str, str]] = field(default_factory=dict)
    _previous: str | None = None

    def add(self, trials: Iterable[Trial]) -> Self:
        return super().add(map(self._note_details, trials))

    def _note_details(self, trial: Trial) -> Trial:
        """Record a trial's predecessor, exit code, output and leftovers, and return the trial."""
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

    def _place(self, trial: Trial) -> None:
        """Record how a trial's block ran, and keep solo and as-built trials apart from the others."""
        identity = self._identity(trial.case)
        if trial.kind in ("solo", "as-built"):
            extra = self.extra_blocks.setdefault(trial.kind, Observations(self.subjects))
            extra.add([replace(trial, kind="trial")])
        elif trial.kind == "trial":
            if not trial.turn and self.in_lockstep(identity):
                self.gone_solo.add(identity)
                self.forget(identity, None)
            if (
                trial.set is not None
                and not self.places.get(identity)
                and (identity, trial.variant) in self.trials
            ):
                self.forget(
                    identity, None
                )  # a suite's benchmark begins again in sets, to recheck a difference
            if trial.turn or trial.set is not None:
                self.places.setdefault(identity, {})[trial.block] = BlockSetting(
                    trial.set, trial.layout, trial.turn
                )

    def in_lockstep(self, identity: CaseId) -> bool:
        """Whether the blocks that count for a case ran in lockstep."""
        return any(place.turn for place in islice(self.places.get(identity, {}).values(), 1))

    def other_exits(self, variant: str) -> int:
        """Count the blocks in which the variant and the baseline succeeded with different exit codes."""
        found = 0
        for case in {case for case, _ in self.exits}:
            sides = [(case, self.baseline), (case, variant)]
            ours, theirs = (self.exits.get(side, {}) for side in sides)
            done = [
                {each.block for each in self.trials.get(side, ()) if each.status == "ok"} for side in sides
            ]
            found += sum(ours.get(block) != theirs.get(block) for block in done[0] & done[1])
        return found

    def blocks(self, key: SubjectKey, variant: str) -> list[int | str]:
        """Return the blocks in which both the variant and the baseline have a value."""
        return self._matched(key, self.baseline, variant)[0]

    def _compare_output(self, identity: CaseId, seed: int | None, variant: str, digest: str) -> None:
        """Count each output that differs from the baseline's for the same seed."""
        digests = self._outputs.setdefault((identity, seed), {})
        digests[variant] = digest
        if self.baseline in digests:
            for other in digests if variant == self.baseline else [variant]:
                self.differing[other] += digests[other] != digests[self.baseline]

    def _add_value(self, identity: CaseId, trial: Trial, value: Value) -> SubjectKey:
        key = super()._add_value(identity, trial, value)
        if value.mean:
            self._skews.setdefault((key, trial.variant), {})[trial.block] = value.mean / value.value
        if value.work:
            self._work.setdefault((key, trial.variant), {})[trial.block] = value.work
        if value.bound:
            self._bounds.setdefault((key, trial.variant), set()).add(value.bound)
        return key

    def bounds(self, key: SubjectKey, variant: str) -> set[Bound]:
        """Return the ways in which any of a variant's values of a subject are only bounds."""
        return self._bounds.get((key, variant), set())

    def speedup_bounds(self, key: SubjectKey, variant: str) -> frozenset[Bound]:
        """Return the ways in which a speedup is only a bound, because some of its values are."""
        understated = "at-least" if self.subjects[key].better == "higher" else "at-most"
        return frozenset(
            "at-least" if (bound == understated) == (who == variant) else "at-most"
            for who in (variant, self.baseline)
            for bound in self.bounds(key, who)
        )

    def forget(self, identity: CaseId, block: int | str | None) -> None:
        """Take one block of a case out of the values, or all of them. Its failures still count."""
        places = self.places.get(identity, {})
        places.clear() if block is None else places.pop(block, None)
        for (case, _), trials in self.trials.items():
            if case == identity:
                trials[:] = [] if block is None else [each for each in trials if each.block != block]
        for key, variants in (
            item for each in (self, *self.extra_blocks.values()) for item in each.values.items()
        ):
            for values in variants.values() if self.subjects[key].trial_case == identity else ():
                values.clear() if block is None else values.pop(block, None)

    def paired(self, key: SubjectKey, variant: str, scale: Scale) -> Pairs:
        """Return one comparison's blocks, with the details that the guards test."""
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
        columns = [ours, theirs] + [
            side * [skews.get(block, 1) for block in blocks]
            if (skews := self._skews.get((key, who)))
            else side
            for who, side in zip(sides, (ours, theirs), strict=True)
        ]
        costs = [1 / each for each in columns] if subject.better == "higher" else columns
        return Pairs._make([*costs, repeats, lingering, self._work_done(key, variant, blocks)])

    def paired_work(self, key: SubjectKey, variant: str) -> Pairs:
        """Return one comparison's blocks with their work alone, for values that have no logarithm."""
        blocks = self.blocks(key, variant)
        alike, none = np.ones(len(blocks)), np.zeros(len(blocks))
        return Pairs(alike, alike, alike, alike, none, none, self._work_done(key, variant, blocks))

    def _work_done(
        self, key: SubjectKey, variant: str, blocks: Sequence[int | str]
    ) -> dict[str, tuple[float, float]]:
        """Add up each kind of work that the baseline and the variant did in these blocks."""
        sides = (self.baseline, variant)
        stale = [self._stale.get((self.subjects[key].trial_case, who), set()) for who in sides]
        fresh = [len(blocks) - len(each.intersection(blocks) if each else ()) for each in stale]
        work: dict[str, tuple[float, float]] = {"fresh": (fresh[0], fresh[1])}
        done = [self._work.get((key, who), {}) for who in sides]
        for block in blocks if all(done) else ():
            first, second = (side.get(block, {}) for side in done)
            for kind in (each for each in first if each in second):
                so_far = work.get(kind, (0, 0))
                work[kind] = (so_far[0] + first[kind], so_far[1] + second[kind])
        return work


def _untimed(trial: Trial | None, scale: Scale) -> float:
    """Return the log of how much longer a trial took with its background work.

    An idle daemon is no such work to a program that times itself, though on the wall clock any wait counts.
    """
    if trial is None or (trial.leftovers_idle and scale.printed):
        return 0.0
    return _UNBOUNDED if trial.leftovers else math.log1p((trial.lingered or 0) / (trial.wall or 1))


def observe_whole_blocks(study: Study, trials: Sequence[Trial], subjects: Subjects) -> DetailedObservations:
    """Sort an attempt's trials into observations, leaving out a last block or set that the clock cut off."""
    seen = DetailedObservations(subjects, baseline=study.baseline).add(trials)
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


def _all_ran(study: Study, seen: DetailedObservations, identity: CaseId, block: int | str) -> bool:
    """Whether every variant has a trial in the case's last block."""
    ran = (seen.trials.get((identity, variant)) for variant in study.variants)
    return all(each and each[-1].block == block for each in ran)


def _partial_set(
    study: Study, seen: DetailedObservations, identities: Sequence[CaseId], last: Trial
) -> list[tuple[CaseId, int | str]]:
    """Return the blocks of the last set, unless it has as many trials as the others."""
    trials = [
        trial for each in identities for who in study.variants for trial in seen.trials.get((each, who), ())
    ]
    sizes = Counter(trial.set for trial in trials)
    balanced = (
        LAYOUTS_PER_SET * len(identities) * len(study.variants)
        if any(each.layout is not None for each in trials[:1])
        else 0
    )
    if sizes[last.set] >= max(balanced, *sizes.values(), 0):
        return []
    blocks = dict.fromkeys(trial.block for trial in trials if trial.set == last.set)
    return [(each, block) for each in identities for block in blocks]
