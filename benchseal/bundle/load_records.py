"""Whether a load's trials are what its requests' records give, and those are what the seeds asked for."""

import math
from collections.abc import Sequence

from benchseal.core.load_metrics import Batch, UnusableError, due_times, figures, work
from benchseal.core.trials import Trial
from benchseal.kinds.load.settings import load_metrics, workload_of
from benchseal.kinds.load.workload import Workload
from benchseal.schemas.requests import REQUESTS
from benchseal.store.reader import RunReader, StoredAttempt

_ROUNDING = 2e-6  # times are stored to the microsecond


def against_requests(contents: RunReader, attempt: StoredAttempt) -> str | None:
    campaign, metrics = contents.campaign, load_metrics(contents.campaign)
    batches = {(each.variant, each.seed): each for each in attempt.batches if each.kind != "repeat"}
    prompts: dict[int, list[str]] = {}
    for batch in attempt.batches:
        own = [each.prompt_sha256 for each in batch.requests]
        if any(one != other for one, other in zip(own, prompts.setdefault(batch.seed, own), strict=False)):
            return f"in {REQUESTS}, the variants did not get the same prompts in block {batch.block}"
    for line, trial in enumerate(attempt.trials, 1):
        found = batches.pop((trial.variant, trial.seed or 0), None)
        if trial.status != "ok":
            continue
        if found is None or (found.kind, found.case, found.block) != (trial.kind, trial.case, trial.block):
            return f"line {line} has no requests in {REQUESTS}"
        workload = workload_of(campaign, trial.case)
        if trial.kind != "warmup" and [each.metric for each in trial.values] != list(campaign.scales()):
            return f"line {line} counts as a success, but does not have the campaign's metrics"
        if not _as_planned(found, workload):
            return f"line {line} has requests in {REQUESTS} that are not the planned ones"
        if not _adds_up(trial, found, workload, metrics if trial.kind != "warmup" else []):
            return f"line {line} has values that its requests in {REQUESTS} do not give"
    return None


def _as_planned(batch: Batch, workload: Workload) -> bool:
    requests = batch.requests
    return (
        len(requests) == workload.count(batch.kind)
        and all(each.due - _ROUNDING <= each.sent <= each.first <= each.last for each in requests)
        and all(
            abs(each.due - due) <= _ROUNDING
            for each, due in zip(requests, due_times(workload, batch.seed) or (), strict=False)
        )
    )


def _adds_up(trial: Trial, batch: Batch, workload: Workload, metrics: Sequence[str]) -> bool:
    try:
        expected = figures(batch.requests, workload, metrics)
    except UnusableError:
        return False
    stored, done = [each for each in trial.values if each.metric in metrics], work(batch.requests)
    return len(stored) == len(expected) and all(
        (value.metric, value.unit, value.better, value.work) == (each.metric, each.unit, each.better, done)
        and math.isclose(value.value, each.value, rel_tol=1e-9)
        and math.isclose(value.mean or 0, each.mean or 0, rel_tol=1e-9)
        for value, each in zip(stored, expected, strict=True)
    )
