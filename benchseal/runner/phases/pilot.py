"""The pilot: tune each variant, rehearse the blocks, and plan the replicates."""

import dataclasses
import time
from collections.abc import Sequence

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.variant_commands import describe_failure
from benchseal.config.lint import cautions
from benchseal.config.selection import study_of
from benchseal.core.plan import Slot
from benchseal.core.planning import PilotBlocks, next_pilot_block, propose_plan
from benchseal.core.seeds import seed_stream
from benchseal.core.study import case_key
from benchseal.core.trials import Trial
from benchseal.errors import OperationError
from benchseal.files import strict_json, write_atomic, write_json
from benchseal.kinds.commands import lockstep_eligibility
from benchseal.kinds.protocol import Config, Executor
from benchseal.kinds.registry import open_executor
from benchseal.layouts import install
from benchseal.runner.phases import forecast
from benchseal.runner.phases.tuning import Tuner
from benchseal.schemas import documents
from benchseal.text import count, label

_TUNING_SHARE = 0.6  # of the pilot's time
_REHEARSAL_SHARE = 0.7  # of what is then left


class _Pilot:
    def __init__(self, context: PhaseContext, trials: Executor) -> None:
        self.context, self.trials, self.campaign = context, trials, context.campaign
        self.study = study_of(self.campaign, None)
        self.key = f"{context.run.id}/{context.entry.attempt}"
        self.seeds = seed_stream(self.key, "pilot")
        cases = list(range(len(self.study.cases)))
        self.tuners = [
            Tuner(context, trials, variant, group, self.seeds)
            for variant in self.study.variants
            for group in (
                [cases]
                if self.campaign.setting(variant, "tune_scope") == "campaign"
                else [[case] for case in cases]
            )
        ]
        if context.info.reproduces:
            from benchseal.runner.phases.reproduction_pilot import settle

            settle(context, self.tuners)
        self.tuner_of = {(tuner.variant, case): tuner for tuner in self.tuners for case in tuner.cases}
        self.tuned = [tuner for tuner in self.tuners if len(tuner.configs) > 1]
        self.foretold = False

    def config(self, variant: str, case: int) -> Config:
        tuner = self.tuner_of[variant, case]
        if not tuner.ranking:
            last = next(reversed(tuner.errors.values()))
            if len(tuner.configs) == 1:
                raise OperationError(last, variants=[variant])
            raise OperationError(
                f"All {len(tuner.configs)} configurations of {variant} failed. The last: {last}",
                variants=[variant],
            )
        return tuner.configs[tuner.ranking[0]]

    def config_of(self, slot: Slot) -> Config:
        return self.config(slot.variant, slot.case)

    def tune(self) -> None:
        end = time.monotonic() + self.context.clock.remaining() * _TUNING_SHARE
        for done, tuner in enumerate(self.tuned):
            tuner.hold((end - time.monotonic()) / (len(self.tuned) - done))
            self.config(tuner.variant, tuner.cases[0])

    def rehearse(self) -> list[PilotBlocks]:
        """A few blocks on each case. A configuration that fails now gives way to the next best."""
        groups = self.study.groups
        end = time.monotonic() + self.context.clock.remaining() * _REHEARSAL_SHARE
        done: dict[int, PilotBlocks] = {}
        while waiting := [place for place in range(len(groups)) if place not in done]:
            rehearsal, failures = self._rehearse(groups[waiting[0]], (end - time.monotonic()) / len(waiting))
            done[waiting[0]] = rehearsal
            failed = {self.tuner_of[slot.variant, slot.case]: trial for slot, trial in failures}
            for tuner, trial in failed.items():
                tuner.drop_leader(describe_failure(trial))
                self.config(tuner.variant, tuner.cases[0])
                done = {
                    place: each for place, each in done.items() if set(each.cases).isdisjoint(tuner.cases)
                }
        return [done[place] for place in range(len(groups))]

    def _rehearse(self, cases: Sequence[int], seconds: float) -> tuple[PilotBlocks, list[tuple[Slot, Trial]]]:
        context, rehearsal, room = self.context, PilotBlocks(cases), forecast.room(self.context)
        while slots := next_pilot_block(self.study, rehearsal, self.key, self.seeds, seconds, room):
            began = time.monotonic()
            (trials,) = self.trials.take([slots], self.config_of)
            rehearsal.trials += trials
            rehearsal.seconds.append(time.monotonic() - began)
            if failures := [pair for pair in zip(slots, trials, strict=True) if pair[1].status != "ok"]:
                return rehearsal, failures
            context.observer.progress(self.trials.count, 0, context.clock.remaining())
            if not self.foretold:
                self.foretold = True
                forecast.foretell(
                    context, propose_plan(self.study, [rehearsal] * len(self.study.groups), room)
                )
        return rehearsal, []

    def fit(self, rehearsals: Sequence[PilotBlocks]) -> dict[int, str | None]:
        """Put in lockstep what is wanted there and fit for it. Returns why each case is not, where known."""
        context, campaign = self.context, self.campaign
        if campaign.kind != "commands":
            return {}
        unfit: dict[int, str | None] = dict.fromkeys(
            range(len(self.study.cases)), lockstep_eligibility.ruled_out(context)
        )
        for rehearsal in rehearsals if campaign.wants_lockstep and not unfit[0] else ():
            (case,) = rehearsal.cases
            unfit[case] = lockstep_eligibility.check(
                context, self.trials, self.study, rehearsal, self.config_of, self.seeds
            )
            rehearsal.lockstep = unfit[case] is None
        for case, why in unfit.items() if campaign.measure.lockstep else ():
            if why:
                where = f" at {label(self.study.cases[case])}" if len(set(unfit.values())) > 1 else ""
                context.notes.warn("measured-solo", f"Lockstep is off{where}, since {why}.")
        return {case: why and context.project.masker.output(why) for case, why in unfit.items()}

    def selection(self) -> object:
        chosen = {
            case_key(case): {variant: self.config(variant, place) for variant in self.study.variants}
            for place, case in enumerate(self.study.cases)
        }
        return chosen if self.campaign.cases else chosen[""]

    def announce(self) -> None:
        failures = []
        for tuner in self.tuned:
            case = label(self.study.cases[tuner.cases[0]]) if len(tuner.cases) == 1 else ""
            name = tuner.variant + (f" at {case}" if case else "")
            self.context.observer.note(
                f"Selected for {name}: {label(self.config(tuner.variant, tuner.cases[0]))}"
            )
            if tuner.errors:
                dropped = "; ".join(label(tuner.configs[each]) for each in list(tuner.errors)[:5])
                failures.append(
                    f"{len(tuner.errors)} of {len(tuner.configs)} configurations of {name} failed or "
                    f"timed out in the pilot, and were dropped ({dropped})."
                )
        if failures:
            others = f" So were some in {count(len(failures) - 1, 'other choice')}." if failures[1:] else ""
            self.context.notes.warn(
                "configurations-failed", f"{failures[0]}{others} {documents.PILOT} has each error."
            )
        if untried := sum(tuner.untried for tuner in self.tuned):
            names = ", ".join(dict.fromkeys(tuner.variant for tuner in self.tuned if tuner.untried))
            self.context.notes.warn(
                "tuning-cut-short",
                f"The pilot had no time for {count(untried, 'configuration')} of {names}, so the best may "
                "have "
                "been missed. Raise budget.pilot, or list fewer values.",
            )

    def run(self) -> str:
        """Returns the selection. What was tried is written down however it ends."""
        context, report = self.context, {}
        try:
            self.tune()
            rehearsals = self.rehearse()
            self.announce()
            study = study_of(self.campaign, self.selection())
            if self.campaign.layout_count:
                study = dataclasses.replace(study, layouts=install.available(context))
            unfit = self.fit(rehearsals)
            planned = propose_plan(study, rehearsals, forecast.room(context))
            for case, sizing in enumerate(planned.sizing):
                sizing["unfit_for_lockstep"] = unfit.get(case)
            if context.info.reproduces:
                from benchseal.runner.phases.reproduction_pilot import same_plan

                planned = same_plan(context, planned)
            forecast.announce(context, planned)
            report = {key: getattr(planned, key) for key in ("comparisons", "sizing", "stopping")}
        finally:
            report |= {"schema": context.schema, "tuning": [tuner.report() for tuner in self.tuned]}
            write_json(
                context.run.data / documents.PILOT, documents.PilotReport.model_validate(report).document()
            )
        return strict_json(self.selection()) + "\n"


def pilot(context: PhaseContext) -> None:
    for caveat in cautions(context.project):
        context.notes.warn(caveat.code, caveat.message)
    with open_executor(context) as trials:
        if context.info.reproduces:
            from benchseal.runner.phases.reproduction_pilot import same_selection

            if study_of(context.campaign, None).variants:
                _Pilot(context, trials).run()
            selection = same_selection(context)
        else:
            selection = trials.own_selection() or _Pilot(context, trials).run()
    write_atomic(context.run.data / documents.SELECTION, selection)
