"""Backfills of real repositories, whose commits print a scripted cost."""

import json
import subprocess

import pytest
from git_histories import BROKEN, CAMPAIGN, CRASHES, HANGS, files, line, merge
from repositories import commit, git, put, state
from support import BENCHSEAL, call, call_json, linux_only, tool, wait_until

import benchseal
from benchseal.attempt.observer import Observer
from benchseal.backfill import driver
from benchseal.backfill.records import read_backfills
from benchseal.bisect.template import CampaignTemplate
from benchseal.errors import InputError, OperationError
from benchseal.history.nightly import run_night
from benchseal.history.trend import read_history
from benchseal.store.folder import Store


def backfill(repo, first, last="main", **options):
    template = CampaignTemplate.from_campaign(repo / "campaign.toml", {})
    return driver.backfill(f"{first}..{last}", template, **options)


def steps(found, commits):
    """Each series' steps, as the places of their two ends and their size."""
    return [
        [
            (commits.index(step.parent), commits.index(step.commit), round(step.ratio, 3))
            for step in series.steps
        ]
        for series in found.series
    ]


def test_a_campaign_gets_a_history_in_commit_order(repo):
    commits = line(repo, [20, 20, 25])
    git(repo, "tag", "-a", "v1", "-m", "One", commits[0])
    before = state(repo)
    found = call_json("backfill", "v1..main", "--campaign", "campaign.toml")
    assert (found["status"], found["reference"], state(repo)) == ("complete", commits[2], before)
    [series] = read_history("tiny").series
    assert [(each.commit, each.value, each.tags, each.title) for each in series.points] == [
        (commits[0], 20, ["v1"], "Change"),
        (commits[1], 20, [], "Change"),
        (commits[2], 25, [], "Change"),
    ]
    [step] = series.steps
    assert (step.culprits, step.direction, step.change) == ([commits[2]], "regression", pytest.approx(0.25))
    assert step.confirmed_by not in {each.run_id for each in series.points}
    confirmation = benchseal.verify(repo / ".benchseal" / step.backfill / step.confirmed_by)
    assert (confirmation.problems, confirmation.result.comparisons[0].verdict) == ([], "slower")


@pytest.mark.slow
def test_steps_between_coarse_points_are_placed_and_broken_commits_skipped(repo):
    commits = line(repo, [BROKEN, BROKEN, 20, 20, 20, 30, 30, 30, 30, BROKEN, 24, 24, CRASHES])
    found = backfill(repo, commits[0], every=4)
    assert steps(found, commits) == [[(4, 5, 1.5), (8, 10, 0.8)]]
    assert [(each.culprit, each.reason_code) for each in found.series[0].steps] == [
        (commits[5], "confirmed"),
        (None, "skipped"),
    ]
    points = [commits.index(each.commit) for each in found.series[0].points]
    assert (points[0], points[-1], 3 in points) == (2, 11, False)
    assert {commits.index(each.commit): each.reason_code for each in found.skipped}.items() >= {
        (0, "build"),
        (12, "crash"),
    }


@pytest.mark.slow
def test_each_case_gets_its_own_step(repo):
    costs = [(10, 10), (10, 10), (15, 10), (15, 10), (15, 8)]
    commits = line(repo, [f'[ "$1" = a ] && echo ms={a} || echo ms={b}\n' for a, b in costs])
    put(repo, {"campaign.toml": CAMPAIGN.replace("cost.sh", "cost.sh {part}") + '[cases]\npart = ["a", "b"]'})
    assert steps(backfill(repo, commits[0], every=4), commits) == [[(1, 2, 1.5)], [(3, 4, 0.8)]]


@pytest.mark.slow
def test_tags_come_first_even_on_a_merged_branch_and_a_commit_that_hangs_is_skipped(repo):
    commits = line(repo, [20, HANGS, 20])
    git(repo, "checkout", "-q", "-b", "release")
    commits.append(commit(repo, {"version": "2"}))
    commits += [merge(repo, "release"), commit(repo, {"version": "3"})]
    for name, place in {"v0": 0, "v1": 1, "v2": 3}.items():
        git(repo, "tag", name, commits[place])
    put(repo, {"campaign.toml": CAMPAIGN.replace("warmup = 0", "warmup = 0\ntimeout = 3")})
    found = backfill(repo, "v0", tags=True)
    assert [commits.index(each.commit) for each in found.series[0].points] == [0, 3, 5]
    assert [(each.commit, each.reason_code) for each in found.skipped] == [(commits[1], "timeout")]


@pytest.mark.slow
def test_a_later_backfill_measures_only_new_commits_unless_the_benchmark_changed(repo):
    commits = line(repo, [20, 20])
    put(repo.parent, {"size": "1"})
    put(repo, {"campaign.toml": f"inputs = [{json.dumps(str(repo.parent / 'size'))}]\n{CAMPAIGN}"})
    first = backfill(repo, commits[0])
    assert backfill(repo, commits[0]).runs == first.runs
    commits.append(commit(repo, files(20.1)))
    later = backfill(repo, commits[1])
    assert (later.runs[:-1], later.reference, len(later.series[0].points)) == (first.runs, commits[1], 3)
    git(repo, "checkout", "-q", "-b", "other", commits[0])
    commit(repo, files(21))
    with pytest.raises(InputError, match="--fresh"):
        backfill(repo, commits[0], "other")
    put(repo.parent, {"size": "2"})
    assert set(backfill(repo, commits[1]).runs).isdisjoint(later.runs)


@pytest.mark.slow
@linux_only
@pytest.mark.parametrize("runs_begun", [2, 5], ids=["in the first pass", "in a closer look"])
def test_it_goes_on_after_a_kill(repo, runs_begun):
    commits, store = line(repo, [20, 20, 20, 20, 30, 30, 30]), Store(repo / ".benchseal")
    arguments = ["backfill", f"{commits[0]}..main", "--campaign", "campaign.toml", "--every", "3"]
    with subprocess.Popen([*BENCHSEAL, *arguments], stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(lambda: sum(bool(run.ledger()) for run in store.runs()) >= runs_begun, 240)
        finally:
            process.kill()
    [stopped], begun = read_backfills(store, "tiny"), [run.id for run in store.runs()]
    assert (process.returncode, stopped.status) == (-9, "incomplete")
    found = call_json(*arguments)
    assert [step["culprit"] for step in found["series"][0]["steps"]] == [commits[4]]
    assert found["runs"][: runs_begun - 1] == begun[: runs_begun - 1]
    assert [
        each for run in store.runs() if run.ledger() for each in benchseal.verify(run.folder).problems
    ] == []


GO_SUITE = """package work

import "testing"

var sink uint64

func spin(steps int) {
	x := sink
	for i := 0; i < steps; i++ {
		x = x*x + 1
	}
	sink = x
}

func BenchmarkSpin(b *testing.B) {
	for i := 0; i < b.N; i++ {
		spin(Steps)
	}
}
"""


@pytest.mark.slow
def test_a_suite_is_measured_in_pairs_and_its_unchanged_commits_are_not_timed(repo, monkeypatch):
    tool("go")
    monkeypatch.setenv("CGO_ENABLED", "0")
    put(repo, {"go.mod": "module example.org/spin\n\ngo 1.21\n", "work_test.go": GO_SUITE})
    commits = [
        commit(repo, {"work.go": f"package work\n\nconst Steps = {steps}\n", "README": str(number)})
        for number, steps in enumerate([1000, 1000, 10_000, 10_000])
    ]
    flags = ["--suite", ".", "--every", "3", "--margin", "0.5", "--layouts", "0"]
    found = call_json("backfill", f"{commits[0]}..", *flags)
    [series] = (each for each in found["series"] if each["metric"] == "time")
    assert [(step["culprit"], step["ratio"] > 3) for step in series["steps"]] == [(commits[2], True)]
    assert [each["commit"] for each in series["points"] if each["unchanged"]] == [commits[2]]


@pytest.mark.slow
def test_a_budget_that_runs_out_is_no_answer(repo):
    commits = line(repo, [20, 25])
    stopped = backfill(repo, commits[0], budget=0.5)
    assert (stopped.status, stopped.exit_code(), stopped.series) == ("incomplete", 3, [])
    assert steps(backfill(repo, commits[0]), commits) == [[(0, 1, 1.25)]]


@pytest.mark.slow
def test_the_first_nights_continue_it_and_report_a_step_at_the_seam(repo):
    commits = line(repo, [20, 20])
    backfill(repo, commits[0])
    commits.append(commit(repo, files(30)))
    [alert] = run_night(["campaign.toml"]).campaigns[0].alerts
    assert (alert.culprits, alert.direction) == ([commits[2]], "regression")
    for _ in range(3):
        commits.append(commit(repo, {}))
        assert run_night(["campaign.toml"]).campaigns[0].alerts == []
    [series], [stored] = read_history("tiny").series, read_backfills(Store(repo / ".benchseal"), "tiny")
    assert (stored.commits[-1].commit, series.has_gap, len(series.steps)) == (commits[4], False, 1)
    assert [each.value for each in series.points] == pytest.approx([20, 20] + [30] * 7)


@pytest.mark.slow
def test_a_night_without_time_to_continue_it_warns_and_leaves_a_gap(repo):
    commits, shown = line(repo, [20, 20]), []
    backfill(repo, commits[0])
    commit(repo, files(30))
    observer = Observer()
    observer.show = lambda message, **_: shown.append(message.code)
    assert run_night(["campaign.toml"], bisect_budget=0.5, observer=observer).exit_code() == 0
    [series] = read_history("tiny").series
    assert ("backfill-not-continued" in shown, series.has_gap, series.steps) == (True, True, [])


@pytest.mark.slow
def test_a_build_that_never_works_is_an_error_and_nothing_is_kept(repo):
    commits = line(repo, [BROKEN, BROKEN])
    with pytest.raises(OperationError, match="no rule"):
        backfill(repo, commits[0])
    assert read_backfills(Store(repo / ".benchseal"), "tiny") == []


@pytest.mark.parametrize(
    ("arguments", "word"),
    [
        (["main", "true"], "OLD..NEW"),
        (["main~1...main", "true"], "OLD..NEW"),
        (["main..main~1", "true"], "ancestor"),
        (["nope..main", "true"], "no commit"),
        (["main~1..main"], "one thing"),
        (["main~1..main", "true", "--campaign", "campaign.toml"], "one thing"),
        (["main~1..main", "true", "--every", "0"], "spacing"),
        (["main~1..main", "true", "--tags"], "tag"),
        (["main~1..main", "true", "-k", "x"], "--suite"),
        (["main~1..main", "--suite", "."], "no suite"),
    ],
)
def test_bad_input_is_refused_before_anything_runs(repo, arguments, word):
    line(repo, [20, 20])
    assert word in call("backfill", *arguments, expect=2).stderr
    assert Store(repo / ".benchseal").runs() == []
