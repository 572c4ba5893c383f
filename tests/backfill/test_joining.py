"""Backfilled commits and nights make one series, and their seam is never a step."""

import pytest
from histories import backfilled, commit, nights, steady

from benchseal.history.trend import read_history
from benchseal.records import DamagedError
from benchseal.store.folder import Store


def own_series(store):
    series = read_history("tiny", store.root).series
    return next(each for each in series if each.subject.title == "new: latency")


def test_a_backfill_alone_is_a_series_in_commit_order(tmp_path):
    backfilled(store := Store(tmp_path), [0.8, None, 0.8, 1, None, 1], steps=[3])
    series = own_series(store)
    assert [(each.commit, each.value) for each in series.points] == [
        (commit(place), value) for place, value in {0: 16, 2: 16, 3: 20, 5: 20}.items()
    ]
    assert (series.points[0].tags, series.points[0].title) == (["v0"], "Change 0")
    [step] = series.steps
    assert (step.culprits, step.places, step.change, step.after) == ([commit(3)], (1, 2), 0.25, 20)


def test_a_machine_that_was_slow_during_the_backfill_makes_no_step(tmp_path):
    backfilled(store := Store(tmp_path), [1] * 12, reference_value=35)
    nights(store, steady(20, 12), git_commit=commit(11))
    series = own_series(store)
    assert (series.steps, series.has_gap) == ([], False)
    assert [bool(each.backfill) for each in series.points] == [True] * 12 + [False] * 12
    assert [each.value for each in series.points] == pytest.approx([20] * 24, rel=0.01)


def test_nights_that_share_no_commit_with_the_backfill_leave_a_gap_and_no_step(tmp_path):
    backfilled(store := Store(tmp_path), [1] * 12, reference_value=35)
    nights(store, steady(20, 12), git_commit=commit(99))
    series = own_series(store)
    assert (series.steps, series.has_gap, series.points[0].value) == ([], True, 35)


def test_a_step_that_both_found_is_listed_once_with_its_commit(tmp_path):
    backfilled(store := Store(tmp_path), [0.8] * 10 + [1] * 10, steps=[10])
    nights(store, steady(16, 10) + steady(20, 10))
    series = own_series(store)
    [step] = series.steps
    assert (step.culprits, step.backfill) == ([commit(10)], None)
    assert [series.points[each].commit for each in step.places] == [commit(9), commit(10)]
    assert [each.commit for each in series.points] == sorted(each.commit for each in series.points)


def test_a_step_that_a_backfill_confirmed_still_stands_once_the_nights_show_it_too(tmp_path):
    backfilled(store := Store(tmp_path), [0.8] * 10 + [1] * 10, steps=[10])
    nights(store, steady(16, 10) + steady(20, 10))
    [step] = own_series(store).steps
    assert read_history("tiny", store.root).regression_of(step).status == "standing"


def test_a_damaged_backfill_is_named(tmp_path):
    backfilled(store := Store(tmp_path), [1, 1])
    next(tmp_path.glob("tiny/.backfills/*.json")).write_text("{")
    with pytest.raises(DamagedError, match="backfill again"):
        own_series(store)
