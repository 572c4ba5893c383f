"""Trials sorted into series: one variant's values of one metric on one case, by block."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field
from typing import Literal

from benchseal.records import Scalar
from benchseal.store.samples import Trial
from benchseal.text import SECONDS_PER, scalar

CaseId = tuple[tuple[str, str], ...]


def case_id(case: Mapping[str, Scalar]) -> CaseId:
    return tuple((key, scalar(value)) for key, value in case.items())


@dataclass
class Subject:
    """One metric on one case: what variants are compared on."""

    case: dict[str, Scalar]  # with `benchmark`, when an output holds several
    trial_case: CaseId  # without it
    metric: str
    unit: str
    better: Literal["lower", "higher"]
    mixed: bool = False  # the values come in units, or directions, that cannot be reconciled


Subjects = dict[tuple[CaseId, str], Subject]


@dataclass
class Observations:
    """One attempt's trials. Attempts share `subjects`, so that all their values are in the same units."""

    subjects: Subjects
    values: dict[tuple[CaseId, str], dict[str, dict[int | str, float]]] = field(default_factory=dict)
    trials: dict[tuple[CaseId, str], list[Trial]] = field(default_factory=lambda: defaultdict(list))
    failures: dict[tuple[CaseId, str], Counter[str]] = field(default_factory=lambda: defaultdict(Counter))

    def of(self, key: tuple[CaseId, str], variant: str) -> dict[int | str, float]:
        return self.values.get(key, {}).get(variant, {})

    def pairs(self, key: tuple[CaseId, str], baseline: str, variant: str) -> tuple[list[float], list[float]]:
        ours, theirs = self.of(key, baseline), self.of(key, variant)
        blocks = [block for block in ours if block in theirs]
        return [ours[block] for block in blocks], [theirs[block] for block in blocks]


def collect(trials: Iterable[Trial], subjects: Subjects) -> Observations:
    """Warm-ups give no values, but their failures count."""
    series = Observations(subjects)
    for trial in trials:
        identity = case_id(trial.case)
        if trial.status != "ok":
            series.failures[identity, trial.variant][trial.status] += 1
        if trial.kind != "trial":
            continue
        series.trials[identity, trial.variant].append(trial)
        for value in trial.values if trial.status == "ok" else ():
            named = () if value.benchmark is None else (("benchmark", value.benchmark),)
            key = (identity + named, value.metric)
            if (subject := subjects.get(key)) is None:
                subject = subjects[key] = Subject(
                    trial.case | dict(named), identity, value.metric, value.unit, value.better
                )
            number = value.value
            if value.unit != subject.unit and {value.unit, subject.unit} <= SECONDS_PER.keys():
                number *= SECONDS_PER[value.unit] / SECONDS_PER[subject.unit]
            elif value.unit != subject.unit:
                subject.mixed = True
            subject.mixed |= value.better != subject.better
            series.values.setdefault(key, {}).setdefault(trial.variant, {})[trial.block] = number
    return series
