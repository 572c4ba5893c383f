"""A backfill as a flow run."""

import inspect

import pytest
from git_histories import line
from prefect_server import artifacts, picture
from support import posix_only

from benchseal.flows.backfill import backfill


def test_every_parameter_is_described_for_the_form():
    described = {name for name, field in backfill.parameters.properties.items() if field.get("description")}
    assert described == set(inspect.signature(backfill.fn).parameters)


@posix_only
@pytest.mark.slow
def test_the_flow_goes_on_after_its_budget_and_draws_the_step(api, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    commits = line(tmp_path / "repo", [20, 25])
    given = {"campaign": str(tmp_path / "repo" / "campaign.toml"), "store": str(tmp_path / "store")}
    assert backfill("main~1..main", **given, budget=0.5, return_state=True).name == "OutOfBudget"
    state = backfill("main~1..main", **given, return_state=True)
    assert state.is_completed(), state.message
    shown = artifacts(api, str(state.state_details.flow_run_id))[state.result()["runs_name"]]
    assert (commits[1][:12] in shown["data"], "[Report](/reports/" in shown["data"]) == (True, True)
    assert picture(shown["data"]).count("<circle") == 2
    assert backfill("main", **given, return_state=True).name == "Invalid"
