"""What a load's requests show beside the verdicts: tokens, cache hits and the client's lag."""

import statistics
from collections.abc import Sequence
from typing import Any

from benchseal.core.load_metrics import Batch, served
from benchseal.core.study import CaseId, Study, case_id
from benchseal.core.trials import ReplicateAttempt


def measured_batches(
    study: Study, attempts: Sequence[ReplicateAttempt]
) -> dict[tuple[CaseId, str], list[Batch]]:
    """Return the batches of the measured trials that succeeded, by case and variant in the study's order."""
    if not (sent := [each for each in attempts if each.complete and each.batches]):
        return {}
    found: dict[tuple[CaseId, str], list[Batch]] = {
        (case_id(case), variant): [] for case in study.cases for variant in study.variants
    }
    for attempt in sent:
        good = {(each.variant, each.seed) for each in attempt.trials if each.status == "ok"}
        # A batch that was sent again counts only the last time.
        last = {
            (each.variant, each.seed, each.rate): each for each in attempt.batches if each.kind == "trial"
        }
        for batch in last.values():
            if served(batch.requests) and (batch.variant, batch.seed) in good:
                found.get((case_id(batch.case), batch.variant), []).append(batch)
    return {key: batches for key, batches in found.items() if batches}


def load_totals(study: Study, attempts: Sequence[ReplicateAttempt]) -> list[dict[str, Any]]:
    """Sum up each variant's requests on each case, under the keys of the result's `loads`."""
    return list(map(_totals, measured_batches(study, attempts).values()))


def _totals(batches: Sequence[Batch]) -> dict[str, Any]:
    sent = [each for batch in batches for each in batch.requests]
    requests = served(sent)
    inputs = sum(each.input_tokens or 0 for each in requests)
    cached = [each.cached_tokens for each in requests if each.cached_tokens is not None]
    return {
        "case": batches[0].case,
        "variant": batches[0].variant,
        "models": list(dict.fromkeys(each.model for each in batches if each.model)),
        "requests": len(requests),
        "input_tokens": inputs / len(requests) or None,
        "output_tokens": statistics.fmean(each.output_tokens for each in requests),
        "cached_share": sum(cached) / inputs if cached and inputs else None,
        "longest_lag": max(each.lag for each in requests),
    } | ({"unserved": len(sent) - len(requests)} if len(requests) < len(sent) else {})
