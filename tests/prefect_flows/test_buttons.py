"""Retry, Resume, Delete and a form's defaults, against a real server. This process plays the worker."""

import contextvars
import shlex
import sys
import threading

import campaigns
import pytest
from histories import nights, steady
from prefect.exceptions import Abort
from prefect_server import artifacts, execute, logs, press_retry, submit
from support import alive, posix_only, wait_until

import benchseal
from benchseal.flows.bisect import bisect
from benchseal.flows.campaign import campaign
from benchseal.flows.nightly_evidence import nightly_evidence
from benchseal.flows.resource_monitor import resource_monitor
from benchseal.store.lookup import find_run, open_store
from benchseal.tasks import delivery

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("_in_folder")]


@pytest.fixture
def _in_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run_ids(name):
    return [run.id for run in open_store().runs(name)]


def test_retry_measures_only_what_went_wrong_in_a_night_and_keeps_its_alert(api, tmp_path):
    names = ["healthy", "broken", "slower"]
    for name in names:
        campaigns.write(tmp_path / name, name=name, top='machine = "ci"')
    (fault := tmp_path / "broken" / "fail-pilot").touch()
    nights(open_store(), steady(8, 12) + steady(10, 2), machine="ci", name="slower")
    night = submit(api, nightly_evidence, campaigns=names)
    first = execute(api, nightly_evidence, night)
    alert = first.message.splitlines()[0]
    assert (first.name, alert.startswith("slower regressed")) == ("Failed", True)
    before = {name: run_ids(name) for name in names}

    fault.unlink()
    state = press_retry(api, nightly_evidence, night)
    assert (state.name, alert in state.message) == ("Regression", True)
    added = {name: set(run_ids(name)) - set(before[name]) for name in names}
    assert [len(each) for each in added.values()] == [0, 1, 1]
    assert all(find_run(each).sealed for each in added["broken"] | added["slower"])
    shown = artifacts(api, night)
    assert {f"history-{name}" for name in names} <= shown.keys()
    assert all(each in shown["nightly-evidence"]["data"] for each in (*before["healthy"], *added["broken"]))


def test_retry_of_a_healthy_night_only_reports_it_again(api, tmp_path):
    campaigns.write(tmp_path)
    night = submit(api, nightly_evidence, campaigns="campaign.toml")
    first = execute(api, nightly_evidence, night)
    again = press_retry(api, nightly_evidence, night)
    assert (again.name, again.message, len(run_ids("tiny"))) == ("Completed", first.message, 1)


def test_a_suspended_run_says_what_it_waits_for_and_resume_leaves_only_the_new_verdict(api, tmp_path):
    campaigns.write(tmp_path)
    (fault := tmp_path / "fail-measurement-a").touch()
    flow_run = submit(api, campaign)
    assert execute(api, campaign, flow_run).name == "Failed"
    stale = {each["id"] for each in artifacts(api, flow_run).values() if each["key"]}

    state = press_retry(api, campaign, flow_run)
    assert state.name == "Suspended"
    assert all(words in state.message for words in ("measurement-a", "Resume", "told to fail"))
    delivery.drain()
    assert "choose Resume" in logs(api, flow_run)
    assert "Retry" not in logs(api, flow_run) + state.message

    fault.unlink()
    api.resume_flow_run(flow_run, {"reason": "mended"})
    state = execute(api, campaign, flow_run)
    shown = artifacts(api, flow_run)
    assert (state.name, "faster" in shown["tiny-verdict"]["description"]) == ("Completed", True)
    assert (len(stale) > 1, stale & {each["id"] for each in shown.values()}) == (True, set())


def test_resume_goes_on_with_its_run_whatever_the_deployments_defaults(api, tmp_path):
    campaigns.write(tmp_path / "usual", name="usual", tables="[vars]\nmode = 'a'")
    first, second = (benchseal.start(campaigns.write(tmp_path / name, name=name)).run for name in "ab")
    defaults = {"file": "usual", "set": {"mode": "b"}, "follows": "latest"}
    flow_run = submit(api, campaign, defaults, resume=first.id)
    assert execute(api, campaign, flow_run).is_completed()
    assert (first.sealed, api.read_flow_run(flow_run).parameters) == (True, {"resume": first.id})

    typed = submit(api, campaign, {"file": "a"}, resume=second.id, file="usual")
    assert execute(api, campaign, typed).name == "Invalid"

    (tmp_path / "b").rename(tmp_path / "moved")
    assert execute(api, campaign, submit(api, campaign, {"file": "moved"}, resume=second.id)).is_completed()
    assert (second.sealed, run_ids("usual")) == (True, [])


def test_a_typed_parameter_overrules_the_defaults_that_contradict_it(api, tmp_path):
    watching = submit(api, resource_monitor, {"command": "nowhere", "backend": "host"}, duration=0.1)
    assert execute(api, resource_monitor, watching).is_completed()
    searching = submit(api, bisect, {"campaign": "a.toml", "good": "a", "bad": "b"}, command="true")
    assert "repository" in execute(api, bisect, searching).message


@posix_only
@pytest.mark.parametrize(
    ("flow", "parameters"),
    [
        (campaign, {}),
        (nightly_evidence, {"campaigns": ["campaign.toml", "next"]}),
        (
            resource_monitor,
            {"backend": "host", "command": shlex.join([sys.executable, "emit.py", "1", "1", "pilot"])},
        ),
    ],
    ids=["campaign", "night", "monitor"],
)
def test_deleting_a_flow_run_stops_its_command(api, tmp_path, flow, parameters):
    campaigns.write(tmp_path)
    campaigns.write(tmp_path / "next", name="next")
    (tmp_path / "hang-pilot").touch()
    flow_run = submit(api, flow, **parameters)

    def delete():
        wait_until((tmp_path / "pid").exists, 120)
        api.delete_flow_run(flow_run)

    threading.Thread(target=contextvars.copy_context().run, args=[delete], daemon=True).start()
    with pytest.raises(Abort, match="deleted"):  # on which a worker's process exits with 0
        execute(api, flow, flow_run)
    assert not alive(int((tmp_path / "pid").read_text()))
    runs = [(run.sealed, run.ledger()[-1].status) for run in open_store().runs()]
    assert runs == ([] if flow is resource_monitor else [(True, "cancelled")])


@pytest.mark.parametrize("flow", [campaign, nightly_evidence], ids=["campaign", "night"])
def test_accept_lets_the_verdict_stand(api, tmp_path, flow):
    campaigns.write(tmp_path, measure="blocks = 6\nwarmup = 0\nsame_output = true")
    given = {} if flow is campaign else {"campaigns": "campaign.toml"}
    assert execute(api, flow, submit(api, flow, **given)).is_failed()
    assert execute(api, flow, submit(api, flow, **given, accept=["answer"])).is_completed()
    assert find_run("latest").info().accept == ["answer"]
