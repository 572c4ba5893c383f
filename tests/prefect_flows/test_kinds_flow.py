"""Functions, loads, rankings, explanations and a night's bisection go through the same flows as commands."""

from datetime import UTC, datetime, timedelta

import campaigns
import functions_support
import load_campaigns
import pytest
from git_histories import line
from histories import put, steady, summary
from prefect_server import artifacts, newest, picture, task_runs
from support import cli_json, linux_only, posix_only

import benchseal
from benchseal.flows.campaign import campaign
from benchseal.flows.nightly_evidence import nightly_evidence
from benchseal.store.folder import Store

pytestmark = [pytest.mark.slow, posix_only]
CODE = "def make(seed): return (seed,)\ndef one(x): return x\ntwo = one\ndef misfit(): pass\n"


def shown(api, state):
    return artifacts(api, state.state_details.flow_run_id)


def test_functions_are_measured_and_a_mistake_in_them_is_invalid(api, tmp_path):
    store = tmp_path / "store"
    file = functions_support.write(tmp_path, ["one", "misfit"], code=CODE)
    state = campaign(str(file), store=str(store), return_state=True)
    assert (state.name, Store(store).groups()) == ("Invalid", [])
    assert 'File "code_.py", line 4' in state.message
    functions_support.write(tmp_path, ["one", "two"], code=CODE)
    state = campaign(str(file), store=str(store), return_state=True)
    assert benchseal.verify(state.result()["path"]).ok
    assert "| variant | median |" in shown(api, state)["functions-verdict"]["data"]


def test_a_ranking_is_run_from_the_command_line_and_shown(api, server, tmp_path):
    commands = ["sleep 0.2", "sleep 0.01", "false"]
    result = cli_json("rank", "--commands", *commands, cwd=tmp_path, env=server.env)
    assert [each["status"] for each in result["ranking"]] == ["best", "behind", "crashed"]
    assert benchseal.verify(result["path"]).ok
    flow_run = newest(api)
    assert (flow_run.state.is_completed(), flow_run.name.endswith(result["run_id"])) == (True, True)
    [verdict] = [each for key, each in artifacts(api, flow_run.id).items() if "-verdict" in str(key)]
    assert all(word in verdict["data"] for word in ("best", "crashed"))


def test_a_load_is_measured_and_drawn(api, tmp_path):
    file = load_campaigns.write(tmp_path, load_campaigns.service(), load_campaigns.service(ttft=0.01))
    state = campaign(str(file), store=str(tmp_path / "store"), return_state=True)
    assert benchseal.verify(state.result()["path"]).ok
    assert "new and old agree on 100%" in shown(api, state)["servers-verdict"]["data"]
    assert "ttft" in picture(shown(api, state)["servers-forest-plot"]["data"])


@linux_only
@pytest.mark.usefixtures("api")
def test_explain_is_a_field_of_the_form_which_a_resumed_run_remembers(tmp_path):
    file, store = campaigns.write(tmp_path), str(tmp_path / "store")
    (tmp_path / "fail-pilot").touch()  # so that nothing is profiled
    assert campaign(str(file), store=store, explain=True, return_state=True).is_failed()
    assert benchseal.reopen("latest", store=store).project.campaign.explains
    load_campaigns.write(tmp_path, load_campaigns.service(), load_campaigns.service())
    refused = campaign(str(file), store=store, explain=True, return_state=True)
    assert (refused.name, refused.message.endswith("or switch explain off")) == ("Invalid", True)


def test_a_night_that_bisects_shows_the_commit_and_the_search(api, tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    commits, store = line(tmp_path / "repo", [20, 25]), Store(tmp_path / "store")
    nights = [(value, commits[0]) for value in steady(20, 12)] + [(25, commits[1])] * 2
    first = datetime.now(UTC) - timedelta(days=len(nights))
    for night, (value, commit) in enumerate(nights):
        run = summary(first + timedelta(days=night), value, machine="ci", git_commit=commit)
        put(store, run.model_copy(update={"measurements": run.measurements[1:], "comparisons": []}))
    file = str(tmp_path / "repo" / "campaign.toml")
    state = nightly_evidence(file, store=store.location, bisect=True, return_state=True)
    assert (state.name, f"Bisected: {commits[1][:12]}" in state.message) == ("Regression", True)
    assert f"[Confirmation of {commits[1][:12]}](/reports/" in shown(api, state)["nightly-evidence"]["data"]
    tasks = [each["name"].split()[0] for each in task_runs(api, state.state_details.flow_run_id)]
    assert {"ends", "confirmation"} <= set(tasks)
