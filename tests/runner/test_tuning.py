"""Tuning in real pilots: spikes, ties, and trials that benchseal itself spoils."""

import itertools

import load_campaigns
import pytest
from campaigns import codes, emit, run, stored, trials, write
from support import linux_only, posix_only

from benchseal.core import load_trials
from benchseal.core.judgement import Reason
from benchseal.core.load_metrics import UnusableError

SPIKY = """awk -v s="$1" -v k="$2" 'BEGIN { srand(s % 1000003 * 7 + k); rand()
print "ms=" k * (rand() < 0.25 ? 2 : 1) * (1 + rand() / 50) }'"""


def fates(job):
    (tuning,) = stored(job, "pilot/pilot.json")["tuning"]
    return {each["config"]["k"]: each["fate"] for each in tuning["contenders"]}


@posix_only
def test_spikes_do_not_hide_the_best_configuration(tmp_path):
    (tmp_path / "work.sh").write_text(SPIKY)
    new = "command = 'sh work.sh {seed} {k}'\ntune.k = [150, 140, 100, 130, 125, 120]"
    job, _ = run(write(tmp_path, new=new))
    assert fates(job)[100] == "selected"


def test_a_tie_is_called_a_tie(tmp_path):
    job, result = run(write(tmp_path, new=f"command = {emit('{k}')}\ntune.k = [10.0, 10.05, 15.0]"))
    assert fates(job) == {10.0: "selected", 10.05: "tied", 15.0: "slower"}
    assert "tuning-tie" in codes(result)


@linux_only
@pytest.mark.slow
def test_a_late_load_client_costs_no_configuration_its_place(tmp_path, monkeypatch):
    calls, figures = itertools.count(), load_trials.figures

    def late_one_time_in_three(requests, plan, metrics):
        if metrics and next(calls) % 3 == 0:
            raise UnusableError("client-lagged", Reason("client-lagged", found=1, needed=4, figure=0.1))
        return figures(requests, plan, metrics)

    monkeypatch.setattr(load_trials, "figures", late_one_time_in_three)
    new = load_campaigns.service(ttft="{k}") + "\ntune.k = [0.1, 0.001]"
    job, _ = run(load_campaigns.write(tmp_path, load_campaigns.service(), new))
    assert {each.status for each in trials(job, "pilot")} == {"ok"}
    assert fates(job) == {0.001: "selected", 0.1: "slower"}
