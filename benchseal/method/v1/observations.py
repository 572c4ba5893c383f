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
        return self._matched(key, baseline, variant)[1:]

    def _matched(
        self, key: Key, baseline: str, variant: str
    ) -> tuple[list[int | str], list[float], list[float]]:
        """The blocks that both have, in the baseline's order, and each one's values in them."""
        ours, theirs = self.of(key, baseline), self.of(key, variant)
        if (blocks := list(ours)) == list(theirs):
            return blocks, list(ours.values()), list(theirs.values())
        blocks = [block for block in ours if block in theirs]
        return blocks, [ours[block] for block in blocks], [theirs[block] for block in blocks]

    def add(self, trials: Iterable["Trial"]) -> Self:
        """Warm-ups give no values, but their failures count."""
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
