"""Summing up both replicates: the subjects, who ran on each, who failed, and each variant's own figures."""

import re
import statistics
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from typing import Any, Generic, TypeVar

from benchseal.core.judgement import Reason
from benchseal.core.observations import Observations, Subject, SubjectKey, Subjects
from benchseal.core.rank_statistics import Interval
from benchseal.core.study import CaseId, Study, case_id
from benchseal.core.trials import REPLICATES, ReplicateAttempt, Trial

Seen = TypeVar("Seen", bound=Observations)
Collect = Callable[[Sequence[Trial], Subjects], Seen]


def completed_replicates(
    attempts: Sequence[ReplicateAttempt], collect: Collect[Seen], subjects: Subjects
) -> dict[str, Seen]:
    """Return the observations of each replicate that completed, by its name."""
    return {
        name: collect(attempt.trials, subjects)
        for name, phase in REPLICATES.items()
        for attempt in attempts
        if attempt.phase == phase and attempt.complete
    }


def spanning_bounds(
    intervals: Sequence[tuple[float | None, float | None]],
) -> tuple[float | None, float | None]:
    """Return the bounds that span all the intervals, or no bounds if one of them has none."""
    bounds = [bound for interval in intervals for bound in interval if bound is not None]
    return (min(bounds), max(bounds)) if bounds and len(bounds) == 2 * len(intervals) else (None, None)


def _natural_order(name: str) -> list[object]:
    """Return a sort key under which k9 comes before k10."""
    return [(len(part), part) if place % 2 else part for place, part in enumerate(re.split(r"(\d+)", name))]


class Tally(Generic[Seen]):
    """Every attempt's observations, the comparisons that they call for (`wanted`), and the failures."""

    def __init__(self, study: Study, attempts: Sequence[ReplicateAttempt], collect: Collect[Seen]) -> None:
        self.study, self.baseline = study, study.baseline
        self.subjects: Subjects = {}
        self.replicates = completed_replicates(attempts, collect, self.subjects)
        self._add_subjects_without_values()
        self.unfinished = [
            (attempt, collect(attempt.trials, dict(self.subjects)))
            for attempt in attempts
            if not attempt.complete
        ]
        if not self.replicates:  # there are only failed attempts to show
            self.subjects = {key: each for _, seen in self.unfinished for key, each in seen.subjects.items()}
        self.wanted = [
            (key, variant)
            for key in self.subjects
            for variant in self.variants(key)
            if variant != self.baseline
        ]
        self.failures: dict[tuple[CaseId, str], Counter[str]] = {}
        for seen in self.replicates.values():
            for key, failures in seen.failures.items():
                self.failures.setdefault(key, Counter()).update(failures)
        # The inputs are frozen, so a wrong answer in any attempt is the measured program's. A crash or a
        # timeout may be the very trouble with the machine that a retry is for.
        for _, seen in self.unfinished:
            for key, failures in seen.failures.items():
                if wrong := failures["wrong-answer"]:
                    self.failures.setdefault(key, Counter())["wrong-answer"] += wrong
        self.check_failed = any(attempt.check_failed for attempt in attempts)

    def _add_subjects_without_values(self) -> None:
        """Add the subjects of cases on which nothing succeeded, and put all in the campaign's order."""
        known = {(subject.trial_case, subject.metric) for subject in self.subjects.values()}
        cases = {
            identity: trials[0].case
            for seen in self.replicates.values()
            for (identity, _), trials in seen.trials.items()
        }
        for identity, case in cases.items():
            for metric, scale in self.study.scales.items():
                if (identity, metric) not in known:
                    self.subjects[identity, metric] = Subject(
                        case, identity, metric, "", scale.better or "lower"
                    )
        order = {case_id(case): place for place, case in enumerate(self.study.cases)}
        self.subjects = dict(sorted(self.subjects.items(), key=lambda item: order.get(item[1].trial_case, 0)))

    def variants(self, key: SubjectKey) -> Sequence[str]:
        """Return the variants of a subject. A program that names its own may run others on each case."""
        identity = self.subjects[key].trial_case
        return self.study.variants or sorted(
            {
                variant
                for seen in self.replicates.values()
                for case, variant in seen.trials
                if case == identity
            },
            key=lambda name: (name != self.baseline, _natural_order(name)),
        )

    def failures_of(self, variant: str, case: CaseId | None = None) -> Counter[str]:
        """Count a variant's failures by status, on one case or on all."""
        found = (
            each for (where, who), each in self.failures.items() if who == variant and case in (None, where)
        )
        return sum(found, Counter())

    def failed(self, variant: str) -> Reason | None:
        """Return a reason if the variant failed anywhere."""
        failures = self.failures_of(variant)
        return Reason("variant-failed", who=variant, failures=failures) if failures else None

    def measurements(
        self, level: Callable[[Sequence[float]], Interval]
    ) -> Iterator[tuple[SubjectKey, dict[str, Any]]]:
        """Yield each variant's own median on each subject, under the result's keys."""
        for key, subject in self.subjects.items():
            for variant in self.variants(key):
                levels: dict[str, Any] = {
                    name: {
                        "median": found.centre,
                        "low": found.low,
                        "high": found.high,
                        "trials": len(values),
                    }
                    for name, seen in self.replicates.items()
                    if (values := list(seen.of(key, variant).values())) and (found := level(values))
                }
                if not levels or subject.mixed:
                    continue
                largest = max(
                    (
                        each
                        for seen in self.replicates.values()
                        for each in seen.trials[subject.trial_case, variant]
                    ),
                    key=lambda trial: trial.peak_rss_bytes or 0,
                )
                # With a service, the command is a client, and its memory would be read as the server's.
                alone = variant not in self.study.served
                low, high = spanning_bounds([(each["low"], each["high"]) for each in levels.values()])
                row = {
                    "case": subject.case,
                    "variant": variant,
                    "metric": subject.metric,
                    "config": largest.config,
                    "median": statistics.fmean(each["median"] for each in levels.values()),
                    "low": low,
                    "high": high,
                    "unit": subject.unit,
                    "better": subject.better,
                    "peak_rss_bytes": largest.peak_rss_bytes if alone else None,
                    "peak_rss_is_upper_bound": alone and bool(largest.peak_rss_is_upper_bound),
                    "replicates": levels,
                }
                yield key, row

    def obstacle(self, key: SubjectKey, variant: str) -> Reason | None:
        """Return why these samples cannot give any verdict whatever their values, or None."""
        subject = self.subjects[key]
        if absent := [phase for name, phase in REPLICATES.items() if name not in self.replicates]:
            return Reason("unfinished", what=" and ".join(absent))
        if self.check_failed:
            return Reason("variant-failed")
        if subject.mixed:
            return Reason("mixed-units")
        if failures := self.failures_of(self.baseline, subject.trial_case):
            return Reason("baseline-failed", failures=failures)
        for name, seen in self.replicates.items():
            pair = (variant, self.baseline)
            ran = len({trial.block for who in pair for trial in seen.trials[subject.trial_case, who]})
            for who in pair:
                present = len(seen.of(key, who))
                if (not present or present < ran) and not self.failures_of(who, subject.trial_case):
                    return Reason("missing", who=who, what=name, found=present, needed=ran)
        return None
