"""Trials sorted into series: one variant's values of one metric on one case, by block."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Self

from benchseal.method.terms import Better, Case, Scalar

if TYPE_CHECKING:
    from benchseal.store.samples import Trial, Value

CaseId = tuple[tuple[str, str], ...]
Key = tuple[CaseId, str]  # a subject's case and metric
_SECONDS_PER = {"s": 1.0, "ms": 1e-3, "us": 1e-6, "µs": 1e-6, "ns": 1e-9}


def spelled(value: Scalar) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def case_id(case: Mapping[str, Scalar]) -> CaseId:
    return tuple((key, spelled(value)) for key, value in case.items())


@dataclass
class Subject:
    """One metric on one case: what variants are compared on."""

    case: Case  # with `benchmark`, when an output holds several
    trial_case: CaseId  # without it
    metric: str
    unit: str
    better: Better
    mixed: bool = False  # the values come in units, or directions, that cannot be reconciled


Subjects = dict[Key, Subject]


@dataclass
class Observations:
    """One attempt's trials. Attempts share `subjects`, so that all their values are in the same units."""

    subjects: Subjects
    values: dict[Key, dict[str, dict[int | str, float]]] = field(default_factory=dict)
    trials: dict[tuple[CaseId, str], list["Trial"]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[tuple[CaseId, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))
    # By the id of a case that trials share. Holding the case keeps that id from being given to another.
    _identities: dict[int, tuple[CaseId, Case]] = field(
        default_factory=dict, init=False, repr=False, compare=False
    )

    def of(self, key: Key, variant: str) -> dict[int | str, float]:
        return self.values.get(key, {}).get(variant, {})

    def pairs(self, key: Key, baseline: str, variant: str) -> tuple[list[float], list[float]]:
        ours, theirs = self.of(key, baseline), self.of(key, variant)
        blocks = [block for block in ours if block in theirs]
        return [ours[block] for block in blocks], [theirs[block] for block in blocks]

    def add(self, trials: Iterable["Trial"]) -> Self:
        """Warm-ups give no values, but their failures count."""
        # Where values go that need no converting, once the first of their kind has met its subject.
        plain: dict[tuple[object, ...], dict[int | str, float]] = {}
        for trial in trials:
            identity, variant = self._identity(trial.case), trial.variant
            if trial.status != "ok":
                self.failures[identity, variant][trial.status] += 1
            if trial.kind != "trial":
                continue
            self.trials[identity, variant].append(trial)
            for value in trial.values if trial.status == "ok" else ():
                kind = (identity, variant, value.metric, value.benchmark, value.unit, value.better)
                if not value.work and (values := plain.get(kind)) is not None:
                    values[trial.block] = value.value
                elif self.subjects[key := self._add_value(identity, trial, value)].unit == value.unit:
                    plain[kind] = self.values[key][variant]
        return self

    def _identity(self, case: Case) -> CaseId:
        if (known := self._identities.get(id(case))) is None:
            known = self._identities[id(case)] = (case_id(case), case)
        return known[0]

    def _add_value(self, identity: CaseId, trial: "Trial", value: "Value") -> Key:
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
