import itertools
import math
import random

from benchseal.core.seeds import nth_seed, shuffled
from benchseal.runner.phases.successive_halving import rank_candidates


def test_finds_a_near_best_of_64_in_a_third_of_an_even_sweep():
    good = 0
    for seed in range(200):
        rng = random.Random(seed)
        costs = [math.log(rng.uniform(1, 1.2)) for _ in range(64)]
        standings = rank_candidates(
            64, lambda field, rng=rng, costs=costs: {each: costs[each] + rng.gauss(0, 0.02) for each in field}
        )
        assert sum(len(each.costs) for each in standings) <= 640 / 3
        good += costs[standings[0].candidate] - min(costs) <= math.log(1.02)
    assert good >= 190


def test_a_clearly_worse_candidate_goes_after_two_trials_and_a_failure_at_once():
    standings = rank_candidates(3, lambda field: {each: [1.0, None, 0.0][each] for each in field})
    assert [(each.candidate, len(each.costs), each.fate) for each in standings] == [
        (2, 2, "leading"),
        (0, 2, "slower"),
        (1, 0, "failed"),
    ]


def test_candidates_that_time_did_not_allow_are_marked():
    standings = rank_candidates(3, lambda _: {1: 0.5}, out_of_time=lambda: True)
    assert [(each.candidate, each.fate) for each in standings] == [
        (1, "leading"),
        (0, "untried"),
        (2, "untried"),
    ]


def test_seeds_never_repeat_within_or_across_phases():
    phases = ("pilot", "measurement-a", "measurement-b", "evidence")
    seeds = {nth_seed("key", phase, index) for phase, index in itertools.product(phases, range(5000))}
    assert len(seeds) == 20_000
    assert 0 <= min(seeds) < max(seeds) < 2**31


def test_every_order_is_about_equally_likely():
    orders = ["".join(shuffled("abc", str(block))) for block in range(6000)]
    assert all(880 < orders.count("".join(order)) < 1120 for order in itertools.permutations("abc"))


def test_drift_between_passes_does_not_decide_the_race():
    for seed in range(50):
        rng = random.Random(seed)

        def run_pass(field, rng=rng):
            drift = rng.uniform(0, 1)
            return {each: drift + 0.03 * each + rng.gauss(0, 0.005) for each in field}

        assert rank_candidates(6, run_pass)[0].candidate == 0
