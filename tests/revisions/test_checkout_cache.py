"""Builds are kept while that is safe, and a run keeps to the revisions that it began with."""

import shutil

import campaigns
import pytest
from repositories import campaign, commit, costing, git, medians, put
from support import cli, cli_json, linux_only

import benchseal
from benchseal.revisions import checkout_cache
from benchseal.schemas.ledger import RefusedError

pytestmark = pytest.mark.slow
BUILD = "build = 'cp cost.sh made.sh'"


def builds(file):
    """The figures of a run, and the variants that it had to build."""
    job, result = campaigns.run(file)
    names = [each["name"] for each in campaigns.stored(job, "pilot/commands.json")]
    return medians(result), [name.removesuffix(".build") for name in names if name.endswith(".build")]


def entries(work):
    return {path.name for path in work.iterdir()} - {"locks"}


@linux_only
def test_a_build_is_kept_by_commit_and_command(repo):
    file = campaign(repo, "sh made.sh", top=BUILD)
    assert builds(file) == ([20, 10], ["old", "new"])
    assert builds(file) == ([20, 10], [])
    put(repo, {"cost.sh": costing(11)})
    assert builds(file) == ([20, 11], ["new"])
    assert builds(campaign(repo, "sh made.sh", top=BUILD.replace("cp", "cp -f"))) == (
        [20, 11],
        ["old", "new"],
    )


@linux_only
def test_a_build_is_made_again_when_what_it_read_or_a_variable_changes(repo, monkeypatch):
    put(repo, {"make.ignored": "sed s/0/${DIGIT:-1}/ cost.sh > made.sh"})
    file = campaign(repo, "sh made.sh", top="build = 'sh {here}/make.ignored'")
    assert builds(file)[0] == [21, 11]
    put(repo, {"make.ignored": "sed s/0/${DIGIT:-22}/ cost.sh > made.sh"})
    assert builds(file)[0] == [222, 122]
    monkeypatch.setenv("DIGIT", "3")
    assert builds(file)[0] == [23, 13]
    put(repo, {"parts/a.ignored": costing(1)})
    file = campaign(
        repo, "sh made.sh", top="build = 'cat {here}/parts/* | tail -1 > made.sh'", revs=["main"] * 2
    )
    assert builds(file)[0] == [1, 1]
    put(repo, {"parts/b.ignored": costing(2)})
    assert builds(file)[0] == [2, 2]


@linux_only
def test_what_a_run_left_in_a_checkout_does_not_reach_the_next(repo, work):
    file = campaign(repo, "if test -e left; then echo ms=1; else sh made.sh; fi", top=BUILD)
    builds(file)
    for tree in work.glob("*/tree"):
        put(tree, {"left/over": ""})
    assert builds(file) == ([20, 10], [])
    for tree in work.glob("*/tree"):
        put(tree, {"made.sh": costing(7)})
    assert builds(file) == ([20, 10], ["old", "new"])


def test_prune_takes_the_checkouts_of_deleted_runs_and_keeps_to_the_bound(repo, work):
    file = campaign(repo)
    campaigns.run(file)
    first = entries(work)
    put(repo, {"cost.sh": costing(11)})
    campaigns.run(file)
    assert len(both := entries(work)) == 5  # main, and twice a snapshot with its checkout
    assert len(cli_json("prune", "--keep-last", 1, "--dry-run", cwd=repo)["checkouts"]) == 2
    assert entries(work) == both
    cli("prune", "--keep-last", 1, cwd=repo)
    assert (len(entries(work)), len(entries(work) & first)) == (3, 1)
    with checkout_cache.held(work / (busy := min(entries(work)))):
        cli("prune", "--keep-last", 1, cwd=repo, env={"BENCHSEAL_CHECKOUTS_GIB": "0"})
    assert entries(work) == {busy}
    cli("prune", "--keep-last", 0, cwd=repo, env={"BENCHSEAL_CHECKOUTS_GIB": "lots"}, expect=2)


def test_a_run_keeps_its_own_checkouts_even_beyond_the_bound(repo, work, monkeypatch):
    monkeypatch.setenv("BENCHSEAL_CHECKOUTS_GIB", "0")
    file = campaign(repo, "sh made.sh", top=BUILD)
    builds(file)
    put(repo, {"cost.sh": costing(11)})
    assert builds(file)[0] == [20, 11]
    assert len(list(work.glob("*/tree"))) == 2


@pytest.mark.parametrize("done", [0, 3], ids=["before the pilot", "between the replicates"])
def test_a_resumed_run_measures_what_it_began_with(repo, work, done):
    job = campaigns.start(campaign(repo, "sh made.sh", top=BUILD))
    for phase in ("pilot", "freeze", "measurement-a")[:done]:
        benchseal.run_phase(job, phase)
    commit(repo, {"cost.sh": costing(5)})
    put(repo, {"cost.sh": costing(1)})
    for tree in work.glob("*/tree"):
        shutil.rmtree(tree)
    assert medians(campaigns.drive(benchseal.reopen(job.run.folder))) == [20, 10]


def test_another_machine_needs_the_same_commits_and_the_same_uncommitted_files(repo, tmp_path, monkeypatch):
    git(tmp_path, "clone", repo, there := tmp_path / "elsewhere" / "clone")
    commit(repo, {"cost.sh": costing(30), "run.sh": ". ./made.sh\n"})
    put(repo, {"cost.sh": costing(10)})
    job = campaigns.start(campaign(repo, "sh {here}/run.sh", top=BUILD))
    for phase in ("pilot", "freeze", "measurement-a"):
        benchseal.run_phase(job, phase)
    shutil.copy(repo / "campaign.toml", there)
    put(there, {".git/info/exclude": "campaign.toml"})
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "elsewhere" / "work"))
    moved = benchseal.reopen(job.run.folder, campaign=there / "campaign.toml")
    with pytest.raises(RefusedError, match="git fetch origin"):
        benchseal.run_phase(moved, "measurement-b")
    git(there, "pull")
    with pytest.raises(RefusedError, match="Bring the same changes"):
        benchseal.run_phase(moved, "measurement-b")
    put(there, {"cost.sh": costing(10)})
    result = campaigns.drive(moved)
    assert (medians(result), len(result.attempts)) == ([30, 10], 5)
    assert {each.status for each in result.fairness if each.check == "input"} == {"passed"}


@linux_only
def test_the_freeze_holds_a_checkouts_files(repo, work):
    commit(repo, {"cache/cost.sh": ". ./cost.sh\n"})
    job = campaigns.start(campaign(repo, "sh cache/cost.sh"))
    benchseal.run_phase(job, "pilot")
    for tree in work.glob("*/tree"):
        put(tree, {"cost.sh": costing(7)})
    with pytest.raises(RefusedError, match=r"rev:old:cost\.sh was changed"):
        benchseal.run_phase(job, "freeze")


def test_a_run_without_revisions_gains_no_key(tmp_path):
    job, result = campaigns.run(campaigns.write(tmp_path))
    assert not any("revisions" in each for each in (result.document(), campaigns.stored(job, "run.json")))
