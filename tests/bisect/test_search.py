"""The belief and the search, on simulated histories. benchmarks/bisection_simulated.py has the full rates."""

import math

import pytest
from bisection_simulated import KINDS, History, Kind, rates

from benchseal.bisect.posterior import MeasuredCosts, compute_posterior
from benchseal.bisect.strategy import Observation, PlannedRun, Strategy

STEP = math.log(1.05)


def reading(levels, blocks=3):
    """Its replicates are a little apart, by turns."""
    rows = [
        [level + side * (-1) ** at * 0.003 for at, level in enumerate(levels.values())] for side in (1, -1)
    ]
    return MeasuredCosts(list(levels), rows, blocks)


def test_the_belief_lies_evenly_between_the_last_good_commit_and_the_first_bad():
    seen = [reading({0: 0, 64: STEP}), reading({0: 0, 16: 0, 32: STEP, 48: STEP})]
    probabilities = compute_posterior(64, seen, sign=1, least=0.02).probabilities
    assert probabilities[17:33].sum() > 0.9
    assert probabilities[17] == pytest.approx(probabilities[32])
    assert compute_posterior(64, seen, sign=-1, least=0.02).probabilities.sum() < 0.01


@pytest.mark.parametrize("liar", [0, 1, 2])
def test_one_probe_that_is_plain_wrong_misleads_nothing(liar):
    history = History(Kind(noise=0.005), [liar])
    search, probes = Strategy(64, history.answer(PlannedRun((0, 64))).cost, 0.02), 0
    while request := search.next():
        answer = history.answer(request)
        if request.blocks and (probes := probes + 1) == liar + 1:
            truth = history.levels[list(request.places)]
            answer = Observation(
                reading(dict(zip(request.places, [truth[0], *STEP - truth[1:]], strict=True)))
            )
        search.record(request, answer)
    assert [last for _, last in search.steps] == list(history.culprits)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "exact"),
    [
        ("One 5% step", 100),
        ("One 5% gain", 100),
        ("One 5% step, heavy tails", 75),
        ("Two 5% steps", 75),
        ("10% of drift", 100),
        ("Not relinked, luck of 11%: no step", 100),
        ("Not relinked, luck of 11%: one 30% step", 75),
        ("One 5% step, and 12 commits that do not build", 50),
    ],
)
def test_the_right_commits_are_named_and_no_other(name, exact):
    found = rates(KINDS[name], 8)
    assert (found["wrong"], found["astray"]) == (0, 0)
    assert found["exact"] >= exact


def test_layout_would_be_blamed_if_the_search_did_not_allow_for_it():
    def named(seed, layout_luck):
        history = History(Kind(steps=(), luck=(0, 0.1), noise=0.005), [seed])
        search = Strategy(64, history.answer(PlannedRun((0, 64))).cost, 0.02, layout_luck=layout_luck)
        while request := search.next():
            search.record(request, history.answer(request))
        return search.steps

    fooled = [seed for seed in range(12) if named(seed, False)]
    assert fooled
    assert not any(named(seed, True) for seed in fooled)


def test_a_long_broken_stretch_is_not_tried_commit_by_commit():
    history = History(Kind(commits=1000, noise=0.005), [1])
    [culprit] = history.culprits
    history.broken = set(range(max(1, culprit - 100), min(1000, culprit + 100)))
    search, asked = Strategy(1000, history.answer(PlannedRun((0, 1000))).cost, 0.02), 0
    while request := search.next():
        search.record(request, history.answer(request))
        asked += 1
    assert (search.suspects(), search.obstacle()) == (
        (min(history.broken) - 1, max(history.broken) + 1),
        "skipped",
    )
    assert asked < 60
