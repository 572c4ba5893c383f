"""The racing rule, on seeded costs."""

import math
import random

import pytest

from benchseal.core.race import MOST_PASSES, race


def spiky(rng):
    return math.log(2) * (rng.random() < 0.25) + rng.random() / 50


def raced(costs, noise, seed=0, **settings):
    rng = random.Random(seed)

    def run_pass(field):
        drift = rng.uniform(0, 1)
        return {each: drift + costs[each] + noise(rng) for each in field}

    return race(len(costs), run_pass, 0.02, **settings)


def fates(result):
    return [(each.candidate, each.fate) for each in result.standings]


@pytest.mark.parametrize("times", [[120, 125, 130, 140, 150, 100], [110, 100], [110] * 19 + [100]])
def test_the_best_wins_through_spikes_and_drift(times):
    costs = list(map(math.log, times))
    winners = [raced(costs, spiky, seed).standings[0].candidate for seed in range(100)]
    assert winners.count(len(times) - 1) >= 99


def test_the_passes_go_to_the_close_candidates():
    result = raced([0, 0.06, 1, 2], lambda rng: rng.gauss(0, 0.06))
    passes = {each.candidate: len(each.costs) for each in result.standings}
    assert fates(result) == [(0, "leading"), (1, "slower"), (2, "slower"), (3, "slower")]
    assert (max(passes[2], passes[3]) <= 5, passes[1] > 15) == (True, True)


def test_equal_candidates_tie_and_the_race_ends_once_that_is_known():
    result = raced([0, 0, 0, 1], lambda rng: rng.gauss(0, 0.005))
    assert [each.fate for each in result.standings] == ["leading", "tied", "tied", "slower"]
    assert result.settled
    assert len(result.standings[0].costs) < 30


def test_a_tie_that_noise_leaves_open_is_not_settled():
    result = raced([0, 0], lambda rng: rng.gauss(0, 0.5))
    assert ([each.fate for each in result.standings], result.settled) == (["leading", "tied"], False)
    assert len(result.standings[0].costs) == MOST_PASSES


def test_a_race_for_several_places_ends_when_they_are_filled():
    result = raced([0, 0, 1, 1], lambda rng: rng.gauss(0, 0.1), places=2)
    assert [each.fate for each in result.standings] == ["leading", "tied", "slower", "slower"]
    assert len(result.standings[0].costs) < 10


def test_an_exact_cost_takes_one_pass():
    result = race(4, lambda _: {0: 0.501, 1: None, 2: 0.5, 3: 0.5}, 0.02, exact=True)
    assert fates(result) == [(2, "leading"), (3, "tied"), (0, "slower"), (1, "failed")]
    assert len(result.standings[0].costs) == 1


def test_candidates_that_time_did_not_allow_are_marked():
    result = race(3, lambda _: {1: 0.5}, 0.02, out_of_time=lambda: True)
    assert fates(result) == [(1, "leading"), (0, "untried"), (2, "untried")]


def test_a_dropped_candidate_leads_if_all_the_better_ones_fail_later():
    rng = random.Random(0)

    def run_pass(field):
        return {each: rng.gauss([0, 0, 5][each], 0.1) if 2 in field else None for each in field}

    assert [each.fate for each in race(3, run_pass, 0.02).standings] == ["leading", "failed", "failed"]
