"""Checking that a replicate's trials are the ones that the plan asked for, and that their values add up.

The study's data chooses the checks. A kind of trial that runs the blocks as given needs no code here.
"""

import math
from collections.abc import Sequence
from operator import attrgetter
from typing import Any, NamedTuple

from benchseal.core.harness_rows import block_counts
from benchseal.core.load_metrics import Batch, Request, UnusableError, due_times
from benchseal.core.load_trials import take_trial
from benchseal.core.plan import Plan, Scheduler, Slot
from benchseal.core.rules import Rules
from benchseal.core.study import LoadPlan, Study, case_id, config_of
from benchseal.core.trials import ReplicateAttempt, Trial, Value, lockstep_seconds

_ROUNDING = 2e-6  # a request's times are stored to the microsecond


class Departure(NamedTuple):
    """The first line of the samples that is not what the scheduler asked for."""

    line: int  # of the samples, from 1
    planned: Slot | None  # None when the replicate should have stopped before it


def first_departure(
    study: Study, scheduler: Scheduler, trials: Sequence[Trial], looks: Sequence[float], deadline: float
) -> Departure | None:
    """Replay a replicate's scheduler on its trials, and return where they depart from it, if they do.

    `looks` are the times at which the scheduler was asked. A block may be cut off only at the `deadline`.
    """
    done, times = 0, iter(looks)
    while (blocks := scheduler.next(next(times, 0.0))) is not None:
        for block in blocks:
            ran = trials[done : done + len(block)]
            for place, (slot, trial) in enumerate(zip(block, ran, strict=False), done + 1):
                if not _is_planned(trial, slot, study):
                    return Departure(place, slot)
            done += len(ran)
            if len(ran) < len(block):
                cut_off = (
                    scheduler.ends_in_time and next(times, 0.0) >= deadline and next(times, None) is None
                )
                return None if cut_off else Departure(done + 1, block[len(ran)])
            scheduler.record(ran)
    return Departure(done + 1, None) if done < len(trials) else None


def _is_planned(trial: Trial, slot: Slot, study: Study) -> bool:
    return trial.case == study.cases[slot.case] and slot == (
        (
            trial.kind,
            slot.case,
            trial.variant,
            trial.block,
            trial.seed,
            bool(trial.warmed),
            trial.set,
            trial.layout,
            trial.turn,
        )
    )


def sample_problem(
    rules: Rules,
    study: Study,
    plan: Plan | None,
    selection: Any,
    attempt: ReplicateAttempt,
    looks: Sequence[float],
) -> str | None:
    """Say what is first wrong with the trials of a replicate that ran the scheduler's blocks, if anything."""
    if plan is None or len(plan.blocks) != len(study.cases):
        return "there is no frozen plan for these trials"
    scheduler = rules.scheduler(study, plan, attempt.phase)
    if found := first_departure(study, scheduler, attempt.trials, looks, study.deadline):
        if (slot := found.planned) is None:
            return f"line {found.line} and those after it were not planned"
        case = ", ".join(map("=".join, case_id(study.cases[slot.case])))
        wanted = f"{slot.kind} of {slot.variant} in block {slot.block} {case}".rstrip()
        return f"line {found.line} should be the planned {wanted}; trials were removed, added or reordered"
    for line, trial in enumerate(attempt.trials, 1):
        if trial.config != config_of(selection, trial.case, trial.variant):
            return f"line {line} ran a configuration that was not selected"
        if trial.status == "ok" and not study.loads and not _values_add_up(study, trial):
            return f"line {line} counts as a success, but its exit code, times and values disagree"
    return _requests_problem(study, attempt) if study.loads else None


def _values_add_up(study: Study, trial: Trial) -> bool:
    """Whether a success has the study's metrics, an allowed exit code, and the times that were recorded."""
    if trial.calls:
        given = [(value.metric, value.value) for value in trial.values]
        return given == [(name, (trial.wall or 0) / trial.calls) for name in study.scales]
    required = study.scales.keys() - set(study.allocation_metrics)
    return (
        required <= {value.metric for value in trial.values} <= study.scales.keys()
        and _is_allowed_exit(study, trial.returncode)
        and all(
            study.scales[value.metric].printed or value.value == _supervisors_figure(trial, value.metric)
            for value in trial.values
        )
    )


def _is_allowed_exit(study: Study, code: int | None) -> bool:
    if study.exit_codes == "any":  # but a signal, or a shell's word that the command never started
        return code is not None and code >= 0 and code not in (126, 127)
    return study.exit_codes is None or code in study.exit_codes


def _supervisors_figure(trial: Trial, metric: str) -> float | None:
    """Return what the supervisor recorded for one of its own metrics."""
    if metric == "wall" and trial.turn:
        return lockstep_seconds(trial)
    if metric == "cpu":
        return round((trial.user or 0) + (trial.system or 0), 6)
    return {"wall": trial.wall, "user": trial.user, "system": trial.system, "peak_rss": trial.peak_rss_bytes}[
        metric
    ]


def _requests_problem(study: Study, attempt: ReplicateAttempt) -> str | None:
    """Check that a load's values are what its requests give, and that those are what the seeds asked for."""
    batches: dict[tuple[str, int | None], list[Batch]] = {}
    prompts: dict[tuple[int, int | None], list[str]] = {}
    for batch in attempt.batches:
        own = [each.prompt_sha256 for each in batch.requests]
        first = prompts.setdefault((batch.seed, batch.part), own)
        if any(one != other for one, other in zip(own, first, strict=False)):
            return f"in requests.jsonl, the variants did not get the same prompts in block {batch.block}"
        if batch.kind != "repeat":
            batches.setdefault((batch.variant, batch.seed), []).append(batch)
    loads = dict(zip(map(case_id, study.cases), study.loads, strict=True))
    for line, trial in enumerate(attempt.trials, 1):
        found = batches.pop((trial.variant, trial.seed), [])
        if trial.status != "ok":
            continue
        if not found or any(
            (each.kind, each.case, each.block) != (trial.kind, trial.case, trial.block) for each in found
        ):
            return f"line {line} has no requests in requests.jsonl"
        metrics = None if trial.kind == "warmup" else study.load_metrics
        if metrics is not None and [each.metric for each in trial.values] != list(study.scales):
            return f"line {line} counts as a success, but does not have the campaign's metrics"
        if problem := _replay_problem(trial, found, loads[case_id(trial.case)], metrics):
            return f"line {line} has {problem}"
    return None


def _replay_problem(
    trial: Trial, batches: Sequence[Batch], plan: LoadPlan, metrics: Sequence[str] | None
) -> str | None:
    """Take a trial again on its recorded batches, and say what it has that it should not."""
    waiting = list(enumerate(batches))
    unplanned = "requests in requests.jsonl that are not the planned ones"
    unequal = "values that its requests in requests.jsonl do not give"

    def recorded(load: LoadPlan) -> Sequence[Request]:
        if not waiting:
            raise LookupError(unequal)
        part, batch = waiting.pop(0)
        if (batch.part or 0) != part or not _was_sent_as_planned(batch, load):
            raise LookupError(unplanned)
        return batch.requests

    try:
        expected = take_trial(plan, trial.variant, metrics, recorded)
    except UnusableError:
        return unequal
    except LookupError as error:
        return str(error)
    stored = [each for each in trial.values if each.metric in (metrics or ())]
    if waiting:
        return unplanned
    return None if len(stored) == len(expected) and all(map(_is_same_value, stored, expected)) else unequal


def _was_sent_as_planned(batch: Batch, load: LoadPlan) -> bool:
    requests = batch.requests
    return (
        len(requests) == load.count(batch.kind)
        and batch.rate == (load.attainment and load.rate)
        and all(each.due - _ROUNDING <= each.sent <= each.first <= each.last for each in requests)
        and all(
            abs(each.due - due) <= _ROUNDING
            for each, due in zip(requests, due_times(load, batch.seed) or (), strict=False)
        )
    )


def _is_same_value(stored: Value, expected: Value) -> bool:
    facts = attrgetter("metric", "unit", "better", "work", "bound")
    return (
        facts(stored) == facts(expected)
        and math.isclose(stored.value, expected.value, rel_tol=1e-9)
        and math.isclose(stored.mean or 0, expected.mean or 0, rel_tol=1e-9)
    )


def harness_problem(study: Study, trials: Sequence[Trial], written: Sequence[Trial]) -> str | None:
    """Say what is wrong with the trials of a program that orders its own, given those in its files."""
    essence = attrgetter("case", "variant", "block", "status", "values")
    if len(written) != len(trials) or any(
        ours != theirs and essence(ours) != essence(theirs)
        for ours, theirs in zip(written, trials, strict=True)
    ):
        return "it is not what the harness's own files hold"
    if study.blocks and set(block_counts(written, case_id).values()) - {study.blocks}:
        return f"it does not hold the planned {study.blocks} blocks"
    return None
