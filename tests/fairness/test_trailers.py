"""What a commit's `Benchseal-Accept:` trailer accepts, and that the result always says so."""

import campaigns
import pytest
from repositories import campaign, commit, git
from support import cli, cli_json

from benchseal.bundle.export import export_text
from benchseal.core.study import AcceptedSlowdown
from benchseal.fairness.trailers import parse

GATE = "[cases]\nn = [1, 2]\n[[claims]]\nvariant = 'new'\nno_worse_than = 0.03"


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        ("answer", [("answer",)]),
        ("Input,code timing", [("input",), ("code",), ("timing",)]),
        ("answer, slowdown", [("answer",), ("slowdown",)]),
        ("slowdown n=1 m=2, 'a, b', input", [("slowdown", "n=1", "m=2"), ("slowdown", "a, b"), ("input",)]),
        ("slowdown Sum/size=8#1", [("slowdown", "Sum/size=8#1")]),
        ("anwser", [(None, "anwser")]),
        ("answer is unchanged", [(None, "answer", "is", "unchanged")]),
        ("slowdown, it's fine", [(None, "slowdown, it's fine")]),
        ("", []),
    ],
)
def test_parsing(value, expected):
    assert [(each.accepts, *each.words) for each in parse("c", value)] == expected


@pytest.mark.parametrize(
    ("names", "covered"),
    [([], True), (["Decode"], True), (["Dec"], False), (["n=1", "n=2"], True), (["n=2", "other=1"], False)],
)
def test_naming_a_case(names, covered):
    assert AcceptedSlowdown("new", "c", names).covers({"n": 2, "benchmark": "Decode"}) == covered


@pytest.fixture
def repo(tmp_path, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))
    commit(tmp_path / "repo", {"cost.sh": "echo ms=10"})
    git(tmp_path / "repo", "tag", "base")
    return tmp_path / "repo"


def change(repo, script, trailer):
    """Commit a script with a trailer, and a later commit without one. Returns the first."""
    commit(repo, {"cost.sh": script})
    git(repo, "commit", "--amend", "-m", "Change", "-m", f"Benchseal-Accept: {trailer}")
    commit(repo, {"notes.txt": trailer})
    return git(repo, "rev-parse", "HEAD^")


def gate(repo, base="base"):
    return campaign(repo, "sh cost.sh {n} {phase}", revs=(base, "HEAD"), tables=GATE)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("trailer", "status"),
    [("slowdown", "holds"), ("slowdown n=2", "holds"), ("slowdown n=1", "refuted"), ("slodown", "refuted")],
)
def test_a_slowdown_passes_only_where_it_is_accepted(repo, trailer, status):
    accepting = change(repo, "echo ms=$((10 * $1))", trailer)
    job, result = campaigns.run(gate(repo))
    (claim,) = result.claims
    assert (claim.status, result.exit_code("unbounded")) == (status, int(status != "holds"))
    assert [each.verdict for each in result.comparisons] == ["equivalent", "slower"]
    assert claim.slowdown_accepted == ("accepts the slowdown" in result.summary) == (status == "holds")
    assert claim.slowdown_accepted == ("but for an accepted slowdown" in claim.statement)
    assert f"commit {accepting[:12]} accepts" in export_text(job.run, "markdown")


@pytest.mark.slow
def test_a_trailer_that_the_baseline_has_accepts_nothing(repo):
    change(repo, "echo ms=20", "slowdown")
    commit(repo, {"cost.sh": "echo ms=40"})
    result = campaigns.run(gate(repo, "HEAD^"))[1]
    assert (result.claims[0].status, result.revisions["new"].trailers) == ("refuted", ())


@pytest.mark.slow
def test_an_accepted_slowdown_excuses_no_crash(repo):
    change(repo, '[ "$2" = pilot ] && echo ms=20', "slowdown")
    result = campaigns.run(gate(repo))[1]
    assert (result.claims[0].blocked, result.exit_code("refuted")) == (True, 1)


@pytest.mark.slow
def test_trailers_are_frozen_and_reach_a_reproduction_without_history(repo, tmp_path):
    accepting = change(repo, "echo ms=20", "input, slowdown")
    job, result = campaigns.run(gate(repo))
    study = campaigns.stored(job, "frozen-manifest.json")["study"]
    assert "input" in study["accepted"]
    assert study["accepted_slowdowns"] == [{"variant": "new", "commit": accepting, "names": []}]
    cli("export", job.run.folder, "--with-sources", "-o", tmp_path / "run.tar.gz", cwd=repo)
    again = cli_json("reproduce", tmp_path / "run.tar.gz", "--yes", cwd=tmp_path)
    assert again["revisions"] == result.document()["revisions"]
    assert again["claims"][0]["status"] == "holds"
