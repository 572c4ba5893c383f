"""The table of rules. A run freezes the id of one row, and is verified by that row for ever.

A released row never changes. Other statistics take a new row, and `CURRENT_RULES` then points to it.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from benchseal.core.claim_floor import CLAIM_FLOOR, ClaimFloor
from benchseal.core.estimates import RANK_ESTIMATORS, Estimators
from benchseal.core.fixed_count_rules import (
    judge_fixed_count,
    observe_fixed_count,
    open_fixed_count_scheduler,
)
from benchseal.core.judgement import Judgement, Reason
from benchseal.core.judging import judge, observe
from benchseal.core.observations import Observations
from benchseal.core.plan import Plan, Scheduler
from benchseal.core.scheduler import open_scheduler
from benchseal.core.study import Study
from benchseal.core.trials import ReplicateAttempt


class Rules(NamedTuple):
    """How a phase's trials are scheduled, which of their values count, and what those values mean."""

    scheduler: Callable[[Study, Plan, str], Scheduler]
    observe: Callable[[Study, Sequence[ReplicateAttempt]], dict[str, Observations]]
    judge: Callable[[Study, Plan | None, Sequence[ReplicateAttempt], Reason | None], Judgement]
    fails_checks: bool = False  # a wrong answer or untimed work in the samples fails a fairness check


def sequential_rules(estimators: Estimators, floor: ClaimFloor | None = None) -> Rules:
    """Return rules that stop a replicate once its questions are settled, and put every win to the guards."""

    def scheduler(study: Study, plan: Plan, phase: str) -> Scheduler:
        return open_scheduler(estimators, floor and floor.for_study(study), study, plan, phase)

    def judge_run(
        study: Study, plan: Plan | None, attempts: Sequence[ReplicateAttempt], obstacle: Reason | None
    ) -> Judgement:
        return judge(estimators, floor and floor.for_study(study), study, plan, attempts, obstacle)

    return Rules(scheduler, observe, judge_run)


RULES = {
    1: Rules(open_fixed_count_scheduler, observe_fixed_count, judge_fixed_count),
    2: sequential_rules(RANK_ESTIMATORS),
    3: sequential_rules(RANK_ESTIMATORS, CLAIM_FLOOR)._replace(fails_checks=True),
}
CURRENT_RULES = 3  # the only ones that measure
