"""Bisections of real repositories, by real runs."""

import json
import re
import subprocess
from pathlib import Path

import pytest
from git_histories import BROKEN, CAMPAIGN, CRASHES, HANGS, files, line, merge
from repositories import commit, git, put, state
from support import BENCHSEAL, cli, cli_json, linux_only, tool, wait_until

import benchseal
from benchseal.bisect.driver import bisect
from benchseal.bisect.records import Question
from benchseal.bisect.template import CampaignTemplate
from benchseal.errors import InputError, OperationError
from benchseal.runner import driver
from benchseal.store.folder import Store


def search(good, bad="main", *, timeout=None, **options):
    template = CampaignTemplate.from_arguments(None, Path("campaign.toml")).with_measure(timeout=timeout)
    return bisect(good, bad, template, **options)


def named(found):
    return [each.commit for each in found.culprits]


def test_a_step_is_found_and_sealed_and_leaves_no_trace(repo):
    commits = line(repo, [20] * 3 + [25] * 2)
    before, found = state(repo), search(commits[0])
    [culprit] = found.culprits
    assert (found.status, found.direction, found.range, found.exit_code()) == ("found", "regression", None, 0)
    assert (culprit.commit, culprit.parent, culprit.title) == (commits[3], commits[2], "Change")
    assert (culprit.low, culprit.speedup, culprit.high) == pytest.approx((0.8, 0.8, 0.8))
    assert benchseal.verify(culprit.path).ok
    store = Store(repo / ".benchseal")
    assert store.groups() == [found.name] != ["tiny"]
    assert [run.id for run in store.runs()] == found.runs
    assert store.runs()[-1].id == culprit.run_id
    assert [each.commit for each in store.runs()[-1].info().revisions.values()] == commits[2:4]
    assert state(repo) == before


@pytest.mark.slow
def test_two_gains_are_found_among_commits_that_do_not_build_or_crash(repo):
    commits = line(repo, [40, 40, BROKEN, 40, 30, 30, CRASHES, 30, 20, 20])
    found = search(commits[0])
    assert (named(found), found.direction) == ([commits[4], commits[8]], "improvement")
    assert {each.commit: each.reason_code for each in found.skipped} == {
        commits[2]: "build",
        commits[6]: "crash",
    }
    assert "% faster than its parent" in found.summary


@pytest.mark.slow
def test_verbose_prints_more_of_the_confirmation(repo):
    arguments = ["bisect", line(repo, [20, 30])[0], "main", "--campaign", "campaign.toml"]
    short, full = (cli(*arguments, *flags).stdout.splitlines() for flags in ([], ["-v"]))
    assert len(full) > len(short)
    assert full[-1] == short[-1]


def test_a_commit_that_lacks_the_program_is_skipped(repo):
    commits = []
    for cost in (20, None, 25):
        if cost:
            put(repo, {"cost": f"#!/bin/sh\necho ms={cost}\n", **files(cost)})
            (repo / "cost").chmod(0o755)
        else:
            (repo / "cost").unlink()
        commits.append(commit(repo, {}))
    campaign = CAMPAIGN.replace("sh cost.sh", "./cost")
    put(repo, {"campaign.toml": campaign, ".git/info/exclude": "campaign.toml\n"})
    [skipped] = search(commits[0]).skipped
    assert (skipped.commit, skipped.reason_code) == (commits[1], "cannot-run")


@pytest.mark.slow
def test_a_function_that_cannot_be_imported_is_skipped(repo):
    code = "import time\ndef f(): time.sleep({}); return 1"
    commits = [commit(repo, {"work.py": each}) for each in (code.format(0.002), "def f(:", code.format(0.05))]
    campaign = "name = 'f'\nmeasure.blocks = 6\nvariants.new.function = 'work:f'"
    put(repo, {"campaign.toml": campaign, ".git/info/exclude": "campaign.toml\n"})
    found = search(commits[0])
    assert (found.status, [each.commit for each in found.skipped]) == ("range", commits[1:2])


@pytest.mark.slow
def test_a_step_among_broken_commits_is_a_range_and_drift_is_no_culprit(repo):
    commits = line(repo, [20, 20, BROKEN, 30, *(30 * 1.005**power for power in range(1, 21))])
    found = search(commits[0], commits[3])
    assert (found.status, found.reason_code, found.range.commits) == ("range", "skipped", commits[2:4])
    assert "no rule" in found.skipped[0].reason
    found = search(commits[3])
    assert (found.status, found.reason_code, found.range.commits) == ("range", "gradual", commits[4:])


@pytest.mark.slow
@pytest.mark.parametrize("guilty", ["branch", "merge"])
def test_a_merge_is_blamed_only_if_its_branch_is_innocent(repo, guilty):
    """The branch forks before the good end, and lacks a gain that that has: so all of it looks slow."""
    script = ". ./own.sh; . ./side.sh; echo ms=$((own + side + own_flag * side_flag))"
    commit(repo, {"own.sh": "own=50 own_flag=0", "side.sh": "side=0 side_flag=0"})
    line(repo, [script])
    git(repo, "checkout", "-qb", "side")
    commit(repo, {"notes": "one"})
    side = commit(repo, {"side.sh": "side=10 side_flag=0" if guilty == "branch" else "side=0 side_flag=10"})
    git(repo, "checkout", "-q", "main")
    good = commit(repo, {"own.sh": "own=20 own_flag=1"})
    merged = merge(repo, "side")
    [culprit] = search(good).culprits
    assert (culprit.commit, culprit.merged_by) == ((side, merged) if guilty == "branch" else (merged, None))


@pytest.mark.slow
def test_a_timeout_means_slow(repo):
    commits = line(repo, [20, HANGS, HANGS])
    [culprit] = search(commits[0], timeout=1).culprits
    assert (culprit.commit, culprit.timed_out, culprit.speedup) == (commits[1], commits[1], None)
    assert culprit.high < 0.5
    assert benchseal.verify(culprit.path).ok


@pytest.mark.slow
def test_it_goes_on_after_a_kill_and_is_charged_for_it(repo):
    stall = f"test -e {repo}/../go-on || {{ touch {repo}/../stalled; sleep 600; }}; echo ms=20"
    commits = line(repo, [20, stall, 30])
    arguments = ["bisect", commits[0], "main", "--campaign", "campaign.toml", "--budget", "3000"]
    with subprocess.Popen([*BENCHSEAL, *arguments], stderr=subprocess.DEVNULL) as first:
        wait_until((repo.parent / "stalled").exists)
        with pytest.raises(OperationError, match="running already"):
            search(commits[0])
        first.kill()
    (repo.parent / "go-on").touch()
    ends, killed = Store(repo / ".benchseal").runs()
    done = cli(*arguments, "--json")
    found = json.loads(done.stdout)
    assert "Going on after 1 run" in done.stderr
    assert ([each["commit"] for each in found["culprits"]], found["runs"][0]) == ([commits[2]], ends.id)
    assert killed.sealed
    measured = sum(entry.charge for run in ends.store.runs() if run.id != killed.id for entry in run.ledger())
    assert measured < found["budget"]["spent_seconds"] < killed.ledger()[0].charge


@pytest.mark.slow
def test_a_budget_that_runs_out_gives_a_range_and_a_larger_one_goes_on(repo):
    commits = line(repo, [20, 30])
    journals = repo / ".benchseal"

    def stopped(job):
        if job.run.info().labels["bisect"] != "ends":
            raise KeyboardInterrupt
        return driver.drive(job)

    with pytest.raises(KeyboardInterrupt):
        search(commits[0], drive=stopped)
    [journal] = journals.glob("*/.bisection.json")
    short = search(commits[0], budget=json.loads(journal.read_text())["spent_seconds"] + 0.5)
    assert (short.status, short.reason_code, short.exit_code()) == ("range", "budget", 1)
    found = search(commits[0], budget=1000)
    assert (named(found), found.runs[0]) == ([commits[1]], short.runs[0])
    assert search(commits[0], budget=0.5).reason_code == "budget"  # a finished one is never replayed
    journal.write_text("{")
    with pytest.raises(OperationError, match="--fresh"):
        search(commits[0])
    assert search(commits[0], budget=0.5, fresh=True).status == "none"


@pytest.mark.slow
def test_the_budget_cuts_a_hanging_build_short(repo):
    commits = [*line(repo, [20]), commit(repo, {"build.sh": HANGS})]
    found = search(commits[0], budget=2)
    assert (found.status, found.reason_code) == ("none", "budget")


@pytest.mark.slow
def test_ends_that_agree_name_nothing_and_exit_1(repo):
    commits = line(repo, [20, 30, 20])
    found = cli_json("bisect", commits[0], "main", "--campaign", "campaign.toml", expect=1)
    assert [found[key] for key in ("status", "culprits", "range", "skipped")] == ["none", [], None, []]
    assert (found["reason_code"], len(found["runs"])) == ("equivalent", 1)


@pytest.mark.slow
def test_the_case_that_changed_is_bisected_from_where_a_release_branch_parts(repo):
    commits = line(repo, ["echo ms=20", "echo ms=$((20 + $1))"])
    git(repo, "checkout", "-qb", "release", commits[0])
    commit(repo, {"notes": "a fix"})
    put(repo, {"campaign.toml": CAMPAIGN.replace("cost.sh", "cost.sh {n}") + "[cases]\nn = [0, 5]"})
    found = search("release")
    assert (named(found), found.case, found.good) == ([commits[1]], {"n": 5}, commits[0])
    assert [each.code for each in found.warnings] == ["not-an-ancestor"]


def test_an_end_that_does_not_build_is_an_error(repo):
    commits = line(repo, [BROKEN, 20])
    with pytest.raises(OperationError, match=rf"(?s){commits[0]} cannot be measured.*no rule"):
        search(commits[0])


def test_bad_input_is_refused_before_anything_runs(repo):
    commits = line(repo, [20, 30])
    git(repo, "checkout", "-q", "--orphan", "apart")
    commit(repo, files(40))
    for ends, options, words in [
        (("main", commits[0]), {}, "Give the older one first"),
        (("main", "main"), {}, "are both commit"),
        (("mian", "main"), {}, "did you mean 'main'"),
        (("main", "WORKTREE"), {}, "Commit the changes"),
        (("main", "apart"), {}, "no commit in common"),
        (commits, {"budget": float("nan")}, "above 0"),
        (commits, {"timeout": -1}, "measure.timeout"),
        (commits, {"question": Question(metric="latenzy")}, "did you mean 'latency'"),
    ]:
        with pytest.raises(InputError, match=words):
            search(*ends, **options)
    file = repo / "campaign.toml"
    put(repo, {"three.toml": CAMPAIGN + "[variants.a]\ncommand = 'true'\n[variants.b]\ncommand = 'false'"})
    for given, options, words in [
        ((None, None), {}, "either the command"),
        (("true", file), {}, "either the command"),
        ((None, file), {"build": "make"}, "its own build"),
        (("true", None), {"variant": "new"}, "Only a campaign"),
        (("true", None), {"metric": "wal"}, "did you mean 'wall'"),
        ((None, file), {"variant": "neww"}, "did you mean 'new'"),
        ((None, repo / "three.toml"), {}, "--variant: new, a, b"),
    ]:
        with pytest.raises(InputError, match=words):
            CampaignTemplate.from_arguments(*given, **options)
    assert not (repo / ".benchseal").exists()


@linux_only
@pytest.mark.slow
def test_real_builds_are_timed_and_the_commit_that_multiplied_the_work_is_named(repo):
    source = (
        "int main(int n) { unsigned long x = n; for (long i = %d; i; i--) x = x * x + 1; return x == 42; }"
    )
    commits = [
        commit(repo, {"work.c": source % steps, "notes": str(place)})
        for place, steps in enumerate([1_000_000] * 2 + [40_000_000])
    ]
    build = f"{tool('cc')} -w -O1 -o work work.c"
    done = cli(
        "bisect",
        commits[0],
        "main",
        "--build",
        build,
        "--layouts",
        "24",
        "-r",
        "24",
        "--margin",
        "0.3",
        "--no-lockstep",  # on a crowded machine the solo blocks can withhold its verdict
        "--explain",
        "./work",
    )
    assert re.match(rf"{commits[2][:12]} \(Change\) is [\d.]+[%×] slower", done.stdout.splitlines()[-1])
    assert "confirmation " in done.stderr
    assert re.search(r"Where the time changed.*\n(.*\n){2,4} ?main ", done.stdout), done.stdout
