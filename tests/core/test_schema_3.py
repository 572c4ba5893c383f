"""What each kind and job stored under schema 3 opens whole. scripts/record_fixtures.py recorded it."""

import shutil
import subprocess
import sys

import pytest
from support import FIXTURES, ROOT, call, call_json, linux_only

from benchseal.bundle.export import KINDS
from benchseal.store.reader import RunReader

RUNS = FIXTURES / "runs" / "schema-3"
SIGNS = {
    "lockstep": lambda it: any(it.frozen.stopping.lockstep),
    "layouts": lambda it: it.frozen.stopping.layouts and (it.folder / "sources").is_dir(),
    "functions": lambda it: it.study.resident and it.verdicts.answers,
    "load": lambda it: it.completed("measurement-a").batches,
    "capacity": lambda it: it.study.loads[0].starts,
    "harness": lambda it: it.study.harness,
    "suite": lambda it: it.study.suite.unmeasured and it.study.cases,
    "unchanged": lambda it: it.study.unchanged,
    "ranking": lambda it: it.verdicts.ranking,
    "loop": lambda it: (it.data / "loop.json").is_file(),
    "bisected": lambda it: "bisect" in it.info.labels,
    "reproduction": lambda it: it.verdicts.reproduces["outcome"] == "confirmed",
}


def test_there_is_a_run_of_each_kind_and_job():
    assert {each.name: bool(SIGNS[each.name](RunReader(each))) for each in RUNS.iterdir()} == dict.fromkeys(
        SIGNS, True
    )


@pytest.mark.slow
@pytest.mark.parametrize("name", SIGNS)
def test_each_shows_reports_and_exports(tmp_path, name):
    assert call_json("show", RUNS / name)["schema"] == 3
    call("show", RUNS / name)
    call("report", RUNS / name, "-o", tmp_path / "report.html")
    for kind, suffixes in KINDS.items():
        call("export", RUNS / name, "--format", kind, "-o", tmp_path / f"out{suffixes[0]}")
    call("verify", tmp_path / f"out{KINDS['archive'][0]}")


def test_the_combined_shards_verify():
    result = call_json("verify", FIXTURES / "combined" / "schema-3")["result"]
    assert [(each["case"]["n"], each["speedup"]) for each in result["machines"]] == [
        (1, pytest.approx(2)),
        (2, pytest.approx(2)),
    ]
    assert [each["status"] for each in result["claims"]] == ["holds"]


@linux_only
@pytest.mark.slow
def test_the_package_runs(tmp_path):
    result = call_json("run", FIXTURES / "packages" / "schema-3.tar.gz", "--yes", cwd=tmp_path)
    assert [each["median"] for each in result["measurements"]] == [20, 10, 40, 20]


def test_the_backfill_and_its_acceptance_are_read(tmp_path):
    shutil.copytree(FIXTURES / "history" / "schema-3", tmp_path / ".benchseal" / "tiny")
    history = call_json("history", "tiny", cwd=tmp_path)
    assert [each["value"] for each in history["series"][0]["points"]] == pytest.approx([20, 20, 30])
    assert [each["acceptance"]["reason"] for each in history["regressions"]] == ["safer parsing"]


@pytest.mark.slow
def test_the_recorder_refuses_a_released_schema(tmp_path):
    (tmp_path / "scripts").mkdir()
    script = shutil.copy(ROOT / "scripts" / "record_fixtures.py", tmp_path / "scripts")
    (tmp_path / "CHANGELOG.md").write_text("# Changelog\n\n## 0.3.0\n")
    done = subprocess.run([sys.executable, script, "vectors"], capture_output=True, text=True)
    assert (done.returncode, "was released" in done.stderr, (tmp_path / "tests").exists()) == (1, True, False)
