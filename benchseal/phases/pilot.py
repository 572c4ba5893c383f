"""The pilot: tune each variant, rehearse the blocks, and have the method plan the replicates."""

import dataclasses
import time
from collections.abc import Sequence

from benchseal.campaign.cautions import cautions
from benchseal.campaign.selection import case_key, study_of
from benchseal.errors import OperationError
from benchseal.files import strict_json, write_atomic, write_json
from benchseal.method import method_of
from benchseal.method.terms import Rehearsal, Slot
from benchseal.method.v1 import schedule
from benchseal.phases import fitting, forecast
from benchseal.phases.tuning import Contest
from benchseal.store import documents
from benchseal.store.samples import Trial
from benchseal.text import count, label
from benchseal.trials import layouts
from benchseal.trials.bench import Bench
from benchseal.trials.kinds import open_trials
from benchseal.trials.protocol import Config, Trials
from benchseal.trials.recipes import describe_failure

_TUNING_SHARE = 0.6  # of the pilot's time
_REHEARSAL_SHARE = 0.7  # of what is then left


class _Pilot:
    def __init__(self, bench: Bench, trials: Trials) -> None:
        self.bench, self.trials, self.campaign = bench, trials, bench.campaign
        self.method, self.study = method_of(bench.schema), study_of(self.campaign, None)
        self.key = f"{bench.run.id}/{bench.entry.attempt}"
        self.seeds = schedule.seeds(self.key, "pilot")
        cases = list(range(len(self.study.cases)))
        self.contests = [
            Contest(bench, trials, variant, group, self.seeds)
            for variant in self.study.variants
            for group in (
                [cases]
                if self.campaign.setting(variant, "tune_scope") == "campaign"
                else [[case] for case in cases]
            )
        ]
        if bench.info.reproduces:
            from benchseal.phases.repeating import settle

            settle(bench, self.contests)
        self.contest_of = {
            (contest.variant, case): contest for contest in self.contests for case in contest.cases
        }
        self.tuned = [contest for contest in self.contests if len(contest.configs) > 1]
        self.foretold = False

    def config(self, variant: str, case: int) -> Config:
        contest = self.contest_of[variant, case]
        if not contest.ranking:
            last = next(reversed(contest.errors.values()))
            if len(contest.configs) == 1:
                raise OperationError(last)
            raise OperationError(
                f"All {len(contest.configs)} configurations of {variant} failed. The last: {last}"
            )
        return contest.configs[contest.ranking[0]]

    def config_of(self, slot: Slot) -> Config:
        return self.config(slot.variant, slot.case)

    def tune(self) -> None:
        end = time.monotonic() + self.bench.clock.remaining() * _TUNING_SHARE
        for done, contest in enumerate(self.tuned):
            contest.hold((end - time.monotonic()) / (len(self.tuned) - done))
            self.config(contest.variant, contest.cases[0])

    def rehearse(self) -> list[Rehearsal]:
        """A few blocks on each case. A configuration that fails now gives way to the next best."""
        groups = self.study.groups
        end = time.monotonic() + self.bench.clock.remaining() * _REHEARSAL_SHARE
        done: dict[int, Rehearsal] = {}
        while waiting := [place for place in range(len(groups)) if place not in done]:
            rehearsal, failures = self._rehearse(groups[waiting[0]], (end - time.monotonic()) / len(waiting))
            done[waiting[0]] = rehearsal
            failed = {self.contest_of[slot.variant, slot.case]: trial for slot, trial in failures}
            for contest, trial in failed.items():
                contest.drop_leader(describe_failure(trial))
                self.config(contest.variant, contest.cases[0])
                done = {
                    place: each for place, each in done.items() if set(each.cases).isdisjoint(contest.cases)
                }
        return [done[place] for place in range(len(groups))]

    def _rehearse(self, cases: Sequence[int], seconds: float) -> tuple[Rehearsal, list[tuple[Slot, Trial]]]:
        bench, rehearsal, room = self.bench, Rehearsal(cases), forecast.room(self.bench)
        while slots := self.method.rehearse(self.study, rehearsal, self.key, self.seeds, seconds, room):
            began = time.monotonic()
            (trials,) = self.trials.take([slots], self.config_of)
            rehearsal.trials += trials
            rehearsal.seconds.append(time.monotonic() - began)
            if failures := [pair for pair in zip(slots, trials, strict=True) if pair[1].status != "ok"]:
                return rehearsal, failures
            bench.observer.progress(self.trials.count, 0, bench.clock.remaining())
            if not self.foretold:
                self.foretold = True
                forecast.foretell(
                    bench, self.method.plan(self.study, [rehearsal] * len(self.study.groups), room)
                )
        return rehearsal, []

    def fit(self, rehearsals: Sequence[Rehearsal]) -> dict[int, str | None]:
        """Put in lockstep what is wanted there and fit for it. Returns why each case is not, where known."""
        bench, campaign = self.bench, self.campaign
        if bench.schema == 1 or campaign.kind != "commands":
            return {}
        unfit: dict[int, str | None] = dict.fromkeys(range(len(self.study.cases)), fitting.ruled_out(bench))
        for rehearsal in rehearsals if campaign.wants_lockstep and not unfit[0] else ():
            (case,) = rehearsal.cases
            unfit[case] = fitting.check(bench, self.trials, self.study, rehearsal, self.config_of, self.seeds)
            rehearsal.lockstep = unfit[case] is None
        for case, why in unfit.items() if campaign.measure.lockstep else ():
            if why:
                where = f" at {label(self.study.cases[case])}" if len(set(unfit.values())) > 1 else ""
                bench.notes.warn("measured-solo", f"Lockstep is off{where}, since {why}.")
        return {case: why and bench.project.masker.text(why) for case, why in unfit.items()}

    def selection(self) -> object:
        chosen = {
            case_key(case): {variant: self.config(variant, place) for variant in self.study.variants}
            for place, case in enumerate(self.study.cases)
        }
        return chosen if self.campaign.cases else chosen[""]

    def announce(self) -> None:
        failures = []
        for contest in self.tuned:
            case = label(self.study.cases[contest.cases[0]]) if len(contest.cases) == 1 else ""
            name = contest.variant + (f" at {case}" if case else "")
            self.bench.observer.note(
                f"Selected for {name}: {label(self.config(contest.variant, contest.cases[0]))}"
            )
            if contest.errors:
                dropped = "; ".join(label(contest.configs[each]) for each in list(contest.errors)[:5])
                failures.append(
                    f"{len(contest.errors)} of {len(contest.configs)} configurations of {name} failed or "
                    f"timed out in the pilot, and were dropped ({dropped})."
                )
        if failures:
            others = f" So were some in {count(len(failures) - 1, 'other choice')}." if failures[1:] else ""
            self.bench.notes.warn(
                "configurations-failed", f"{failures[0]}{others} {documents.PILOT} has each error."
            )
        if untried := sum(contest.untried for contest in self.tuned):
            names = ", ".join(dict.fromkeys(contest.variant for contest in self.tuned if contest.untried))
            self.bench.notes.warn(
                "tuning-cut-short",
                f"The pilot had no time for {count(untried, 'configuration')} of {names}, so the best may "
                "have "
                "been missed. Raise budget.pilot, or list fewer values.",
            )

    def run(self) -> str:
        """Returns the selection. What was tried is written down however it ends."""
        bench, report = self.bench, {}
        try:
            self.tune()
            rehearsals = self.rehearse()
            self.announce()
            study = study_of(self.campaign, self.selection())
            if self.campaign.layout_count:
                study = dataclasses.replace(study, layouts=layouts.available(bench))
            unfit = self.fit(rehearsals)
            planned = self.method.plan(study, rehearsals, forecast.room(bench))
            for case, sizing in enumerate(planned.sizing):
                sizing["unfit_for_lockstep"] = unfit.get(case)
            if bench.info.reproduces:
                from benchseal.phases.repeating import same_plan

                planned = same_plan(bench, planned)
            forecast.announce(bench, planned)
            report = {key: getattr(planned, key) for key in ("comparisons", "sizing", "stopping")}
        finally:
            report |= {"schema": bench.schema, "tuning": [contest.report() for contest in self.tuned]}
            write_json(
                bench.run.data / documents.PILOT, documents.PilotReport.model_validate(report).document()
            )
        return strict_json(self.selection()) + "\n"


def pilot(bench: Bench) -> None:
    for caveat in cautions(bench.project):
        bench.notes.warn(caveat.code, caveat.message)
    with open_trials(bench) as trials:
        if bench.info.reproduces:
            from benchseal.phases.repeating import same_selection

            if study_of(bench.campaign, None).variants:
                _Pilot(bench, trials).run()
            selection = same_selection(bench)
        else:
            selection = trials.own_selection() or _Pilot(bench, trials).run()
    write_atomic(bench.run.data / documents.SELECTION, selection)
