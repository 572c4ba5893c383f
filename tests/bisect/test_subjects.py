"""What a bisection makes of code that nobody saw, of a step that is belied later, and of a load."""

import load_campaigns
import pytest
from bisection_simulated import KINDS, bisect
from git_histories import CAMPAIGN, line
from repositories import commit, put

from benchseal.bisect import run_results
from benchseal.bisect.records import Question, RunRequest
from benchseal.bisect.template import CampaignTemplate
from benchseal.freeze import tracer
from benchseal.process.file_trace import UntraceableError
from benchseal.runner import driver


def refuse(*_):
    raise UntraceableError("this system refuses")


@pytest.mark.slow
@pytest.mark.parametrize("is_observed", [True, False])
def test_a_command_that_was_not_observed_may_owe_a_step_to_layout(repo, monkeypatch, is_observed):
    """It has no build, as `cargo run` needs none."""
    commits = line(repo, [20, 25])
    put(repo, {"campaign.toml": CAMPAIGN.replace('build = "sh build.sh"', "").replace("exact = true", "")})
    if not is_observed:
        monkeypatch.setattr(tracer, "TracingSupervisor", refuse)
    order = RunRequest(role="ends", commits=commits, question=Question(), measure={"blocks": 6})
    job = driver.start(
        CampaignTemplate.from_arguments(None, repo / "campaign.toml").project("ends", order, 600)
    )
    result = driver.drive(job)
    taken = run_results.read_outcome(order, job, result)
    assert list(taken.comparisons) == commits[1:]
    assert taken.layout_luck == any(each.code == "not-observed" for each in result.warnings)
    assert is_observed or taken.layout_luck


def test_a_step_that_later_probes_belie_is_not_named():
    """In this history a lucky move is confirmed first, and the search for the rest then finds others."""
    found = bisect(KINDS["Not relinked, luck that one commit in four moves: one 5% step"], (2026, 19, 133))
    assert (found.named, found.suspects) == (set(), (0, 64))


@pytest.mark.parametrize("metric", ["goodput", "ttft"])
def test_a_load_with_limits_can_be_bisected_by_any_of_its_metrics(repo, metric):
    commits, service = [commit(repo, {}) for _ in range(2)], load_campaigns.service()
    load, tables = load_campaigns.LOAD + "\nlimits = { ttft = 5 }", "[metrics.ttft]\n[metrics.goodput]"
    file = load_campaigns.write(repo, service, service, load=load, tables=tables)
    order = RunRequest(role="probe", commits=commits, question=Question(metric=metric), measure={})
    assert list(
        CampaignTemplate.from_arguments(None, file).project("probe", order, 600).campaign.scales()
    ) == ["ttft", "goodput"]
