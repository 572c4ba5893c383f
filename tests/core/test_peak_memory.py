"""The verdict on peak memory that nobody asked for, on simulated runs."""

import math
import random

import pytest
from simulation import normal, runs, speedup, study

from benchseal.core.peak_memory import memory_changes

MB = 1_000_000


def changes(count, peak, change_trial=lambda trial: None, **settings):
    """Yield each run's rows. `peak` gives a trial's bytes from a random generator and its variant."""
    design, rng = study(**{"exact_peak_memory": True} | settings), random.Random(0)
    for run in runs(count, design, speedup(2), normal(0.02)):  # which stops after the fewest blocks
        for trial in (each for attempt in run.attempts for each in attempt.trials):
            trial.peak_rss_bytes = round(peak(rng, trial.variant))
            change_trial(trial)
        yield memory_changes(design, run.plan.stopping, run.judgement)


def doubled(rng, variant):
    return rng.gauss(100 * MB, MB) * (2 if variant == "new" else 1)


def test_twice_the_memory_gets_its_verdict():
    for (row,) in changes(50, doubled):
        assert (row["variant"], row["metric"], row["verdict"]) == ("new", "peak_rss", "slower")
        assert row["low"] < row["speedup"] < row["high"] < 0.6
        assert row["baseline_bytes"] / row["variant_bytes"] == pytest.approx(row["speedup"], rel=0.02)


SAME = {
    "steady": lambda rng, variant: 50 * MB,
    "noisy": lambda rng, variant: 200 * MB * math.exp(rng.gauss(0, 0.2)),
    "two modes": lambda rng, variant: rng.choice((100, 200)) * MB,
    "a megabyte more is mapped": lambda rng, variant: (13 if variant == "new" else 12) * MB,
}


@pytest.mark.parametrize("peak", SAME.values(), ids=SAME)
def test_the_same_program_gets_none(peak):
    assert not any(changes(100, peak))


def test_an_upper_bound_gets_none():
    def bound(trial):
        trial.peak_rss_is_upper_bound = trial.variant == "old"

    assert not any(changes(3, doubled, bound))


@pytest.mark.parametrize("settings", [{"exact_peak_memory": False}, {"served": frozenset(["new"])}])
def test_a_sampled_peak_or_a_clients_gets_none(settings):
    assert not any(changes(3, doubled, **settings))
