"""How many of a function's answers were compared with the baseline's, and how far off they were."""

import statistics
from collections.abc import Sequence
from typing import Any

from benchseal.core.study import CaseId, Study, case_id
from benchseal.core.trials import CheckedAnswers, ReplicateAttempt


def combined(batches: Sequence[CheckedAnswers]) -> CheckedAnswers:
    """Sum up several batches. The score is the lowest, except that top-k's is the mean."""
    errors = [each.error for each in batches if each.error is not None]
    scored = [(each.score, each.checked) for each in batches if each.score is not None]
    measure, scores = batches[0].measure, [score for score, _ in scored]
    if measure == "top-k" and scored:
        scores = [statistics.fmean(scores, [checked for _, checked in scored])]
    checked = sum(each.checked for each in batches)
    return CheckedAnswers(checked, max(errors, default=None), measure, min(scores, default=None))


def answer_totals(study: Study, attempts: Sequence[ReplicateAttempt]) -> list[dict[str, Any]]:
    """Sum up each variant's right answers on each case, under the keys of the result's `answers`."""
    found: dict[tuple[CaseId, str], list[CheckedAnswers]] = {}
    for attempt in attempts if study.resident else ():
        for trial in attempt.trials if attempt.complete else ():
            if trial.answers:
                found.setdefault((case_id(trial.case), trial.variant), []).append(trial.answers)
    return [
        {"case": case, "variant": variant, **vars(combined(batches))}
        for case in study.cases
        for variant in study.variants
        if (batches := found.get((case_id(case), variant)))
    ]
