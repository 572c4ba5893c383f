"""The search's rules, on the simulated machine of the benchmark."""

import backfill_simulated as simulated
import pytest

from benchseal.backfill.commits import first_pass
from benchseal.backfill.records import Commit


@pytest.mark.parametrize("name", simulated.KINDS)
def test_only_planted_steps_are_named(name):
    outcome = simulated.backfill(simulated.KINDS[name], "test")
    assert (outcome.named, outcome.ranges) == (outcome.planted, 0)


def test_a_stall_in_the_first_pass_is_no_step(monkeypatch):
    measure = simulated.SimulatedRuns.get

    def stalling(runs, request):
        runs.seconds[50] = simulated.SECONDS * (1.3 if request.role == "point" else 1)
        return measure(runs, request)

    monkeypatch.setattr(simulated.SimulatedRuns, "get", stalling)
    outcome = simulated.backfill(simulated.KINDS["No step"], "test")
    assert (outcome.named, outcome.ranges) == (set(), 0)


def test_the_first_pass_keeps_its_spacing_around_what_was_tried():
    commits = [
        Commit(commit=str(place), date="", title="", tags=["v"] * (place % 4 == 1)) for place in range(12)
    ]
    assert first_pass(commits, (), every=5) == ["0", "5", "10", "11"]
    assert first_pass(commits, {"0", "4"}, every=5) == ["9", "11"]
    assert first_pass(commits, {"0"}, tags=True, every=2) == ["1", "9", "11"]
