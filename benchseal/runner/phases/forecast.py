"""Telling the user how long the replicates will take, and whether the budget holds them."""

from benchseal.attempt.context import PhaseContext
from benchseal.core.planning import ProposedPlan, TimeBudget
from benchseal.errors import BudgetError
from benchseal.messages import Message
from benchseal.text import duration

_WORTH_SAYING = 10.0  # seconds of measuring


def time_budget(context: PhaseContext) -> TimeBudget:
    """Return the seconds that one replicate has, under its own limit and under what is left of the total."""
    campaign = context.campaign
    left, limit = context.budget_left - context.clock.elapsed(), campaign.limit("measurement")
    # Replicate b, and then the evidence, start only if their whole limits are left.
    in_total = min(left - limit, (left - campaign.limit("evidence")) / 2)
    return TimeBudget(limit - campaign.reserve("measurement"), in_total)


def _range(low: str, high: str) -> str:
    return low if low == high else f"{low} to {high}"


def announce_estimate(context: PhaseContext, planned: ProposedPlan) -> None:
    """Tell the user early how long measuring will take, if every case is like the pilot's first block."""
    least, most = 2 * planned.least_seconds, 2 * planned.most_seconds
    if least >= _WORTH_SAYING:
        close = f", and up to {duration(most)} if it is close" if most > 1.1 * least else ""
        context.observer.note(f"By the first block, measuring will take about {duration(least)}{close}.")


def announce_plan(context: PhaseContext, planned: ProposedPlan) -> None:
    """Tell the user the plan, and warn of a tight budget. Raises if even the fewest blocks cannot fit."""
    expected, (in_limit, in_total) = planned.least_seconds, time_budget(context)
    cost = Message("cost-of-blocks", blocks=planned.fewest, seconds=expected)
    if expected > in_limit * 1.2:
        raise BudgetError(Message("budget-too-small", cost=cost, limit=in_limit))
    if expected > min(in_limit, in_total) * 0.9:
        context.notes.warn(Message("tight-budget", cost=cost, left=max(0, min(in_limit, in_total))))
    seconds = _range(duration(expected), duration(planned.most_seconds))
    context.observer.note(
        f"Planned {_range(f'{planned.fewest:,}', f'{planned.most:,}')} blocks a replicate, about "
        f"{seconds} each."
    )
