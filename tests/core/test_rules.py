"""A new estimator is one function and one row, and earlier runs keep the row that they froze."""

import campaigns
import numpy as np
import pytest

import benchseal
from benchseal.core import estimates
from benchseal.core.estimates import Estimators, LogInterval
from benchseal.core.rules import RULES, sequential_rules
from benchseal.records import NewerFormatError


def widened_range(log_ratios, miss_rate):
    return LogInterval(float(np.median(log_ratios)), float(log_ratios.min()) - 1, float(log_ratios.max()) + 1)


def test_a_new_row_measures_new_runs_and_leaves_earlier_ones_alone(tmp_path, monkeypatch):
    file = campaigns.write(tmp_path)
    earlier, first = campaigns.run(file)
    unfinished = campaigns.start(file)
    row = Estimators(widened_range, estimates.sign_test_interval, estimates.mean_ratio_interval)
    monkeypatch.setitem(RULES, 4, sequential_rules(row))
    for module in ("runner.job", "runner.phases.freeze"):
        monkeypatch.setattr(f"benchseal.{module}.CURRENT_RULES", 4)

    later, second = campaigns.run(file)
    assert [campaigns.stored(each, "verdicts.json")["rules"] for each in (earlier, later)] == [3, 4]
    assert second.comparisons[0].high / second.comparisons[0].low > np.exp(1.99)
    assert benchseal.verify(earlier.run.folder).result.comparisons == first.comparisons
    assert f"--follows {unfinished.run.id}" in campaigns.drive(unfinished).error

    monkeypatch.undo()
    with pytest.raises(NewerFormatError, match="names rules 4"):
        benchseal.verify(later.run.folder)
