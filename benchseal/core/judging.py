"""Judging two replicates' samples: verdicts, each of which the guards may withhold."""

import math
import re
from collections.abc import Iterator, Sequence, Set
from functools import partial
from typing import Any

import numpy as np

from benchseal.core.absolute_claims import judge_absolute_claim
from benchseal.core.claim_floor import ClaimFloor, can_stall, measuring_seconds
from benchseal.core.claims import JudgedComparison, claims_on, judge_claim, log_threshold, statistic_of
from benchseal.core.comparisons import (
    comparison_keys,
    comparison_warnings,
    failure_warnings,
    interval_verdict,
)
from benchseal.core.counts import count_ratio, is_count, spanning_ratio
from benchseal.core.error_rates import allowed_miss_rate
from benchseal.core.estimates import (
    Estimate,
    Estimators,
    estimate_comparison,
    hull,
    median_level,
)
from benchseal.core.fairness import Finding
from benchseal.core.guards import Guards
from benchseal.core.judgement import INTERVAL_REASONS, JudgedRow, Judgement, Reason, Verdict
from benchseal.core.mode_figures import measurement_overrides, mode_keys
from benchseal.core.observations import (
    DetailedObservations,
    Observations,
    Subject,
    SubjectKey,
    observe_whole_blocks,
    pooled,
)
from benchseal.core.outside_clock import work_outside_the_clock
from benchseal.core.overall import overall_means
from benchseal.core.peak_memory import too_small
from benchseal.core.plan import FEWEST_BLOCKS, Plan
from benchseal.core.ranking import leads
from benchseal.core.reply_agreement import ReplyAgreement
from benchseal.core.sample_findings import (
    answer_failures,
    failure_behind,
    waits_in_lockstep,
    without_accepted,
)
from benchseal.core.sets import values_by_set
from benchseal.core.study import BENCHMARK, Bound, Claim, Scale, Study, case_id, covers
from benchseal.core.suites import unmeasured_comparisons
from benchseal.core.tally import Tally, completed_replicates
from benchseal.core.trials import ReplicateAttempt

_FEW_TRIALS = 20  # with fewer, a stall in one trial of seven could well have been missed
LOOKS_LIKE_AN_ERROR = re.compile(
    r"(?i)error|fatal|fail|invalid|unrecogni[sz]ed|unknown|cannot|can't|not found|no such|denied|usage:|"
    r"exception|traceback|panic|abort"
)


def observe(study: Study, attempts: Sequence[ReplicateAttempt]) -> dict[str, Observations]:
    """Return the values that count, for each replicate that completed."""
    return dict(completed_replicates(attempts, partial(observe_whole_blocks, study), {}))


def judge(
    estimators: Estimators,
    floor: ClaimFloor | None,
    study: Study,
    plan: Plan | None,
    attempts: Sequence[ReplicateAttempt],
    obstacle: Reason | None,
) -> Judgement:
    """Judge a run. `obstacle` is what, beyond the samples, keeps every claim from holding."""
    judging = _Judge(estimators, study, plan, attempts)
    compared = [judging.compare(key, variant) for key, variant in judging.tally.wanted]
    if floor and floor.binds(study, plan.stopping if plan else None):
        compared = list(_held_to_floor(floor, study, attempts, compared))
    means = list(overall_means(study, [each for each in compared if not each.counted]))
    unmeasured = list(unmeasured_comparisons(study))
    subjects = [*judging.tally.subjects.values(), *(each.subject for each in unmeasured)]
    compared += unmeasured
    measurements = list(judging.measurements(compared, obstacle))

    def applies(claim: Claim) -> bool:
        """Whether a claim is judged. A gate on allocations is not, if the tool counts none."""
        if claim.no_worse_than is None or claim.metric not in study.allocation_metrics:
            return True
        return any(each.metric == claim.metric and covers(claim.cases, each.case) for each in subjects)

    def judged(claim: Claim) -> JudgedRow:
        against = obstacle or judging.failed(claim.variant)
        if claim.is_absolute:
            return judge_absolute_claim(study, claim, subjects, measurements, against)
        return judge_claim(study, claim, subjects, compared, means, against)

    return Judgement(
        measurements=measurements,
        comparisons=[each.row for each in compared],
        claims=list(map(judged, filter(applies, study.claims))),
        warnings=[
            *failure_warnings(judging.tally),
            *judging.warnings(compared),
            *(judging.answers.warnings() if judging.answers else ()),
        ],
        overall=[each.row for each in means],
        observations=judging.tally.replicates,
        agreement=judging.answers.rows() if judging.answers else (),
        findings=judging.findings,
        leads=list(
            leads(estimators, study, plan.stopping if plan else None, judging.tally.replicates.values())
        ),
    )


def _held_to_floor(
    floor: ClaimFloor,
    study: Study,
    attempts: Sequence[ReplicateAttempt],
    compared: Sequence[JudgedComparison],
) -> Iterator[JudgedComparison]:
    """Mark each comparison that was measured too little for a claim to hold on it."""
    completed = [each.trials for each in attempts if each.complete and each.trials]
    seconds = sum(measuring_seconds(trials[0], trials[-1]) for trials in completed)
    for each in compared:
        trials = sum(len(found.pairs.ours) for found in each.found.values())
        if floor.is_met(trials, seconds) or not can_stall(study, each.subject.metric):
            yield each
        else:
            reason = Reason(
                "too-few-trials", found=trials, needed=floor.trials, figure=seconds, other=floor.seconds
            )
            yield each._replace(below_floor=reason)


def _bound_key(bounds: Set[Bound]) -> dict[str, str]:
    """Return the key `bound` of a figure that is only one. One that is open on both sides is `unknown`."""
    return {"bound": min(bounds) if len(bounds) == 1 else "unknown"} if bounds else {}


class _TallyOfAllCases(Tally[DetailedObservations]):
    def _add_subjects_without_values(self) -> None:
        """Also add the cases that the clock left no time for."""
        ran = {identity for seen in self.replicates.values() for identity, _ in seen.trials}
        unmeasured = [case for case in self.study.cases if self.replicates and case_id(case) not in ran]
        for case in unmeasured:
            for metric, scale in self.study.scales.items():
                subject = Subject(case, case_id(case), metric, "", scale.better or "lower")
                self.subjects.setdefault((subject.trial_case, metric), subject)
        super()._add_subjects_without_values()
        # A tool may count allocations for only some benchmarks, or in only one revision.
        for key in [key for key in self.subjects if key[1] in self.study.allocation_metrics]:
            if all(len(seen.values.get(key, ())) < 2 for seen in self.replicates.values()):
                del self.subjects[key]


class _Judge:
    """Judges the comparisons and the measurements of one run."""

    def __init__(
        self, estimators: Estimators, study: Study, plan: Plan | None, attempts: Sequence[ReplicateAttempt]
    ) -> None:
        self._study, self._stopping = study, plan.stopping if plan else None
        self._estimators = estimators
        self.tally = _TallyOfAllCases(study, attempts, partial(observe_whole_blocks, study))
        self.answers = ReplyAgreement(study, attempts) if any(each.replies for each in attempts) else None
        self._fewest = FEWEST_BLOCKS * (self._stopping.set_blocks if self._stopping else 1)
        self._everything = [*self.tally.replicates.values(), *(seen for _, seen in self.tally.unfinished)]
        self._counts = {
            (key, variant)
            for key in self.tally.subjects
            for variant in self.tally.variants(key)
            if is_count(study, key, self._everything, variant)
        }
        # The comparisons that share the error rate. The stopping rule has not counted a suite's allocations.
        self._sharing = sum(key[1] not in study.allocation_metrics for key, _ in self.tally.wanted)
        self.findings: list[Finding] = list(answer_failures(study, self._everything, self.answers))

    def failed(self, variant: str) -> Reason | None:
        """Return a reason if the variant failed or gave another answer, even in a retried attempt."""
        if "answer" in self._study.accepted:
            return self.tally.failed(variant)
        differing = sum(seen.differing[variant] for seen in self._everything)
        exits = sum(seen.other_exits(variant) for seen in self._everything)
        return (
            self.tally.failed(variant)
            or (Reason("outputs-differ", who=variant, found=differing) if differing else None)
            or (Reason("exit-codes-differ", who=variant, found=exits) if exits else None)
            or (self.answers.shortfall(variant) if self.answers else None)
        )

    def _too_small(self, key: SubjectKey, variant: str) -> Reason | None:
        """Return a reason if any attempt has only an upper bound of the peak memory that is compared."""
        found = (too_small(self._study, seen, self.tally.subjects[key], variant) for seen in self._everything)
        return next(filter(None, found), None)

    def _estimate(self, seen: DetailedObservations, key: SubjectKey, variant: str) -> Estimate | None:
        if (key, variant) in self._counts or self._too_small(key, variant):
            return None
        blocks = len(seen.blocks(key, variant))
        miss_rate = allowed_miss_rate(self._study, self._stopping, self._sharing, blocks)
        scale = self._study.scales.get(key[1], Scale())
        return estimate_comparison(self._estimators, seen, key, variant, scale, miss_rate)

    def _obstacle(self, key: SubjectKey, variant: str) -> Reason | None:
        """Return why a comparison can have no verdict. A benchmark that only the variant has was `added`."""
        reason, subject, replicates = (
            self.tally.obstacle(key, variant),
            self.tally.subjects[key],
            self.tally.replicates,
        )
        if (
            reason
            and reason.code == "missing"
            and "benchmark" in subject.case.keys() - dict(subject.trial_case).keys()
        ):
            theirs = [seen.of(key, self._study.baseline) for seen in replicates.values()]
            if not any(theirs):
                return Reason("added", who=variant)
        if reason and reason.code == "missing" and not reason.needed:
            return Reason("too-few-blocks", found=0, needed=self._fewest)
        return reason or (None if self.failed(variant) else self._too_small(key, variant))

    def compare(self, key: SubjectKey, variant: str) -> JudgedComparison:
        """Judge one variant against the baseline on one subject."""
        study, tally, subject = self._study, self.tally, self.tally.subjects[key]
        found = {
            name: each
            for name, seen in tally.replicates.items()
            if (each := self._estimate(seen, key, variant))
        }
        lost = [
            (attempt, each.speedup())
            for attempt, seen in tally.unfinished
            if (each := self._estimate(seen, key, variant))
        ]
        speedups = {name: each.speedup() for name, each in found.items()}
        keys = comparison_keys(tally, key, variant, speedups, lost)
        failed, guards = self.failed(variant), None
        verdict: Verdict = "inconclusive"
        reason = self._obstacle(key, variant) or (
            failed if failed and failed.code != "variant-failed" else None
        )
        if reason is None and (key, variant) in self._counts:
            return self._compare_counts(key, variant, keys, failed)
        if reason is None:
            verdict, reason = interval_verdict(
                speedups, keys["low"], keys["high"], study.margin, failed, self._fewest
            )
        if reason.code in INTERVAL_REASONS:
            guards = Guards.of(list(found.values()), study.margin, self._sharing)
            guards.only_as_built = bool(
                study.suite and subject.case.get(BENCHMARK) in study.suite.only_as_built
            )
            # Two modes, or carry-over, can part the replicates, and are then the better explanation.
            judged = guards.leaning if reason.code == "replicates-disagree" else verdict
            self._note_failed_checks(guards, judged, subject, variant)
            if study.resident:
                interval, replicates = (
                    hull([each.typical for each in found.values()]),
                    tally.replicates.values(),
                )
                self.findings += work_outside_the_clock(replicates, study, subject, variant, interval)
            guards = without_accepted(guards, study)
            if objection := guards.against_verdict(judged, statistic_of(claims_on(study, subject, variant))):
                verdict, reason = "inconclusive", objection
            keys |= _bound_key(guards.bounds)
            keys["mean_low"], keys["mean_high"] = hull([each.means for each in found.values()]).ratios()[1:]
        keys |= {"verdict": verdict, "reason_code": reason.code, "stderr": self._stderr(key, variant)}
        together = any(seen.in_lockstep(subject.trial_case) for seen in tally.replicates.values())
        keys |= {"mode": "lockstep" if together else "solo"} | mode_keys(
            list(found.values()), guards, study.margin
        )
        return JudgedComparison(JudgedRow(keys, reason), subject, found, guards)

    def _compare_counts(
        self, key: SubjectKey, variant: str, keys: dict[str, Any], failed: Reason | None
    ) -> JudgedComparison:
        """Judge a count that both replicates have. A variant that `failed` may still be worse."""
        subject, baseline = self.tally.subjects[key], self._study.baseline
        sides = {name: seen.pairs(key, baseline, variant) for name, seen in self.tally.replicates.items()}
        keys |= {"verdict": "inconclusive", "stderr": {}, "mode": "solo"} | mode_keys([], None, 0)
        if (fewest := min(len(ours) for ours, _ in sides.values())) < FEWEST_BLOCKS:
            reason = failed or Reason("too-few-blocks", found=fewest, needed=FEWEST_BLOCKS)
            return JudgedComparison(JudgedRow(keys | {"reason_code": reason.code}, reason), subject, {}, None)
        span_all = key[1] in self._study.load_metrics
        ratios = {name: count_ratio(*pair, subject.better, span_all=span_all) for name, pair in sides.items()}
        same_within = self._study.margin if key[1] in self._study.allocation_metrics else None
        whole = spanning_ratio(list(ratios.values()), subject.better, same_within)
        verdict, reason = whole.verdict(self._study.margin)
        if objection := self._unequal_work(key, variant, verdict):
            row = JudgedRow(keys | {"reason_code": objection.code}, objection)
            return JudgedComparison(row, subject, {}, None)
        if failed and verdict != "slower":
            verdict, reason = "inconclusive", failed
        keys |= whole.stored() | {"verdict": verdict, "reason_code": reason.code}
        stored = {name: each.stored() | {"blocks": len(sides[name][0])} for name, each in ratios.items()}
        keys["replicates"] = (
            stored if keys["speedup"] and all(each["speedup"] for each in stored.values()) else {}
        )
        return JudgedComparison(JudgedRow(keys, reason), subject, {}, None, counted=whole)

    def _unequal_work(self, key: SubjectKey, variant: str, verdict: Verdict) -> Reason | None:
        """Object to a count's verdict if it favours a side that did less work, and add the failed check."""
        study = self._study
        pairs = [seen.paired_work(key, variant) for seen in self.tally.replicates.values()]
        guards = Guards(pooled(pairs), 0, study.margin, self._sharing)
        sides = {"faster": [1], "slower": [-1]}.get(verdict, [1, -1])

        def objection_of(guards: Guards) -> Reason | None:
            return next(filter(None, (guards.unequal_work(0, side) for side in sides)), None)

        case = self.tally.subjects[key].case
        if failure := failure_behind(objection_of(guards), variant, study.baseline, case):
            self.findings.append(failure)
        return objection_of(without_accepted(guards, study))

    def _note_failed_checks(self, guards: Guards, verdict: Verdict, subject: Subject, variant: str) -> None:
        """Add a finding if unequal work or waits stand against a comparison's verdict, or a claim on it."""
        study = self._study
        lines = [log_threshold(claim, subject) for claim in claims_on(study, subject, variant)]
        # A variant that falls short of a claim even with less work has lost fairly.
        objections = [
            guards.unequal_work(line, 1) for line in lines if verdict != "slower" or guards.centre >= line
        ]
        for objection in (guards.against_verdict(verdict, "mean"), *objections):
            if failure := failure_behind(objection, variant, study.baseline, subject.case):
                self.findings.append(failure)
        claims = claims_on(study, subject, variant)
        stalls = [] if claims else [guards.against_verdict(verdict, None)]
        stalls += [guards.against_win(log_threshold(each, subject), 1, each.statistic) for each in claims]
        if Reason("mean-disagrees", who="variant") in stalls:
            waits = waits_in_lockstep(self.tally.replicates.values(), study, subject, variant)
            self.findings += [waits] if waits else []

    def _stderr(self, key: SubjectKey, variant: str) -> dict[str, str]:
        """Quote a line from one side alone: any if the other is silent, else one like an error."""
        identity, sides = self.tally.subjects[key].trial_case, (variant, self._study.baseline)
        lines = {
            who: [
                line
                for seen in self.tally.replicates.values()
                for line in seen.stderr.get((identity, who), [])
            ]
            for who in sides
        }
        quoted = {}
        for who, other in (sides, sides[::-1]):
            shapes = {re.sub(r"\d+", "", line) for line in lines[other]}
            own = [line for line in lines[who] if re.sub(r"\d+", "", line) not in shapes]
            if notable := [line for line in own if LOOKS_LIKE_AN_ERROR.search(line)] or (
                own if not shapes else []
            ):
                quoted[who] = notable[0]
        return quoted

    def measurements(
        self, compared: Sequence[JudgedComparison], obstacle: Reason | None
    ) -> Iterator[dict[str, Any]]:
        """Yield each variant's own figures. `unsound` says why one may not be the honest cost of the job."""
        idle = {
            (id(each.subject), each.row.keys[each.row.reason.who])
            for each in compared
            if each.row.reason.code == "unequal-work"
        }
        for key, row in self.tally.measurements(median_level):
            failed = self.failed(row["variant"])
            faults = (
                failed and failed.code,
                self.tally.check_failed and "variant-failed",
                obstacle and obstacle.code == "evidence" and "evidence-findings",
                (id(self.tally.subjects[key]), row["variant"]) in idle and "unequal-work",
            )
            if (key, row["variant"]) not in self._counts:
                row |= measurement_overrides(self.tally.replicates, key, row["variant"])
            # A variant's own figure has no other side whose error would cancel part of its own.
            if (widening := 1 + 2 * self._study.scales.get(key[1], Scale()).tolerance) > 1 and row["low"]:
                row |= {"low": row["low"] / widening, "high": row["high"] * widening}
            bounds = (seen.bounds(key, row["variant"]) for seen in self.tally.replicates.values())
            yield row | {"unsound": next(filter(None, faults), None)} | _bound_key(set().union(*bounds))

    def warnings(self, compared: Sequence[JudgedComparison]) -> Iterator[Reason]:
        """Yield the warnings about the comparisons, and about the run as a whole."""
        study, fewest = self._study, math.inf
        for place, each in enumerate(compared):
            row, blocks = each.row, [len(found.pairs.ours) for found in each.found.values()]
            speedups = {name: found.speedup() for name, found in each.found.items()}
            for reason in comparison_warnings(place, row, speedups, study.margin):
                if not (
                    reason.code == "means-disagree" and row.reason.code in ("mean-disagrees", "mixed-modes")
                ):
                    yield reason
            if any(each.subject.trial_case in seen.warmed for seen in self.tally.replicates.values()):
                yield Reason("carry-over-removed", place)
            if any(each.subject.trial_case in seen.gone_solo for seen in self.tally.replicates.values()):
                yield Reason("lockstep-abandoned", place)
            if (row.keys["layouts"] or {}).get("only_as_built"):
                yield Reason("matter-of-layout", place)
            if row.reason.code == "added":
                yield Reason("benchmark-added", place)
            if each.guards is None:
                continue
            if study.blocks and min(blocks) < study.blocks and not self._began_again(each):
                yield Reason("cut-short", place, found=min(blocks), needed=study.blocks)
            if study.precision and (half := each.interval(None).half) > math.log1p(study.precision):
                yield Reason("imprecise", place, figure=math.expm1(min(half, 50)), found=min(blocks))
            if not study.scales.get(each.subject.metric, Scale()).exact:
                fewest = min(fewest, sum(blocks))
        if len(study.variants) == 1:
            yield from self._single_variant_warnings()
        if fewest < _FEW_TRIALS and not study.suite:  # whose every trial is many iterations
            yield Reason("few-blocks", found=int(fewest), figure=1 - 0.05 ** (1 / fewest))

    def _single_variant_warnings(self) -> Iterator[Reason]:
        """Warn if a run with nothing to compare was cut short, or is less precise than was asked."""
        study, tally = self._study, self.tally
        series = [
            values_by_set(seen, key, study.baseline)
            for seen in tally.replicates.values()
            for key in tally.subjects
            if (key, study.baseline) not in self._counts
        ]
        if not series or tally.failures:
            return
        needed, fewest = study.blocks or self._fewest, min(map(len, series))
        if (blocks := fewest * self._fewest // FEWEST_BLOCKS) < needed:
            yield Reason("cut-short", found=blocks, needed=needed)
        elif study.precision:
            miss_rate = allowed_miss_rate(study, self._stopping, 0, fewest)
            half = max(self._estimators.blocks(np.log(each), miss_rate).half for each in series)
            if half > math.log1p(study.precision):
                yield Reason("imprecise", figure=math.expm1(min(half, 50)))

    def _began_again(self, each: JudgedComparison) -> bool:
        """Whether a replicate restarted this case, with warm-ups or out of lockstep."""
        return any(
            each.subject.trial_case in seen.warmed | seen.gone_solo for seen in self.tally.replicates.values()
        )
