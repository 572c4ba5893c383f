"""Jobs that cross many commits report a changed answer and go on. Other failed checks stop them."""

import pytest
from git_histories import CAMPAIGN, files, line
from repositories import campaign, commit, costing, put
from support import cli, cli_json, linux_only

pytestmark = [pytest.mark.slow, linux_only]


def test_a_culprit_that_also_changed_the_answer_is_named_with_that(repo):
    commits = line(repo, ["echo ms=20; echo yes", "echo ms=20; echo yes", "echo ms=40; echo no"])
    found = cli_json("bisect", commits[0], "HEAD", "--campaign", "campaign.toml", cwd=repo)
    (culprit,) = found["culprits"]
    accepted = [row["check"] for row in culprit["fairness"] if row["status"] == "accepted"]
    assert (culprit["commit"], accepted) == (commits[2], ["answer"])
    assert "It also fails the answer check" in found["summary"]


def test_ends_that_read_different_data_stop_a_bisection_unless_that_is_accepted(repo):
    commits = [commit(repo, files("echo ms=$(cat rows)") | {"rows": rows}) for rows in ("20", "40")]
    put(repo, {"campaign.toml": CAMPAIGN, ".git/info/exclude": "campaign.toml\n"})
    words = ["bisect", commits[0], "HEAD", "--campaign", "campaign.toml"]
    assert "The trials read rows" in cli(*words, cwd=repo, expect=1).stderr
    assert cli_json(*words, "--accept", "input", cwd=repo)["culprits"][0]["commit"] == commits[1]


def test_a_night_reports_a_changed_answer_and_fails_on_changed_data(repo):
    commit(repo, {"cost.sh": costing(20) + "echo yes", "rows": "1"})
    put(repo, {"cost.sh": costing(10) + "echo no", "rows": "2"})
    (night,) = cli_json("nightly", campaign(repo), "--direct", cwd=repo)["campaigns"]
    assert [(row["check"], row["status"]) for row in night["fairness"]] == [("answer", "accepted")]
    file = campaign(repo, "sh cost.sh < rows")
    assert "unfair: 1" in cli("nightly", file, "--direct", cwd=repo, expect=1).stdout
    cli("nightly", file, "--direct", "--accept", "input", cwd=repo)
