"""From two replicates' samples to measurements and verdicts. Every verdict starts as inconclusive."""

import math
import statistics
from collections import Counter
from collections.abc import Iterator

from benchseal.analysis.observations import CaseId, Observations, Subject, Subjects, case_id, collect
from benchseal.analysis.result import Comparison, Estimate, FailedEstimate, Level, Measurement, Verdict
from benchseal.campaign.model import Scale
from benchseal.records import Caveat
from benchseal.stats import speedup
from benchseal.stats.signed_rank import median_interval
from benchseal.stats.sizing import alpha_for, minimum_blocks
from benchseal.store.contents import Contents
from benchseal.store.ledger import REPLICATES
from benchseal.text import count, label, natural_order

Key = tuple[CaseId, str]
_LEAST_MEAN_GAP = 0.02


def failure_words(failures: Counter[str]) -> str:
    return ", ".join(f"{number} × {status}" for status, number in sorted(failures.items()))


class Judge:
    def __init__(self, contents: Contents) -> None:
        self.campaign = campaign = contents.campaign
        self.baseline, self.margin = campaign.baseline_name, campaign.measure.margin
        self.subjects: Subjects = {}
        self.replicates = {
            name: collect(attempt.trials, self.subjects)
            for name, phase in REPLICATES.items()
            if (attempt := contents.completed(phase))
        }
        self._add_silent_subjects()
        self.wanted = [
            (key, variant)
            for key in self.subjects
            for variant in self._variants(key)
            if variant != self.baseline
        ]
        self.alpha = alpha_for(len(self.wanted))
        self.unfinished = [
            (attempt.entry, collect(attempt.trials, dict(self.subjects)))
            for attempt in contents.attempts
            if attempt.entry.phase in REPLICATES.values() and attempt.entry.status != "complete"
        ]
        if not self.replicates:  # there are only failed attempts to show
            self.subjects = {
                key: each for _, series in self.unfinished for key, each in series.subjects.items()
            }
            self.wanted = [
                (key, variant)
                for key in self.subjects
                for variant in campaign.variants
                if variant != self.baseline
            ]
            self.alpha = alpha_for(len(self.wanted))
        self.failures: dict[tuple[CaseId, str], Counter[str]] = {}
        for series in self.replicates.values():
            for key, failures in series.failures.items():
                self.failures.setdefault(key, Counter()).update(failures)
        # The inputs are frozen, so a wrong answer in any attempt is the measured program's. A crash or a
        # timeout may be the very trouble with the machine that a retry is for.
        for _, series in self.unfinished:
            for key, failures in series.failures.items():
                if wrong := failures["wrong-answer"]:
                    self.failures.setdefault(key, Counter())["wrong-answer"] += wrong
        self.check_failed = any(
            attempt.status.check_failed
            for attempt in contents.attempts
            if attempt.status and attempt.entry.phase in REPLICATES.values()
        )
        self.caveats: list[Caveat] = []

    def _add_silent_subjects(self) -> None:
        """A case on which nothing succeeded is still a case."""
        seen = {(subject.trial_case, subject.metric) for subject in self.subjects.values()}
        cases = {
            identity: trials[0].case
            for series in self.replicates.values()
            for (identity, _), trials in series.trials.items()
        }
        for identity, case in cases.items():
            for metric, scale in self.campaign.scales().items():
                if (identity, metric) not in seen:
                    self.subjects[identity, metric] = Subject(
                        case, identity, metric, "", scale.better or "lower"
                    )
        if not self.campaign.harness:
            order = {case_id(case): place for place, case in enumerate(self.campaign.case_list())}
            self.subjects = dict(
                sorted(self.subjects.items(), key=lambda item: order.get(item[1].trial_case, 0))
            )

    def _variants(self, key: Key) -> list[str]:
        """A harness may run other variants on each case; a campaign runs all of its own."""
        identity = self.subjects[key].trial_case
        seen = (
            {
                variant
                for series in self.replicates.values()
                for case, variant in series.trials
                if case == identity
            }
            if self.campaign.harness
            else set()
        )
        return list(self.campaign.variants) or sorted(
            seen, key=lambda name: (name != self.baseline, natural_order(name))
        )

    def failures_of(self, variant: str, case: CaseId | None = None) -> Counter[str]:
        found = (
            each for (where, who), each in self.failures.items() if who == variant and case in (None, where)
        )
        return sum(found, Counter())

    def measurements(self) -> Iterator[Measurement]:
        for key, subject in self.subjects.items():
            for variant in self._variants(key):
                levels = {
                    name: Level(median=found.centre, low=found.low, high=found.high, trials=len(values))
                    for name, series in self.replicates.items()
                    if (values := list(series.of(key, variant).values()))
                    and (found := median_interval(values))
                }
                if not levels or subject.mixed:
                    continue
                trials = [
                    each
                    for series in self.replicates.values()
                    for each in series.trials[subject.trial_case, variant]
                ]
                largest = max(trials, key=lambda trial: trial.peak_rss_bytes or 0)
                # With a service, the command is a client, and its memory would be read as the server's.
                alone = not (own := self.campaign.variants.get(variant)) or own.service is None
                low, high = _span([(level.low, level.high) for level in levels.values()])
                yield Measurement(
                    case=subject.case,
                    variant=variant,
                    metric=subject.metric,
                    config=largest.config,
                    median=statistics.fmean(level.median for level in levels.values()),
                    low=low,
                    high=high,
                    unit=subject.unit,
                    better=subject.better,
                    peak_rss_bytes=largest.peak_rss_bytes if alone else None,
                    peak_rss_is_upper_bound=alone and bool(largest.peak_rss_is_upper_bound),
                    replicates=levels,
                )

    def _estimate(self, series: Observations, key: Key, variant: str) -> speedup.Speedup | None:
        subject = self.subjects[key]
        ours, theirs = series.pairs(key, self.baseline, variant)
        if not ours or subject.mixed:
            return None
        scale = self.campaign.scales().get(subject.metric, Scale())
        return speedup.estimate(
            ours,
            theirs,
            better=subject.better,
            alpha=self.alpha,
            exact=scale.exact,
            resolution=scale.resolution,
        )

    def comparisons(self) -> Iterator[Comparison]:
        for key, variant in self.wanted:
            subject = self.subjects[key]
            found = {
                name: each
                for name, series in self.replicates.items()
                if (each := self._estimate(series, key, variant))
            }
            low, high = (
                _span([(each.low, each.high) for each in found.values()]) if len(found) == 2 else (None, None)
            )
            centre = statistics.geometric_mean(each.speedup for each in found.values()) if found else None
            means = statistics.geometric_mean(each.mean_ratio for each in found.values()) if found else None
            verdict, code, reason = self._verdict(key, variant, found, low, high)
            comparison = Comparison(
                case=subject.case,
                variant=variant,
                baseline=self.baseline,
                metric=subject.metric,
                unit=subject.unit,
                verdict=verdict,
                reason=reason,
                reason_code=code,
                speedup=centre,
                low=low,
                high=high,
                mean_ratio=means,
                replicates={name: Estimate.model_validate(each._asdict()) for name, each in found.items()},
                failed_attempts=[
                    FailedEstimate.model_validate(
                        {**each._asdict(), "phase": entry.phase, "attempt": entry.attempt}
                    )
                    for entry, series in self.unfinished
                    if (each := self._estimate(series, key, variant))
                ],
            )
            self.caveats += self._doubts(comparison, found)
            yield comparison

    def _obstacle(self, key: Key, variant: str) -> tuple[str, str] | None:
        """Why these samples cannot give any verdict, whatever their values."""
        subject = self.subjects[key]
        if len(self.replicates) < 2:
            absent = " and ".join(phase for name, phase in REPLICATES.items() if name not in self.replicates)
            return "unfinished", f"{absent} did not complete, and a verdict needs both replicates"
        if self.check_failed:
            return (
                "variant-failed",
                "the harness failed its check in an earlier attempt; fix it and run again",
            )
        if subject.mixed:
            return (
                "mixed-units",
                "the values come in different units or directions; make the commands report alike",
            )
        if failures := self.failures_of(self.baseline, subject.trial_case):
            return "baseline-failed", f"the baseline failed ({failure_words(failures)}); fix it and run again"
        for name, series in self.replicates.items():
            pair = (variant, self.baseline)
            ran = len({trial.block for who in pair for trial in series.trials[subject.trial_case, who]})
            for who in pair:
                present = len(series.of(key, who))
                if (not present or present < ran) and not self.failures_of(who, subject.trial_case):
                    share = f"{ran - present} of {ran} blocks of " if present else ""
                    return (
                        "missing",
                        f"{who} has no value in {share}replicate {name}; make it report this case every time",
                    )
        return None

    def _verdict(
        self, key: Key, variant: str, found: dict[str, speedup.Speedup], low: float | None, high: float | None
    ) -> tuple[Verdict, str, str]:
        if obstacle := self._obstacle(key, variant):
            return "inconclusive", *obstacle
        verdict = "inconclusive" if low is None or high is None else speedup.judge(low, high, self.margin)
        if (failures := self.failures_of(variant)) and verdict != "slower":
            return (
                "inconclusive",
                "variant-failed",
                f"{variant} failed ({failure_words(failures)}), so it cannot win; fix it and run again",
            )
        fewest = min((each.blocks for each in found.values()), default=0) if len(found) == 2 else 0
        if low is None or high is None:
            needed = f"{count(len(self.wanted), 'comparison')} need at least {minimum_blocks(self.alpha)}"
            return (
                "inconclusive",
                "too-few-blocks",
                f"a replicate has {count(fewest, 'paired block')}, and {needed}",
            )
        margin = f"the {self.margin * 100:g}% margin"
        if verdict == "equivalent":
            return verdict, "within-margin", f"the whole interval is within {margin}"
        if verdict != "inconclusive":
            return verdict, "beyond-margin", f"the whole interval is beyond {margin}"
        if _disjoint(found):
            return (
                verdict,
                "replicates-disagree",
                "the replicates disagree; find what changed between them, and run again",
            )
        half, centre = math.log(high / low) / 2, math.log(high * low) / 2
        room = abs(abs(centre) - math.log1p(self.margin))
        if (widened := max(each.widened for each in found.values())) > max(room, half / 2):
            return (
                verdict,
                "too-coarse",
                "the metric's steps are too coarse; print more digits, do more work in a trial, "
                "or declare it exact",
            )
        blocks = (
            math.ceil(1.3 * fewest * ((half - widened) / (room - widened)) ** 2)
            if room > widened + half / 10
            else None
        )
        remedy = (
            f"about {blocks:,} blocks a replicate, or a quieter machine, would settle it"
            if blocks
            else "the difference lies close to the margin itself, so only far less noise would settle it"
        )
        return verdict, "too-wide", f"the interval crosses {margin}; {remedy}"

    def _doubts(self, comparison: Comparison, found: dict[str, speedup.Speedup]) -> Iterator[Caveat]:
        where = (
            comparison.variant
            + (f" at {label(comparison.case)}" if comparison.case else "")
            + f" ({comparison.metric})"
        )
        if _disjoint(found):
            yield Caveat(
                code="replicates-disagree",
                message=f"{where}: the replicates' intervals do not overlap ({found['a'].speedup:.3f}× and "
                f"{found['b'].speedup:.3f}×). Conditions changed between them, and another run may differ "
                "as much. Look at the samples in run order.",
            )
        if comparison.low and comparison.high and comparison.mean_ratio:
            slack = 1 + max(self.margin, _LEAST_MEAN_GAP)
            if not comparison.low / slack <= comparison.mean_ratio <= comparison.high * slack:
                yield Caveat(
                    code="means-disagree",
                    message=f"{where}: the ratio of means is {comparison.mean_ratio:.2f}×, "
                    f"against {comparison.speedup:.2f}× for a typical block. "
                    "Rare stalls hide from medians. If total time matters to you, look at the distributions.",
                )
        if (widened := max((each.widened for each in found.values()), default=0)) > 1e-3:
            yield Caveat(
                code="tied-values",
                message=f"{where}: the values are mostly tied, so the interval is widened by "
                f"{math.expm1(widened):.1%} for their rounding. "
                "Print more digits, or set exact = true if they are exact counts.",
            )
        if comparison.reason_code == "missing":
            yield Caveat(code="variant-missing", message=f"{where}: {comparison.reason}.")


def _span(intervals: list[tuple[float | None, float | None]]) -> tuple[float | None, float | None]:
    bounds = [bound for interval in intervals for bound in interval if bound is not None]
    return (min(bounds), max(bounds)) if len(bounds) == 2 * len(intervals) else (None, None)


def _disjoint(found: dict[str, speedup.Speedup]) -> bool:
    lows = [each.low for each in found.values() if each.low is not None]
    highs = [each.high for each in found.values() if each.high is not None]
    return len(lows) == 2 and max(lows) > min(highs)
