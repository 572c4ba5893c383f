import hashlib
import json
import os
import shutil
import tracemalloc

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from spark_evidence import DELETE, change, log, write_evidence
from support import cli, cli_json, posix_only, sample

from benchseal import spark
from benchseal.errors import InputError, OperationError
from benchseal.spark.server_log import ServerLog

PROFILE = spark.load_profile()
PLANS = ("execution_plan", "restart_check.fresh_execution_plan")
LEDGERS = (
    "abort_check.ledger_after_abort",
    "restart_check.first_runtime_ledger_after_shutdown",
    "ledger_after_shutdown",
)
# Each field that a rule reads, with a value of the right type that breaks the rule.
WRONG = {
    "status": "failed",
    "device": "Vulkan0",
    **{f"{plan}.model_sha256": "0" * 64 for plan in PLANS},
    **{f"{plan}.server_sha256": "0" * 64 for plan in PLANS},
    **{f"{plan}.offloaded_layers": ["28", "29"] for plan in PLANS},
    **{f"{plan}.model_buffer_devices": ["Vulkan0"] for plan in PLANS},
    "checks[0].answer": "Paris.",
    "checks[1].answer": "1512",
    "checks[0].correct": False,
    "checks[1].correct": False,
    "measured[0].correct": False,
    "checks": [],
    "measured": [],
    "restart_check.fresh_request.answer": "paris",
    "restart_check.fresh_request.correct": False,
    "abort_check.abort_case": "short",
    "abort_check.server_tasks_before_abort_request": -1,
    "abort_check.server_tasks_after_abort_request_start": 3,
    "abort_check.stale_output": True,
    "abort_check.worker_exited": False,
    "restart_check.late_output": True,
    **{f"{ledger}.reserved": {"host_ram": 1} for ledger in LEDGERS},
    **{f"{ledger}.owners": ["old"] for ledger in LEDGERS},
    **{f"{ledger}.quarantined": ["old"] for ledger in LEDGERS},
    **{f"{plan}.worker_generation": "" for plan in PLANS},
    "restart_check.fresh_request.stage_event.worker_generation": "cpu-old",
}


@pytest.fixture
def evidence(tmp_path):
    return write_evidence(tmp_path / "evidence")


def faults(folder, route="cpu"):
    audit = spark.audit_route(folder, PROFILE, route)
    assert (audit.summary.status == "failed") == bool(audit.findings)
    assert spark.RouteAudit.model_validate_json(audit.model_dump_json()) == audit
    return {(finding.file, finding.field): finding for finding in audit.findings}


def test_real_evidence_gives_the_published_audit(tmp_path):
    spark.audit(sample("spark/passing"), output=tmp_path)
    written = json.loads((tmp_path / "audit_report.json").read_bytes())
    expected = json.loads(sample("spark/expected-audit.json").read_bytes())
    assert {key: written[key] for key in expected} == expected
    assert (written["status"], written["warnings"]) == ("passed", [])


@pytest.mark.parametrize(
    ("name", "route", "field", "found"),
    [
        ("cpu_v3_report.json", "cpu", "status", "completed before in-flight cancellation"),
        ("cpu_report.json", "cpu", "abort_check.server_tasks_after_abort_request_start", "missing"),
        ("radeon_v3_report.json", "radeon", "abort_check.abort_case", "missing"),
    ],
)
def test_real_earlier_reports_fail_for_their_reasons(evidence, name, route, field, found):
    shutil.copyfile(sample(f"spark/earlier/{name}"), evidence / f"{route}_v4_report.json")
    assert found in faults(evidence, route)[f"{route}_v4_report.json", field].found


@pytest.mark.parametrize("field", WRONG)
def test_a_wrong_missing_or_mistyped_field_is_named(evidence, field):
    for route in ("cpu", "radeon"):
        assert faults(evidence, route) == {}
        for value in (WRONG[field], None, float("nan"), {"\ud800": [1]}, DELETE):
            change(evidence, route, field, value)
            assert (f"{route}_v4_report.json", field) in faults(evidence, route), value


@pytest.mark.parametrize(
    ("route", "field", "value"),
    [
        ("cpu", "abort_check.stale_output", "false"),
        ("cpu", "abort_check.stale_output", 0),
        ("cpu", "abort_check.worker_exited", 1),
        ("cpu", "abort_check.server_tasks_before_abort_request", True),
        ("cpu", "abort_check.server_tasks_after_abort_request_start", "4"),
        ("cpu", "ledger_after_shutdown.reserved", {"host_ram": False}),
        ("cpu", "ledger_after_shutdown.reserved", {}),
        ("cpu", "checks[1].answer", 1511),
        ("cpu", "checks", [{"answer": "Paris", "correct": True}]),
        ("cpu", "execution_plan.offloaded_layers", [0, 29]),
        ("cpu", "execution_plan.all_model_buffers", ["CPU_Mapped"]),
        ("cpu", "restart_check.fresh_execution_plan.worker_generation", "cpu-old"),
        ("radeon", "execution_plan.all_model_buffers", None),
        ("radeon", "restart_check.fresh_execution_plan.expected_device_name", "Another GPU"),
    ],
)
def test_near_misses_fail(evidence, route, field, value):
    change(evidence, route, field, value)
    assert (f"{route}_v4_report.json", field) in faults(evidence, route)


@pytest.mark.parametrize("section", [*PLANS, *LEDGERS, "abort_check", "restart_check", "checks[0]"])
def test_a_section_that_is_not_one_fails(evidence, section):
    for value in ("text", [], None, DELETE):
        change(evidence, "cpu", section, value)
        assert any(field.startswith(section) for _, field in faults(evidence)), value


@pytest.mark.parametrize(
    "spoil",
    [
        lambda data: b"",
        lambda data: data[: len(data) // 2],
        lambda data: b"null",
        lambda data: b"[" + data + b"]",
        lambda data: b"[" * 100_000,
        lambda data: b"9" * 10_000,
        lambda data: data + b" " * (5 << 20),
        lambda data: b'{"status": "failed",' + data[1:],
    ],
)
def test_a_damaged_report_is_a_finding(evidence, spoil):
    path = evidence / "cpu_v4_report.json"
    path.write_bytes(spoil(path.read_bytes()))
    assert list(faults(evidence)) == [(path.name, "whole file")]


@pytest.mark.parametrize("name", PROFILE.files.of("cpu"))
def test_a_cut_missing_or_unreadable_file_is_a_finding(evidence, name):
    path = evidence / name
    os.truncate(path, path.stat().st_size - 40)
    assert {file for file, _ in faults(evidence)} == {name}
    path.unlink()
    assert faults(evidence)[name, "whole file"].found == "missing"
    path.mkdir()
    assert "not a file" in faults(evidence)[name, "whole file"].found


@posix_only
def test_a_named_pipe_does_not_hang_the_audit(evidence):
    (evidence / "cpu_v4_server.log").unlink()
    os.mkfifo(evidence / "cpu_v4_server.log")
    assert list(faults(evidence)) == [("cpu_v4_server.log", "whole file")]


@pytest.mark.parametrize("name", ["radeon_v4_server.log", "radeon_v4_server_restart.log"])
@pytest.mark.parametrize("routes", [["cpu"], ["radeon", "cpu"]])
def test_the_other_routes_log_fails(evidence, name, routes):
    (evidence / name).write_bytes("".join(log(route, tasks=5) for route in routes).encode())
    found = faults(evidence, "radeon")
    assert '["0", "29"]' in found[name, "'offloaded N/M layers' lines"].found
    assert "CPU_Mapped" in found[name, "'model buffer' lines"].found


def test_a_start_that_the_log_lacks_is_not_summarised_as_shown(evidence):
    (evidence / "cpu_v4_server.log").write_bytes(log("cpu", tasks=3).encode())
    summary = spark.audit_route(evidence, PROFILE, "cpu").summary
    assert (summary.status, summary.started_before_cancel) == ("failed", False)


def test_a_copied_log_and_another_device_are_warned_of(evidence):
    shutil.copyfile(evidence / "cpu_v4_server.log", evidence / "cpu_v4_server_restart.log")
    (evidence / "radeon_v4_server.log").write_bytes(log("radeon", 4).replace("890M", "780M").encode())
    assert [warning.code for warning in spark.audit(evidence).warnings] == ["identical-logs", "other-device"]


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_files_as_windows_saves_them_pass_and_are_hashed_as_they_lie(evidence, encoding):
    for path in evidence.iterdir():
        text = path.read_bytes().decode().replace('"device"', '"model_file": "Zoë", "device"')
        if path.suffix == ".log":
            text = "é\n" + text.replace(" model", "\x1b[0m model").replace("| task", "| \x1b[1;32mtask")
        path.write_bytes(text.replace("\n", "\r\n").encode(encoding))
    report = spark.audit(evidence)
    assert report.findings == []
    for name, digest in report.routes["cpu"].files.items():
        data = (evidence / name).read_bytes()
        assert (digest.bytes, digest.sha256) == (len(data), hashlib.sha256(data).hexdigest())


@settings(deadline=None, max_examples=40, database=None)
@given(st.integers(1, 200), st.sampled_from(["utf-8", "utf-16"]), st.sampled_from(["\n", "\r\n", "\r"]))
def test_a_log_reads_the_same_however_it_is_cut_into_pieces(piece, encoding, newline):
    data = log("radeon", tasks=3).rstrip().replace("\n", newline).encode(encoding)
    seen = ServerLog()
    for start in range(0, len(data), piece):
        seen.feed(data[start : start + piece])
    seen.feed(b"", final=True)
    assert (seen.task_starts, seen.offloads, seen.buffers) == (3, {("29", "29")}, {"Vulkan1", "Vulkan_Host"})


def test_a_log_with_no_line_breaks_is_not_held_in_memory(evidence):
    with (evidence / "cpu_v4_server.log").open("ab") as stream:
        stream.write(b"x" * (48 << 20))
    tracemalloc.start()
    try:
        assert faults(evidence) == {}
        assert tracemalloc.get_traced_memory()[1] < 16 << 20
    finally:
        tracemalloc.stop()


@pytest.mark.slow
def test_a_failed_audit_lists_every_failure_and_replaces_a_passed_report(evidence):
    assert cli_json("spark", "audit", "--evidence-dir", evidence) == {"cpu": "passed", "radeon": "passed"}
    change(evidence, "cpu", "abort_check.stale_output", "false")
    change(evidence, "cpu", "device", "\x1b[2J[red]")
    (evidence / "radeon_v4_server.log").unlink()
    assert cli("spark", "audit", "--evidence-dir", evidence, expect=1).stdout.splitlines() == [
        "cpu: failed (2 findings)",
        '  cpu_v4_report.json: device: expected "cpu", found "\\u001b[2J[red]"',
        '  cpu_v4_report.json: abort_check.stale_output: expected false, found "false"',
        "radeon: failed (1 finding)",
        "  radeon_v4_server.log: whole file: expected a readable file, found missing",
    ]
    written = json.loads((evidence / "audit_report.json").read_bytes())
    assert (written["status"], len(written["findings"])) == ("failed", 3)


def test_output_leaves_the_evidence_folder_alone(evidence, tmp_path):
    before = sorted(evidence.iterdir())
    spark.audit(evidence, output=tmp_path / "new" / "verdict.json")
    assert json.loads((tmp_path / "new" / "verdict.json").read_bytes())["status"] == "passed"
    assert sorted(evidence.iterdir()) == before


def test_output_cannot_replace_evidence(evidence):
    with pytest.raises(InputError, match="part of the evidence"):
        spark.audit(evidence, output=evidence / "cpu_v4_report.json")
    assert faults(evidence) == {}


def test_a_report_that_cannot_be_written_points_to_output(evidence):
    (evidence / "audit_report.json").mkdir()
    with pytest.raises(OperationError, match="--output"):
        spark.audit(evidence)


def test_a_mistyped_folder_is_bad_input_and_is_not_created(tmp_path):
    with pytest.raises(InputError, match="not a folder"):
        spark.audit(tmp_path / "typo")
    assert not (tmp_path / "typo").exists()


def test_a_report_on_some_routes_says_so_and_one_on_none_fails(evidence):
    partial = spark.write_report(evidence, PROFILE, [spark.audit_route(evidence, PROFILE, "cpu")])
    assert "Not audited: radeon" in partial.warnings[0].message
    assert spark.write_report(evidence, PROFILE, []).status == "failed"
