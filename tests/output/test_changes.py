"""A speedup in words: percentages below 2×, one direction, and figures that match a gate's limit."""

import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchseal.core.study import Claim, claim_threshold
from benchseal.output.messages.changes import Scale

TIME, RATE, MEMORY, SCORE = (
    Scale("ms", "lower"),
    Scale("tokens/s", "higher"),
    Scale("B", "lower"),
    Scale("", "higher"),
)


@pytest.mark.parametrize(
    ("scale", "figures", "words"),
    [
        (TIME, (1 / 1.1, 1 / 1.13, 1 / 1.07), "10% slower (7% to 13%)"),
        (TIME, (1.25, 1.2, 1.3), "25% faster (20% to 30%)"),
        (TIME, (0.25, 0.2, 0.3), "4.0× slower (3.3× to 5.0×)"),
        (TIME, (1 / 1.004, 1 / 1.016, 1.005), "0.4% slower (-0.5% to 1.6%)"),
        (TIME, (1.9999, 1.9999, 1.9999), "2× faster"),
        (TIME, (1, 1, 1), "no change"),
        (RATE, (0.9, 0.87, 0.93), "10% slower (7% to 13%)"),
        (MEMORY, (1.25, None, None), "20% lower"),
        (MEMORY, (1 / 3, None, None), "3× higher"),
        (SCORE, (0.9, None, None), "10% lower"),
        (Scale("points"), (0.8, None, None), "25% worse"),
    ],
)
def test_a_change_is_worded(scale, figures, words):
    assert scale.change(*figures) == words


@pytest.mark.parametrize("scale", [TIME, RATE, MEMORY, SCORE])
def test_a_change_at_a_gates_limit_has_the_limits_figure(scale):
    threshold = claim_threshold(Claim(variant="new", metric="m", cases={}, no_worse_than=0.2), scale.better)
    assert scale.amount(threshold) == "20%"


@given(st.sampled_from([TIME, RATE, MEMORY, SCORE]), st.lists(st.floats(1e-4, 1e4), min_size=3, max_size=3))
def test_a_change_lies_in_its_interval_and_is_never_a_factor_below_two(scale, values):
    low, speedup, high = sorted(values)
    words = scale.change(speedup, low, high)
    centre, *ends = [float(each.replace(",", "")) for each in re.findall(r"-?[\d,]*\.?\d+", words)] or [0]
    assert not ends or ends[0] <= centre <= ends[1]
    assert centre >= 1.99 if "×" in words else 0 <= centre <= 100
