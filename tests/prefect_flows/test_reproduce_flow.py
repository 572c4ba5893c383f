"""A reproduction goes through the same flow as any campaign."""

import bundles
import campaigns
import pytest
from support import posix_only

import benchseal
from benchseal.reproduce.prepare import prepare
from benchseal.runner.driver import start_reproduction

pytestmark = [pytest.mark.slow, posix_only]


def test_the_flow_run_is_named_for_an_outcome_that_is_not_confirmed(api, tmp_path, monkeypatch):
    from benchseal.flows.campaign import run_in_flow

    def project(folder):
        new = f"command = 'test -e {tmp_path}/slower && echo ms=40 || echo ms=10'"
        return campaigns.write(folder, old="command = 'echo ms=20'", new=new, measure="blocks = 3")

    bundle = bundles.published(tmp_path, project)
    (tmp_path / "slower").touch()
    with prepare(bundle, folder=tmp_path / "fresh") as prepared:
        job = start_reproduction(prepared, store=tmp_path / "store")
    assert run_in_flow(job).reproduces.outcome == "contradicted"
    assert benchseal.verify(job.run.folder).problems == []
    query = {"flow_runs": {"name": {"like_": job.run.id}}}
    [flow_run] = api.request("POST", "/flow_runs/filter", json=query).json()
    assert flow_run["state"]["name"] == "Contradicted"
