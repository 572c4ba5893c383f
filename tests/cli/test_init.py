"""Each starter is a campaign that runs."""

import json

import pytest
from campaigns import run
from repositories import commit, git, put
from support import cli

from benchseal.cli.init import init
from benchseal.cli.init_workflow import UNKNOWN_ACTION, installed_action
from benchseal.config.loader import load


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["revisions", "functions", "harness"])
def test_a_starter_runs_as_it_is(tmp_path, kind):
    git(tmp_path, "init", "-q")
    commit(tmp_path, {"notes.txt": "something to compare"})
    init(tmp_path, kind=kind)
    file = tmp_path / "campaign.toml"
    file.write_text(file.read_text("utf-8").replace("soft_limit = 10", "blocks = 6"), "utf-8")
    result = run(file)[1]
    (first, *_), claim = result.comparisons, result.claims[0]
    assert (result.status, claim.blocked) == ("complete", False)
    assert first.low is not None or (kind, first.verdict) == ("revisions", "unchanged")


def test_the_harness_starter_reports_a_wrong_answer(tmp_path):
    init(tmp_path, kind="harness")
    program = tmp_path / "harness.py"
    program.write_text(program.read_text("utf-8").replace("total += value", "total += 1"), "utf-8")
    result = run(tmp_path / "campaign.toml")[1]
    assert ("answer", "failed") in {(each.check, each.status) for each in result.fairness}
    assert result.exit_code() == 1


def test_the_starter_for_servers_is_valid(tmp_path):
    init(tmp_path, kind="load")
    assert load(tmp_path, look=False).campaign.kind.name == "load"


def test_nothing_is_written_where_a_companion_exists(tmp_path):
    (tmp_path / "harness.py").write_text("mine")
    assert "harness.py exists already" in cli("init", "--kind", "harness", cwd=tmp_path, expect=2).stderr
    assert [(each.name, each.read_text()) for each in tmp_path.iterdir()] == [("harness.py", "mine")]


@pytest.mark.parametrize(
    ("origin", "action"),
    [
        ({"url": "https://me:secret@github.com/o/r.git", "vcs_info": {"commit_id": "1f2e"}}, "o/r@1f2e"),
        ({"url": "https://example.org/o/r", "vcs_info": {"commit_id": "1f2e"}}, UNKNOWN_ACTION),
        ({}, UNKNOWN_ACTION),
    ],
)
def test_a_workflow_names_the_action_that_benchseal_was_installed_from(tmp_path, monkeypatch, origin, action):
    put(tmp_path, {"benchseal-0.dist-info/direct_url.json": json.dumps(origin)})
    monkeypatch.syspath_prepend(tmp_path)
    assert installed_action() == action
