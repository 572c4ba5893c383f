"""Preparing a result for people, so that the terminal, the Markdown and the report show the same figures."""

import statistics
from collections.abc import Mapping

from benchseal.core.estimates import median_level
from benchseal.core.observations import DetailedObservations
from benchseal.core.sets import values_by_set
from benchseal.core.study import case_id
from benchseal.core.tally import spanning_bounds
from benchseal.output.messages.wording import DISQUALIFYING
from benchseal.schemas.result import Comparison, Level, Measurement, Result
from benchseal.schemas.stored_run import StoredRun


class LockstepMeasurement(Measurement):
    """A variant's figure from the trials that its speedup compares. result.json has the solo blocks'."""

    cpu_time_in: list[str]  # the replicates in which CPU time stands in for the metric


def shown_result(result: Result, contents: StoredRun | None) -> Result:
    """Return a copy of a result to display. It is never stored.

    The samples in `contents` are read only if the result's own figures would mislead.
    """
    lockstep = {(case_id(each.case), each.metric) for each in result.comparisons if each.mode == "lockstep"}
    measurements = [
        _in_lockstep(each, contents) if contents and (case_id(each.case), each.metric) in lockstep else each
        for each in result.measurements
    ]
    comparisons = result.comparisons
    if any(each.reason_code == "unfinished" for each in comparisons):
        faults = _faults(result, contents)
        comparisons = [_with_fault(each, faults) for each in comparisons]
    return result.model_copy(update={"measurements": measurements, "comparisons": comparisons})


def _faults(result: Result, contents: StoredRun | None) -> dict[str, str]:
    """Return, for each variant that did not do the job, the reason code that says how."""
    faults = {each.variant: each.unsound for each in result.measurements if each.unsound in DISQUALIFYING}
    if contents:
        failed = [each.who for each in contents.verdicts.judgement.warnings if each.code == "trials-failed"]
        if any(each.check_failed for each in contents.replicate_attempts):
            failed += [each.variant for each in result.comparisons]
        faults |= dict.fromkeys(failed, "variant-failed")
    return {variant: code for variant, code in faults.items() if code}


def _with_fault(row: Comparison, faults: Mapping[str, str]) -> Comparison:
    """Give an unfinished comparison the reason code of a fault on either side, so that it is struck out."""
    code = faults.get(row.variant) or ("baseline-failed" if row.baseline in faults else None)
    return row.model_copy(update={"reason_code": code}) if code and row.reason_code == "unfinished" else row


def is_cpu_time(level: Measurement) -> bool:
    """Whether CPU time stands in for a measurement's metric in all its replicates."""
    return isinstance(level, LockstepMeasurement) and level.cpu_time_in == list(level.replicates)


def _in_lockstep(solo: Measurement, contents: StoredRun) -> Measurement:
    """Return a measurement with the medians of the trials that count, in place of the solo blocks'."""
    key, levels, together = (case_id(solo.case), solo.metric), {}, []
    for name, seen in contents.observations.items():
        if isinstance(seen, DetailedObservations) and (values := seen.of(key, solo.variant)):
            found = median_level(values_by_set(seen, key, solo.variant))
            levels[name] = Level(median=found.centre, low=found.low, high=found.high, trials=len(values))
            if solo.metric == "wall" and seen.in_lockstep(seen.subjects[key].trial_case):
                together.append(name)
    if not levels:
        return solo
    low, high = spanning_bounds([(each.low, each.high) for each in levels.values()])
    median = statistics.fmean(each.median for each in levels.values())
    figures = {"median": median, "low": low, "high": high, "replicates": levels}
    return LockstepMeasurement(**dict(solo) | figures, cpu_time_in=together)
