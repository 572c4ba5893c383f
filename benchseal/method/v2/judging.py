"""From two replicates' samples to verdicts, each of which the guards may withhold."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from benchseal.method.terms import Judgement, Plan, Row, Scale, Study, Take, Why
from benchseal.method.v1 import judging, speedup
from benchseal.method.v1.claims import SOUND
from benchseal.method.v1.observations import Key, Subject, case_id
from benchseal.method.v1.tally import Tally
from benchseal.method.v2 import claims, estimates, levels, modes, suites, units
from benchseal.method.v2.claims import Compared
from benchseal.method.v2.estimates import Estimate, hull
from benchseal.method.v2.guards import Guards
from benchseal.method.v2.observations import Witnessed, collector
from benchseal.method.v2.questions import claims_on, statistic_of

_FEW_TRIALS = 20  # with fewer, a stall in one trial of seven could well have been missed
SOUNDS_WRONG = re.compile(
    r"(?i)error|fatal|fail|invalid|unrecogni[sz]ed|unknown|cannot|can't|not found|no such|denied|usage:|"
    r"exception|traceback|panic|abort"
)


def judge(study: Study, plan: Plan | None, takes: Sequence[Take], obstacle: Why | None) -> Judgement:
    court = _Judge(study, plan, takes)
    compared = [court.compare(key, variant) for key, variant in court.tally.wanted]
    means = list(suites.means(study, compared))
    subjects = list(court.tally.subjects.values())
    return Judgement(
        measurements=list(court.measurements(compared, obstacle)),
        comparisons=[each.row for each in compared],
        claims=[
            claims.judge(claim, subjects, compared, means, obstacle or court.failed(claim.variant))
            for claim in study.claims
        ],
        doubts=[
            *judging.failure_doubts(court.tally),
            *court.doubts(compared),
            *(court.answers.doubts() if court.answers else ()),
        ],
        overall=[each.row for each in means],
        observations=court.tally.replicates,
        agreement=court.answers.rows() if court.answers else (),
    )


class _Tally(Tally[Witnessed]):
    def _add_silent_subjects(self) -> None:
        """A case that the clock left no time for is still a case."""
        ran = {identity for seen in self.replicates.values() for identity, _ in seen.trials}
        for case in self.study.cases if self.replicates else ():
            for metric, scale in self.study.scales.items() if (identity := case_id(case)) not in ran else ():
                self.subjects.setdefault(
                    (identity, metric), Subject(case, identity, metric, "", scale.better or "lower")
                )
        super()._add_silent_subjects()


class _Judge:
    def __init__(self, study: Study, plan: Plan | None, takes: Sequence[Take]) -> None:
        self._study, self._stopping = study, plan.stopping if plan else None
        self.tally = _Tally(study, takes, collector(study))
        self.answers = None
        if any(take.replies for take in takes):
            from benchseal.method.v2.agreement import Answers

            self.answers = Answers(study, takes)
        self._fewest = levels.FEWEST_BLOCKS * (self._stopping.set_blocks if self._stopping else 1)
        self._everything = [*self.tally.replicates.values(), *(seen for _, seen in self.tally.unfinished)]

    def failed(self, variant: str) -> Why | None:
        """A differing output is a wrong answer, so one in a retried attempt counts too."""
        differing = sum(seen.differing[variant] for seen in self._everything)
        exits = sum(seen.other_exits(variant) for seen in self._everything)
        return (
            self.tally.failed(variant)
            or (Why("outputs-differ", who=variant, found=differing) if differing else None)
            or (Why("exit-codes-differ", who=variant, found=exits) if exits else None)
            or (self.answers.shortfall(variant) if self.answers else None)
        )

    def _estimate(self, seen: Witnessed, key: Key, variant: str) -> Estimate | None:
        blocks = len(seen.blocks(key, variant))
        miss = levels.miss(self._study, self._stopping, len(self.tally.wanted), blocks)
        return estimates.estimate(seen, key, variant, self._study.scales.get(key[1], Scale()), miss)

    def _obstacle(self, key: Key, variant: str) -> Why | None:
        """A benchmark that only the variant has, beside others, was added by it."""
        why, subject, replicates = (
            self.tally.obstacle(key, variant),
            self.tally.subjects[key],
            self.tally.replicates,
        )
        if (
            why
            and why.code == "missing"
            and "benchmark" in subject.case.keys() - dict(subject.trial_case).keys()
        ):
            theirs = [seen.of(key, self._study.baseline) for seen in replicates.values()]
            if not any(theirs):
                return Why("added", who=variant)
        if why and why.code == "missing" and not why.needed:
            return Why("too-few-blocks", found=0, needed=self._fewest)
        return why

    def compare(self, key: Key, variant: str) -> Compared:
        study, tally, subject = self._study, self.tally, self.tally.subjects[key]
        found = {
            name: each
            for name, seen in tally.replicates.items()
            if (each := self._estimate(seen, key, variant))
        }
        lost = [
            (take, each.speedup())
            for take, seen in tally.unfinished
            if (each := self._estimate(seen, key, variant))
        ]
        speedups = {name: each.speedup() for name, each in found.items()}
        keys = judging.comparison(tally, key, variant, speedups, lost)
        failed, guards = self.failed(variant), None
        verdict: speedup.Verdict = "inconclusive"
        why = self._obstacle(key, variant) or (failed if failed and failed.code != "variant-failed" else None)
        if why is None:
            verdict, why = judging.verdict(
                speedups, keys["low"], keys["high"], study.margin, failed, self._fewest
            )
        if why.code in SOUND:
            guards = Guards.of(list(found.values()), study.margin, len(tally.wanted))
            # Two modes, or carry-over, can part the replicates, and are then the better explanation.
            judged = guards.leaning if why.code == "replicates-disagree" else verdict
            if objection := guards.against_verdict(judged, statistic_of(claims_on(study, subject, variant))):
                verdict, why = "inconclusive", objection
            keys["mean_low"], keys["mean_high"] = hull([each.means for each in found.values()]).ratios()[1:]
        keys |= {"verdict": verdict, "reason_code": why.code, "stderr": self._stderr(key, variant)}
        together = any(seen.in_lockstep(subject.trial_case) for seen in tally.replicates.values())
        keys |= {"mode": "lockstep" if together else "solo"} | modes.keys(
            list(found.values()), guards, study.margin
        )
        return Compared(Row(keys, why), subject, found, guards)

    def _stderr(self, key: Key, variant: str) -> dict[str, str]:
        """A line from one side alone: anything if the other is silent, and else what sounds like an error."""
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
            if notable := [line for line in own if SOUNDS_WRONG.search(line)] or (own if not shapes else []):
                quoted[who] = notable[0]
        return quoted

    def measurements(self, compared: Sequence[Compared], obstacle: Why | None) -> Iterator[dict[str, Any]]:
        """`unsound` says why a figure may not be the honest cost of the job."""
        idle = {
            (id(each.subject), each.row.keys[each.row.why.who])
            for each in compared
            if each.row.why.code == "unequal-work"
        }
        for key, row in self.tally.measurements(estimates.level):
            failed = self.failed(row["variant"])
            faults = (
                failed and failed.code,
                self.tally.check_failed and "variant-failed",
                obstacle and obstacle.code == "evidence" and "evidence-findings",
                (id(self.tally.subjects[key]), row["variant"]) in idle and "unequal-work",
            )
            yield (
                row
                | modes.shown(self.tally.replicates, key, row["variant"])
                | {"unsound": next(filter(None, faults), None)}
            )

    def doubts(self, compared: Sequence[Compared]) -> Iterator[Why]:
        study, fewest = self._study, math.inf
        for place, each in enumerate(compared):
            row, blocks = each.row, [len(found.pairs.ours) for found in each.found.values()]
            speedups = {name: found.speedup() for name, found in each.found.items()}
            for why in judging.doubts(place, row, speedups, study.margin):
                if not (why.code == "means-disagree" and row.why.code in ("mean-disagrees", "mixed-modes")):
                    yield why
            if any(each.subject.trial_case in seen.warmed for seen in self.tally.replicates.values()):
                yield Why("carry-over-removed", place)
            if any(each.subject.trial_case in seen.gone_solo for seen in self.tally.replicates.values()):
                yield Why("lockstep-abandoned", place)
            if (row.keys["layouts"] or {}).get("only_as_built"):
                yield Why("matter-of-layout", place)
            if row.why.code == "added":
                yield Why("benchmark-added", place)
            if each.guards is None:
                continue
            if study.blocks and min(blocks) < study.blocks and not self._began_again(each):
                yield Why("cut-short", place, found=min(blocks), needed=study.blocks)
            if study.precision and (half := each.band(None).half) > math.log1p(study.precision):
                yield Why("imprecise", place, figure=math.expm1(min(half, 50)), found=min(blocks))
            if not study.scales.get(each.subject.metric, Scale()).exact:
                fewest = min(fewest, sum(blocks))
        yield from self._lone_doubts() if len(study.variants) == 1 else ()
        if fewest < _FEW_TRIALS:
            yield Why("few-blocks", found=int(fewest), figure=1 - 0.05 ** (1 / fewest))

    def _lone_doubts(self) -> Iterator[Why]:
        study, tally = self._study, self.tally
        series = [
            units.levels(seen, key, study.baseline)
            for seen in tally.replicates.values()
            for key in tally.subjects
        ]
        if not series or tally.failures:
            return
        needed, fewest = study.blocks or self._fewest, min(map(len, series))
        if (blocks := fewest * self._fewest // levels.FEWEST_BLOCKS) < needed:
            yield Why("cut-short", found=blocks, needed=needed)
        elif study.precision:
            miss = levels.miss(study, self._stopping, 0, fewest)
            if (half := max(estimates.typical(np.log(each), miss).half for each in series)) > math.log1p(
                study.precision
            ):
                yield Why("imprecise", figure=math.expm1(min(half, 50)))

    def _began_again(self, each: Compared) -> bool:
        return any(
            each.subject.trial_case in seen.warmed | seen.gone_solo for seen in self.tally.replicates.values()
        )
