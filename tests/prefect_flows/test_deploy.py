"""The deployments' one definition, and what `serve` and `deploy` refuse."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import pytest
from prefect_server import prefect_cli
from support import ROOT

from benchseal.cli import serve as command
from benchseal.errors import InputError

TOOLS = ["cache-prep", "resource-monitor", "proxy-stats", "spark-audit", "spark-drill"]
FLOWS = ["campaign", "campaign-job", "bisect", "backfill", *TOOLS]
NAMES = [f"{flow}/default" for flow in [*FLOWS, "nightly-evidence"]]


def test_prefect_yaml_is_what_deploy_writes(capsys):
    command.deploy(yaml=True)
    assert capsys.readouterr().out == (ROOT / "prefect.yaml").read_text("utf-8")


def test_deploy_registers_described_deployments_and_replaces_the_schedule(api, capsys):
    nights = {
        "nightly": ("a.toml", "b c"),
        "cron": "0 3 * * *",
        "timezone": "Asia/Tokyo",
        "update": "git pull",
    }
    command.deploy("first", phase_pool=("gpu a",), store="s3://runs/x", **nights, json=True)
    assert json.loads(capsys.readouterr().out)["deployments"] == [*NAMES, "campaign-phase/gpu a"]
    for name in [*NAMES, "campaign-phase/gpu a"]:
        described = api.read_deployment_by_name(name).parameter_openapi_schema["properties"]
        assert [key for key, field in described.items() if not field.get("description")] == []
        assert [key for key, field in described.items() if field.get("default", 0) is None] == []
    nightly = api.read_deployment_by_name(NAMES[-1])
    assert nightly.parameters == {
        "campaigns": ["a.toml", "b c"],
        "update": "git pull",
        "store": "s3://runs/x",
    }
    assert [(each.schedule.cron, each.schedule.timezone) for each in nightly.schedules] == [
        ("0 3 * * *", "Asia/Tokyo")
    ]
    command.deploy("second")
    nightly = api.read_deployment_by_name(NAMES[-1])
    assert (nightly.schedules, nightly.parameters, nightly.work_pool_name) == ([], {}, "second")


@pytest.mark.slow
def test_what_was_changed_in_the_ui_is_kept_until_its_flag_changes(api, capsys):
    from prefect.client.schemas.actions import DeploymentUpdate
    from prefect.client.schemas.schedules import CronSchedule

    def deployed(**flags):
        command.deploy("first", **flags, json=True)
        found = api.read_deployment_by_name(NAMES[-1])
        crons = {each.slug: (each.schedule.cron, each.active) for each in found.schedules}
        return found, crons, "\n".join(json.loads(capsys.readouterr().out)["kept"])

    flags = {"nightly": ("a.toml",), "store": "runs", "update": "git pull"}
    night, _, _ = deployed(**flags)
    api.create_deployment_schedules(night.id, [(CronSchedule(cron="0 9 1 1 *"), True)])
    api.update_deployment_schedule(night.id, night.schedules[0].id, False, CronSchedule(cron="0 4 * * *"))
    edited = {"campaigns": ["a.toml", "b.toml"], "store": "runs", "fail_on": "refuted", "update": "git pull"}
    edits = {"parameters": edited, "tags": ["lab"], "description": "Ours", "paused": True}
    api.update_deployment(night.id, DeploymentUpdate(**edits))
    try:
        night, crons, kept = deployed(**flags)
        assert night.model_dump(include=set(edits)) == edits
        assert crons == {"nightly": ("0 4 * * *", False), None: ("0 9 1 1 *", True)}
        assert 'campaigns was changed to ["a.toml", "b.toml"] in the UI' in kept

        night, crons, _ = deployed(nightly=("c.toml",), cron="0 5 * * *", store="runs")
        assert night.parameters == {"campaigns": ["c.toml"], "store": "runs", "fail_on": "refuted"}
        assert crons == {"nightly": ("0 5 * * *", False), None: ("0 9 1 1 *", True)}

        before = night.parameters
        night, crons, _ = deployed()
        assert (night.parameters, list(crons)) == (before, [None])
        api.delete_deployment_schedule(night.id, night.schedules[0].id)
        assert deployed()[0].parameters == {"fail_on": "refuted"}
        assert deployed(**flags)[1]["nightly"] == ("0 2 * * *", True)

        api.delete_deployment(night.id)
        night, _, kept = deployed(nightly=("a.toml",))
        assert (night.parameters, night.paused, kept) == ({"campaigns": ["a.toml"]}, False, "")
    finally:
        api.delete_deployment(night.id)


@pytest.mark.slow
def test_a_night_that_was_moved_in_the_ui_outlives_its_flags_with_all_that_it_needs(api, capsys):
    from prefect.client.schemas.actions import DeploymentUpdate
    from prefect.client.schemas.schedules import CronSchedule

    def deployed(**flags):
        command.deploy("first", **flags, json=True)
        return api.read_deployment_by_name(NAMES[-1]), " ".join(json.loads(capsys.readouterr().out)["kept"])

    night, _ = deployed(nightly=("a.toml",), store="runs", update="git pull")
    try:
        api.update_deployment_schedule(
            night.id, night.schedules[0].id, schedule=CronSchedule(cron="0 4 29 2 *")
        )
        for _ in range(2):
            again, kept = deployed()
            assert (again.parameters, len(again.schedules), "a.toml" in kept) == (night.parameters, 1, True)
        api.update_deployment(night.id, DeploymentUpdate(parameters={"store": "runs"}))
        assert "no value for campaigns" in deployed()[1]
    finally:
        api.delete_deployment(night.id)


@pytest.mark.slow
def test_deploy_gives_a_copy_from_the_ui_its_entry_point_and_leaves_other_deployments_alone(api):
    command.deploy("first")
    original = api.read_deployment_by_name(NAMES[0])
    copy = api.create_deployment(original.flow_id, "copy", work_pool_name="first")
    theirs = api.create_deployment(original.flow_id, "theirs", entrypoint="theirs.py:campaign")
    command.deploy("first")
    found = [api.read_deployment(each).entrypoint for each in (copy, theirs)]
    assert found == [original.entrypoint, "theirs.py:campaign"]


@pytest.mark.slow
def test_the_forms_take_what_their_flows_took_before(api):
    from prefect.exceptions import PrefectHTTPStatusError
    from prefect.states import Cancelled

    def submit(flow, **parameters):
        deployment = api.read_deployment_by_name(f"{flow}/default").id
        return api.create_flow_run_from_deployment(deployment, parameters=parameters, state=Cancelled())

    command.deploy("first")
    for given in ({"a": 1}, ["a=1"], None):
        assert submit("campaign", set=given, file=None, pools=None, store="").parameters["set"] == given
    nothing = dict.fromkeys(("command", "duration", "backend", "pid", "gpu_ids", "root"))
    assert submit("resource-monitor", **nothing).parameters == nothing
    for wrong in ({"set": 3}, {"pools": {"pilot": 1}}, {"file": 3}):
        with pytest.raises(PrefectHTTPStatusError, match="409"):
            submit("campaign", **wrong)


@pytest.mark.slow
def test_forms_that_are_submitted_at_once_all_make_a_run(api, server):
    """Without the API client, which would try a 503 again. Prefect's own server refuses most of these."""
    command.deploy("first")
    address = f"{server.api_url}/deployments/{api.read_deployment_by_name(NAMES[0]).id}/create_flow_run"

    def submit(number):
        body = {"name": f"at-once-{number}", "state": {"type": "CANCELLED"}}
        return server.http.post(address, json=body).status_code

    with ThreadPoolExecutor(6) as threads:
        assert list(threads.map(submit, range(24))) == [201] * 24
    made = api.request("POST", "/flow_runs/count", json={"flow_runs": {"name": {"like_": "at-once-"}}})
    assert made.json() == 24


@pytest.mark.slow
def test_a_night_that_falls_due_during_another_is_dropped(api):
    from prefect.states import Cancelled, Pending

    command.deploy("first")
    nightly = api.read_deployment_by_name(NAMES[-1]).id
    runs = [api.create_flow_run_from_deployment(nightly, parameters={"campaigns": ["a"]}) for _ in range(2)]
    states = [api.set_flow_run_state(run.id, Pending()).state.name for run in runs]
    api.set_flow_run_state(runs[0].id, Cancelled())
    assert states == ["Pending", "Cancelled"]


@pytest.mark.slow
def test_after_downtime_one_late_night_runs_and_the_rest_step_aside(api):
    from prefect import flow
    from prefect.flow_engine import run_flow
    from prefect.states import Scheduled

    from benchseal.flows.backlog import skip_if_backlogged
    from benchseal.tasks.states import completed

    @flow(name="late-nights")
    def night():
        return skip_if_backlogged() or completed("ran")

    deployment = api.create_deployment(api.create_flow(night), "default")

    def run_due(days_ago):
        state = Scheduled(scheduled_time=datetime.now(UTC) - timedelta(days=days_ago))
        run = api.create_flow_run_from_deployment(deployment, state=state)
        # Only the scheduler can set this, and it schedules nothing in the past.
        with pytest.MonkeyPatch.context() as patch:
            read = type(api).read_flow_run
            patch.setattr(type(api), "read_flow_run", lambda *a: read(*a).model_copy(update=SCHEDULED))
            return run_flow(night, flow_run=run, return_type="state").name

    assert [run_due(days) for days in (3, 2, 1, 0)] == ["Completed", "Skipped", "Skipped", "Completed"]


SCHEDULED = {"auto_scheduled": True}


@pytest.mark.slow
def test_prefect_deploy_registers_the_same_from_prefect_yaml(api, server, tmp_path):
    def registered():
        fields = {
            "entrypoint",
            "parameters",
            "work_pool_name",
            "job_variables",
            "concurrency_options",
        }
        found = [api.read_deployment_by_name(name) for name in NAMES]
        assert not any(each.pull_steps or each.path for each in found)
        for each in found:
            api.delete_deployment(each.id)
        return [
            (each.model_dump(include=fields), each.parameter_openapi_schema["properties"].keys())
            for each in found
        ]

    command.deploy()
    ours = registered()
    (tmp_path / "prefect.yaml").write_bytes((ROOT / "prefect.yaml").read_bytes())
    prefect_cli("--no-prompt", "deploy", "--all", env=server.env, cwd=tmp_path)
    assert registered() == ours


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"host": "0.0.0.0"}, "needs a password"),
        ({"link": True, "store": "runs"}, "takes only --port"),
        ({"port": 70000}, "not a port"),
        ({"cron": "0 2 * * *"}, "Add --nightly"),
        ({"nightly": ("nowhere.toml",)}, "no such campaign"),
        ({"nightly": (".",), "cron": "often", "timezone": "Mars"}, "five fields.*\n.*Europe/Paris"),
        ({"store": "ftp://x"}, "not a store"),
    ],
)
def test_serve_refuses_bad_flags_before_it_starts_anything(options, words):
    with pytest.raises(InputError, match=words):
        command.serve(**options)


def test_serve_names_a_port_that_is_taken(tmp_path):
    from prefect import settings

    with (
        socket.create_server(("127.0.0.1", 0)) as taken,
        settings.temporary_settings({settings.PREFECT_HOME: tmp_path}),
        pytest.raises(InputError, match="Pick another with --port"),
    ):
        command.serve(port=taken.getsockname()[1])


def test_deploy_needs_a_server():
    with pytest.raises(InputError, match="Set PREFECT_API_URL"):
        command.deploy()
