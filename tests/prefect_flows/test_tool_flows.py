# ruff: noqa: F811 - fixtures are imported, and then named as arguments
import hashlib
import inspect
import json
import os
import shlex
import signal
import sys
import tempfile
import threading
from pathlib import Path

import pytest
import spark_evidence
from prefect.client.schemas.filters import FlowRunFilter
from prefect_server import api, artifacts, link, server, task_runs  # noqa: F401
from standin_proxy import running_proxy
from support import ROOT, alive, linux_only, posix_only, wait_until

from benchseal.flows.cache_prep import cache_prep
from benchseal.flows.nightly_evidence import nightly_evidence
from benchseal.flows.proxy_stats import proxy_stats
from benchseal.flows.resource_monitor import resource_monitor
from benchseal.flows.spark_audit import spark_audit
from benchseal.flows.spark_drill import spark_drill

FLOWS = [cache_prep, resource_monitor, proxy_stats, spark_audit, spark_drill, nightly_evidence]
RUNNING = FlowRunFilter(state={"type": {"any_": ["RUNNING"]}})


@pytest.fixture
def run(api):
    """Runs a flow, and gives its state as the server has it and its artifacts' text."""

    def call(flow, **parameters):
        run_id = flow(**parameters, return_state=True).state_details.flow_run_id
        texts = {key: each["data"] for key, each in artifacts(api, run_id).items()}
        return api.read_flow_run(run_id).state, texts

    return call


def opened(server, markdown):
    return server.http.get(link({"data": markdown})).text


def persisted(state):
    assert state.is_completed(), state.message
    return json.loads(Path(state.data.storage_key).read_bytes())


@pytest.mark.parametrize("flow", FLOWS, ids=lambda flow: flow.name)
def test_every_parameter_is_described_for_the_form(flow):
    described = {name for name, field in flow.parameters.properties.items() if field.get("description")}
    assert described == set(inspect.signature(flow.fn).parameters)


@linux_only
def test_a_checkpoint_is_staged_evicted_and_warmed(run):
    with tempfile.TemporaryDirectory(dir="/var/tmp") as root:  # /tmp is often memory, which cannot be cold
        source = Path(root, "model")
        source.mkdir()
        (source / "a|b.safetensors").write_bytes(os.urandom(1 << 20))
        copy = persisted(run(cache_prep, snapshot=str(source), mode="stage", task_root=root)[0])["path"]
        state, texts = run(cache_prep, snapshot=copy, mode="cold", task_root=root)
        assert [file["resident_pages"] for file in persisted(state)["files"].values()] == [0]
        assert "Verified cold" in texts["cache-residency"]
        assert r"a\|b.safetensors" in texts["cache-residency"]
        [file] = persisted(run(cache_prep, snapshot=copy, mode="warm")[0])["files"].values()
        assert file["resident_pages"] == file["pages"]
        assert persisted(run(cache_prep, snapshot=copy)[0])["mode"] == "status"
        assert run(cache_prep, snapshot=str(source), mode="cold", task_root=root)[0].name == "Invalid"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("flow", "parameters", "words"),
    [
        (cache_prep, {"snapshot": "x", "mode": "cold"}, "Give task_root"),
        (resource_monitor, {"command": "true", "duration": 1}, "Leave out duration"),
        (resource_monitor, {"duration": 0}, "above 0"),
        (resource_monitor, {"command": "echo 'open"}, "quotes"),
        (spark_audit, {"evidence_dir": "nowhere\n"}, "nowhere is not a folder"),
        (
            spark_drill,
            {"evidence_dir": __file__, "model": __file__, "server": "nowhere"},
            "Set server to",
        ),
        (nightly_evidence, {"campaigns": "\n"}, "Name them in campaigns"),
    ],
)
def test_bad_input_is_a_failed_run_that_says_why(run, flow, parameters, words):
    state, _ = run(flow, **parameters)
    assert (state.is_failed(), state.name) == (True, "Invalid")
    assert words in state.message


@pytest.mark.slow
def test_the_monitor_samples_for_a_while_and_builds_its_report(run, server, tmp_path):
    options = {
        "backend": "host",
        "duration": 0.1,
        "interval": 0.02,
        "root": str(tmp_path),
        "pid": os.getpid(),
    }
    state, texts = run(resource_monitor, **options)
    page = Path(persisted(state)["bundle"]["path"], "report.html").read_text("utf-8")
    assert opened(server, texts["resource-report"]) == page
    assert r"tree\_rss\_mb" in texts["resource-summary"]
    assert run(resource_monitor, **options, fail_on_leak=True)[0].name == "LeakUnknown"


@pytest.mark.parametrize("stream", ["stderr", "stdout"])
def test_a_monitored_command_that_fails_shows_its_last_words_and_its_summary(run, tmp_path, stream):
    secret = os.urandom(8).hex()
    script = f"import sys; print('start' + ' x' * 5000, 'no', *sys.argv[1:], file=sys.{stream}); sys.exit(7)"
    command = [sys.executable, "-S", "-c", script, "--token", secret]
    state, texts = run(resource_monitor, command=command, backend="host", root=str(tmp_path))
    assert state.is_failed()
    assert "exited with code 7" in state.message
    assert ("no --token ***" in state.message, "start" in state.message) == (True, False)
    [log] = tmp_path.glob(f"run_*/{stream}.log")
    assert (str(log) in state.message, log.read_text().startswith("start")) == (True, True)
    assert "resource-summary" in texts


@pytest.mark.slow
@posix_only
@pytest.mark.parametrize("how", ["sigterm", "cancel"])
def test_a_cancelled_monitor_ends_its_command_and_keeps_its_report(run, api, tmp_path, how):
    from prefect.states import Cancelling

    pid = tmp_path / "pid"

    def stop():
        wait_until(lambda: pid.exists() and pid.read_text())
        if how == "cancel":
            newest = api.read_flow_runs(sort="START_TIME_DESC", flow_run_filter=RUNNING, limit=1)[0]
            api.set_flow_run_state(newest.id, Cancelling())
        else:
            os.kill(os.getpid(), signal.SIGTERM)

    threading.Thread(target=stop, daemon=True).start()
    command = ["sh", "-c", 'sleep 200 & echo $! > "$0"; wait', str(pid)]
    state, texts = run(resource_monitor, command=command, backend="host", root=str(tmp_path))
    [bundle] = tmp_path.glob("host_monitor_bundle_*")
    assert (state.is_cancelled(), str(bundle) in state.message) == (True, True)
    assert [task["state_name"] for task in task_runs(api, state.state_details.flow_run_id)] == ["Cancelled"]
    assert {"resource-summary", "resource-report"} <= texts.keys()
    wait_until(lambda: not alive(int(pid.read_text())))


@linux_only
def test_a_series_of_captures_has_differences_and_a_dead_proxy_fails(run, tmp_path):
    with running_proxy(tmp_path) as proxy:
        proxy.work(rounds=3, tokens=12)
        state, texts = run(proxy_stats, pid=proxy.pid, count=2, interval=0.01, timeout=30)
        series = persisted(state)
        assert [capture["stats"]["counters"] for capture in series["captures"]] == [{"tokens": 12}] * 2
        assert series["overall"]["counters"] == {"tokens": 0}
        assert "| tokens | 0 | 0 |" in texts["proxy-stats"]
        proxy.kill()
        state, texts = run(proxy_stats, pid=proxy.pid)
    assert state.is_failed()
    assert "proxy-stats" not in texts


def test_the_audit_has_a_task_a_route_and_fails_with_its_findings(run, api, server, tmp_path):
    spark_evidence.write_evidence(tmp_path)
    state, texts = run(spark_audit, evidence_dir=str(tmp_path))
    assert persisted(state) == json.loads((tmp_path / "audit_report.json").read_bytes())
    names = [task["name"] for task in task_runs(api, state.state_details.flow_run_id)]
    assert names[:2] == ["audit cpu", "audit radeon"]
    assert "| radeon | passed | 0 |" in texts["spark-audit"]

    (tmp_path / "cpu_v4_report.json").unlink()
    state, texts = run(spark_audit, evidence_dir=str(tmp_path))
    assert (state.is_failed(), state.name) == (True, "AuditFailed")
    assert "cpu: failed, radeon: passed" in state.message
    assert r"cpu\_v4\_report.json" in texts["spark-audit-findings"]
    assert "cpu_v4_report.json" in opened(server, texts["spark-audit-report"])
    assert json.loads((tmp_path / "audit_report.json").read_bytes())["status"] == "failed"


@pytest.mark.slow
@posix_only
def test_the_drill_writes_evidence_and_audits_it(run, tmp_path):
    server, model, profile = tmp_path / "server", tmp_path / "model.gguf", tmp_path / "profile.toml"
    program = [sys.executable, "-S", str(ROOT / "tests" / "helpers" / "standin_llama_server.py")]
    server.write_text(f'#!/bin/sh\nexec {shlex.join(program)} "$@"\n')
    server.chmod(0o755)
    model.write_bytes(b"GGUF")
    profile.write_text(f"""
        checkpoint = "stand-in"
        model_sha256 = "{hashlib.sha256(model.read_bytes()).hexdigest()}"
        server_sha256 = "{hashlib.sha256(server.read_bytes()).hexdigest()}"
        checks = ["short"]
        abort_case = "long"
        questions.short = {{ prompt = "The capital of France?", answer = "Paris", match = "word" }}
        questions.long = {{ line = "Line {{n}}.", lines = 2, prompt = "Go on." }}
        drill = {{ memory_overhead_bytes = 1000, server_args = ["--fault", "none"] }}
        routes.cpu = {{ device = "cpu", offloaded_layers = [], model_buffer_devices = [] }}
    """)
    paths = {"evidence_dir": tmp_path / "evidence", "server": server, "model": model, "profile": profile}
    state, texts = run(spark_drill, route="cpu", **{name: str(path) for name, path in paths.items()})
    assert persisted(state)["routes"]["cpu"]["started_before_cancel"]
    assert "| cpu | passed |" in texts["spark-drill"]
