"""Choosing the best of many configurations in few trials, by successive halving.

Every pass tries each surviving configuration once, so drift hits them alike. The worse half goes
after each round, and the trials saved go to the close contenders (Karnin, Koren and Somekh, 2013).
"""

import math
import statistics
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

_TRIALS_PER_ROUND = 12  # at least
_CLEARLY_WORSE = math.log(1.25)


class CandidateResult(NamedTuple):
    """How one candidate did in a race."""

    candidate: int
    costs: list[float]  # log scale, lower is better
    fate: str  # "leading", "slower", "failed" or "untried"


def rank_candidates(
    count: int,
    run_pass: Callable[[Sequence[int]], Mapping[int, float | None]],
    out_of_time: Callable[[], bool] = lambda: False,
) -> list[CandidateResult]:
    """Rank `count` candidates, best first.

    `run_pass` tries the given candidates once and returns each one's log cost, or None if it failed.
    It may leave some out when time runs short.
    """
    costs: dict[int, list[float]] = {candidate: [] for candidate in range(count)}
    failed: list[int] = []
    dropped: list[int] = []  # best first
    field = list(costs)
    per_round = max(_TRIALS_PER_ROUND, count // 2)

    def keep(survivors: Sequence[int]) -> None:
        dropped[:0] = [candidate for candidate in field if candidate not in survivors]
        field[:] = survivors

    stopped = False
    while len(field) > 1 and not stopped:
        for _ in range(min(8, math.ceil(per_round / len(field)))):
            for candidate, cost in run_pass(tuple(field)).items():
                if cost is None:
                    failed.append(candidate)
                    field.remove(candidate)
                else:
                    costs[candidate].append(cost)
            field.sort(key=_scores({candidate: costs[candidate] for candidate in field}).__getitem__)
            stopped = out_of_time()
            if field and not stopped:
                keep([each for each in field if not _clearly_worse(costs[each], costs[field[0]])])
            if stopped or len(field) <= 1:
                break
        if not stopped:
            keep(field[: math.ceil(len(field) / 2)])
    ranked = [
        CandidateResult(each, costs[each], "leading" if not place else "slower" if costs[each] else "untried")
        for place, each in enumerate(field + dropped)
    ]
    return ranked + [CandidateResult(each, costs[each], "failed") for each in failed]


def mean_gap(costs: Sequence[float], reference: Sequence[float]) -> float:
    """Return how far costs lie above a reference, pass by pass, without the extreme fifth at each end."""
    gaps = sorted(cost - other for cost, other in zip(costs, reference, strict=False))
    cut = (len(gaps) + 2) // 5
    return statistics.fmean(gaps[cut : len(gaps) - cut]) if gaps else math.inf


def _scores(field: Mapping[int, Sequence[float]]) -> dict[int, float]:
    """Score each candidate against the median of the field in the same pass, which takes drift out."""
    middles = [statistics.median(one_pass) for one_pass in zip(*filter(None, field.values()), strict=False)]
    return {candidate: mean_gap(costs, middles) for candidate, costs in field.items()}


def _clearly_worse(costs: Sequence[float], leader: Sequence[float]) -> bool:
    return len(costs) > 1 and min(costs) > max(leader) + _CLEARLY_WORSE
