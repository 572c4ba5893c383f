"""Taking from the pilot the rates at which the replicates look for each variant's capacity."""

from dataclasses import replace

from benchseal.core.capacity import CAPACITY, nearest_rate
from benchseal.core.study import Case, LoadPlan, Study
from benchseal.schemas.stored_run import StoredAttempt, StoredRun


def with_frozen_rates(study: Study, run: StoredRun) -> Study:
    """Return the study with each case's starting rates, and with probes as long as any variant needs."""
    pilot = run.completed("pilot")
    assert pilot is not None
    loads = [_with_rates(plan, case, pilot) for plan, case in zip(study.loads, study.cases, strict=True)]
    return replace(study, loads=loads)


def _with_rates(plan: LoadPlan, case: Case, pilot: StoredAttempt) -> LoadPlan:
    """Go by each variant's last rehearsal. One that met the limits at no rate gets none to start from."""
    last = {each.variant: each for each in pilot.trials if (each.kind, each.case) == ("trial", case)}
    starts = {
        variant: nearest_rate(value.value)
        for variant, trial in last.items()
        for value in trial.values
        if value.metric == CAPACITY and value.bound != "at-most"
    }
    lengths = {
        each.variant: len(each.requests)
        for each in pilot.batches
        if each.variant in starts and each.seed == last[each.variant].seed
    }
    return replace(plan, starts=starts, requests=max([plan.requests, *lengths.values()]))
