"""`combine`, on real runs. Each "machine" is a folder of its own on this host."""

import json
import shutil
import subprocess
from pathlib import Path

import bundles
import campaigns
import pytest
from support import call, call_json, tool

import benchseal
from benchseal.bundle import seal
from benchseal.config.loader import load
from benchseal.core.combination import PlannedRun
from benchseal.runner import driver
from benchseal.schemas.combined import PLAN_LABEL, JobPlan, hardware_of
from benchseal.schemas.machine import Device, DeviceState
from benchseal.schemas.stored_run import StoredRun
from benchseal.store.run import new_run_id

# `new` is as fast as the machine's variable says, so the sources are the same everywhere.
BY_MACHINE = f"command = {campaigns.python('by_machine.py')}"


def measure(folder, monkeypatch, milliseconds=10, **campaign):
    file = campaigns.write(folder, **{"new": BY_MACHINE, "tables": campaigns.CLAIM} | campaign)
    (folder / "by_machine.py").write_text("import os\nprint('ms=' + os.environ['MACHINE_MS'])\n")
    monkeypatch.setenv("MACHINE_MS", str(milliseconds))
    return campaigns.run(file)[0].run


@pytest.fixture(scope="module")
def machines(tmp_path_factory):
    """Archives of runs in which `new` is 2 and 4 times as fast as `old`, and half as fast."""
    top, archives = tmp_path_factory.mktemp("machines"), {}
    with pytest.MonkeyPatch.context() as monkeypatch:
        for name, milliseconds in {"double": 10, "fourfold": 5, "half": 40}.items():
            run = measure(top / name, monkeypatch, milliseconds)
            call("export", run.folder, "-o", archives.setdefault(name, top / f"{name}.tar.gz"))
    return archives


def reseal(folder):
    seal.seal_folder(folder, folder.name, None, [], None)


def test_a_claim_holds_when_it_holds_on_every_machine_and_nothing_is_averaged(machines, tmp_path):
    given = (machines["double"], machines["fourfold"], machines["double"])
    result = call_json("combine", *given, "-o", "all.zip", "-o", "all.md", cwd=tmp_path)

    assert [round(row["speedup"]) for row in result["machines"]] == [2, 4]
    assert [row["run_id"] for row in result["machines"]] == [row["run_id"] for row in result["runs"]]
    assert all("CPUs" in row["hardware"] and row["verdict"] == "faster" for row in result["machines"])
    assert [claim["status"] for claim in result["claims"]] == ["holds"]
    assert (tmp_path / "all.md").read_text().count("faster") >= 2
    shutil.unpack_archive(tmp_path / "all.zip", tmp_path / "unzipped")
    (tmp_path / "unzipped" / result["run_id"] / "data/runs/.DS_Store").touch()
    for reference in ("latest", result["run_id"], result["path"], "all.zip", "unzipped"):
        found = call_json("verify", reference, cwd=tmp_path)
        assert found["result"]["machines"] == result["machines"]
        assert set(found["checks"].values()) == {"passed", "not checked"}
        assert call_json("show", reference, cwd=tmp_path)["run_id"] == result["run_id"]
    assert [each["run_id"] for each in call_json("list", "tiny", cwd=tmp_path)] == [result["run_id"]]
    report = Path(call_json("report", cwd=tmp_path)["path"])
    for run in result["runs"]:
        link = f"runs/{run['run_id']}/data/report.html"
        assert f'href="{link}"' in report.read_text()
        assert (report.parent / link).is_file()
    call("export", "--format", "csv", cwd=tmp_path, expect=2)
    call("reproduce", "all.zip", cwd=tmp_path, expect=2)

    # The mean of 2, 4 and a half would clear the claim.
    result = call_json("combine", "all.zip", machines["half"], cwd=tmp_path, expect=1)
    (claim,) = result["claims"]
    assert claim["status"] == "refuted"
    assert [each["status"] for each in claim["runs"]] == ["holds", "holds", "refuted"]
    assert result["summary"].startswith("FAIL")
    assert call_json("combine", machines["half"].parent, cwd=tmp_path, expect=1)["runs"] == result["runs"]


@pytest.mark.parametrize("edit", ["figure", "claim", "dropped run", "sample"])
def test_verify_recomputes_the_table_from_the_runs(machines, tmp_path, edit):
    result = call_json("combine", machines["double"], machines["half"], cwd=tmp_path, expect=1)
    folder = Path(result.pop("path"))
    losing = folder / "data/runs" / result["runs"][1]["run_id"]
    if edit == "figure":
        result["machines"][1]["speedup"] = 2.0
    elif edit == "claim":
        result["claims"][0]["status"] = "holds"
    elif edit == "dropped run":
        shutil.rmtree(losing)
    else:
        samples = losing / "data/measurement-a/samples.jsonl"
        samples.write_text(samples.read_text().replace("40.0", "10.0"))
    (folder / "data/result.json").write_text(json.dumps(result))
    reseal(folder)

    found = benchseal.verify(folder)
    assert not found.ok
    assert found.checks["files"] == "passed"
    call("combine", folder, cwd=tmp_path, expect=2)


def test_other_campaigns_and_sources_are_refused_with_the_difference(machines, tmp_path, monkeypatch):
    easier = measure(tmp_path / "easier", monkeypatch, tables=campaigns.CLAIM.replace("1.5", "1.1"))
    error = call("combine", machines["double"], easier.folder, cwd=tmp_path, expect=2).stderr
    assert all(word in error for word in ("claims[0].at_least", "1.5", "1.1"))

    monkeypatch.setattr(campaigns, "EMIT", campaigns.EMIT + "# edited\n")
    edited = measure(tmp_path / "edited", monkeypatch)
    assert "emit.py" in call("combine", machines["double"], edited.folder, cwd=tmp_path, expect=2).stderr
    assert not (tmp_path / ".benchseal").exists()


def test_a_run_that_was_planned_and_is_left_out_blocks_the_claim(tmp_path):
    file = campaigns.write(tmp_path, tables=campaigns.CLAIM)
    planned = [PlannedRun(new_run_id(), pool) for pool in ("h100", "a10")]
    plan = JobPlan(job_id=new_run_id(), package_sha256="0" * 64, runs=planned)
    options = {"store": tmp_path / ".benchseal", "sign": None, "observer": None, "invocation": None}
    for run_id in (*(each.run_id for each in planned), stranger := new_run_id()):
        project = load(file)
        job = driver.begin(project, labels={PLAN_LABEL: plan.text}, run_id=run_id, **options)
        assert "earlier-runs" not in campaigns.codes(campaigns.drive(job))

    result = call_json("combine", planned[0].run_id, cwd=tmp_path, expect=3)
    assert result["missing"] == [{"run_id": planned[1].run_id, "pool": "a10", "shard": None}]
    assert [(each["status"], each["blocked"]) for each in result["claims"]] == [("undecided", True)]
    call("combine", planned[0].run_id, stranger, cwd=tmp_path, expect=2)

    call("combine", *(each.run_id for each in planned), cwd=tmp_path)
    call("verify", "latest", "--freeze", plan.sha256, cwd=tmp_path)
    call("verify", "latest", "--freeze", "0" * 64, cwd=tmp_path, expect=1)


def test_a_combined_run_can_be_signed(machines, tmp_path):
    subprocess.run([tool("ssh-keygen"), "-q", "-t", "ed25519", "-N", "", "-f", tmp_path / "key"], check=True)
    call("combine", machines["double"], "--sign", "key", cwd=tmp_path)
    assert call_json("verify", "latest", "--key", "key.pub", cwd=tmp_path)["signature"] == "valid"


@pytest.mark.parametrize(
    "flags", [(), ("nowhere.tar.gz",), ("ARCHIVE", "-o", "out.csv"), ("ARCHIVE", "-o", "ARCHIVE")]
)
def test_bad_arguments_write_nothing(machines, tmp_path, flags):
    call(
        "combine",
        *(machines["double"] if each == "ARCHIVE" else each for each in flags),
        cwd=tmp_path,
        expect=2,
    )
    assert list(tmp_path.iterdir()) == []


def test_a_reproduction_is_combined_with_its_original(tmp_path, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")  # which the reproduction's campaign then states
    bundle = bundles.published(tmp_path, lambda folder: campaigns.write(folder, tables=campaigns.CLAIM))
    monkeypatch.delenv("OMP_NUM_THREADS")
    reader = bundles.become(monkeypatch, tmp_path / "reader")
    job, _ = bundles.reproduce(bundle)

    result = call_json("combine", bundle, job.run.folder, cwd=reader)
    assert [[run["status"] for run in each["runs"]] for each in result["claims"]] == [["holds", "holds"]]


def test_a_run_is_named_by_the_gpus_that_each_replicate_could_use(tmp_path, monkeypatch):
    run = StoredRun(measure(tmp_path, monkeypatch).folder)
    host = run.completed("measurement-a").status.machine["before"].hardware
    assert hardware_of(run) == host

    for phase, names in {"measurement-a": ["H100", "H100"], "measurement-b": ["A10"]}.items():
        used = [Device(index=index, name=name) for index, name in enumerate(names)]
        hidden = Device(index=7, name="T4", selected=False)
        run.completed(phase).status.devices["before"] = DeviceState(devices=[*used, hidden])
    assert hardware_of(run) == f"2 × H100, {host} and A10, {host}"


def test_a_report_that_is_written_again_masks_what_is_now_known_to_be_a_secret(tmp_path, monkeypatch):
    secret = "Zq81vKp0LmT44xRb"
    crash = f"command = {campaigns.python('-c', f'raise SystemExit({secret!r})')}"
    call("combine", measure(tmp_path, monkeypatch, new=crash).folder, cwd=tmp_path, expect=3)
    call("report", "-o", "before.html", cwd=tmp_path)
    monkeypatch.setenv("SERVICE_TOKEN", secret)
    call("report", "-o", "after.html", cwd=tmp_path)

    assert secret in (tmp_path / "before.html").read_text()
    assert secret not in (tmp_path / "after.html").read_text()
