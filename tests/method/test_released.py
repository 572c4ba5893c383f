"""Runs that were sealed by the release that wrote them keep their meaning whatever changes round them."""

import json
import shutil

import bundles
import campaigns
import pytest
from support import FIXTURES, cli, cli_json, posix_only

import benchseal
from benchseal.bisect.records import Journal
from benchseal.bundle.export import KINDS, export_run, write_report
from benchseal.bundle.opening import open_run
from benchseal.config import model
from benchseal.config.first_schema import later_keys
from benchseal.method import v1
from benchseal.method.v1 import schedule, signed_rank, speedup
from benchseal.output.messages import wording
from benchseal.output.terminal.results import present
from benchseal.store.reader import RunReader
from benchseal.store.run import read_record

RUNS, SECOND = FIXTURES / "runs" / "schema-1", FIXTURES / "runs" / "schema-2"


def forward_only(monkeypatch):
    def course(study, plan, phase):
        fresh, key = schedule.seeds(plan.seed, phase), f"{plan.seed}/{phase}"
        blocks = [
            schedule.block(study, key, cases, number, fresh)
            for cases in study.groups
            for number in range(plan.blocks[cases[0]])
        ]
        return schedule.FixedCourse(blocks, len(blocks))

    monkeypatch.setattr(v1, "course", course)


def no_service_warmups(monkeypatch):
    arranged = schedule.arranged
    monkeypatch.setattr(
        schedule,
        "arranged",
        lambda *given: [slot for slot in arranged(*given) if slot.kind == "trial" or not slot.block],
    )


def exact_beyond_200(monkeypatch):
    monkeypatch.setattr(signed_rank, "_EXACT_UP_TO", 300)
    monkeypatch.setattr(signed_rank, "critical_value", signed_rank.critical_value.__wrapped__)


@pytest.mark.parametrize(
    ("fixture", "mutate"),
    [
        ("ties", lambda monkeypatch: monkeypatch.setattr(speedup, "mostly_tied", lambda _: False)),
        ("cases", forward_only),
        ("service", no_service_warmups),
        ("long", exact_beyond_200),
    ],
)
def test_a_change_to_method_1_is_noticed(monkeypatch, fixture, mutate):
    assert benchseal.verify(RUNS / fixture).problems == []
    mutate(monkeypatch)
    assert not benchseal.verify(RUNS / fixture).ok


@pytest.fixture
def other_defaults(monkeypatch):
    def rebuild():
        for table in (model.Measure, model.Budget, model.Campaign, benchseal.store.documents.StoredCampaign):
            table.model_rebuild(force=True)

    benchseal.verify(RUNS / "ties")
    for name, value in (("margin", 0.3), ("warmup", 4)):
        monkeypatch.setattr(model.Measure.model_fields[name], "default", value)
    monkeypatch.setitem(model._DEFAULT_SECONDS, "measurement", 100)
    rebuild()
    assert model.Campaign(name="x").measure.margin == 0.3
    yield
    monkeypatch.undo()
    rebuild()


@pytest.mark.parametrize(
    "folder", sorted(FIXTURES.glob("runs/*/*")), ids=lambda path: f"{path.parent.name}/{path.name}"
)
def test_new_defaults_leave_stored_runs_alone(other_defaults, folder):
    assert benchseal.verify(folder).problems == []


def unfinished(tmp_path, stage):
    """The project, and its run in a store."""
    shutil.copytree(FIXTURES / "unfinished" / "schema-1", tmp_path, dirs_exist_ok=True)
    run_id = json.loads((tmp_path / stage / "data" / "run.json").read_text())["run_id"]
    return shutil.copytree(tmp_path / stage, tmp_path / ".benchseal" / "unfinished" / run_id)


@posix_only
@pytest.mark.parametrize("stage", ["after-a", "unstarted"])
def test_an_unfinished_run_goes_on_under_method_1_and_its_own_defaults(tmp_path, other_defaults, stage):
    job = benchseal.reopen(unfinished(tmp_path, stage), campaign=tmp_path)
    result = campaigns.drive(job)
    assert (result.status, result.margin, result.claims[0].status) == ("complete", 0.02, "holds")
    assert [each.replicates["b"].blocks for each in result.comparisons] == [20, 20]
    assert sum(each.kind == "warmup" for each in campaigns.trials(job, "measurement-b")) == 4
    stored, released = (
        campaigns.stored(job, "result.json"),
        json.loads((RUNS / "cases/data/result.json").read_text()),
    )
    assert (stored["schema"], list(stored), list(stored["comparisons"][0])) == (
        1,
        list(released),
        list(released["comparisons"][0]),
    )


@posix_only
def test_an_old_run_refuses_keys_that_its_method_would_ignore(tmp_path):
    folder = unfinished(tmp_path, "unstarted")
    with (tmp_path / "campaign.toml").open("a") as file:
        file.write("measure.same_output = true\n")
    error = benchseal.drive(benchseal.reopen(folder, campaign=tmp_path)).error
    assert "began under method 1, which does not know measure.same_output" in error


@pytest.mark.parametrize(
    ("keys", "named"),
    [
        ({"setup": "a", "teardown": "b"}, ["setup", "teardown"]),
        ({"variants": {"a": {"stdin": "a", "output": "b"}}}, ["variants.a.stdin", "variants.a.output"]),
        ({"shell": "bash", "measure": {"stdout": "pipe"}}, ["a named shell", 'measure.stdout = "pipe"']),
        ({"claims": [{"variant": "a", "statistic": "mean"}]}, ["claims[0].statistic"]),
        ({"evidence": [{"preset": "profile"}]}, ['preset = "profile"']),
        ({"shell": True, "measure": {"stdout": "discard", "blocks_per_start": 1}}, []),
    ],
)
def test_later_keys_and_later_values_are_named(keys, named):
    assert later_keys(model.Campaign.model_validate({"name": "x", **keys})) == named


def test_no_schema_1_campaign_has_a_later_key():
    assert [later_keys(RunReader(folder).campaign) for folder in RUNS.iterdir()] == [[]] * 6


@posix_only
def test_old_and_new_runs_share_a_history(tmp_path):
    """Neither was measured yet, so both have this machine's hardware, by which series are kept apart."""
    campaigns.drive(benchseal.reopen(unfinished(tmp_path, "unstarted"), campaign=tmp_path))
    _, result = campaigns.run(tmp_path / "campaign.toml")
    assert (result.schema_version, [each.status for each in result.earlier_runs]) == (3, ["complete"])
    history = cli_json("history", "unfinished", cwd=tmp_path)
    assert {len(series["points"]) for series in history["series"]} == {2}


def test_an_old_run_shows_and_exports(tmp_path):
    assert "4 faster, 1 equivalent, 1 slower" in cli("show", RUNS / "cases").stdout
    cli("export", RUNS / "cases", "--format", "csv", "-o", tmp_path / "s.csv")
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 1 + 2 * 3 * 3 * 9


@pytest.mark.parametrize(
    ("name", "is_of_its_kind"),
    [
        ("lockstep", lambda it: any(it.frozen.stopping.lockstep)),
        ("layouts", lambda it: it.frozen.stopping.layouts and it.info.revisions),
        ("setups", lambda it: it.campaign.teardown and it.campaign.measure.ignore_failure),
        ("functions", lambda it: it.campaign.kind == "functions"),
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
    speedup = wording.centre(result.comparisons[0])
    with open_run(SECOND / name, None) as opened:
        present(result, opened.run, json=False)
        write_report(opened.run, tmp_path / "report")
        for kind, suffixes in KINDS.items():
            export_run(opened.run, kind, tmp_path / f"out{suffixes[0]}")
    texts = [(tmp_path / each).read_text(encoding="utf-8") for each in ("report", "out.md")]
    assert all(speedup in text for text in (capsys.readouterr().out, *texts))
    assert benchseal.verify(tmp_path / f"out{KINDS['archive'][0]}").problems == []


@posix_only
@pytest.mark.slow
def test_a_released_export_with_sources_is_reproduced(tmp_path, monkeypatch):
    bundles.become(monkeypatch, tmp_path)
    _, result = bundles.reproduce(SECOND / "with-sources")
    assert ([each.median for each in result.measurements], result.exit_code()) == ([20, 10], 0)


def test_a_released_bisections_journal_is_read_whole():
    journal = read_record(Journal, FIXTURES / "unfinished" / "schema-2" / "bisection" / "bisection.json")
    first, last = journal.taken[0], journal.taken[-1]
    confirmed = benchseal.verify(SECOND / "bisected").result
    assert (first.order.role, last.order.role, last.run_id) == ("ends", "confirmation", confirmed.run_id)
    assert list(last.comparisons.values()) == confirmed.comparisons
