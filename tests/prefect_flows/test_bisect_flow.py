"""A bisection as a flow run."""

import inspect

import pytest
from git_histories import line
from prefect_server import artifacts, picture
from support import posix_only

from benchseal.flows.bisect import bisect
from benchseal.store.lookup import find_run
from benchseal.store.reader import RunReader


def test_every_parameter_is_described_for_the_form():
    described = {name for name, field in bisect.parameters.properties.items() if field.get("description")}
    assert described == set(inspect.signature(bisect.fn).parameters)


@posix_only
@pytest.mark.slow
def test_the_flow_names_the_commit_and_draws_the_search(api, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    commits = line(tmp_path / "repo", [20, 20, 25, 25])
    given = {"campaign": str(tmp_path / "repo" / "campaign.toml"), "store": str(tmp_path / "store")}
    state = bisect(commits[0], "main", **given, accept=["timing"], return_state=True)
    assert state.is_completed(), state.message
    assert "timing" in RunReader(find_run("latest", given["store"]).folder).campaign.accept
    assert state.message.startswith(f"{commits[2][:12]} (Change) is 25")
    shown = artifacts(api, str(state.state_details.flow_run_id))[state.result()["name"]]
    assert f">{commits[2][:12]}</text>" in picture(shown["data"])
    assert f"[Confirmation of {commits[2][:12]}](/reports/" in shown["data"]
    assert bisect(commits[2], "main", **given, return_state=True).name == "NoCulprit"
    refused = bisect(commits[0], "main", return_state=True)
    assert (refused.name, refused.message) == (
        "Invalid",
        "Give either the command to time, or a campaign file.",
    )
