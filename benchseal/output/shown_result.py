"""Preparing a result for people, so that the terminal, the Markdown and the report show the same figures."""

import statistics

from benchseal.core.estimates import median_level
from benchseal.core.observations import DetailedObservations
from benchseal.core.sets import values_by_set
from benchseal.core.study import case_id
from benchseal.core.tally import spanning_bounds
from benchseal.schemas.result import Level, Measurement, Result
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
    return result.model_copy(update={"measurements": measurements})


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
