"""Telling a measurement that ran out of time from one that lost blocks to failed trials."""

from collections.abc import Iterator, Sequence

from benchseal.core.judgement import Reason
from benchseal.core.study import case_id
from benchseal.schemas.result import Comparison
from benchseal.schemas.stored_run import StoredRun


def without_false_shortfalls(contents: StoredRun, comparisons: Sequence[Comparison]) -> Iterator[Reason]:
    """Yield the run's warnings, except those that blame the budget for what failed trials cost.

    The rules count only the blocks in which both sides succeeded. `trials-failed` reports the others.
    """
    for reason in contents.verdicts.judgement.warnings:
        if reason.code not in ("cut-short", "imprecise") or reason.about is None:
            yield reason
            continue
        row, blocks, has_failed = comparisons[reason.about], [], False
        for seen in contents.observations.values():
            case = seen.subjects[case_id(row.case), row.metric].trial_case
            sides = [(case, row.variant), (case, row.baseline)]
            blocks.append(max(len(seen.trials.get(side, ())) for side in sides))
            has_failed |= any(seen.failures.get(side) for side in sides)
        if not has_failed:
            yield reason
        elif reason.code == "cut-short" and min(blocks) < (reason.needed or 0):
            yield reason._replace(found=min(blocks))
