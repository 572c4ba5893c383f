import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchseal.history.change_points import current_step, find_steps


def noisy(levels, seed=0, noise=0.02):
    return (np.array(levels) * (1 + noise * np.random.default_rng(seed).normal(size=len(levels)))).tolist()


def test_steps_are_placed_and_measured():
    up, down = find_steps(noisy([10] * 40 + [12] * 30 + [9] * 30))
    assert (up.night, down.night) == (40, 70)
    assert (up.before, up.after, down.after) == pytest.approx((10, 12, 9), rel=0.02)


def test_a_bad_week_shows_in_three_years():
    steps = find_steps(noisy([10] * 500 + [12] * 7 + [10] * 493))
    assert [step.night for step in steps] == [500, 507]


@pytest.mark.parametrize("length", [1, 2])
@pytest.mark.parametrize("start", [0, 20, 38])
def test_an_excursion_of_a_night_or_two_is_no_step(start, length):
    levels = [10] * 40
    levels[start : start + length] = [30] * length
    assert find_steps(noisy(levels)) == []


def test_a_step_stands_from_its_third_night_until_it_is_undone():
    values = noisy([10] * 20 + [15] * 4 + [10])
    assert [current_step(values[:end]) is not None for end in range(21, 26)] == [
        False,
        False,
        True,
        True,
        False,
    ]


def test_a_spike_does_not_hide_a_step():
    levels = [10] * 25 + [11] * 5
    levels[12] = 100
    assert current_step(noisy(levels)).night == 25


def test_a_step_within_the_margin_does_not_matter():
    values = noisy([10] * 20 + [10.3] * 20, noise=0.001)
    assert [len(find_steps(values, margin)) for margin in (0.02, 0.05)] == [1, 0]


@pytest.mark.parametrize(("before", "after"), [(7, 8), (0, 3), (3, 0), (-5, -4), (1e-300, 2e-300)])
def test_an_exact_metric_needs_three_nights_on_each_side(before, after):
    assert find_steps([before] * 3 + [after] * 3) == [(3, 3, 3, before, after)]
    assert find_steps([before] * 3 + [after] * 2) == []


def test_a_coarsely_rounded_metric_that_flickers_has_no_step():
    flickers = [np.round(noisy([10.4] * 60, seed)).tolist() for seed in range(30)]
    assert all(len(set(values)) > 1 for values in flickers)
    assert not any(find_steps(values) for values in flickers)


def test_small_steps_are_found_and_their_range_holds_the_true_night():
    found = [find_steps(noisy([10] * 40 + [10.5] * 20, seed)) for seed in range(200)]
    assert sum(len(steps) == 1 for steps in found) >= 190
    assert sum(step.earliest <= 40 <= step.latest for steps in found for step in steps) >= 190
    assert sum(bool(find_steps(noisy([10] * 60, seed))) for seed in range(200)) <= 2


@given(st.lists(st.sampled_from([0, 1, 2, -1, 1e300, 1e-300]) | st.floats(-1e9, 1e9), max_size=80))
def test_any_figures_give_steps_in_order(values):
    steps = find_steps(values)
    assert all(0 < step.earliest <= step.night <= step.latest < len(values) for step in steps)
    assert [step.night for step in steps] == sorted({step.night for step in steps})
