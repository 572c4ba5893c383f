"""SIGKILL in each kind of run that has machinery of its own. `make stress` kills each at 25 points."""

import json
import os
import random
import subprocess
import time

import bundles
import campaigns
import git_histories
import psutil
import pytest
import repositories
import small_projects
from support import BENCHSEAL, cli, linux_only, wait_until

import benchseal
from benchseal.store.lookup import open_store

POINTS = max(1, int(os.environ.get("BENCHSEAL_KILL_POINTS", "0")) // 8)
pytestmark = [linux_only, pytest.mark.slow, pytest.mark.parametrize("point", range(POINTS))]


@pytest.fixture(autouse=True)
def _own_work_folder(tmp_path, monkeypatch):
    """So that checkouts and builds are cut short too. The variable also marks this test's processes."""
    monkeypatch.setenv("BENCHSEAL_WORK_DIR", str(tmp_path / "work"))


def state(folder):
    return {path: each for path, each in repositories.state(folder).items() if path.suffix != ".pyc"}


def survivors():
    mine = os.environ["BENCHSEAL_WORK_DIR"]
    found = psutil.process_iter(["environ"])
    return [each for each in found if (each.info["environ"] or {}).get("BENCHSEAL_WORK_DIR") == mine]


def runs(folder):
    return open_store(folder / ".benchseal").runs()


def killed(folder, arguments, point, stages=(3, 1, 0, 1, 2, 4, 1, 5)):
    """A seeded while after that many attempts have begun, of which a run has five."""
    stage = stages[point % len(stages)]
    seconds = random.Random(point).random() ** 2 * (2 if stage < 2 else 0.2)
    with subprocess.Popen([*BENCHSEAL, *arguments], cwd=folder, stdout=subprocess.DEVNULL) as process:
        try:
            wait_until(
                lambda: sum(len(run.ledger()) for run in runs(folder)) >= stage or process.poll() is not None,
                240,
            )
            wait_until(lambda: survivors() or process.poll() is not None)  # so they can be seen
            time.sleep(seconds)
        finally:
            process.kill()
    wait_until(lambda: not survivors())


def finished(folder, arguments):
    """As a user would go on: with `resume`, then `retry`, or with the same command if it made no run."""
    if not runs(folder):
        cli(*arguments, cwd=folder)
    (run,) = runs(folder)
    recorded = {path.read_bytes() for path in run.data.rglob("samples.jsonl")}
    job = benchseal.reopen(run.folder)
    if (result := campaigns.drive(job)).status != "complete":
        assert result.status == "interrupted", result.error
        result = campaigns.drive(job, "it was cut off", 400)
    assert result.status == "complete", result.error
    assert recorded <= {path.read_bytes() for path in run.data.rglob("samples.jsonl")}
    return result


@pytest.mark.parametrize(
    ("kind", "speedup"),
    [
        (small_projects.lockstep, None),
        (small_projects.setups, 2),
        (small_projects.layouts, 1),
        (small_projects.revisions, 2),
        (small_projects.functions, None),
        (small_projects.load, None),
    ],
)
def test_a_run_goes_on_and_leaves_the_users_files_as_they_were(tmp_path, kind, speedup, point):
    folder = kind(tmp_path / "project").parent
    before = state(folder)
    killed(folder, ["run", "--direct"], point)
    if (
        runs(folder) and len(runs(folder)[0].ledger()) > 1
    ):  # until then, the user's own build may be cut short
        assert state(folder) == before
    result = finished(folder, ["run", "--direct"])
    assert state(folder) == before
    assert speedup is None or result.comparisons[0].speedup == pytest.approx(speedup)


def test_a_reproduction_goes_on(tmp_path, point):
    bundle = bundles.published(tmp_path, small_projects.revisions)
    (folder := tmp_path / "reader").mkdir()
    arguments = ["reproduce", bundle, "--yes", "--direct"]
    killed(folder, arguments, point)
    assert finished(folder, arguments).exit_code() == 0
    assert state(folder) == {}


def test_a_bisection_goes_on_to_the_same_commit(tmp_path, point):
    commits = git_histories.line(folder := tmp_path / "repo", [20, 20, 30])
    before, arguments = state(folder), ["bisect", commits[0], "main", "--campaign", "campaign.toml", "--json"]
    killed(folder, arguments, point, (8, 5, 1, 10, 13, 0, 6, 15, 3, 11))
    found = json.loads(cli(*arguments, cwd=folder).stdout)
    assert ([each["commit"] for each in found["culprits"]], state(folder)) == ([commits[2]], before)
    assert [
        each for run in runs(folder) if run.ledger() for each in benchseal.verify(run.folder).problems
    ] == []
