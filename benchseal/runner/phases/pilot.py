"""The pilot: tune each variant, rehearse the blocks, and plan the replicates."""

import contextlib
import dataclasses
import json
import time
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from benchseal.attempt.context import PhaseContext
from benchseal.attempt.variant_commands import describe_failure
from benchseal.config.lint import lint_warnings
from benchseal.config.placeholders import Scope
from benchseal.config.project import Project
from benchseal.config.selection import evidence_items, resolve_claims, study_of
from benchseal.core.fairness import Finding
from benchseal.core.plan import Slot
from benchseal.core.planning import PilotBlocks, next_pilot_block, propose_plan
from benchseal.core.seeds import seed_stream
from benchseal.core.study import case_key
from benchseal.core.trials import Trial
from benchseal.errors import OperationError
from benchseal.fairness.library_paths import lost_library_paths
from benchseal.fairness.revisions import check_revisions
from benchseal.fairness.stopping import leaves_nothing_to_compare, stop_if_unfair
from benchseal.fairness.timing import SelfTimedError
from benchseal.files import strict_json, write_atomic, write_json
from benchseal.freeze.recorder import FreezeRecorder
from benchseal.freeze.trace import Trace
from benchseal.freeze.tracer import Tracer
from benchseal.kinds.executor import Config, Executor, Rehearsed, Sharing
from benchseal.messages import Message
from benchseal.output.messages.advice import Advice
from benchseal.runner.phases import forecast
from benchseal.runner.phases.candidate_race import CandidateRace
from benchseal.runner.phases.tuning import Tuner
from benchseal.schemas import documents
from benchseal.schemas.manifest import LaidOut
from benchseal.schemas.samples import read_trials
from benchseal.store.reader import RunReader
from benchseal.text import label, some

if TYPE_CHECKING:
    from benchseal.reproduce.original_plan import OriginalPlan

_TUNING_SHARE = 0.6  # of the pilot's time
_REHEARSAL_SHARE = 0.7  # of what is then left


@dataclasses.dataclass(frozen=True)
class PilotFindings:
    """All that a complete pilot found out."""

    trace: Trace  # which files each command ran, read and wrote
    selection: str  # JSON: each variant's configuration
    layouts: LaidOut | None
    sharing: Sharing  # lockstep, and whether setups are kept apart
    report: documents.PilotReport | None  # the tuning and the plan. None if the program tuned itself


class _Pilot:
    """The steps of a pilot that benchseal runs trial by trial. `original` is set in a reproduction."""

    def __init__(
        self, context: PhaseContext, trials: Executor, original: "OriginalPlan | None", timeout: float | None
    ) -> None:
        self.original, self.timeout = original, timeout
        self.context, self.trials, self.campaign = context, trials, context.campaign
        self.study = study_of(self.campaign, None)
        self.key = f"{context.run.id}/{context.entry.attempt}"
        self.seeds = seed_stream(self.key, "pilot")
        cases = list(range(len(self.study.cases)))
        self.tuners = [
            Tuner(
                context.project,
                context.observer,
                context.clock,
                trials,
                variant,
                group,
                self.seeds,
                original.config(self.study.cases[group[0]], variant) if original else None,
            )
            for variant in self.study.variants
            for group in (
                [cases]
                if self.campaign.setting(variant, "tune_scope") == "campaign"
                else [[case] for case in cases]
            )
        ]
        self.tuner_of = {(tuner.variant, case): tuner for tuner in self.tuners for case in tuner.cases}
        self.tuned = [tuner for tuner in self.tuners if len(tuner.configs) > 1]
        self.foretold = False

    def config(self, variant: str, case: int) -> Config:
        """Return the best configuration so far. Raises OperationError if all of them have failed."""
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
        """Rank the configurations of each variant that has several."""
        end = time.monotonic() + self.context.clock.remaining() * _TUNING_SHARE
        for done, tuner in enumerate(self.tuned):
            tuner.tune((end - time.monotonic()) / (len(self.tuned) - done))
            self.config(tuner.variant, tuner.cases[0])

    def rehearse(self) -> list[PilotBlocks]:
        """Run a few blocks on each case. A configuration that fails now gives way to the next best."""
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
        """Run blocks on these cases for about `seconds`, and return them with the trials that failed."""
        context, rehearsal, room = self.context, PilotBlocks(cases), forecast.time_budget(self.context)
        while slots := next_pilot_block(self.study, rehearsal, self.key, self.seeds, seconds, room):
            began = time.monotonic()
            (trials,) = self.trials.take([slots], self.config_of, self.timeout)
            failures = [pair for pair in zip(slots, trials, strict=True) if pair[1].status != "ok"]
            rehearsal.trials += trials
            rehearsal.seconds.append(time.monotonic() - began)
            if failures:
                return rehearsal, failures
            context.observer.progress(self.trials.count, 0, context.clock.remaining())
            if not self.foretold:
                self.foretold = True
                forecast.announce_estimate(
                    context, propose_plan(self.study, [rehearsal] * len(self.study.groups), room)
                )
        return rehearsal, []

    def selection(self) -> object:
        """Return each variant's best configuration, by case if the campaign has cases."""
        chosen = {
            case_key(case): {variant: self.config(variant, place) for variant in self.study.variants}
            for place, case in enumerate(self.study.cases)
        }
        return chosen if self.campaign.cases else chosen[""]

    def announce(self) -> None:
        """Tell the user what was selected, and warn of configurations that tied, failed or were not tried."""
        failures = []
        for tuner in self.tuned:
            case = label(self.study.cases[tuner.cases[0]]) if len(tuner.cases) == 1 else ""
            name = tuner.variant + (f" at {case}" if case else "")
            selected = label(self.config(tuner.variant, tuner.cases[0]))
            self.context.observer.note(f"Selected for {name}: {selected}")
            if tuner.tied:
                tied = some([label(tuner.configs[each]) for each in tuner.tied])
                if tuner.settled:
                    self.context.notes.warn(Message("tuning-tie", name=name, selected=selected, tied=tied))
                else:
                    self.context.notes.warn(
                        Message("tuning-undecided", name=name, selected=selected, tied=tied)
                    )
            if tuner.errors:
                dropped = "; ".join(label(tuner.configs[each]) for each in list(tuner.errors)[:5])
                failures.append(
                    Message(
                        "configurations-failed.first",
                        failed=len(tuner.errors),
                        tried=len(tuner.configs),
                        name=name,
                        dropped=dropped,
                    )
                )
        if failures:
            others = (
                Message("configurations-failed.others", choices=len(failures) - 1) if failures[1:] else None
            )
            self.context.notes.warn(
                Message("configurations-failed", first=failures[0], others=others, file=documents.PILOT)
            )
        if untried := sum(tuner.untried for tuner in self.tuned):
            names = ", ".join(dict.fromkeys(tuner.variant for tuner in self.tuned if tuner.untried))
            self.context.notes.warn(Message("tuning-cut-short", untried=untried, variants=names))

    def run(self, tracer: Tracer) -> PilotFindings:
        """Tune, rehearse, make the layouts, try lockstep, and plan the replicates."""
        context = self.context
        self.tune()
        rehearsals = self.rehearse()
        self.announce()
        rehearsed = Rehearsed(self.study, rehearsals, self.config_of, self.seeds)
        self.trials.check_answers(rehearsed)
        study, trace = study_of(self.campaign, self.selection()), tracer.trace()
        selection = strict_json(self.selection()) + "\n"
        if leaves_nothing_to_compare(self.study, context.notes.fairness):  # the pilot will end on that
            return PilotFindings(trace, selection, None, Sharing(), self.report())
        layouts = _make_layouts(context, trace)
        sharing = self.trials.check_sharing(trace, rehearsed)
        study = dataclasses.replace(study, layouts=layouts.count if layouts else 0)
        rehearsals = [
            dataclasses.replace(each, lockstep=not sharing.lockstep.isdisjoint(each.cases))
            for each in rehearsals
        ]
        planned = propose_plan(study, rehearsals, forecast.time_budget(context))
        for case, sizing in enumerate(planned.sizing):
            sizing["unfit_for_lockstep"] = sharing.unfit_for_lockstep.get(case)
        if self.original:
            planned = self.original.adopt(planned, self.campaign, context.notes)
        forecast.announce_plan(context, planned)
        plan = {key: getattr(planned, key) for key in ("comparisons", "sizing", "stopping")}
        return PilotFindings(trace, selection, layouts, sharing, self.report(**plan))

    def report(self, **plan: object) -> documents.PilotReport:
        """Return what has been tried so far, with the plan's fields once there is one."""
        tuning = [tuner.report() for tuner in self.tuned]
        return documents.PilotReport.model_validate({**plan, "schema": self.context.schema, "tuning": tuning})


def run_pilot(context: PhaseContext, recorder: FreezeRecorder) -> PilotFindings:
    """Run the pilot with its commands traced, and write its selection and its report."""
    recorder.record_declared()
    tracer = Tracer(context.project, _own_folders(context))
    for warning in lint_warnings(context.project):
        context.notes.warn(warning)
    for finding in lost_library_paths(context.project):
        context.notes.report(finding)
    try:
        with context.traced_by(tracer) as traced:
            survey = context.notes.survey = context.campaign.kind.survey(traced)
            if survey and not survey.measured:
                findings = PilotFindings(tracer.trace(), "{}\n", None, Sharing(), None)
            else:
                surveyed = dataclasses.replace(traced, project=traced.project.surveyed(survey))
                findings = _choose_metric_and_find_out(surveyed, tracer)
    except OperationError as error:
        recorder.record_failure(tracer.trace())
        _report_wrong_answers(context, error)
        raise
    race = findings.report and findings.report.race
    _report_usual_findings(_with_finalists(context, race.finalists) if race else context)
    if findings.report:
        write_json(context.run.data / documents.PILOT, findings.report.document())
    write_atomic(context.run.data / documents.SELECTION, findings.selection)
    _try_selection(context.project, json.loads(findings.selection))
    return findings


def freeze_findings(context: PhaseContext, recorder: FreezeRecorder, findings: PilotFindings) -> None:
    """Freeze what the pilot's commands used, and check that the comparison is fair."""
    context.notes.setups_apart = findings.sharing.setups_apart
    recorder.record_findings(findings.trace, findings.layouts, context.notes.warn)
    if findings.report and findings.report.race:
        context = _with_finalists(context, findings.report.race.finalists)
    project, notes = context.project.surveyed(context.notes.survey), context.notes
    study = study_of(project.campaign, None)
    checked = check_revisions(project, findings.trace, study, json.loads(findings.selection))
    reported = {(each.check, each.variant) for each in notes.fairness}
    for each in checked.findings:
        if each.status == "failed" or (each.check, each.variant) not in reported:  # a kind may know more
            notes.report(each)
    has_failure = any(each.status == "failed" for each in notes.fairness)
    is_whole = not (notes.survey and notes.survey.unmeasured)  # else each benchmark has its own answer
    if checked.unchanged and is_whole and not has_failure and not _repeats_a_measurement(context):
        masked = context.project.masker.text
        notes.unchanged = {variant: list(map(masked, names)) for variant, names in checked.unchanged.items()}
    stop_if_unfair(study, context.notes.fairness, Advice.of(context.campaign, context.info))


def _repeats_a_measurement(context: PhaseContext) -> bool:
    """Whether the run reproduces one that was measured, and so must be measured too."""
    return bool(context.info.reproduces) and not RunReader(context.run.folder).original.study.unchanged


def _report_wrong_answers(context: PhaseContext, error: OperationError) -> None:
    """Fail the answer check of each variant that ended the pilot, if it gave a wrong answer."""
    samples = context.folder / documents.SAMPLES
    for trial in read_trials(samples) if error.variants and samples.exists() else ():
        if trial.status == "wrong-answer" and trial.variant in error.variants:
            context.notes.report(Finding("answer", trial.variant, "failed", "wrong-answer"))


def _report_usual_findings(context: PhaseContext) -> None:
    """Report what the kind knows of each variant's answer and timing, where the pilot found nothing."""
    campaign, notes = context.campaign.judged_by(context.notes.chosen_metric), context.notes
    known = {(each.check, each.variant) for each in notes.fairness}
    others = [name for name in campaign.variants if name != campaign.baseline_name]
    for variant in others if campaign.variants else [campaign.baseline_name]:
        for finding in campaign.kind.usual_findings(campaign, variant):
            if (finding.check, variant) not in known:
                notes.report(finding)


def _choose_metric_and_find_out(context: PhaseContext, tracer: Tracer) -> PilotFindings:
    """Run the pilot's steps, and begin again with the commands' own figures if they turn out to print some.

    A reproduction keeps to its original's metric.
    """
    original = None
    if context.info.reproduces:
        from benchseal.reproduce.original_plan import OriginalPlan

        original = OriginalPlan(RunReader(context.run.folder))
    steps = _race_and_find_out if context.campaign.rank else _find_out
    try:
        return steps(context, tracer, original)
    except SelfTimedError as found:
        metric = original.metric if original else found.metric
        if metric == found.metric:
            context.observer.show(Message("self-timed", variant=found.variant))
    context.notes.chosen_metric = metric
    return steps(dataclasses.replace(context, project=context.project.judged_by(metric)), tracer, original)


def _with_finalists(context: PhaseContext, finalists: Sequence[str]) -> PhaseContext:
    return dataclasses.replace(context, project=context.project.narrowed_to(finalists))


def _race_and_find_out(
    context: PhaseContext, tracer: Tracer, original: "OriginalPlan | None"
) -> PilotFindings:
    """Race a ranking's candidates, and run the pilot's steps on the finalists.

    One that fails now gives way to the next. A reproduction keeps to its original's finalists.
    """
    if original and (record := original.race):
        findings = _find_out(_with_finalists(context, record.finalists), tracer, original)
    else:
        race = CandidateRace(context)
        race.run()
        while True:
            try:
                findings = _find_out(_with_finalists(context, race.finalists), tracer, None, race.timeout)
            except OperationError as error:
                if not race.drop_failed(error):
                    raise
            else:
                if not race.drop_unfair():
                    break
        record = race.record()
    assert findings.report
    return dataclasses.replace(findings, report=findings.report.model_copy(update={"race": record}))


def _find_out(
    context: PhaseContext, tracer: Tracer, original: "OriginalPlan | None", timeout: float | None = None
) -> PilotFindings:
    """Have the executor's program tune itself, or else run the pilot's steps. `timeout` bounds a trial."""
    pilot = None
    try:
        with contextlib.closing(context.campaign.kind.open_executor(context)) as executor:
            selection = original.selection_text() if original else executor.own_selection()
            findings = PilotFindings(Trace(), selection or "", None, Sharing(), None)
            if not selection or (original and context.campaign.variants):
                pilot = _Pilot(context, executor, original, timeout)
                findings = pilot.run(tracer)
    except BaseException:
        if pilot:  # what was tried is written down however it ends
            write_json(context.run.data / documents.PILOT, pilot.report().document())
        raise
    trace = tracer.trace()  # closing the executor may add to it
    return dataclasses.replace(findings, trace=trace, selection=selection or findings.selection)


def _make_layouts(context: PhaseContext, trace: Trace) -> LaidOut | None:
    if not context.campaign.layout_count:
        return None
    from benchseal.layouts.create import make_layouts

    return make_layouts(context, trace)


def _own_folders(context: PhaseContext) -> list[Path]:
    """Return the folders of benchseal's own files that commands may touch, which are nobody's inputs."""
    run, store = context.run, context.run.store.root
    own = [context.scratch, run.folder, store / run.group / ".state", store / ".cache-prep"]
    own += [each.startup for each in context.project.checkouts.values()]
    return [*own, *context.campaign.kind.own_folders]


def _try_selection(project: Project, selection: object) -> None:
    """Fail now, not after two measurements, if a later placeholder is not in the selection."""
    resolve_claims(project.campaign, selection)
    evidence_items(project.campaign, selection)
    for use in project.uses():
        for word in [use.template] if isinstance(use.template, str) else use.template:
            Scope({}, selection).expand(word)
