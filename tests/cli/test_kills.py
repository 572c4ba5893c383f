"""SIGKILL in each kind of run and each job. `make stress` kills each at 25 points.

A command that measures is killed at a seeded moment. One that mostly writes is killed before a seeded one of
its changes to files, since a clock would seldom hit those.
"""

import json
import os
import random
import shutil
import signal
import subprocess
import sys
import time

import bundles
import campaigns
import git_histories
import histories
import kill_at_change
import loops
import psutil
import pytest
import repositories
import small_projects
from support import BENCHSEAL, FIXTURES, call, call_json, cli, linux_only, wait_until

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
        assert subprocess.run([*BENCHSEAL, *arguments], cwd=folder).returncode in (0, 1)  # a gate may fail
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
        (small_projects.capacity, None),
        (small_projects.go_suite, None),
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


def test_a_backfill_goes_on_to_the_same_step(tmp_path, point):
    commits = git_histories.line(folder := tmp_path / "repo", [20, 20, 30])
    before, arguments = state(folder), ["backfill", f"{commits[0]}..main", "--campaign", "campaign.toml"]
    killed(folder, arguments, point, (8, 5, 1, 10, 13, 0, 6, 15, 3, 11))
    (series,) = call_json(*arguments, cwd=folder)["series"]
    assert ([each["culprit"] for each in series["steps"]], state(folder)) == ([commits[2]], before)
    points = call_json("history", "tiny", cwd=folder)["series"][0]["points"]
    assert [each["value"] for each in points] == pytest.approx([20, 20, 30])


def test_a_ranking_goes_on(tmp_path, point):
    arguments = small_projects.candidates(folder := tmp_path / "project")
    before = state(folder)
    killed(folder, arguments, point)
    assert [each.status for each in finished(folder, arguments).ranking] == [
        "best",
        "behind",
        "wrong",
        "crashed",
    ]
    assert state(folder) == before


def test_a_packed_run_goes_on(tmp_path, point):
    (folder := tmp_path / "there").mkdir()
    call("pack", "-o", folder / "job.tar.gz", cwd=small_projects.revisions(tmp_path / "sender").parent)
    shutil.rmtree(tmp_path / "sender")
    before, arguments = state(folder), ["run", "job.tar.gz", "--yes"]
    killed(folder, arguments, point)
    assert (finished(folder, arguments).comparisons[0].speedup, state(folder)) == (pytest.approx(2), before)


_changes = {}  # how many a whole command makes, by the function that prepares it


def killed_while_writing(tmp_path, prepare, point):
    """Kill the command whose arguments `prepare(folder)` returns, and return the folder and those."""

    def run(folder, last):
        folder.mkdir()
        arguments = prepare(folder)
        command = [sys.executable, kill_at_change.__file__, str(last), *map(str, arguments)]
        return subprocess.run(command, cwd=folder, capture_output=True, text=True), arguments

    if prepare not in _changes:
        whole, _ = run(tmp_path / "whole", 0)
        assert whole.returncode == 0, whole.stderr
        _changes[prepare] = int(whole.stderr.split()[-1])
    share = (point + 1) * 0.618034 % 1  # any number of points is spread evenly
    done, arguments = run(folder := tmp_path / "project", 1 + int(share * _changes[prepare]))
    assert done.returncode == -signal.SIGKILL or (share > 0.9 and done.returncode == 0), done.stderr
    wait_until(lambda: not survivors())
    return folder, arguments


def loop_to_start(folder):
    loops.write(folder)
    return ["loop", "start", "--campaign", "campaign.toml"]


def loop_to_try(folder):
    loops.start(folder)
    repositories.put(folder, {"program.sh": loops.program(300)})
    return ["loop", "try"]


def loop_to_finish(folder):
    call(*loop_to_try(folder), cwd=folder)
    return ["loop", "finish"]


@pytest.mark.parametrize("prepare", [loop_to_start, loop_to_try, loop_to_finish])
def test_a_loop_goes_on_to_the_same_gain(tmp_path, prepare, point):
    folder, arguments = killed_while_writing(tmp_path, prepare, point)
    if prepare is loop_to_start:
        call(*arguments, "--fresh", cwd=folder)
        repositories.put(folder, {"program.sh": loops.program(300)})
    if not call_json("loop", "status", cwd=folder)["kept"]:
        call("loop", "try", cwd=folder)
    total = call_json("loop", "finish", cwd=folder)
    assert (total["speedup"], benchseal.verify(total["path"]).problems) == (pytest.approx(1.25), [])
    assert repositories.git(folder, "status", "--porcelain") == "M program.sh"


EDITS = {"program.sh": loops.program(300), "new/notes.txt": "mine\n", "other.txt": "edited\n"}


def loop_to_restore(folder):
    loops.start(folder, files={"other.txt": "first\n"})
    repositories.put(folder, EDITS)
    return ["loop", "restore", "first"]


def test_a_restore_loses_no_edit(tmp_path, point):
    folder, arguments = killed_while_writing(tmp_path, loop_to_restore, point)
    call(*arguments, cwd=folder)
    assert repositories.git(folder, "status", "--porcelain") == ""
    call("loop", "restore", "saved-1", cwd=folder)
    assert {name: (folder / name).read_text() for name in EDITS} == EDITS


def project_to_pack(folder):
    small_projects.revisions(folder)
    return ["pack"]


def test_packing_again_takes_only_the_users_files(tmp_path, point):
    folder, _ = killed_while_writing(tmp_path, project_to_pack, point)
    if (folder / "job.tar.gz").exists():
        call("run", "job.tar.gz", "--dry-run", cwd=folder)
    listing = call_json("pack", cwd=folder)
    assert {each["name"] for each in listing["files"]} == {"campaign.toml", "cost.sh"}


def shards_to_combine(_):
    return ["combine", *sorted(FIXTURES.glob("combined/schema-3/data/runs/*")), "-o", "all.tar.gz"]


def test_a_combined_run_is_whole_or_absent(tmp_path, point):
    folder, arguments = killed_while_writing(tmp_path, shards_to_combine, point)
    for each in [*folder.glob("all.tar.gz"), *folder.glob(".benchseal/.combined/2*")]:
        call("verify", each)
    call("list", cwd=folder)
    call(*arguments, cwd=folder)
    call("verify", "latest", cwd=folder)


def regression_to_accept(folder):
    histories.backfilled(open_store(folder / ".benchseal"), [0.6, 0.8, 0.8, 1], steps=[1, 3])
    call("accept", "tiny", "--reason", "first", "--since", histories.commit(1), cwd=folder)
    return ["accept", "tiny", "--reason", "second"]


def test_accepting_loses_no_earlier_reason(tmp_path, point):
    folder, arguments = killed_while_writing(tmp_path, regression_to_accept, point)

    def accepted():
        regressions = call_json("history", "tiny", cwd=folder)["regressions"]
        return [each["acceptance"]["reason"] for each in regressions if each["acceptance"]]

    if accepted() == ["first"]:
        call(*arguments, cwd=folder)
    assert accepted() == ["first", "second"]


def site_to_update(folder):
    """The update replaces two pages, adds a campaign's, and deletes another's."""
    store = open_store(folder / ".benchseal")
    for name in ("stays", "goes"):
        histories.nights(store, [10, 10], name=name)
    repositories.put(folder, {"site/mine.txt": "mine"})
    call("publish", "site", cwd=folder)
    histories.nights(store, [11], name="stays", hour=1)
    histories.nights(store, [10], name="comes")
    shutil.rmtree(store.root / "goes")
    return ["publish", "site"]


def test_a_site_has_no_half_page_and_its_update_can_be_repeated(tmp_path, point):
    folder, arguments = killed_while_writing(tmp_path, site_to_update, point)
    site = folder / "site"
    assert all(each.read_text().rstrip().endswith("</html>") for each in site.rglob("*.html"))
    call(*arguments, cwd=folder)
    assert {each.relative_to(site).as_posix() for each in site.rglob("*") if each.is_file()} == {
        "benchseal-site.json",
        "index.html",
        "mine.txt",
        "campaigns/comes/history.html",
        "campaigns/stays/history.html",
    }
