"""The campaign flow in this process, against a real server."""

import contextvars
import itertools
import json
import os
import re
import signal
import threading
from pathlib import Path

import campaigns
import pytest
from prefect_server import artifacts, logs, newest, picture, press_retry, task_runs
from support import alive, posix_only, wait_until

import benchseal
from benchseal.flows.campaign import campaign
from benchseal.store.lookup import find_run, open_store

pytestmark = pytest.mark.usefixtures("api", "_in_folder")
FIVE = list(benchseal.PHASES)


@pytest.fixture
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def flow(**parameters):
    return campaign(**parameters, return_state=True)


def ledger():
    return [(entry.phase, entry.status) for entry in find_run("latest").ledger()]


def meanwhile(action):
    thread = threading.Thread(target=contextvars.copy_context().run, args=[action], daemon=True)
    thread.start()
    return thread


def test_a_campaign_is_a_chain_of_persisted_tasks_with_artifacts(api, tmp_path):
    campaigns.write(tmp_path, tables=campaigns.CLAIM, name="a <b>|c")
    state = flow()
    run, identity = find_run("latest"), state.state_details.flow_run_id
    assert state.is_completed()
    assert state.result()["path"] == run.location
    assert state.message == state.result()["summary"]
    assert api.read_flow_run(identity).name == f"a <b>|c {run.id}"
    assert benchseal.verify(run.folder).problems == []

    tasks = task_runs(api, identity)
    assert [(each["name"], each["state_name"]) for each in tasks] == [
        (name, "Completed") for name in [*FIVE, "verdict"]
    ]
    for before, after in itertools.pairwise(tasks):
        assert [each["id"] for each in after["task_inputs"]["wait_for"]] == [before["id"]]
    stored = [json.loads(Path(each["state"]["data"]["storage_key"]).read_bytes()) for each in tasks]
    assert [json.loads(each["result"]).get("phase") for each in stored] == [*FIVE, None]
    assert "Frozen: sha256" in logs(api, identity)

    shown = {key.split("-")[3]: each["data"] for key, each in artifacts(api, identity).items() if each["key"]}
    assert str(run.data / "report.html") in shown["verdict"]
    assert "<b>" not in shown["verdict"].partition("```")[0].replace("\\<", "")
    assert shown["ledger"].count("| complete |") == 5
    assert re.search(r"2(\.0+)?× (faster|lower)", picture(shown["forest"]))

    before = run.ledger()
    assert press_retry(api, campaign, identity).is_completed()
    assert (len(open_store().runs()), run.ledger()) == (1, before)


@pytest.mark.slow
def test_a_claim_that_does_not_hold_names_the_state(tmp_path):
    campaigns.write(tmp_path, tables=campaigns.CLAIM.replace("1.5", "3"))
    state = flow(fail_on="refuted")
    assert (state.is_failed(), state.name) == (True, "Refuted")
    assert "at least 3×" in state.message


@pytest.mark.slow
def test_prefects_retry_never_repeats_a_failed_phase_and_a_reason_allows_one_attempt(api, tmp_path):
    campaigns.write(tmp_path)
    (fault := tmp_path / "fail-measurement-a").touch()
    failed = flow()
    assert (failed.name, "told to fail" in failed.message) == ("Failed", True)
    tasks = task_runs(api, failed.state_details.flow_run_id)
    assert [each["state_name"] for each in tasks] == ["Completed", "Completed", "Failed", "Completed"]

    again = flow(resume="latest", reason="tried a new cable")
    assert again.is_failed()
    attempts = ledger()
    assert attempts[2:] == [("measurement-a", "failed")] * 2
    fault.unlink()
    for earlier in (failed, again):  # the second one's reason is spent
        refused = press_retry(api, campaign, earlier.state_details.flow_run_id)
        assert (refused.name, "attempted once" in refused.message) == ("Refused", True)
        assert f"with resume set to {find_run('latest').id}, and give a reason" in refused.message
        assert "--" not in refused.message
    assert (len(open_store().runs()), ledger()) == (1, attempts)

    assert flow(resume="latest", reason="fixed", add_budget=5).result()["budget"]["total_seconds"] == 905
    assert ledger()[4:] == [(phase, "complete") for phase in FIVE[2:]]


@pytest.mark.slow
def test_with_review_a_failed_phase_pauses_for_a_reason(api, tmp_path):
    campaigns.write(tmp_path)
    (fault := tmp_path / "fail-measurement-b").touch()
    seen = []

    def answer():
        for reason in (" ", "removed the fault"):
            paused = wait_until(
                lambda: (run := newest(api)).state.is_paused() and run.state.id not in seen and run, 120
            )
            seen.append(paused.state.id)
            keys = paused.state.state_details.run_input_keyset
            wait_until(lambda run=paused, key=keys["description"]: has_input(run.id, key))
            described = api.read_flow_run_input(paused.id, keys["description"])
            assert ("told to fail" in described, "at **measurement-b**" in described) == (True, True)
            assert find_run("latest").sealed
            assert "measurement-b" in paused.state.message
            fault.unlink(missing_ok=True)
            api.resume_flow_run(paused.id, {"reason": reason})

    def has_input(run, key):
        return api.filter_flow_run_input(run, key, 1, set())

    flow(file="none.toml")  # so that there is a newest run
    reviewer = meanwhile(answer)
    result = flow(review=True).result()
    reviewer.join()
    assert len(seen) == 2
    assert [(each["status"], [r["reason"] for r in each["reviews"]]) for each in result["attempts"][3:5]] == [
        ("failed", ["removed the fault"]),
        ("complete", []),
    ]


@pytest.mark.slow
@pytest.mark.parametrize("how", ["cancel", pytest.param("sigterm", marks=posix_only)])
def test_cancelling_stops_the_command_and_seals_the_run(api, tmp_path, how):
    from prefect.states import Cancelling

    campaigns.write(tmp_path)
    (tmp_path / "hang-pilot").touch()

    def stop():
        wait_until((tmp_path / "pid").exists)
        if how == "cancel":
            api.set_flow_run_state(newest(api).id, Cancelling())
        else:
            os.kill(os.getpid(), signal.SIGTERM)

    meanwhile(stop)
    state = flow()
    assert api.read_flow_run(state.state_details.flow_run_id).state.is_cancelled()
    assert task_runs(api, state.state_details.flow_run_id)[0]["state_name"] == "Cancelled"
    assert not alive(int((tmp_path / "pid").read_text()))
    assert ledger() == [("pilot", "cancelled")]
    assert benchseal.verify(find_run("latest").folder).problems == []


@pytest.mark.parametrize(
    ("parameters", "words"),
    [
        ({"file": "nowhere.toml"}, "Cannot read"),
        ({"set": {"nope": 1}}, "not in [vars]"),
        ({"set": {"nope": [1]}}, "must be text"),
        ({"set": ["nope"]}, "NAME=VALUE"),
        ({"reason": "why"}, "reason needs resume"),
        ({"pools": {"pilto": "gpu"}}, "did you mean 'pilot'"),
        ({"pools": {"pilot": "nobody"}}, "not deployed as a phase pool"),
        ({"pools": {"pilot": "gpu"}, "set": {"api_key": "abcdefgh"}}, "each worker's environment"),
    ],
)
def test_bad_parameters_fail_before_a_run_is_made(tmp_path, parameters, words):
    campaigns.write(tmp_path, tables="[vars]\napi_key = ''")
    state = flow(**parameters)
    assert (state.name, words in state.message) == ("Invalid", True), state.message
    assert open_store().runs() == []


@pytest.mark.slow
def test_a_secret_from_the_command_line_never_reaches_prefect(api, server_home, tmp_path):
    from benchseal.flows.campaign import run_in_flow

    secret = os.urandom(8).hex()
    file = campaigns.write(tmp_path, top="env = { TOKEN = '{api_key}' }", tables="[vars]\napi_key = ''")
    (tmp_path / "do-measurement-a").write_text("sys.exit('bad key ' + os.environ['TOKEN'])")
    result = run_in_flow(campaigns.start(file, overrides={"api_key": secret}))
    assert (result.status, "bad key ***" in result.error) == ("failed", True)
    run = newest(api)
    assert run.parameters["set"] == {"api_key": "***"}
    assert len(task_runs(api, run.id)) == 4
    assert "bad key ***" in logs(api, run.id)
    for path in [*server_home.glob("prefect.db*"), *(server_home / "storage").iterdir()]:
        assert secret.encode() not in path.read_bytes(), path


@pytest.fixture
def server_home():
    from prefect.settings import get_current_settings

    return get_current_settings().home


@pytest.mark.slow
def test_a_trailing_line_break_is_forgiven(tmp_path):
    campaigns.write(tmp_path, tables="[vars]\nmode = 'a'")
    state = flow(file="campaign.toml\n", store="kept\r\n", follows="\n", set=["mode=b\n"])
    assert state.is_completed(), state.message
    assert find_run("latest", "kept").info().overrides == {"mode": "b"}
