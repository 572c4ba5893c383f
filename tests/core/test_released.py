"""Runs that were sealed by the release that wrote them keep their meaning whatever changes round them."""

import json
import shutil

import bundles
import campaigns
import pytest
from support import FIXTURES, call, call_json, cli, cli_json, posix_only

import benchseal
from benchseal.bisect.records import Journal
from benchseal.bundle.edit_detection import trial_problems
from benchseal.bundle.export import KINDS, export_run, write_report
from benchseal.bundle.opening import open_run
from benchseal.output.messages import wording
from benchseal.output.terminal.results import print_result
from benchseal.records import read_record
from benchseal.store.reader import RunReader

RUNS, SECOND = FIXTURES / "runs" / "schema-1", FIXTURES / "runs" / "schema-2"


def unfinished(tmp_path, stage):
    """The project, and its run in a store."""
    shutil.copytree(FIXTURES / "unfinished" / "schema-1", tmp_path, dirs_exist_ok=True)
    run_id = json.loads((tmp_path / stage / "data" / "run.json").read_text())["run_id"]
    return shutil.copytree(tmp_path / stage, tmp_path / ".benchseal" / "unfinished" / run_id)


@posix_only
@pytest.mark.parametrize(("stage", "measured"), [("after-a", 4), ("unstarted", 0)])
def test_an_unfinished_old_run_shows_seals_verifies_and_exports(tmp_path, stage, measured):
    run = unfinished(tmp_path, stage)
    assert len(call_json("show", run)["measurements"]) == measured
    result = benchseal.finish(benchseal.reopen(run, campaign=tmp_path))
    assert (result.schema_version, result.status, len(result.measurements)) == (1, "incomplete", measured)
    stored, released = (json.loads((each / "data/result.json").read_text()) for each in (run, RUNS / "cases"))
    assert list(stored) == list(released)
    call("export", run, "-o", tmp_path / "run.tar.gz")
    assert benchseal.verify(tmp_path / "run.tar.gz").problems == []


@posix_only
def test_resuming_an_old_run_measures_nothing_and_prints_the_command_that_goes_on(tmp_path):
    run = unfinished(tmp_path, "after-a")
    before = (run / "data" / "gpu-ledger.json").read_bytes()
    error = cli_json("resume", run.name, "--direct", cwd=tmp_path, expect=3)["error"]
    command = f"benchseal run campaign.toml --follows {run.name}"
    assert error.endswith(f"To go on in a new run: {command}")
    assert command in cli("resume", run.name, "--direct", cwd=tmp_path, expect=3).stderr  # now it is sealed
    assert (run / "data" / "gpu-ledger.json").read_bytes() == before
    assert benchseal.verify(run).problems == []

    result = cli_json(*command.split()[1:], "--direct", cwd=tmp_path)
    assert (result["schema"], result["status"], result["follows"]) == (3, "complete", run.name)
    assert [each["run_id"] for each in result["attempts"]].count(run.name) == 3
    assert [each["status"] for each in result["earlier_runs"]] == ["incomplete"]


@posix_only
def test_the_command_names_a_store_that_is_not_the_default(tmp_path):
    run = unfinished(tmp_path, "unstarted")
    (tmp_path / ".benchseal").rename(store := tmp_path / "runs")
    error = cli_json("resume", run.name, "--direct", "--store", "runs", cwd=tmp_path, expect=3)["error"]
    assert error.endswith(f"--follows {run.name} --store {store}")


def test_an_old_one_line_comparison_is_repeated_by_its_own_command(tmp_path):
    """A sealed run of schema 2 is cut back to its pilot."""
    info = json.loads((SECOND / "bisected/data/run.json").read_text())
    data = shutil.copytree(SECOND / "bisected/data", tmp_path / info["name"] / info["run_id"] / "data")
    for name in ("freeze", "measurement-a", "measurement-b", "evidence"):
        shutil.rmtree(data / name)
    (data / "gpu-ledger.json").write_text(json.dumps(json.loads((data / "gpu-ledger.json").read_text())[:1]))
    result = benchseal.drive(benchseal.reopen(data.parent))
    assert result.error.endswith(f"To go on in a new run: {info['invocation']}")
    assert (info["campaign_file"], benchseal.verify(data.parent).problems) == (None, [])


@posix_only
def test_old_and_new_runs_share_a_history(tmp_path):
    shutil.copytree(FIXTURES / "unfinished" / "schema-1", tmp_path, dirs_exist_ok=True)
    old = benchseal.verify(RUNS / "cases").result
    shutil.copytree(RUNS / "cases", tmp_path / ".benchseal" / old.name / old.run_id)
    file = tmp_path / "campaign.toml"
    file.write_text(file.read_text().replace('"unfinished"', f'"{old.name}"'))
    _, result = campaigns.run(file)
    assert (result.schema_version, [each.status for each in result.earlier_runs]) == (3, ["complete"])
    history = cli_json("history", old.name, cwd=tmp_path)
    points = {point["run_id"] for series in history["series"] for point in series["points"]}
    assert points == {old.run_id, result.run_id}


def test_an_old_run_shows_and_exports(tmp_path):
    assert cli("show", RUNS / "cases").stdout.splitlines()[-1].startswith("FAIL: new is 2.01× slower")
    cli("export", RUNS / "cases", "--format", "csv", "-o", tmp_path / "s.csv")
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 1 + 2 * 3 * 3 * 9


@pytest.mark.parametrize(
    ("name", "is_of_its_kind"),
    [
        ("lockstep", lambda it: any(it.frozen.stopping.lockstep)),
        ("layouts", lambda it: it.frozen.stopping.layouts and it.info.revisions),
        ("setups", lambda it: it.campaign.teardown and it.campaign.measure.ignore_failure),
        ("functions", lambda it: it.study.resident),
        ("load", lambda it: it.completed("measurement-a").batches),
        ("explained", lambda it: it.info.explain),
        ("bisected", lambda it: it.info.labels == {"bisect": "confirmation"}),
        ("with-sources", lambda it: (it.folder / "sources").is_dir()),
        ("reproduction", lambda it: it.info.reproduces),
    ],
)
def test_each_kind_of_schema_2_shows_reports_and_exports(tmp_path, capsys, name, is_of_its_kind):
    assert is_of_its_kind(RunReader(SECOND / name))
    result = benchseal.verify(SECOND / name).result
    change = wording.change(result.comparisons[0], "lower")
    with open_run(SECOND / name, None) as opened:
        print_result(result, opened.run, json=False)
        write_report(opened.run, tmp_path / "report")
        for kind, suffixes in KINDS.items():
            export_run(opened.run, kind, tmp_path / f"out{suffixes[0]}")
    texts = [(tmp_path / each).read_text(encoding="utf-8") for each in ("report", "out.md")]
    assert all(change.split(" (")[0] in text for text in (capsys.readouterr().out, *texts))
    assert benchseal.verify(tmp_path / f"out{KINDS['archive'][0]}").problems == []


@posix_only
@pytest.mark.slow
def test_a_released_export_with_sources_is_reproduced(tmp_path, monkeypatch):
    bundles.become(monkeypatch, tmp_path)
    _, result = bundles.reproduce(SECOND / "with-sources")
    assert ([each.median for each in result.measurements], result.exit_code()) == ([20, 10], 0)
    assert "current-rules" in campaigns.codes(result)


@pytest.mark.parametrize("stored", ["schema-1/harness", "schema-2/harness"])
def test_an_old_harness_may_have_written_utf_16_without_a_byte_order_mark(tmp_path, stored):
    folder = shutil.copytree(FIXTURES / "runs" / stored, tmp_path / "run")
    files = [path for path in folder.glob("data/measurement-?/out/**/*") if path.is_file()]
    for path in files:
        path.write_bytes(path.read_text("utf-8").encode("utf-16-le"))
    assert (len(files) >= 2, list(trial_problems(RunReader(folder)))) == (True, [])


def test_a_released_bisections_journal_is_read_whole():
    journal = read_record(Journal, FIXTURES / "unfinished" / "schema-2" / "bisection" / "bisection.json")
    first, last = journal.taken[0], journal.taken[-1]
    confirmed = benchseal.verify(SECOND / "bisected").result
    assert (first.order.role, last.order.role, last.run_id) == ("ends", "confirmation", confirmed.run_id)
    figures = [
        each.model_dump(exclude={"reason"}) for each in (*last.comparisons.values(), *confirmed.comparisons)
    ]
    assert figures[:1] == figures[1:]
