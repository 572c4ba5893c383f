import hashlib
import json
import re
import shlex
import subprocess
import sys

import pytest
from models import gguf_model
from support import BENCHSEAL, ROOT, alive, cli, cli_json, linux_only, posix_only, tool, wait_until

from benchseal import spark
from benchseal.errors import InputError, OperationError
from benchseal.spark.profile import BUILT_IN
from benchseal.spark.worker import Worker

PROFILE = """
checkpoint = "stand-in"
model_sha256 = "{model}"
server_sha256 = "{server}"
checks = ["short"]
abort_case = "long"
questions.short = {{ prompt = "The capital of France?", answer = "Paris", match = "word" }}
questions.long = {{ line = "Line {{n}}.", lines = 2, prompt = "Go on." }}
drill.memory_overhead_bytes = 1000
drill.memory_capacity_bytes = {capacity}
drill.server_args = ["--fault", "{fault}"]
routes.cpu = {{ device = "cpu", offloaded_layers = [], model_buffer_devices = [] }}
routes.gpu = {{ device = "{gpu}", offloaded_layers = [3, 3], model_buffer_devices = ["{gpu}"] }}
"""


class StandIn:
    """A folder with stand_in_server.py wrapped as a program, a model and a profile that pins both."""

    def __init__(self, folder):
        self.folder, self.evidence, self.model = folder, folder / "new evidence", folder / "model.gguf"
        self.model.write_bytes(b"GGUF")
        argv = [sys.executable, "-S", str(ROOT / "tests" / "helpers" / "standin_llama_server.py")]
        if sys.platform == "win32":
            self.server, script = folder / "server.cmd", f"@{subprocess.list2cmdline(argv)} %*\r\n"
        else:
            self.server, script = folder / "server", f'#!/bin/sh\nexec {shlex.join(argv)} "$@"\n'
        self.server.write_bytes(script.encode())
        self.server.chmod(0o755)

    def profile(self, fault="none", capacity=1004, gpu="Vulkan0"):
        model, server = (hashlib.sha256(path.read_bytes()).hexdigest() for path in (self.model, self.server))
        path = self.folder / "given.toml"
        text = PROFILE.format(model=model, server=server, fault=fault, capacity=capacity, gpu=gpu)
        path.write_text(text, encoding="utf-8")
        return spark.load_profile(path)

    def drill(self, profile=None, routes=("cpu",), **options):
        profile = profile or self.profile()
        return spark.drill(self.evidence, self.server, self.model, profile, routes=routes, **options)

    def read(self, name="cpu_report.json"):
        return json.loads((self.evidence / name).read_bytes())

    def survivors(self):
        logs = b"".join(path.read_bytes() for path in self.evidence.glob("*.log"))
        return [pid for pid in map(int, re.findall(rb"pid (\d+)", logs)) if alive(pid)]


@pytest.fixture
def stand_in(tmp_path):
    place = StandIn(tmp_path)
    yield place
    assert place.survivors() == []


def test_every_route_is_drilled_and_audited(stand_in, monkeypatch):
    monkeypatch.setenv("LLAMA_ARG_TEMP", "2")
    assert stand_in.drill(routes=()).findings == []
    assert stand_in.read("audit_report.json")["routes"].keys() == {"cpu", "gpu"}
    plan = stand_in.read("gpu_report.json")["execution_plan"]
    assert (plan["expected_device_name"], plan["reserved_bytes"]) == ("Made-up (TM) GPU", {"host_ram": 1004})
    assert plan["command"][plan["command"].index("--host") + 1] == "127.0.0.1"
    assert b"setting None" in (stand_in.evidence / "cpu_server.log").read_bytes()


def test_a_request_that_finishes_before_the_cancel_fails(stand_in):
    assert stand_in.drill(stand_in.profile("quick")).status == "failed"
    report = stand_in.read()
    assert "finished before the cancel" in report["error"]
    assert "restart_check" not in report
    assert report["ledger_after_shutdown"]["owners"] == []


@posix_only
def test_an_answer_after_the_cancel_is_stale_output(stand_in):
    findings = stand_in.drill(stand_in.profile("answers-anyway")).findings
    assert [finding.field for finding in findings] == ["status", "abort_check.stale_output"]


def test_writing_after_the_exit_is_late_output(stand_in):
    def haunt(message):
        if "fresh" in message:
            with (stand_in.evidence / "cpu_server.log").open("ab") as log:
                log.write(b"still here\n")

    findings = stand_in.drill(progress=haunt).findings
    assert [finding.field for finding in findings] == ["status", "restart_check.late_output"]


def test_a_worker_not_seen_to_exit_keeps_its_memory_in_quarantine(stand_in, monkeypatch):
    monkeypatch.setattr(Worker, "gone", lambda _: False)  # no test can make a process that survives a kill
    with pytest.raises(OperationError, match="0 B is unreserved"):
        stand_in.drill()
    report = stand_in.read()
    ledger = report["abort_check"]["ledger_after_abort"]
    assert report["abort_check"]["worker_exited"] is False
    assert ledger["quarantined"] == ledger["owners"] == [report["execution_plan"]["worker_generation"]]
    assert ledger["reserved"] == {"host_ram": 1004}


def test_a_wrong_answer_fails(stand_in):
    assert "checks[0].answer" in [
        finding.field for finding in stand_in.drill(stand_in.profile("wrong")).findings
    ]
    assert stand_in.read()["status"] == "failed"


def test_a_server_that_falls_back_to_the_cpu_fails_its_gpu_route(stand_in):
    findings = stand_in.drill(stand_in.profile("falls-back"), routes=["gpu"]).findings
    assert str(findings[0]) == 'gpu_report.json: device: expected "Vulkan0", found "cpu"'


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"fault": "unloadable"}, "failed to load the model"),
        ({"fault": "refuses"}, "exceeds the context size"),
        ({"fault": "crashes"}, "dropped a request|exited with code 7"),
        ({"capacity": 1003}, "was not started"),
    ],
)
def test_a_server_that_will_not_run_is_an_error_with_failed_reports(stand_in, settings, message):
    with pytest.raises(OperationError, match=message):
        stand_in.drill(stand_in.profile(**settings))
    assert stand_in.read()["status"] == stand_in.read("audit_report.json")["status"] == "failed"


def test_one_routes_error_does_not_stop_the_next(stand_in):
    with pytest.raises(OperationError, match="gpu: "):
        stand_in.drill(stand_in.profile(gpu="Absent0"), routes=["gpu", "cpu"])
    assert stand_in.read("audit_report.json")["routes"]["cpu"]["status"] == "passed"


def test_old_evidence_is_kept_unless_overwritten_and_then_none_of_it_lingers(stand_in):
    def interrupt(message):
        if "cancelling" in message:
            raise KeyboardInterrupt

    stand_in.drill()
    with pytest.raises(InputError, match="--overwrite"):
        stand_in.drill()
    assert stand_in.read()["status"] == "passed"
    with pytest.raises(KeyboardInterrupt):
        stand_in.drill(overwrite=True, progress=interrupt)
    assert sorted(path.name for path in stand_in.evidence.iterdir()) == ["cpu_report.json", "cpu_server.log"]
    assert stand_in.read()["error"] == "KeyboardInterrupt"


def test_killing_the_drill_leaves_no_server_and_no_pass(stand_in):
    stand_in.profile()
    given = stand_in.folder / "given.toml"
    given.write_bytes(given.read_bytes().replace(b"The capital", b"Never answered.\\nThe capital"))
    options = ["--server", stand_in.server, "--model", stand_in.model, "--profile", given]
    with subprocess.Popen(
        [*BENCHSEAL, "spark", "drill", "--evidence-dir", stand_in.evidence, *options]
    ) as drill:
        try:
            log = stand_in.evidence / "cpu_server.log"
            wait_until(lambda: log.exists() and b"processing task" in log.read_bytes())
            assert stand_in.survivors()
        finally:
            drill.kill()
    wait_until(lambda: not stand_in.survivors())
    assert stand_in.read()["status"] == "running"


def test_bad_input_starts_nothing(stand_in):
    with pytest.raises(InputError, match="did you mean 'cpu'"):
        stand_in.drill(routes=["cpu0"])
    with pytest.raises(InputError, match="not a program"):
        spark.drill(stand_in.evidence, "no-such-server", stand_in.model)
    with pytest.raises(InputError, match="not a GGUF file"):
        spark.drill(stand_in.evidence, stand_in.server, stand_in.server)
    assert not stand_in.evidence.exists()


def test_a_draft_pins_what_ran_and_passes_its_own_drill(stand_in):
    path = stand_in.folder / "drafts" / "profile.toml"
    draft = spark.draft_profile(
        path, stand_in.server, stand_in.model, device="CUDA0", base=stand_in.profile()
    )
    assert (spark.load_profile(path), draft.warnings) == (draft.profile, [])
    assert draft.profile.routes["cuda0"].offloaded_layers == [3, 3]
    assert stand_in.drill(draft.profile, routes=()).statuses() == {"cuda0": "passed"}
    with pytest.raises(InputError, match="already exists"):
        spark.draft_profile(path, stand_in.server, stand_in.model)


def test_a_draft_never_pins_a_wrong_answer(stand_in):
    path = stand_in.folder / "profile.toml"
    draft = spark.draft_profile(path, stand_in.server, stand_in.model, base=stand_in.profile("wrong"))
    assert spark.load_profile(path).questions["short"].answer == "Paris"
    assert '"Lyon"' in draft.warnings[0].message


def test_a_failed_draft_keeps_its_log_and_writes_no_profile(stand_in):
    path = stand_in.folder / "profile.toml"
    with pytest.raises(OperationError, match=r"profile\.toml\.log"):
        spark.draft_profile(path, stand_in.server, stand_in.model, base=stand_in.profile("unloadable"))
    assert b"failed to load" in (stand_in.folder / "profile.toml.log").read_bytes()
    assert not path.exists()


@pytest.mark.slow
@linux_only
def test_a_real_server_is_drafted_drilled_and_held_to_its_libraries(tmp_path):
    real = ["--server", tool("llama-server"), "--model", gguf_model()]
    # One thread: llama.cpp's threads spin on each other, which takes minutes when the cores are shared.
    base = (
        BUILT_IN.read_bytes().replace(b"lines = 120", b"lines = 55") + b'[drill]\nserver_args = ["-t", "1"]'
    )
    (tmp_path / "base.toml").write_bytes(base)
    cli("spark", "draft", *real, "--profile", "base.toml", cwd=tmp_path)
    pinned = ["--evidence-dir", "evidence", "--profile", "profile.toml"]
    assert cli_json("spark", "drill", *real, *pinned, cwd=tmp_path) == {"cpu": "passed"}

    report = json.loads((tmp_path / "evidence" / "cpu_report.json").read_bytes())
    plans = [report["execution_plan"], report["restart_check"]["fresh_execution_plan"]]
    assert "Paris" in report["restart_check"]["fresh_request"]["answer"]
    assert not any(alive(plan["worker_pid"]) for plan in plans)

    digest = next(digest for name, digest in plans[0]["server_libraries"].items() if "llama" in name)
    profile = tmp_path / "profile.toml"
    profile.write_bytes(profile.read_bytes().replace(digest.encode(), b"0" * 64))
    assert "server_libraries.libllama" in cli("spark", "audit", *pinned, cwd=tmp_path, expect=1).stdout
