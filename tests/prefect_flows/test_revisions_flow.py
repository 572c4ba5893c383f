"""Revisions go through the same flow as any campaign."""

import pytest
from repositories import campaign, commit, costing, medians, put
from support import posix_only

import benchseal

pytestmark = [pytest.mark.usefixtures("api"), posix_only]


@pytest.mark.slow
def test_the_flow_checks_out_builds_and_compares_revisions(tmp_path, monkeypatch):
    from benchseal.flows.campaign import campaign as flow

    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    head = commit(repo := tmp_path / "repo", {"cost.sh": costing(20)})
    put(repo, {"cost.sh": costing(10)})
    monkeypatch.chdir(repo)
    file = campaign(repo, "sh made.sh", top="build = 'cp cost.sh made.sh'")
    assert flow(str(file), return_state=True).is_completed()
    result = benchseal.finish(benchseal.reopen("latest"))
    assert (medians(result), result.revisions["old"].commit) == ([20, 10], head)
