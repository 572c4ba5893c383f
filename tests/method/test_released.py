"""Schema-1 runs, sealed by the release that wrote them, keep their meaning whatever changes round them."""

import json
import shutil

import campaigns
import pytest
from support import FIXTURES, cli, cli_json, posix_only

import benchseal
from benchseal.campaign import model
from benchseal.method import v1
from benchseal.method.v1 import schedule, signed_rank, speedup

RUNS = FIXTURES / "runs" / "schema-1"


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
    assert "began under method 1" in benchseal.drive(benchseal.reopen(folder, campaign=tmp_path)).error


@posix_only
def test_old_and_new_runs_share_a_history(tmp_path):
    campaigns.drive(benchseal.reopen(unfinished(tmp_path, "after-a"), campaign=tmp_path))
    _, result = campaigns.run(tmp_path / "campaign.toml")
    assert (result.schema_version, [each.status for each in result.earlier_runs]) == (2, ["complete"])
    history = cli_json("history", "unfinished", cwd=tmp_path)
    assert {len(series["points"]) for series in history["series"]} == {2}


def test_an_old_run_shows_and_exports(tmp_path):
    assert "4 faster, 1 equivalent, 1 slower" in cli("show", RUNS / "cases").stdout
    cli("export", RUNS / "cases", "--format", "csv", "-o", tmp_path / "s.csv")
    assert len((tmp_path / "s.csv").read_text().splitlines()) == 1 + 2 * 3 * 3 * 9
