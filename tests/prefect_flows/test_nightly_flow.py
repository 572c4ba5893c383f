# ruff: noqa: F811 - fixtures are imported, and then named as arguments
import json
import queue
import re
import subprocess
import threading
from http.server import BaseHTTPRequestHandler, HTTPServer

import campaigns
import pytest
from histories import nights, steady
from prefect.states import Cancelling
from prefect_server import api, artifacts, picture, server  # noqa: F401
from support import BENCHSEAL, ROOT, alive, cli, wait_until

from benchseal.flows.nightly_evidence import nightly_evidence
from benchseal.store.folder import Store


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "store")


@pytest.fixture
def webhook(monkeypatch):
    """The bodies that arrive at WEBHOOK_URL."""
    bodies = queue.Queue()

    class Receiver(BaseHTTPRequestHandler):
        def do_POST(self):
            bodies.put(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
            self.send_response(204)
            self.end_headers()

    with HTTPServer(("127.0.0.1", 0), Receiver) as receiver:
        threading.Thread(target=receiver.serve_forever, daemon=True).start()
        monkeypatch.setenv("WEBHOOK_URL", f"http://127.0.0.1:{receiver.server_port}/")
        yield bodies
        receiver.shutdown()


def flow_runs(client, **wanted):
    return client.request("POST", "/flow_runs/filter", json={"flow_runs": wanted}).json()


@pytest.mark.slow
def test_a_regression_reaches_the_documented_webhook(api, server, webhook, store, tmp_path):
    [recipe] = re.findall(
        r"```python\n(.*?)```", (ROOT / "docs/operations/nights.md").read_text("utf-8"), re.S
    )
    exec(recipe, {})
    name = 'say "hi"'
    file = campaigns.write(tmp_path, top='machine = "ci"', name=name)
    nights(store, steady(8, 12) + steady(10, 2), machine="ci", name=name)
    try:
        state = nightly_evidence([str(file)], store=store.location, return_state=True)
        text = webhook.get(timeout=120)["text"]
    finally:
        api.delete_automation(api.find_automation("benchseal regressions").id)
    assert (state.is_failed(), state.name) == (True, "Regression")
    assert text.startswith(f"{name}: regression on ci\n")
    assert "Commits: 000000000011..000000000012" in text
    night = str(state.state_details.flow_run_id)
    assert [run["state_type"] for run in flow_runs(api, parent_flow_run_id={"any_": [night]})] == [
        "COMPLETED"
    ] * 2
    shown = artifacts(api, night)
    summary = shown["nightly-evidence"]
    for words in (name, "new: latency", "(+25.", "000000000011..000000000012"):
        assert words in state.message
        assert words in summary["description"]
    assert picture(summary["data"]).count("<circle") == 16
    overview, report, history = map(server.http.get, re.findall(r"\((/reports/.*?)\)", summary["data"]))
    assert "say &#34;hi&#34;" in overview.text
    assert (store.runs()[0].id in report.text, "History of say" in history.text) == (True, True)
    assert any(key.startswith("history-say-hi") for key in filter(None, shown))


def test_a_failed_campaign_fails_the_night_after_the_rest_have_run(api, store, tmp_path):
    files = [str(campaigns.write(tmp_path / name, name=name)) for name in "ab"]
    (tmp_path / "a" / "fail-pilot").touch()
    state = nightly_evidence("\n".join([*files, "", ""]), store=store.location, return_state=True)
    assert state.is_failed()
    assert "failed: 1, no new step: 1" in state.message
    assert "told to fail" in state.message
    assert [run.sealed for run in store.runs()] == [True, True]


@pytest.mark.slow
def test_the_command_runs_the_flow_and_keeps_its_exit_codes(server, store, tmp_path):
    file = campaigns.write(tmp_path, tables=campaigns.CLAIM.replace("1.5", "3"))
    command = ("nightly", file, "--store", store.root, "--json")
    done = cli(*command, env=server.env, expect=1)
    assert [each["claims_hold"] for each in json.loads(done.stdout)["campaigns"]] == [False]
    failed = cli(*command, "--update", "exit 4", env=server.env, expect=3)
    assert "exited with code 4" in json.loads(failed.stdout)["error"]


@pytest.mark.slow
def test_cancelling_the_night_stops_its_campaign_and_starts_no_other(
    api, server, store, tmp_path, monkeypatch
):
    files = [campaigns.write(tmp_path / name, name=name) for name in "ab"]
    (tmp_path / "a" / "hang-pilot").touch()
    for name, value in server.env.items():
        monkeypatch.setenv(name, value)
    with subprocess.Popen([*BENCHSEAL, "nightly", *files, "--store", store.root]) as command:
        try:
            wait_until((tmp_path / "a" / "pid").exists, 120)
            running = flow_runs(api, state={"type": {"any_": ["RUNNING"]}})
            [night] = [
                run["id"] for run in running if str(files[0]) in run["parameters"].get("campaigns", ())
            ]
            api.set_flow_run_state(night, Cancelling())
            assert command.wait(120) == 3
        finally:
            command.terminate()
    assert api.read_flow_run(night).state.is_cancelled()
    assert [run.ledger()[-1].status for run in store.runs()] == ["cancelled"]
    assert not alive(int((tmp_path / "a" / "pid").read_text()))
