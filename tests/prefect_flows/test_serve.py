"""The path that a user takes: `serve`, `prefect deployment run`, a schedule, and the UI in a browser."""

import contextlib
import functools
import hashlib
import json
import os
import re
import shlex
import signal
import subprocess
import sys
import time

import campaigns
import httpx
import pytest
import spark_evidence
from browser import chromium
from prefect.client.schemas.filters import FlowRunFilter
from prefect.states import Scheduled
from prefect_server import (
    all_gone,
    background,
    client_of,
    ended,
    family,
    http_client,
    kill_all,
    logs,
    poll,
    prefect_cli,
    sign_in,
)
from standin_proxy import running_proxy
from support import BENCHSEAL, ROOT, alive, linux_only

import benchseal
from benchseal.deployments.credentials import profile_path, read_profile
from benchseal.process import free_port
from benchseal.store.lookup import find_run, open_store

pytestmark = [pytest.mark.slow, linux_only, pytest.mark.timeout(900)]
# The run graph redraws on every frame, which takes a core where there is no GPU.
FEW_FRAMES = "window.requestAnimationFrame = (draw) => setTimeout(() => draw(performance.now()), 400)"

# In steps of the page's own timers, which a page that is starved of CPU takes in order with the form's.
A_SECOND = "async () => { for (let n = 0; n < 10; n++) await new Promise(done => setTimeout(done, 100)) }"


def serve(folder, env, *flags):
    return background([*BENCHSEAL, "serve", *flags], folder / "serve.out", env=env, cwd=folder)


def announcement(process, folder, ending):
    def printed():
        assert process.poll() is None
        return (text := (folder / "serve.out").read_text("utf-8")).endswith(ending) and text

    return poll(printed)


def created(output):
    return re.search(r"UUID: ([0-9a-f-]{36})", output)[1]


def drill_parameters(folder):
    server, model, profile = folder / "server", folder / "model.gguf", folder / "profile.toml"
    program = [sys.executable, "-S", str(ROOT / "tests" / "helpers" / "standin_llama_server.py")]
    server.write_text(f'#!/bin/sh\nexec {shlex.join(program)} "$@" --fault none\n')
    server.chmod(0o755)
    model.write_bytes(b"GGUF")
    pins = [f'{p.stem}_sha256 = "{hashlib.sha256(p.read_bytes()).hexdigest()}"' for p in (model, server)]
    rest = [
        'checkpoint = "stand-in"\nchecks = ["short"]\nabort_case = "long"\ndrill.memory_overhead_bytes = 1',
        'questions.short = { prompt = "The capital of France?", answer = "Paris", match = "word" }',
        'questions.long = { line = "Line {n}.", lines = 2, prompt = "Go on." }',
        'routes.cpu = { device = "cpu", offloaded_layers = [], model_buffer_devices = [] }',
    ]
    profile.write_text("\n".join([*pins, *rest]))
    return {"evidence_dir": "drilled", "server": server, "model": model, "profile": profile}


def test_serve_runs_every_deployment_and_the_schedule_and_ctrl_c_leaves_nothing(tmp_path):
    folder, home, port = tmp_path / "my work", tmp_path / "home", free_port()
    campaigns.write(folder)
    campaigns.write(folder / "night", name="night")
    campaigns.write(folder / "long", name="long")
    (folder / "long" / "hang-pilot").touch()
    (folder / "weights.safetensors").write_bytes(bytes(9000))
    (folder / "evidence").mkdir()
    api_url, env = f"http://127.0.0.1:{port}/api", {"PREFECT_HOME": str(home)}
    schedule = ["--nightly", "night", "--cron", "* * * * *", "--timezone", "Asia/Tokyo"]
    with serve(folder, env, "--port", port, *schedule) as process, running_proxy(tmp_path) as proxy:
        said = announcement(process, folder, "everything.\n")
        assert f"Prefect UI: http://127.0.0.1:{port}/" in said
        credentials = read_profile(profile := profile_path(home, port))
        with http_client(credentials) as http:
            assert http.get("/api/admin/settings").json()["server"]["analytics_enabled"] is False

        def trigger(flow, **parameters):
            words = [word for key, value in parameters.items() for word in ("-p", f"{key}={value}")]
            arguments = ["deployment", "run", f"{flow}/default", *words]
            return created(prefect_cli(*arguments, env={**env, "PREFECT_PROFILES_PATH": str(profile)}))

        line = next(each for each in said.splitlines() if "deployment run" in each)
        pasted = subprocess.run(line, shell=True, cwd=tmp_path, capture_output=True, text=True, check=True)
        runs = [
            created(pasted.stdout),
            trigger("cache-prep", snapshot="weights.safetensors", mode="warm"),
            trigger("resource-monitor", duration=1, backend="host"),
            trigger("proxy-stats", pid=proxy.pid, timeout=60),
            trigger("spark-audit", evidence_dir=spark_evidence.write_evidence(folder / "evidence")),
            trigger("spark-drill", **drill_parameters(folder)),
        ]
        with client_of(api_url, home, credentials.password) as client:
            for run in runs:
                assert (state := ended(client, run)).is_completed(), state
            poll(lambda: any(r.auto_scheduled and r.state.is_completed() for r in client.read_flow_runs()))
            nightly = client.read_deployment_by_name("nightly-evidence/default")
            poll(
                lambda: 12 < time.time() % 60 < 46
            )  # or the runner may be picking up a run that this deletes
            client.update_deployment_schedule(nightly.id, nightly.schedules[0].id, active=False)
            busy = {"flow_runs": {"state": {"type": {"any_": ["PENDING", "RUNNING"]}}}}
            poll(lambda: not client.request("POST", "/flow_runs/count", json=busy).json())
            assert ended(client, trigger("nightly-evidence")).is_completed()

        trigger("campaign", file="long", store="other")
        poll((folder / "long" / "pid").exists)
        pids = family(process)
        os.killpg(process.pid, signal.SIGINT)
        assert process.wait() == 0
        all_gone(pids)
    run = find_run("latest", folder / "other")
    assert [entry.status for entry in run.ledger()] == ["cancelled"]
    assert benchseal.verify(run.folder).problems == []
    assert "Traceback" not in (folder / "serve.err").read_text("utf-8")


class Ui:
    """Prefect's UI in a browser, at 1280 px."""

    def __init__(self, browser, url):
        self.url, self.page = url, browser.new_page(viewport={"width": 1280, "height": 900})
        self.page.set_default_timeout(90_000)
        self.errors = []
        self.page.on("pageerror", lambda error: self.errors.append(error.message))
        self.page.add_init_script(FEW_FRAMES)
        self.page.route(lambda address: not address.startswith(url), lambda route: route.abort())

    def press(self, where, name, endpoint):
        self.page.evaluate(A_SECOND)  # a form passes its values on after a pause
        with self.page.expect_response(f"**/{endpoint}") as response:
            where.get_by_role("button", name=name).click()
        assert response.value.ok, response.value.text()
        answer = response.value.json()
        assert answer.get("status") not in ("REJECT", "ABORT", "WAIT"), answer
        return answer

    def form(self, deployment):
        self.page.goto(f"{self.url}/v2/deployments/deployment/{deployment.id}")
        self.page.get_by_role("button", name="Run").first.click()
        self.page.get_by_role("menuitem", name="Custom run").click()
        form = self.page.get_by_role("tabpanel", name="Form")
        form.get_by_role("textbox").first.wait_for()
        assert 'type "None"' not in form.inner_text()
        assert "--" not in form.inner_text()
        return form

    def choose(self, flow_run, action):
        self.page.goto(f"{self.url}/v2/runs/flow-run/{flow_run}")
        self.page.get_by_role("button", name="Open menu").first.click()
        self.page.get_by_role("menuitem", name=action).click()
        return self.page.locator("[role=dialog], [role=alertdialog]")

    def resume(self, flow_run, phase, reason):
        dialog = self.choose(flow_run, "Resume")
        dialog.get_by_text(f"has stopped at {phase}").wait_for()
        assert "--" not in dialog.inner_text()
        dialog.get_by_role("textbox").first.fill(reason)
        self.press(dialog, "Resume", "resume")

    def follow(self, flow_run, words):
        self.page.goto(f"{self.url}/v2/runs/flow-run/{flow_run}")
        self.page.get_by_role("tab", name="Artifacts").click()
        self.page.get_by_text(words, exact=True).first.click()  # its card
        self.page.get_by_role("tabpanel", name="Artifact", exact=True).get_by_role("link", name=words).click()
        self.page.wait_for_url(re.compile(r"/reports/.*\?ticket="))
        return self.page.locator("main").inner_text()


def suspended(client, flow_run):
    def form():
        state = client.read_flow_run(flow_run).state
        assert not state.is_final(), state
        keys = state.name == "Suspended" and state.state_details.run_input_keyset
        return keys and client.filter_flow_run_input(flow_run, keys["description"], 1, set())

    poll(form)


def test_runs_are_started_cancelled_retried_and_read_in_the_ui(api, server, tmp_path):
    campaigns.write(tmp_path / "bench", tables=f"{campaigns.CLAIM}[vars]\nmode = 'a'")
    (hang := tmp_path / "bench" / "hang-measurement-a").touch()
    with serve(tmp_path, server.env, "--json") as process, chromium() as browser:
        assert json.loads(announcement(process, tmp_path, "}\n"))["api_url"] == server.api_url
        ui = Ui(browser, server.url)
        sign_in(ui.page, server)
        form = ui.form(api.read_deployment_by_name("campaign/default"))
        form.get_by_label("file (Optional)").fill("bench/campaign.toml\n")
        form.locator(".cm-content").first.fill('{"mode": "b"}')  # set
        form.locator(".cm-content").last.fill("{}")  # pools
        flow_run = ui.press(ui.page, "Submit", "create_flow_run")["id"]
        form = ui.form(api.read_deployment_by_name("resource-monitor/default"))
        form.get_by_role("textbox").first.fill("sh -c 'touch watched; sleep 200'\n")
        form.get_by_role("button", name="Select").click()
        ui.page.get_by_role("option", name="host").click()
        monitor = ui.press(ui.page, "Submit", "create_flow_run")["id"]

        for each, sign in ((flow_run, tmp_path / "bench" / "pid"), (monitor, tmp_path / "watched")):
            poll(sign.exists)
            ui.press(ui.choose(each, "Cancel"), "Cancel Flow Run", "set_state")
            assert ended(api, each).is_cancelled()
        poll(lambda: len(family(process)) == 1)
        run = find_run("latest", tmp_path / ".benchseal")
        assert (run.sealed, run.info().overrides) == (True, {"mode": "b"})
        assert not alive(int((tmp_path / "bench" / "pid").read_text()))
        assert [entry.status for entry in run.ledger()] == ["complete", "complete", "cancelled"]
        mine = FlowRunFilter(id={"any_": [monitor]})
        assert [each.state_name for each in api.read_task_runs(flow_run_filter=mine)] == ["Cancelled"]
        assert "sample" in ui.follow(monitor, "Open the charts")

        hang.unlink()
        ui.press(ui.choose(flow_run, "Retry"), "Retry", "set_state")
        suspended(api, flow_run)
        assert len(run.ledger()) == 3
        ui.resume(flow_run, "measurement-a", "cancelled by mistake\n")
        assert ended(api, flow_run).is_completed()
        assert [review.reason for review in run.ledger()[2].reviews] == ["cancelled by mistake"]
        assert "Traceback" not in logs(api, flow_run) + logs(api, monitor)
        assert run.id in ui.follow(flow_run, "Open the report")
        process.terminate()
        assert process.wait() == 0
    assert benchseal.verify(run.folder).problems == []


def test_a_duplicated_deployment_runs_and_is_drawn_and_a_deleted_run_stops(api, server, tmp_path):
    same = "blocks = 6\nwarmup = 0\nsame_output = true"  # which the variants' figures are not
    campaigns.write(tmp_path, measure=same)
    (campaigns.write(tmp_path / "long", name="long").parent / "hang-pilot").touch()
    with serve(tmp_path, server.env, "--json") as process, chromium() as browser:
        announcement(process, tmp_path, "}\n")
        ui = Ui(browser, server.url)
        sign_in(ui.page, server)
        original = api.read_deployment_by_name("campaign/default")
        ui.page.goto(f"{server.url}/v2/deployments/deployment/{original.id}/duplicate")
        ui.page.get_by_label("Name", exact=True).fill("mine")
        copy = api.read_deployment(ui.press(ui.page, "Save", "api/deployments/")["id"])
        form = ui.form(copy)
        form.get_by_role("button", name="Select accept").click()
        ui.page.get_by_role("option", name="answer").click()
        ui.page.keyboard.press("Escape")
        flow_run = ui.press(ui.page, "Submit", "create_flow_run")["id"]
        ui.page.goto("about:blank")
        assert ended(api, flow_run).is_completed()
        assert find_run("latest", tmp_path / ".benchseal").info().accept == ["answer"]

        ui.errors.clear()
        with ui.page.expect_response("**/graph-v2"):
            ui.page.goto(f"{server.url}/v2/runs/flow-run/{flow_run}")
        ui.page.locator("canvas").wait_for()
        for _ in range(3):
            ui.page.evaluate(A_SECOND)
        assert ui.errors == []
        ui.page.close()

        doomed = api.create_flow_run_from_deployment(copy.id, parameters={"file": "long"}).id
        poll((tmp_path / "long" / "pid").exists)
        api.delete_flow_run(doomed)
        poll(lambda: len(family(process)) == 1, 100)
        [run] = open_store(tmp_path / ".benchseal").runs("long")
        assert (run.sealed, [entry.status for entry in run.ledger()]) == (True, ["cancelled"])
        process.terminate()
        assert process.wait() == 0
    assert api.read_deployment(copy.id).paused
    api.delete_deployment(copy.id)
    assert "Traceback" not in (tmp_path / "serve.err").read_text("utf-8")


def test_a_kill_loses_no_review_no_edit_and_no_run_and_reports_need_the_password(tmp_path):
    from prefect.client.schemas.actions import DeploymentUpdate
    from prefect.client.schemas.schedules import CronSchedule

    for name, fault in (("failing", "fail-pilot"), ("long", "hang-pilot")):
        (campaigns.write(tmp_path / name, name=name).parent / fault).touch()
    home, port, password = tmp_path / "home", free_port(), os.urandom(8).hex()
    url, login = f"http://127.0.0.1:{port}", f"me:{password}"
    # With one place, a run that kept it while it waited would keep every other out.
    env = {"PREFECT_SERVER_API_AUTH_STRING": login, "PREFECT_RUNNER_PROCESS_LIMIT": "1"}
    started = functools.partial(serve, tmp_path, {**env, "PREFECT_HOME": str(home)}, "--port", port)
    with contextlib.ExitStack() as stack:
        announcement(process := stack.enter_context(started()), tmp_path, "everything.\n")
        client = stack.enter_context(client_of(f"{url}/api", home, login))
        deployment = client.read_deployment_by_name("campaign/default").id
        client.create_deployment_schedules(deployment, [(CronSchedule(cron="0 9 29 2 *"), True)])
        client.update_deployment(deployment, DeploymentUpdate(parameters={"review": True}))
        waiting = client.create_flow_run_from_deployment(deployment, parameters={"file": "failing"}).id
        suspended(client, waiting)
        running = client.create_flow_run_from_deployment(deployment, parameters={"file": "long"}).id
        poll((tmp_path / "long" / "pid").exists)

        kill_all(process)
        (tmp_path / "serve.out").unlink()
        (tmp_path / "failing" / "fail-pilot").unlink()
        said = announcement(process := stack.enter_context(started()), tmp_path, "everything.\n")
        assert "Kept for campaign/default: a schedule was added" in said
        kept = client.read_deployment(deployment)
        assert (kept.parameters, len(kept.schedules), kept.paused) == ({"review": True}, 1, False)
        lost = client.read_flow_run(running).state
        assert (lost.name, "choose Retry" in lost.message) == ("Crashed", True)

        ui = Ui(stack.enter_context(chromium()), url)
        ui.page.goto(url)
        ui.page.locator("input[type=password]").fill(login)
        ui.page.keyboard.press("Enter")
        ui.page.get_by_role("link", name="Deployments").first.wait_for()
        ui.resume(waiting, "pilot", "removed the fault")
        assert ended(client, waiting).is_completed()
        [run] = open_store(tmp_path / ".benchseal").runs("failing")
        assert [review.reason for review in run.ledger()[0].reviews] == ["removed the fault"]
        assert run.id in ui.follow(waiting, "Open the report")
        for address in (ui.page.url, f"{url}/reports/{waiting}/failing/history.html"):
            assert [httpx.get(address, auth=each).status_code for each in (None, ("me", "x"))] == [401, 401]

        client.set_flow_run_state(running, Scheduled(name="AwaitingRetry"))  # what Retry does
        suspended(client, running)
        assert open_store(tmp_path / ".benchseal").runs("long")[0].ledger()[0].interrupted
        process.terminate()
        assert process.wait() == 0
